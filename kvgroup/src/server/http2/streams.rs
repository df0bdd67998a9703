//! Following a connection's streams until the last of their answers has been sent.
//!
//! An HTTP/2 client can stop reading one stream while its socket stays healthy. The answer then waits
//! inside hyper, perhaps long after its handler has ended. So each chunk of an answer keeps its
//! stream's slot, and notes when it moves.
//!
//! No request reads the clock for this. Time is cut into periods, and a stream with unsent chunks
//! holds a reference to the period in which it last moved. If a period is still held when the next one
//! ends, a stream has stalled.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use bytes::{Buf, Bytes};
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::sleep;

use crate::server::slots::Admission;

#[derive(Default)]
pub(super) struct Streams {
    /// How many have been opened, and how many of those have closed.
    opened: AtomicU64,
    closed: AtomicU64,
    period: Mutex<Arc<()>>,
    /// Asks the connection to take no more streams.
    pub(super) go_away: Notify,
}

pub(super) struct Stream {
    pub(super) streams: Arc<Streams>,
    pub(super) admission: Admission,
    _slot: Option<OwnedSemaphorePermit>,
    unsent: Mutex<Unsent>,
}

#[derive(Default)]
struct Unsent {
    chunks: usize,
    /// `None` while there are no chunks.
    moved_in: Option<Arc<()>>,
}

/// The body of a stream's answer.
pub(super) struct Answer {
    body: Body,
    stream: Arc<Stream>,
}

/// What is still to be sent of one chunk of an [`Answer`].
pub(super) struct Chunk {
    bytes: Bytes,
    stream: Arc<Stream>,
}

impl Streams {
    pub(super) fn new() -> Arc<Self> {
        Arc::default()
    }

    /// A stream that has no slot is to be refused.
    pub(super) fn open(
        self: &Arc<Self>,
        slot: Option<(Admission, OwnedSemaphorePermit)>,
    ) -> Stream {
        self.opened.fetch_add(1, Relaxed);
        let (admission, _slot) = slot.unzip();
        let admission = admission.unwrap_or(Admission::Refuse);
        Stream { streams: self.clone(), admission, _slot, unsent: Mutex::default() }
    }

    /// Resolves once no stream has been open for `timeout`, or for up to twice that.
    pub(super) async fn idle(&self, timeout: Duration) {
        loop {
            let closed = self.closed.load(Relaxed);
            sleep(timeout).await;
            if self.opened.load(Relaxed) == closed {
                return;
            }
        }
    }

    /// Resolves once an answer has not moved for `timeout`, or for up to twice that.
    pub(super) async fn stalled(&self, timeout: Duration) {
        loop {
            let ended = std::mem::take(&mut *self.period.lock());
            sleep(timeout).await;
            if Arc::strong_count(&ended) > 1 {
                return;
            }
        }
    }
}

impl Stream {
    pub(super) fn send(self, body: Body) -> Answer {
        Answer { body, stream: Arc::new(self) }
    }

    fn chunk(self: &Arc<Self>, bytes: Bytes) -> Chunk {
        let mut unsent = self.unsent.lock();
        unsent.chunks += 1;
        unsent.moved_in.get_or_insert_with(|| self.period());
        Chunk { bytes, stream: self.clone() }
    }

    fn period(&self) -> Arc<()> {
        self.streams.period.lock().clone()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.streams.closed.fetch_add(1, Relaxed);
    }
}

impl hyper::body::Body for Answer {
    type Data = Chunk;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Chunk>, axum::Error>>> {
        let Self { body, stream } = &mut *self;
        Pin::new(body).poll_frame(context).map_ok(|frame| frame.map_data(|it| stream.chunk(it)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        if count > 0 {
            self.stream.unsent.lock().moved_in = Some(self.stream.period());
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let mut unsent = self.stream.unsent.lock();
        unsent.chunks -= 1;
        if unsent.chunks == 0 {
            unsent.moved_in = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_that_waits_behind_a_moving_one_has_not_stalled() {
        let streams = Streams::new();
        let end_period = || std::mem::take(&mut *streams.period.lock());
        let stream = Arc::new(streams.open(None));
        let (mut first, second) = (stream.chunk("one".into()), stream.chunk("two".into()));
        let ended = end_period();
        assert_eq!(Arc::strong_count(&ended), 2);
        first.advance(1);
        assert_eq!(Arc::strong_count(&ended), 1);

        let ended = end_period();
        drop(first);
        assert_eq!(Arc::strong_count(&ended), 2);
        drop(second);
        assert_eq!(Arc::strong_count(&ended), 1);
    }
}
