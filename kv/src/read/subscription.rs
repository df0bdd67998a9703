//! Being told that something has changed, from async code or from a thread that blocks.
//!
//! The store has no runtime. It wakes a standard [`Waker`], which is a task's or unparks a thread.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Reader;
use crate::subscribers::{Signal, Topic};

/// Notes that its topic has changed, from when it was made until it is dropped. It carries no
/// data: subscribe, then read, then wait, and no change is missed.
pub struct Subscription {
    pub(super) reader: Reader,
    pub(super) topic: Topic,
    pub(super) signal: Arc<Mutex<Signal>>,
    id: u64,
}

impl Reader {
    /// Starts noting changes of `topic`.
    pub fn subscribe(&self, topic: Topic) -> Subscription {
        let signal = Arc::<Mutex<Signal>>::default();
        let id = self.shared.subscribers.add(&topic, signal.clone());
        Subscription { reader: self.clone(), topic, signal, id }
    }
}

impl Subscription {
    /// For async code: ready if the topic has changed since this was last ready.
    pub fn poll_changed(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.poll_pending(context).map(|()| self.signal.lock().pending = None)
    }

    /// Blocks until the topic has changed or the time is up, and says whether it has.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        block_on(timeout, |context| self.poll_changed(context))
    }

    pub(super) fn poll_pending(&self, context: &mut Context<'_>) -> Poll<()> {
        let mut signal = self.signal.lock();
        if signal.pending.is_some() {
            return Poll::Ready(());
        }
        signal.waker = Some(context.waker().clone());
        Poll::Pending
    }
}

/// Says whether `poll` became ready in time.
pub(super) fn block_on(timeout: Duration, mut poll: impl FnMut(&mut Context) -> Poll<()>) -> bool {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (start, waker) = (Instant::now(), Waker::from(Arc::new(Unpark(thread::current()))));
    while poll(&mut Context::from_waker(&waker)).is_pending() {
        let Some(left) = timeout.checked_sub(start.elapsed()) else { return false };
        thread::park_timeout(left);
    }
    true
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.reader.shared.subscribers.remove(&self.topic, self.id);
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.topic).finish()
    }
}
