//! A snapshot under way, and how it shares the disk with writers.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::Error;
use crate::log::Claim;
use crate::shared::Shared;
use crate::snapshot::SnapshotWriter;

/// One stall of the disk must not turn into a long rest, in which no spare segment is made.
const MAX_REST: Duration = Duration::from_millis(50);

pub(super) struct Compaction {
    pub(super) snapshot: SnapshotWriter,
    /// How much of the log it will stand for.
    pub(super) log_bytes: u64,
    pub(super) claim: Claim,
    pub(super) pace: Pace,
}

impl Compaction {
    /// Copies one frame's worth, and says whether there is more.
    pub(super) fn step(&mut self, shared: &Shared) -> Result<bool, Error> {
        let (chores, start) = (&shared.chores, Instant::now());
        let more = self.snapshot.step(&shared.state)?;
        self.claim.note_drafted(self.snapshot.length);

        let logged_bytes = chores.log_bytes.load(Relaxed).saturating_sub(self.log_bytes);
        // Without a housekeeper's thread, this one may be the writers' own.
        if let Some(rest) = self.pace.rest(start.elapsed(), logged_bytes, self.snapshot.length)
            && chores.attended.load(Relaxed)
        {
            chores.pause(rest);
        }
        Ok(more)
    }
}

/// Leaves half the time to writers, unless that would let the log outgrow the snapshot.
#[derive(Default)]
pub(super) struct Pace {
    logged_bytes: u64,
}

impl Pace {
    /// The rest after a step that `took` so long. Both sizes count from the snapshot's start.
    fn rest(&mut self, took: Duration, logged_bytes: u64, copied_bytes: u64) -> Option<Duration> {
        let has_writers = logged_bytes > self.logged_bytes;
        self.logged_bytes = logged_bytes;
        (has_writers && logged_bytes < copied_bytes).then(|| took.min(MAX_REST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_rests_only_for_writers_and_only_while_it_is_ahead_of_them() {
        let (mut pace, took) = (Pace::default(), Duration::from_millis(2));
        assert_eq!(pace.rest(took, 0, 100), None);
        assert_eq!(pace.rest(took, 10, 200), Some(took));
        assert_eq!(pace.rest(took, 10, 300), None);
        assert_eq!(pace.rest(Duration::from_secs(5), 20, 400), Some(MAX_REST));
        assert_eq!(pace.rest(took, 900, 500), None);
    }
}
