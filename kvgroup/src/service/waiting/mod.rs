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

use kv::{Committed, Key, Subscription, Topic, Write};
use tokio::time::{Instant, sleep_until};

use self::line::{Lines, Ticket};
use super::access::{Denied, Level, Permission};
use super::read::name_of;
use super::{Counted, Error, Retry, Session};

/// Every line of waiting writes.
#[derive(Default)]
pub(super) struct Waiters {
    locks: Lines<Key>,
    /// By prefix.
    claims: Lines<String>,
    /// By the id of a [`Retry`]: the attempts of one request for a lock or a job.
    attempts: Lines<[u8; 16]>,
}

/// Why a wait ended without what it was for.
pub(super) enum Interrupted {
    Denied(Denied),
    Stopping,
    TimeUp,
}

impl Session {
    /// Calls `read` now and after each change of `topic`, until its result is `wanted`, `wait` is
    /// over or the server stops. Returns the last result.
    pub(crate) async fn read_until<T, F: Future<Output = Result<T, Error>>>(
        &self,
        topic: Topic,
        wait: Duration,
        read: impl Fn() -> F,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<T, Error> {
        let mut changes = self.service.reader.subscribe(topic.clone());
        let _counted = Counted::new(&self.service.metrics.watchers);
        let (permission, deadline) = ((Level::Read, name_of(&topic)), Instant::now() + wait);
        loop {
            if let Some(found) = Some(read().await?).filter(&mut wanted) {
                return Ok(found);
            }
            match self.until(permission, deadline, self.changed(&mut changes)).await {
                Ok(()) => {}
                Err(Interrupted::Denied(denied)) => return Err(denied.into()),
                Err(Interrupted::Stopping | Interrupted::TimeUp) => return read().await,
            }
        }
    }

    /// Waits for `ready`, for as long as the caller has `permission` and the server runs.
    pub(super) async fn until(
        &self,
        permission: Permission<'_>,
        deadline: Instant,
        ready: impl Future<Output = ()>,
    ) -> Result<(), Interrupted> {
        tokio::select! {
            biased;
            denied = self.caller.revoked(permission) => Err(Interrupted::Denied(denied)),
            () = self.service.shutdown.begun() => Err(Interrupted::Stopping),
            () = sleep_until(deadline) => Err(Interrupted::TimeUp),
            () = ready => Ok(()),
        }
    }

    async fn changed(&self, changes: &mut Subscription) {
        poll_fn(|context| changes.poll_changed(context)).await;
        // The same write may have woken thousands.
        self.service.pacer.turn(0).await;
    }

    /// Keeps a retry out of a line while an earlier attempt stands in it, perhaps on a connection
    /// that has died unnoticed. That attempt would be served first, and the retry never hear of it.
    ///
    /// Hold the ticket until the request has its answer. Look for a remembered answer next, also if
    /// the time is up or the server is stopping.
    async fn wait_for_earlier_attempts(
        &self,
        retry: &mut Option<Retry>,
        permission: Permission<'_>,
        deadline: Instant,
    ) -> Result<Option<Ticket<'static, [u8; 16]>>, Error> {
        let Some(Retry { id, .. }) = *retry else { return Ok(None) };
        let ticket = self.service.waiters.attempts.join(id, 1);
        if !ticket.is_head() && self.recall(*retry).await?.is_none() {
            *retry = retry.map(Retry::as_first_attempt);
            let waited = self.until(permission, deadline, ticket.reach_head()).await;
            if let Err(Interrupted::Denied(denied)) = waited {
                return Err(denied.into());
            }
        }
        Ok(Some(ticket))
    }

    /// Submits a write that may stand in a line. Overload spares it only once it `has_waited` there.
    async fn submit_from_line(
        &self,
        write: Write,
        size_bytes: usize,
        has_waited: bool,
    ) -> Result<Committed, Error> {
        let (queue, size_bytes) = (&self.service.queue, size_bytes as u64);
        Ok(match has_waited {
            true => queue.submit_in_turn(write, size_bytes).await??,
            false => queue.submit(write, size_bytes, None).await??,
        })
    }
}
