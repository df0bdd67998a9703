//! One connection, at the price of one write and one read for each request.
//!
//! It opens itself when a request needs it. One buffer holds the request and then the answer.

use std::io::{self, ErrorKind};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::answer::{Answer, parse_http, parse_resp};
use super::endpoint::{Protocol, Stream};
use super::run::{PATIENCE, Run};

const MAX_ANSWER_BYTES: usize = 1 << 30;
/// A read that leaves room tells tokio that the socket is empty, which saves it a system call.
const READ_ROOM_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Connection {
    stream: Option<Box<dyn Stream>>,
    /// Empty between operations. The caller writes a request here.
    pub(super) buffer: Vec<u8>,
}

impl Connection {
    /// Connects if need be. A server that cannot be reached ends the run.
    pub(super) async fn open(&mut self, run: &Run) -> io::Result<()> {
        if self.stream.is_none() {
            // Boxed, or the state of a TLS handshake would be part of every request's future.
            let opened = Box::pin(timeout(PATIENCE, run.endpoint.connect())).await;
            let opened = opened.unwrap_or_else(|late| Err(late.into())).inspect_err(|error| {
                let server = run.endpoint.client.server();
                run.cut_short(format!("cannot reach the server at {server}: {error}"));
            });
            self.stream = Some(opened?);
        }
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.stream = None;
    }

    /// Sends the request in the buffer, and reads its answer.
    pub(super) async fn exchange(&mut self, run: &Run) -> io::Result<Answer> {
        let result = self.try_exchange(run).await;
        self.buffer.clear();
        if !run.plan.keep_alive || !result.as_ref().is_ok_and(|answer| !answer.last) {
            self.close();
        }
        result
    }

    async fn try_exchange(&mut self, run: &Run) -> io::Result<Answer> {
        self.open(run).await?;
        let stream = self.stream.as_mut().ok_or(ErrorKind::NotConnected)?;
        // A server that refuses a body may answer and hang up before it is all sent.
        let sent = stream.write_all(&self.buffer).await.and(stream.flush().await);
        self.buffer.clear();
        while self.buffer.len() <= MAX_ANSWER_BYTES {
            self.buffer.reserve(READ_ROOM_BYTES);
            if stream.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed"));
            }
            let answer = match run.endpoint.protocol {
                Protocol::Kv | Protocol::Etcd => parse_http(&self.buffer)?,
                Protocol::Resp => parse_resp(&self.buffer)?,
            };
            if let Some(answer) = answer {
                return Ok(Answer { last: answer.last || sent.is_err(), ..answer });
            }
        }
        Err(io::Error::new(ErrorKind::InvalidData, "the answer does not end"))
    }
}
