//! One connection, from its handshake to its close.
//!
//! The client chooses [HTTP/2](super::http2) in the TLS handshake, or without TLS by the first bytes
//! that it sends. Otherwise hyper speaks HTTP/1.1, one request at a time. When the client closes its
//! side, even only for sending, hyper drops the handler, and so abandons a write that is still queued.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use axum::http::Request;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, copy, sink};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::http2;
use super::protocols::{Peer, Protocols};
use super::slots::{Admission, Slots};
use super::socket::Socket;
use super::tls::{self, Tls};
use crate::service::{Counted, Service};

/// The largest request head. It also roughly bounds a connection's read and write buffers.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// A handshake's signature is about as much work as sending this much.
const HANDSHAKE_WORK_BYTES: usize = 128 << 10;
/// Closing a connection is about as much work as sending this much.
const CLOSE_WORK_BYTES: usize = 16 << 10;
/// About the most that waits in the kernel, or in TLS, for a client that does not read. A container
/// pays for the kernel's buffers too, and they would grow to megabytes each.
const MAX_UNSENT_BYTES: u32 = 16 << 10;
const SERVE_ONCE_WITHIN: Duration = Duration::from_secs(5);
const REFUSE_WITHIN: Duration = Duration::from_secs(1);
/// How long the rest of a refused body is read.
pub(super) const LINGER: Duration = Duration::from_secs(2);
const PEEK_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// What all connections share.
pub(super) struct Connections {
    pub(super) service: &'static Service,
    pub(super) protocols: Protocols,
    pub(super) slots: Slots,
    pub(super) tls: Option<Tls>,
    pub(super) idle_timeout: Duration,
    pub(super) stall_timeout: Duration,
}

impl Connections {
    pub(super) async fn run(
        &'static self,
        mut stream: TcpStream,
        address: SocketAddr,
        admission: Admission,
    ) {
        let _counted = Counted::new(&self.service.metrics.connections);
        let _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
        let peer = Peer { address, certificate: None };
        let ended_well = match &self.tls {
            None => self.speak_plain(&mut stream, peer, admission).await,
            Some(tls) => Box::pin(self.speak_tls(tls, &mut stream, peer, admission)).await,
        };
        self.service.pacer.connection_turn(CLOSE_WORK_BYTES).await;
        // Closing while a refused body is still arriving would reset the connection, and the client
        // might never see the refusal. This skips the pacer, since it is cheap.
        if ended_well && !self.service.shutdown.has_begun() {
            let _ = timeout(LINGER, copy(&mut stream, &mut sink())).await;
        }
    }

    fn socket<'a>(&self, stream: &'a mut TcpStream) -> Socket<'a> {
        Socket::new(stream, self.stall_timeout, &self.service.pacer)
    }

    /// How long the client has for its handshake, and for the head of each request.
    pub(super) fn patience(&self, admission: Admission) -> Duration {
        match admission {
            Admission::Serve => self.idle_timeout,
            Admission::ServeOnce => self.idle_timeout.min(SERVE_ONCE_WITHIN),
            Admission::Refuse => REFUSE_WITHIN,
        }
    }

    /// Runs the step that opens a connection, unless it takes too long or the server stops.
    async fn open<T>(
        &self,
        admission: Admission,
        step: impl Future<Output = io::Result<T>>,
    ) -> Option<T> {
        tokio::select! {
            biased;
            opened = timeout(self.patience(admission), step) => opened.ok()?.ok(),
            () = self.service.shutdown.begun() => None,
        }
    }

    async fn speak_plain(
        &'static self,
        stream: &mut TcpStream,
        peer: Peer,
        admission: Admission,
    ) -> bool {
        match self.open(admission, starts_with(stream, http2::PREFACE)).await {
            Some(true) => Box::pin(http2::serve(self, self.socket(stream), peer, admission)).await,
            Some(false) => self.speak_http1(self.socket(stream), peer, admission).await,
            None => false,
        }
    }

    async fn speak_tls(
        &'static self,
        tls: &Tls,
        stream: &mut TcpStream,
        peer: Peer,
        admission: Admission,
    ) -> bool {
        let handshake = async {
            stream.readable().await?;
            self.service.pacer.connection_turn(HANDSHAKE_WORK_BYTES).await;
            let limit = Some(MAX_UNSENT_BYTES as usize);
            tls.acceptor().accept_with(self.socket(stream), |tls| tls.set_buffer_limit(limit)).await
        };
        let Some(stream) = self.open(admission, handshake).await else { return false };
        let (_, agreed) = stream.get_ref();
        let peer = Peer { certificate: tls::client_certificate(agreed), ..peer };
        match agreed.alpn_protocol() {
            Some(tls::HTTP2) => Box::pin(http2::serve(self, stream, peer, admission)).await,
            _ => self.speak_http1(stream, peer, admission).await,
        }
    }

    async fn speak_http1(
        &'static self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: Peer,
        admission: Admission,
    ) -> bool {
        let service = service_fn(|request: Request<Incoming>| {
            self.protocols.answer(&peer, admission, request.map(Body::new)).map(Ok::<_, Infallible>)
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
            () = self.service.shutdown.begun() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.is_ok()
    }
}

/// Whether the client's first bytes are `expected`. It waits for them, and leaves them unread.
async fn starts_with(stream: &TcpStream, expected: &[u8]) -> io::Result<bool> {
    let mut start = vec![0; expected.len()];
    loop {
        let length = stream.peek(&mut start).await?;
        if length == 0 || length == expected.len() || start[..length] != expected[..length] {
            return Ok(start == expected);
        }
        // The socket stays readable, so there is no event to wait for.
        sleep(PEEK_AGAIN_AFTER).await;
    }
}
