//! Accepting connections, up to the limit.
//!
//! With `--standby` the port is open only while the server may answer, so that clients and proxies
//! find the owner by the connection alone.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;

use super::connection::Connections;
use crate::service::Ownership;

const BACKLOG: u32 = 4096;
/// A crowd that arrives at once must not keep the open connections waiting for more than this many.
const ACCEPTS_PER_ROUND: u64 = 16;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
/// How long the connections of a server that may not answer get to be told so.
const REFUSE_WITHIN: Duration = Duration::from_millis(300);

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
    mut listener: TcpListener,
    connections: &'static Connections,
    only_while_owner: bool,
) {
    let (service, address) = (connections.service, listener.local_addr());
    let pausing = service.ownership.as_ref().filter(|_| only_while_owner).zip(address.ok());
    let mut tasks = JoinSet::new();
    let serve = async {
        let Some((ownership, address)) = pausing else {
            return accept_forever(listener, connections, &mut tasks).await;
        };
        loop {
            tokio::select! {
                () = accept_forever(listener, connections, &mut tasks) => {}
                _ = ownership.until_lost() => {}
            }
            tracing::warn!("closing the port while this server may not answer");
            sleep(REFUSE_WITHIN).await;
            tasks.abort_all();
            listener = listen_again(address, ownership).await;
        }
    };
    tokio::select! {
        () = serve => {}
        () = service.shutdown.begun() => {}
    }
    while tasks.join_next().await.is_some() {}
}

async fn listen_again(address: SocketAddr, ownership: &Ownership) -> TcpListener {
    loop {
        match ownership.check().map(|()| listen(address)) {
            Ok(Ok(listener)) => return listener,
            Ok(Err(cause)) => tracing::error!(%cause, "cannot open the port again"),
            Err(_) => {}
        }
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}

async fn accept_forever(
    listener: TcpListener,
    connections: &'static Connections,
    tasks: &mut JoinSet<()>,
) {
    let mut accepts = 0;
    loop {
        let accepted = tokio::select! {
            Some(_) = tasks.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let (stream, address) = match accepted {
            Ok(accepted) => accepted,
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept a connection");
                sleep(PAUSE_AFTER_FAILURE).await;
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
}
