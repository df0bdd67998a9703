//! Backpressure: the housekeeping that the committer does itself before it may go on.
//!
//! While it does, no write is taken from the queue, so writers slow down to the pace of compaction and
//! need not be refused. A refusal comes only when compacting would not make the room.

use super::Worker;
use crate::space::{Effect, Limit, Need};
use crate::{Error, WriteError};

/// Where a write that found no room can go after all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    /// In the log as usual.
    Segment,
    /// Only in the margin at the end of the present segment.
    Margin,
}

impl Worker<'_> {
    /// Advances the snapshot in progress until writers are no longer ahead of it.
    pub(crate) fn catch_up(&mut self) {
        while self.space().writers_lead() > 1.0 {
            let stepped = self.step_snapshot();
            self.report_later(stepped);
        }
    }

    /// Makes room for a write: by a new segment within the bound, else by compacting first, and
    /// as a last resort beyond the bound.
    pub(crate) fn make_room(&mut self, need: Need) -> Result<Room, WriteError> {
        let space = self.measure().map_err(WriteError::no_room)?;
        if need.effect == Effect::Growth && !space.admits_growth(need.frame_bytes) {
            return Err(WriteError::DiskFull);
        }
        let mut provided = self.provide(need, Limit::Bound);
        // A snapshot that was in progress stands for less than all of the log, so it may take two.
        for _ in 0..2 {
            if lacks_space(&provided) && self.compacting_would_help(need.effect) {
                let finished = self.finish_snapshot();
                self.report_later(finished);
                provided = self.provide(need, Limit::Bound);
            }
        }
        let is_removal = need.effect == Effect::Removal;
        if !matches!(provided, Ok(true))
            && is_removal
            && self.with_wal(|wal| wal.has_room_in_margin(need.frame_bytes))
        {
            return Ok(Room::Margin);
        }
        if matches!(provided, Ok(false)) {
            provided = self.provide(need, if is_removal { Limit::Free } else { Limit::Disk });
        }
        match provided {
            Ok(true) => Ok(Room::Segment),
            Ok(false) => Err(WriteError::DiskFull),
            Err(error) => Err(WriteError::no_room(error)),
        }
    }

    /// After a failure, trying again is left to the housekeeper, which backs off. Only if deletes
    /// have halved the data since does the committer give it another try.
    fn compacting_would_help(&self, effect: Effect) -> bool {
        let space = self.space();
        let may_try = self.files.failed_at_bytes.is_none_or(|bytes| space.live_bytes() < bytes / 2);
        self.files.snapshot.is_some()
            || (may_try && space.snapshot_fits() && space.is_worth_compacting(effect))
    }

    fn report_later(&mut self, result: Result<(), Error>) {
        if let Err(error) = result {
            self.files.unreported = Some(error);
            self.shared.mailbox.wake();
        }
    }
}

fn lacks_space(provided: &Result<bool, Error>) -> bool {
    provided.as_ref().map_or_else(Error::is_disk_full, |provided| !provided)
}
