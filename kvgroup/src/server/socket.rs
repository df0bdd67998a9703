//! A client's socket, guarded against a client that is too slow and one that is too fast.
//!
//! One that stops reading is cut off, or it would hold its answer's memory for ever. One that never
//! makes the server wait, with a large transfer or a stream of pipelined requests, would keep its
//! network thread to itself; so after each burst it waits for a turn.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use crate::service::{Pacer, Turn};

const MAX_JOINED_BYTES: usize = 1024;
const BURST_BYTES: usize = 128 << 10;
/// However little a write moves, it counts as this much, for the request that it answers.
const MIN_WRITE_BYTES: usize = 2 << 10;

pub(super) struct Socket<'a> {
    stream: &'a mut TcpStream,
    stall_timeout: Duration,
    /// Runs while writes make no progress.
    stalled: Option<Pin<Box<Sleep>>>,
    pacer: &'static Pacer,
    turn: Option<Turn>,
    /// Moved since the last turn, or since the server last waited for the client to send.
    burst_bytes: usize,
    awaits_client: bool,
}

impl<'a> Socket<'a> {
    pub(super) fn new(
        stream: &'a mut TcpStream,
        stall_timeout: Duration,
        pacer: &'static Pacer,
    ) -> Self {
        Self {
            stream,
            stall_timeout,
            stalled: None,
            pacer,
            turn: None,
            burst_bytes: 0,
            awaits_client: false,
        }
    }

    fn poll_turn(&mut self, context: &mut Context) -> Poll<()> {
        if self.burst_bytes >= BURST_BYTES {
            let turn = self.turn.get_or_insert_with(|| self.pacer.turn(BURST_BYTES));
            ready!(Pin::new(turn).poll(context));
            (self.turn, self.burst_bytes) = (None, 0);
        }
        Poll::Ready(())
    }

    fn poll_send(
        &mut self,
        context: &mut Context,
        send: impl FnOnce(Pin<&mut TcpStream>, &mut Context) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_turn(context));
        if let Poll::Ready(sent) = send(Pin::new(self.stream), context)? {
            self.stalled = None;
            self.burst_bytes += sent.max(MIN_WRITE_BYTES);
            return Poll::Ready(Ok(sent));
        }
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(self.stall_timeout)));
        stalled.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_turn(context));
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() {
            let earlier_bytes = if self.awaits_client { 0 } else { self.burst_bytes };
            self.burst_bytes = earlier_bytes + buffer.filled().len() - before;
        }
        self.awaits_client = read.is_pending();
        read
    }
}

impl AsyncWrite for Socket<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let burst = &bytes[..bytes.len().min(BURST_BYTES)];
        self.poll_send(context, |stream, context| stream.poll_write(context, burst))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        // For a small answer, a copy and a plain send cost less than the kernel's vectored write.
        if slices.iter().map(|slice| slice.len()).sum::<usize>() <= MAX_JOINED_BYTES {
            let mut joined = [0; MAX_JOINED_BYTES];
            let length = io::Write::write_vectored(&mut joined.as_mut_slice(), slices)?;
            return self.poll_write(context, &joined[..length]);
        }
        let mut room = BURST_BYTES;
        let burst = slices.iter().map(|slice| {
            let length = slice.len().min(room);
            room -= length;
            IoSlice::new(&slice[..length])
        });
        let burst: Vec<_> = burst.collect();
        self.poll_send(context, |stream, context| stream.poll_write_vectored(context, &burst))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
