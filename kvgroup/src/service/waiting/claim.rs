//! Waiting for a job to claim.
//!
//! The head of a prefix's line counts the jobs after each change, and wakes as many waiters as it
//! takes to claim them. So one job wakes one waiter, and a burst is claimed with one sync. A waiter
//! keeps its place until it has a job. The next head therefore counts only once the claims before
//! it are stored, and one that was overtaken is still first.

use kv::{Subscription, Topic};

use super::Waiting;
use super::line::Place;
use crate::service::metrics::Counted;

/// Counting holds the store's lock. Any more jobs are for the next head to count.
const MAX_COUNTED_JOBS: usize = 1000;

pub(crate) struct ClaimWaiter<'a> {
    waiting: Waiting<'a>,
    place: Place<'a, String>,
    /// Only the head has one.
    changes: Option<Subscription>,
    _counted: Counted<'a>,
}

impl<'a> Waiting<'a> {
    /// For a claim of up to `limit` jobs.
    pub(crate) fn for_jobs(self, prefix: String, limit: usize) -> ClaimWaiter<'a> {
        let place = self.waiters.claims.join(prefix, limit);
        let _counted = Counted::new(&self.metrics.claim_waiters);
        ClaimWaiter { waiting: self, place, changes: None, _counted }
    }
}

impl ClaimWaiter<'_> {
    /// Resolves when there is probably a job for it.
    pub(crate) async fn turn(&mut self) {
        let Self { waiting, place, changes, .. } = self;
        while !place.is_head() {
            place.woken().await;
            if !place.is_head() {
                return;
            }
        }
        loop {
            match changes {
                None => {
                    *changes = Some(waiting.reader.subscribe(Topic::Prefix(place.name.clone())))
                }
                Some(changes) => waiting.changed(changes).await,
            }
            if let (jobs @ 1.., _) = waiting.reader.peek_jobs(&place.name, MAX_COUNTED_JOBS) {
                return place.wake_for(jobs);
            }
        }
    }
}
