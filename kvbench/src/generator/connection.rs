//! A client's connection, which opens itself when a request needs it.
//!
//! A client that has it alone pays one write and one read for each request, and one buffer holds the
//! request and then the answer. Clients share one through [`Http2`] or a [`Pipeline`].

use std::io::{self, ErrorKind};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::answer::{Answer, parse_http, parse_resp};
use super::endpoint::{Protocol, Stream};
use super::http2::Http2;
use super::pipeline::Pipeline;
use super::request::Request;
use super::run::{PATIENCE, Run};

const MAX_ANSWER_BYTES: usize = 1 << 30;
/// A read that leaves room tells tokio that the socket is empty, which saves it a system call.
const READ_ROOM_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Connection {
    link: Option<Link>,
    /// Empty between operations. The caller writes a request here.
    pub(super) request: Request,
}

enum Link {
    Alone(Box<dyn Stream>),
    Http2(Http2),
    Pipeline(Pipeline),
}

impl Connection {
    /// Connects if need be. A server that cannot be reached ends the run.
    pub(super) async fn open(&mut self, run: &Run) -> io::Result<()> {
        if self.link.is_none() {
            // Boxed, or the state of a TLS handshake would be part of every request's future.
            let opened = Box::pin(timeout(PATIENCE, Link::open(run))).await;
            let opened = opened.unwrap_or_else(|late| Err(late.into())).inspect_err(|error| {
                let server = run.endpoint.client.server();
                run.cut_short(format!("cannot reach the server at {server}: {error}"));
            });
            self.link = Some(opened?);
        }
        Ok(())
    }

    /// The same connection for one more client, if it is of a kind that can be shared.
    pub(super) fn share(&self) -> Self {
        let link = match &self.link {
            Some(Link::Http2(link)) => Some(Link::Http2(link.clone())),
            Some(Link::Pipeline(link)) => Some(Link::Pipeline(link.clone())),
            Some(Link::Alone(_)) | None => None,
        };
        Self { link, request: Request::default() }
    }

    pub(super) fn close(&mut self) {
        self.link = None;
    }

    /// Sends the request, and reads its answer.
    pub(super) async fn exchange(&mut self, run: &Run) -> io::Result<Answer> {
        let result = self.try_exchange(run).await;
        self.request.bytes.clear();
        if !run.plan.keep_alive || !result.as_ref().is_ok_and(|answer| !answer.last) {
            self.close();
        }
        result
    }

    async fn try_exchange(&mut self, run: &Run) -> io::Result<Answer> {
        self.open(run).await?;
        let request = &mut self.request;
        match self.link.as_mut().ok_or(ErrorKind::NotConnected)? {
            Link::Alone(stream) => exchange_alone(run, stream, &mut request.bytes).await,
            Link::Http2(link) => link.exchange(request).await.map_err(io::Error::other),
            Link::Pipeline(link) => link.exchange(std::mem::take(&mut request.bytes)).await,
        }
    }
}

impl Link {
    async fn open(run: &Run) -> io::Result<Self> {
        let stream = run.endpoint.connect().await?;
        Ok(match (run.endpoint.protocol, run.plan.depth) {
            (Protocol::Kv | Protocol::Resp, 1) => Self::Alone(stream),
            (Protocol::Kv | Protocol::Grpc, _) => Self::Http2(Http2::start(stream).await?),
            (Protocol::Resp, _) => Self::Pipeline(Pipeline::start(stream)),
        })
    }
}

async fn exchange_alone(
    run: &Run,
    stream: &mut Box<dyn Stream>,
    buffer: &mut Vec<u8>,
) -> io::Result<Answer> {
    // A server that refuses a body may answer and hang up before it is all sent.
    let sent = stream.write_all(buffer).await.and(stream.flush().await);
    buffer.clear();
    while buffer.len() <= MAX_ANSWER_BYTES {
        buffer.reserve(READ_ROOM_BYTES);
        if stream.read_buf(buffer).await? == 0 {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed"));
        }
        let answer = match run.endpoint.protocol {
            Protocol::Resp => parse_resp(buffer)?.map(|(answer, _)| answer),
            Protocol::Kv | Protocol::Grpc => parse_http(buffer)?,
        };
        if let Some(answer) = answer {
            return Ok(Answer { last: answer.last || sent.is_err(), ..answer });
        }
    }
    Err(io::Error::new(ErrorKind::InvalidData, "the answer does not end"))
}
