//! Requests that wait: reads for a change (long polling), and writes for a [`lock`] or a [`claim`].
//!
//! A waiter subscribes, then reads, then sleeps, so it misses no change. It holds nothing that it
//! read while it sleeps, and a shutdown or the loss of its grant ends the wait.
//!
//! Every waiting read can use a change, so a change wakes them all. Only one write can have a lock
//! or a job, so writes stand in a [`line`](mod@line), and only its head subscribes.

mod claim;
mod line;
mod lock;

use std::future::poll_fn;
use std::time::Duration;

use kv::{Key, Reader, Subscription, Topic};
use tokio::time::{Instant, sleep_until};

use self::line::{Lines, Place};
use super::access::{Caller, Denied, Need};
use super::metrics::{Counted, Metrics};
use super::pacer::Pacer;
use super::shutdown::Shutdown;

/// Every line of waiting writes.
#[derive(Default)]
pub(crate) struct Waiters {
    locks: Lines<Key>,
    /// By idempotency id: a request for a lock or a job, and its retries.
    attempts: Lines<[u8; 16]>,
    /// By prefix.
    claims: Lines<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Waiting<'a> {
    pub(super) reader: &'a Reader,
    pub(super) pacer: &'a Pacer,
    pub(super) shutdown: &'a Shutdown,
    pub(super) metrics: &'a Metrics,
    pub(super) waiters: &'a Waiters,
}

/// Why a wait ended without what it was for.
pub(crate) enum Interrupted {
    Denied(Denied),
    Stopping,
    TimeUp,
}

/// A place among the attempts of one request.
pub(crate) type Attempt<'a> = Place<'a, [u8; 16]>;

impl<'a> Waiting<'a> {
    /// Joins behind the earlier attempts of a request, if any still wait.
    pub(crate) fn for_earlier_attempts(self, idempotency_id: [u8; 16]) -> Attempt<'a> {
        self.waiters.attempts.join(idempotency_id, 1)
    }

    /// Waits for `ready`, for as long as the caller has its grant and the server runs.
    pub(crate) async fn until(
        self,
        (caller, need): (Caller, Need<'_>),
        deadline: Instant,
        ready: impl Future<Output = ()>,
    ) -> Result<(), Interrupted> {
        tokio::select! {
            biased;
            denied = caller.revoked(need) => Err(Interrupted::Denied(denied)),
            () = self.shutdown.begun() => Err(Interrupted::Stopping),
            () = sleep_until(deadline) => Err(Interrupted::TimeUp),
            () = ready => Ok(()),
        }
    }

    /// Calls `read` now and after each change of `topic`, until its result is `wanted`, `wait` is
    /// over or the server stops. Returns the last result.
    pub(crate) async fn read_until<T, E: From<Denied>>(
        self,
        grant: (Caller, Need<'_>),
        topic: Topic,
        wait: Duration,
        read: impl Fn() -> Result<T, E>,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<T, E> {
        let mut changes = self.reader.subscribe(topic);
        let _counted = Counted::new(&self.metrics.watchers);
        let deadline = Instant::now() + wait;
        loop {
            let found = read()?;
            if wanted(&found) {
                return Ok(found);
            }
            drop(found);
            match self.until(grant, deadline, self.changed(&mut changes)).await {
                Ok(()) => {}
                Err(Interrupted::Denied(denied)) => return Err(denied.into()),
                Err(Interrupted::Stopping | Interrupted::TimeUp) => return read(),
            }
        }
    }

    async fn changed(self, changes: &mut Subscription) {
        poll_fn(|context| changes.poll_changed(context)).await;
        // The same write may have woken thousands.
        self.pacer.turn(0).await;
    }
}
