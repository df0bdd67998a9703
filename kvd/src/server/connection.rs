//! One connection, from its handshake to its close.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::stall::StallGuard;
use crate::api::Api;
use crate::app::App;
use crate::metrics::Counted;
use crate::refusal::Refusal;

/// The most for a request's head, and for what is buffered on its way in or out.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const REFUSE_WITHIN: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(2);

pub(super) enum Welcome {
    Serve(Api),
    /// The connection is past the limit, and gets one answer that says so.
    Refuse,
}

pub(super) async fn run(
    mut stream: TcpStream,
    tls: Option<TlsAcceptor>,
    app: &'static App,
    welcome: Welcome,
) {
    let _counted = Counted::new(&app.metrics.connections);
    let _ = stream.set_nodelay(true);
    let patience = match welcome {
        Welcome::Serve(_) => app.args.idle_timeout,
        Welcome::Refuse => REFUSE_WITHIN,
    };
    let guarded = StallGuard::new(&mut stream, app.args.stall_timeout);
    let ended_well = match tls {
        None => speak_http(guarded, app, welcome, patience).await,
        Some(tls) => {
            let secured = async {
                let handshake = tokio::select! {
                    handshake = timeout(patience, tls.accept(guarded)) => handshake,
                    () = app.stopped() => return false,
                };
                let Ok(Ok(stream)) = handshake else { return false };
                speak_http(stream, app, welcome, patience).await
            };
            Box::pin(secured).await
        }
    };
    // Closing while a refused body is still arriving would reset the connection, and the client
    // might never see the refusal.
    if ended_well && !*app.stopping.borrow() {
        let _ = timeout(LINGER, copy(&mut stream, &mut sink())).await;
    }
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    app: &'static App,
    welcome: Welcome,
    patience: Duration,
) -> bool {
    let welcome = &welcome;
    let service = service_fn(move |request| async move {
        match welcome {
            Welcome::Serve(api) => Ok(api.answer(request).await),
            Welcome::Refuse => {
                let refusal = Refusal::overloaded("the server has reached --max-connections");
                let refusal = refusal.header(CONNECTION, HeaderValue::from_static("close"));
                Ok::<_, Infallible>(refusal.into_response())
            }
        }
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(MAX_BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    tokio::select! {
        biased;
        ended = connection.as_mut() => return ended.is_ok(),
        () = app.stopped() => connection.as_mut().graceful_shutdown(),
    }
    connection.await.is_ok()
}
