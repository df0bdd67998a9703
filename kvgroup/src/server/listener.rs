//! Accepting connections, up to the limit.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{JoinSet, yield_now};

use super::connection::Connections;

const BACKLOG: u32 = 4096;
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
pub(super) async fn accept_until_stopped(listener: TcpListener, connections: &'static Connections) {
    let (mut tasks, mut accepts) = (JoinSet::new(), 0);
    let mut stopped = std::pin::pin!(connections.service.shutdown.begun());
    loop {
        let accepted = tokio::select! {
            () = &mut stopped => break,
            Some(_) = tasks.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let (stream, address) = match accepted {
            Ok(accepted) => accepted,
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
        if let Some((admission, permit)) = connections.slots.take() {
            tasks.spawn(async move {
                connections.run(stream, address, admission).await;
                drop(permit);
            });
        }
    }
    drop(listener);
    while tasks.join_next().await.is_some() {}
}
