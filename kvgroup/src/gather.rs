//! `--gather`: waiting a moment for the writers that were just answered.
//!
//! On a slow disk, clients that each write again at once fall into two groups that take turns: one
//! comes back just too late for the sync of the other. A batch is then half the clients, and each
//! write waits for two syncs. A short wait merges the groups.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use kvd::{Job, Synced};

use crate::batch::Batch;

/// Below this a sync is cheaper than putting a thread to sleep for a fraction of it.
const MIN_SYNC_TIME: Duration = Duration::from_millis(1);
/// The wait ends when no writer has come back for this share of a sync.
const QUIET_SHARE: f64 = 1.0 / 8.0;
/// And in any case after this share.
const MAX_SHARE: f64 = 1.0 / 2.0;
const MIN_GAIN: f64 = 1.1;
/// After a wait that did not pay, the next try is at most this many batches away.
const MAX_REST_BATCHES: u32 = 256;

#[derive(Default)]
pub(crate) struct Gather {
    /// A moving average.
    sync_time: Duration,
    /// How many writes the last batch answered, and when.
    last: Option<(usize, Instant)>,
    rest: Rest,
}

/// How many batches go without a wait. It doubles with each wait in a row that did not pay.
#[derive(Default)]
struct Rest {
    left: u32,
    length: u32,
}

impl Gather {
    pub(crate) fn note_commit(&mut self, answered: usize, synced: Option<Synced>) {
        self.last = synced.map(|synced| (answered, synced.at));
        if let Some(Synced { took: time, .. }) = synced {
            // One stall of the disk must not turn into long waits afterwards.
            self.sync_time =
                (self.sync_time * 7 + time.min(2 * self.sync_time + MIN_SYNC_TIME)) / 8;
        }
    }

    pub(crate) fn await_returning_writers(&mut self, batch: &mut Batch, queue: &Receiver<Job>) {
        let Some((answered, answered_at)) = self.last else { return };
        let before = batch.len();
        // Writes that came after those answers are the returning ones, so a lone writer never waits.
        let expected = batch.count_arrived_before(answered_at) + answered;
        let deadline = answered_at + self.sync_time.mul_f64(MAX_SHARE);
        let start = Instant::now();
        if before >= expected || batch.is_full() || start >= deadline {
            return;
        }
        if self.sync_time < MIN_SYNC_TIME || self.rest.skips_this_batch() {
            return;
        }

        let quiet = self.sync_time.mul_f64(QUIET_SHARE);
        while batch.len() < expected
            && !batch.is_full()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
            && let Ok(job) = queue.recv_timeout(left.min(quiet))
        {
            batch.push(job);
            batch.fill(queue);
        }
        // Without any waiting the writers would take turns, half of them in each batch.
        self.rest.note_wait(pays(
            before.max(expected / 2),
            batch.len(),
            start.elapsed(),
            self.sync_time,
        ));
    }
}

/// Whether batches of `with` writes and a wait clearly store more in a second than batches of
/// `without` writes and none.
fn pays(without: usize, with: usize, waited: Duration, sync_time: Duration) -> bool {
    sync_time.mul_f64(with as f64) > (sync_time + waited).mul_f64(without as f64 * MIN_GAIN)
}

impl Rest {
    fn skips_this_batch(&mut self) -> bool {
        let skips = self.left > 0;
        self.left = self.left.saturating_sub(1);
        skips
    }

    fn note_wait(&mut self, paid: bool) {
        self.length = if paid { 0 } else { (2 * self.length).clamp(1, MAX_REST_BATCHES) };
        self.left = self.length;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_pays_if_the_batch_grows_clearly_more_than_the_time_does() {
        let (waited, sync_time) = (Duration::from_millis(1), Duration::from_millis(5));
        assert!(pays(10, 14, waited, sync_time));
        assert!(!pays(10, 13, waited, sync_time));
    }

    #[test]
    fn waits_that_do_not_pay_become_rare_and_one_that_does_ends_that() {
        let mut rest = Rest::default();
        let mut batches_skipped_after = |paid| {
            rest.note_wait(paid);
            std::iter::from_fn(|| rest.skips_this_batch().then_some(())).count()
        };
        let rests: Vec<_> = (0..10).map(|_| batches_skipped_after(false)).collect();
        assert_eq!(rests, [1, 2, 4, 8, 16, 32, 64, 128, 256, 256]);
        assert_eq!(batches_skipped_after(true), 0);
    }
}
