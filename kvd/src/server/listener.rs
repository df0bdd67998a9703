//! Accepting connections, up to the limit.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::connection::{self, Welcome};
use super::tls::Tls;
use crate::api::Api;
use crate::app::App;

const BACKLOG: u32 = 4096;
/// Connections past the limit that may be kept just long enough to be told so.
const MAX_REFUSING: usize = 32;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Returns once the server has been told to stop and the last connection has closed.
pub(super) async fn accept_until_stopped(
    listener: TcpListener,
    app: &'static App,
    tls: Option<Tls>,
) {
    let api = Api::new(app);
    let serving = Arc::new(Semaphore::new(app.limits.max_connections as usize));
    let refusing = Arc::new(Semaphore::new(MAX_REFUSING));
    let mut connections = JoinSet::new();
    let mut stopped = std::pin::pin!(app.stopped());
    loop {
        let accepted = tokio::select! {
            () = &mut stopped => break,
            Some(_) = connections.join_next() => continue,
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
        let served =
            serving.clone().try_acquire_owned().map(|it| (it, Welcome::Serve(api.clone())));
        let refused = |_| refusing.clone().try_acquire_owned().map(|it| (it, Welcome::Refuse));
        if let Ok((place, welcome)) = served.or_else(refused) {
            let tls = tls.as_ref().map(Tls::acceptor);
            connections.spawn(async move {
                connection::run(stream, tls, app, welcome).await;
                drop(place);
            });
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}
