//! Accepting connections, up to the limit.
//!
//! A few connections past the limit are kept just long enough to be told 503, since a client can do
//! more with that than with a reset.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::connection::{Admission, CONNECTION_WORK_BYTES, Connections};

const BACKLOG: u32 = 4096;
/// Connections past the limit that may be kept just long enough to be told so.
const MAX_REFUSING: usize = 32;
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
    let serving = Arc::new(Semaphore::new(max_connections));
    let refusing = Arc::new(Semaphore::new(MAX_REFUSING));
    let mut tasks = JoinSet::new();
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
        // A crowd that arrives at once must not keep the connections that are open waiting.
        connections.pacer.turn(CONNECTION_WORK_BYTES).await;
        let served = serving.clone().try_acquire_owned().map(|it| (it, Admission::Serve));
        let refused = |_| refusing.clone().try_acquire_owned().map(|it| (it, Admission::Refuse));
        if let Ok((permit, admission)) = served.or_else(refused) {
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
