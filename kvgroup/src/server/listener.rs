//! Accepting connections, up to the limit.
//!
//! The last connections below the limit are a reserve. Each serves one request that does not wait,
//! and closes. So however many clients wait for a lock, its holder can still renew and release it.
//!
//! A few connections past the limit are kept just long enough to be told 503, since a client can do
//! more with that than with a reset.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, yield_now};

use super::connection::{Admission, Connections};

const BACKLOG: u32 = 4096;
/// Connections past the limit that may be kept just long enough to be told so.
const MAX_REFUSING: usize = 32;
/// The reserve is an eighth of the connections, up to this many.
const MAX_RESERVED: usize = 256;
/// A crowd that arrives at once must not keep the open connections waiting for more than this many.
const ACCEPTS_PER_ROUND: u64 = 16;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    bind(address)?.listen(BACKLOG)
}

/// Returns once the server has been told to stop and the last connection has closed.
pub(super) async fn accept_until_stopped(
    listener: TcpListener,
    connections: Connections,
    max_connections: usize,
) {
    let connections = Arc::new(connections);
    let reserved = (max_connections / 8).min(MAX_RESERVED);
    let tiers = [
        (Admission::Serve, max_connections - reserved),
        (Admission::ServeOnce, reserved),
        (Admission::Refuse, MAX_REFUSING),
    ];
    let tiers = tiers.map(|(admission, count)| (admission, Arc::new(Semaphore::new(count))));
    let (mut tasks, mut accepts) = (JoinSet::new(), 0);
    let mut stopped = std::pin::pin!(connections.shutdown.begun());
    loop {
        let accepted = tokio::select! {
            () = &mut stopped => break,
            Some(_) = tasks.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                continue;
            }
        };
        accepts += 1;
        if accepts % ACCEPTS_PER_ROUND == 0 {
            yield_now().await;
        }
        let admitted = tiers.iter().find_map(|(admission, free)| {
            Some((*admission, free.clone().try_acquire_owned().ok()?))
        });
        if let Some((admission, permit)) = admitted {
            let connections = connections.clone();
            tasks.spawn(async move {
                connections.run(stream, admission).await;
                drop(permit);
            });
        }
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
}
