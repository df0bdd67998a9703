//! One connection, from its handshake to its close.
//!
//! hyper speaks HTTP/1.1 on it, one request at a time. When the client closes its side, even only
//! for sending, hyper drops the handler; that is how a write whose client has gone is abandoned.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::metrics::gauge::Gauge;
use tokio::io::{AsyncRead, AsyncWrite, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::socket::Socket;
use super::tls::Tls;
use crate::http::Api;
use crate::service::{Counted, Pacer, Shutdown};

/// The most for a request's head, and about the most that is buffered on its way in or out.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// A handshake's signature is about as much work as sending this much.
const HANDSHAKE_WORK_BYTES: usize = 128 << 10;
/// The same for closing a connection.
const CLOSE_WORK_BYTES: usize = 16 << 10;
/// About the most that waits in the kernel, or in TLS, for a client that does not read. A container
/// pays for the kernel's buffers too, and they would grow to megabytes each.
const MAX_UNSENT_BYTES: u32 = 16 << 10;
const SERVE_ONCE_WITHIN: Duration = Duration::from_secs(5);
const REFUSE_WITHIN: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(2);

/// What all connections share.
pub(super) struct Connections {
    pub(super) api: Api,
    pub(super) tls: Option<Tls>,
    pub(super) idle_timeout: Duration,
    pub(super) stall_timeout: Duration,
    pub(super) pacer: &'static Pacer,
    pub(super) shutdown: &'static Shutdown,
    pub(super) open: &'static Gauge,
}

#[derive(Clone, Copy)]
pub(super) enum Admission {
    Serve,
    /// The connection is one of the last below the limit, and gets one answer that needs no wait.
    ServeOnce,
    /// The connection is past the limit, and gets one answer that says so.
    Refuse,
}

impl Connections {
    pub(super) async fn run(&self, mut stream: TcpStream, admission: Admission) {
        let _counted = Counted::new(self.open);
        let _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
        let ended_well = match &self.tls {
            None => self.speak_http(self.socket(&mut stream), admission).await,
            Some(tls) => Box::pin(self.speak_https(tls, &mut stream, admission)).await,
        };
        self.pacer.connection_turn(CLOSE_WORK_BYTES).await;
        // Closing while a refused body is still arriving would reset the connection, and the client
        // might never see the refusal. This takes no turns: it is cheap, and frees a connection.
        if ended_well && !self.shutdown.has_begun() {
            let _ = timeout(LINGER, copy(&mut stream, &mut sink())).await;
        }
    }

    fn socket<'a>(&self, stream: &'a mut TcpStream) -> Socket<'a> {
        Socket::new(stream, self.stall_timeout, self.pacer)
    }

    /// How long the client has for its handshake, and for the head of each request.
    fn patience(&self, admission: Admission) -> Duration {
        match admission {
            Admission::Serve => self.idle_timeout,
            Admission::ServeOnce => self.idle_timeout.min(SERVE_ONCE_WITHIN),
            Admission::Refuse => REFUSE_WITHIN,
        }
    }

    async fn speak_https(&self, tls: &Tls, stream: &mut TcpStream, admission: Admission) -> bool {
        let handshake = async {
            stream.readable().await?;
            self.pacer.connection_turn(HANDSHAKE_WORK_BYTES).await;
            let limit = Some(MAX_UNSENT_BYTES as usize);
            tls.acceptor().accept_with(self.socket(stream), |tls| tls.set_buffer_limit(limit)).await
        };
        let handshake = tokio::select! {
            handshake = timeout(self.patience(admission), handshake) => handshake,
            () = self.shutdown.begun() => return false,
        };
        let Ok(Ok(stream)) = handshake else { return false };
        self.speak_http(stream, admission).await
    }

    async fn speak_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        admission: Admission,
    ) -> bool {
        let service = service_fn(move |request| async move {
            Ok::<_, Infallible>(match admission {
                Admission::Serve => self.api.answer(request).await,
                // Boxed, or every connection would carry the room for two requests.
                Admission::ServeOnce => Box::pin(self.api.answer_near_limit(request)).await,
                Admission::Refuse => self.api.answer_past_limit(&request),
            })
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.patience(admission))
                .max_buf_size(MAX_BUFFER_BYTES)
                .max_header_size(MAX_BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            ended = connection.as_mut() => return ended.is_ok(),
            () = self.shutdown.begun() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.is_ok()
    }
}
