//! HTTP/2 on one connection: many requests at once, each on a *stream*.
//!
//! hyper would spawn a task for each stream. Here they run in their connection's task instead. All
//! the answers of one batch then go out in [one write](gather), and the streams never contend for the
//! connection's lock. That makes small requests nearly twice as fast.
//!
//! When a client resets a stream, hyper drops its handler, just as when an HTTP/1.1 client hangs up.
//! [`streams`] finds the clients that are idle or have stopped reading, and pings find those that
//! have vanished.

mod gather;
mod linger;
mod streams;

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::HOST;
use axum::http::{HeaderValue, Request, Response, StatusCode};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::sleep;

use super::connection::Connections;
use super::protocols::Peer;
use super::slots::Admission;
use crate::etcd;
use gather::Gathered;
use linger::Lingering;
use streams::{Answer, Stream, Streams};

/// What an HTTP/2 client sends first, cut to where it differs from every HTTP/1.1 request.
pub(super) const PREFACE: &[u8] = b"PRI ";
/// A connection may have as many streams as the server has connections, within these bounds.
const MIN_STREAMS: u64 = 128;
const MAX_STREAMS: u64 = 1024;
/// How much a client may send ahead of the handlers, for each stream that it may open.
const WINDOW_BYTES_PER_STREAM: u32 = 1 << 10;
/// Less than for HTTP/1.1, since compression lets a client repeat a large head at no cost.
const MAX_HEAD_BYTES: u32 = 16 << 10;
/// The same as hyper's limit for HTTP/1.1.
const MAX_HEADERS: usize = 100;
/// An answer is asked for its next chunk only while less than this is waiting to be sent.
const MAX_UNSENT_BYTES: usize = 16 << 10;
/// A closing connection stays open this long, for the requests that were already on their way.
const CLOSE_AFTER: Duration = Duration::from_millis(250);

/// Returns whether the connection ended well.
pub(super) async fn serve(
    connections: &'static Connections,
    socket: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    admission: Admission,
) -> bool {
    let (streams, executor) = (Streams::new(), Executor::default());
    let slots = connections.slots.for_streams(admission);
    let service = service_fn(|request| {
        if admission != Admission::Serve {
            streams.go_away.notify_one();
        }
        answer(connections, peer, streams.open(slots.take()), request)
    });
    let builder = configure(connections, executor.clone());
    let mut socket = &Gathered::new(socket);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    let mut running = FuturesUnordered::new();
    // Polls all of the connection's work, and tells whether it has ended well.
    let mut poll = move |connection: Pin<&mut _>, context: &mut Context| {
        let ended = executor.poll(connection, &mut running, context);
        match socket.poll_send(context) {
            Poll::Ready(Err(_)) => Poll::Ready(false),
            _ => ended.map(|ended: hyper::Result<()>| ended.is_ok()),
        }
    };
    let mut stalled = pin!(streams.stalled(connections.stall_timeout));
    tokio::select! {
        biased;
        ended_well = poll_fn(|context| poll(connection.as_mut(), context)) => return ended_well,
        () = &mut stalled => return false,
        () = streams.idle(connections.patience(admission)) => {}
        () = streams.go_away.notified() => {}
        () = connections.service.shutdown.begun() => {}
    }

    // This sends GOAWAY, after which the client opens its streams on a new connection.
    connection.as_mut().graceful_shutdown();
    let overstayed = async {
        match admission {
            Admission::Serve => pending().await,
            _ => sleep(connections.stall_timeout).await,
        }
    };
    tokio::select! {
        biased;
        ended_well = poll_fn(|context| poll(connection.as_mut(), context)) => ended_well,
        () = stalled => false,
        closed = streams.idle(CLOSE_AFTER).then(|()| socket.shutdown()) => closed.is_ok(),
        () = overstayed => false,
    }
}

fn configure(connections: &Connections, executor: Executor) -> Builder<Executor> {
    let max_connections = connections.service.limits.max_connections;
    let max_streams = max_connections.clamp(MIN_STREAMS, MAX_STREAMS) as u32;
    let window_bytes = max_streams * WINDOW_BYTES_PER_STREAM;
    let mut builder = Builder::new(executor);
    builder
        .timer(TokioTimer::new())
        .max_concurrent_streams(max_streams)
        // A client may cancel all of its requests at once. More resets than that are a flood.
        .max_pending_accept_reset_streams(max_streams as usize)
        .initial_connection_window_size(window_bytes)
        .initial_stream_window_size(window_bytes / 2)
        .max_header_list_size(MAX_HEAD_BYTES)
        .max_send_buf_size(MAX_UNSENT_BYTES)
        .keep_alive_interval(connections.idle_timeout)
        .keep_alive_timeout(connections.stall_timeout);
    builder
}

async fn answer(
    connections: &'static Connections,
    peer: Peer,
    stream: Stream,
    mut request: Request<Incoming>,
) -> Result<Response<Answer>, Infallible> {
    if request.headers().len() > MAX_HEADERS {
        let mut refusal = Response::new(stream.send(Body::empty()));
        *refusal.status_mut() = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
        return Ok(refusal);
    }
    let request = if etcd::is_grpc(&request) {
        request.map(Body::new)
    } else {
        copy_authority_to_host(&mut request);
        request.map(|body| Body::new(Lingering::new(body)))
    };
    let response = connections.protocols.answer(&peer, stream.admission, request).await;
    if connections.service.not_owner().is_some() {
        // On a new connection, the client may reach the successor.
        stream.streams.go_away.notify_one();
    }
    Ok(response.map(|body| stream.send(body)))
}

/// HTTP/2 names the host in `:authority`. If there is also a `Host` that differs, the request ends
/// up with two, and is refused for that.
fn copy_authority_to_host(request: &mut Request<Incoming>) {
    let authority = request.uri().authority().map(|it| HeaderValue::from_str(it.as_str()));
    if let Some(Ok(authority)) = authority
        && request.headers().get(HOST) != Some(&authority)
    {
        request.headers_mut().append(HOST, authority);
    }
}

type Task = BoxFuture<'static, ()>;

/// Collects the streams that hyper starts, for their connection's task to run.
#[derive(Clone, Default)]
struct Executor(Arc<Mutex<Vec<Task>>>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, stream: F) {
        self.0.lock().push(Box::pin(stream));
    }
}

impl Executor {
    /// Polls the streams that are `running`, and then the connection, which sends their answers.
    fn poll<C: Future>(
        &self,
        connection: Pin<&mut C>,
        running: &mut FuturesUnordered<Task>,
        context: &mut Context,
    ) -> Poll<C::Output> {
        while let Poll::Ready(Some(())) = running.poll_next_unpin(context) {}
        let ended = connection.poll(context);
        let count = running.len();
        running.extend(self.0.lock().drain(..));
        if running.len() > count {
            while let Poll::Ready(Some(())) = running.poll_next_unpin(context) {}
        }
        ended
    }
}
