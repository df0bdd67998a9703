//! Which files are kept for the past, and for how long.
//!
//! Files go a whole [`Base`] at a time, oldest first: when they outgrow their room, when the disk is
//! needed, and when the next base alone reaches back far enough. So that each step is small, some
//! snapshots in between are kept as bases too, and a log that grows slowly gets a snapshot now and then.

use std::time::Duration;

use super::Worker;
use crate::clock::Timestamp;
use crate::disk::Name;
use crate::past::Base;
use crate::shared::Shared;
use crate::{Error, Version};

const DEFAULT_LOG_BYTES: u64 = 1 << 30;
/// Files must look too old for this long, so that one wrong reading of the clock removes none.
const MAX_GRACE: Duration = Duration::from_secs(60 * 60);

impl Worker<'_> {
    /// Makes a base of the snapshot that has just been installed. The one before stays a base only if it
    /// is worth its room.
    pub(super) fn add_base(&self, id: u64, began: Version, ended: Version) {
        let Shared { clock, directory, options, past, .. } = self.shared;
        if options.history_disk_bytes == Some(0) {
            return;
        }
        let (retired, room_bytes, period) = (directory.retired(), self.past_room(), self.period());
        let mut bases = past.bases.lock();
        bases.retain(|base| base.id < id);
        if let [.., older, last] = bases[..] {
            let log = retired.range(Name::Segment(older.id)..Name::Segment(last.id));
            let log_bytes: u64 = log.map(|(_, length)| length).sum();
            let snapshot_bytes = retired.get(&Name::Snapshot(last.id)).copied().unwrap_or(0);
            let is_much_later = last.time >= older.time.map(|time| time.plus(period));
            if log_bytes < (4 * snapshot_bytes).min(room_bytes / 2) && !is_much_later {
                bases.pop();
            }
        }
        bases.push(Base { id, has_snapshot: true, began, ended, time: Some(clock.running().time) });
    }

    /// Removes old files until the rest fit their room, and leave `needed_bytes` of the disk free.
    pub(super) fn fit_past(&self, needed_bytes: u64) -> Result<(), Error> {
        self.remove_unused_files()?;
        let spare_bytes = self.space().spare_bytes().saturating_sub(needed_bytes);
        while self.shared.directory.retired_bytes() > self.past_room().min(spare_bytes) {
            self.drop_oldest_files()?;
        }
        Ok(())
    }

    /// Gives up the oldest base, and says whether there were any retired files.
    pub(super) fn drop_oldest_files(&self) -> Result<bool, Error> {
        let Some(newest) = self.shared.directory.retired().keys().map(|name| name.id()).max()
        else {
            return Ok(false);
        };
        let mut bases = self.shared.past.bases.lock();
        if bases.first().is_some_and(|oldest| oldest.id <= newest) {
            bases.remove(0);
        }
        drop(bases);
        self.remove_unused_files().map(|()| true)
    }

    /// Gives up the oldest base if it has been too old for a while, and calls for a snapshot if the
    /// newest is old.
    pub(super) fn age_past(&mut self) {
        let Shared { clock, options, past, .. } = self.shared;
        let (now, keep, period) = (clock.running(), options.history_keep, self.period());
        let has_log = self.space().has_log();
        let mut bases = past.bases.lock();
        let is_far =
            |time: Timestamp| time.plus(period) <= now.time || now.time.plus(period) < time;
        self.files.is_log_old = has_log && bases.last().and_then(|it| it.time).is_some_and(is_far);

        // A time in the future is false. One that is false the other way is below its predecessor's.
        let time = |base: &Base| base.time.filter(|time| *time <= now.time);
        let next = bases
            .iter()
            .skip(1)
            .find_map(time)
            .map(|next| time(&bases[0]).map_or(next, |it| it.max(next)));
        if next.is_none_or(|next| now.time < next.plus(keep)) {
            self.files.too_old_since = None;
            return;
        }
        let since = *self.files.too_old_since.get_or_insert(now.steady_millis);
        if Duration::from_millis(now.steady_millis - since) >= MAX_GRACE.min(keep / 4) {
            bases.remove(0);
            self.files.too_old_since = None;
        }
    }

    /// How much time lies between two bases, at most. Large snapshots would crowd out the log.
    fn period(&self) -> Duration {
        let keep = self.shared.options.history_keep;
        if self.space().live_bytes() > self.past_room() / 8 { keep } else { keep / 4 }
    }

    fn past_room(&self) -> u64 {
        self.shared.options.history_disk_bytes.unwrap_or_else(|| {
            let retired = self.shared.directory.retired();
            let oldest_snapshot =
                retired.first_key_value().filter(|(name, _)| matches!(name, Name::Snapshot(_)));
            let snapshot_bytes = oldest_snapshot.map_or(0, |(_, length)| *length);
            (DEFAULT_LOG_BYTES + snapshot_bytes).min(self.space().capacity_bytes / 10)
        })
    }

    fn remove_unused_files(&self) -> Result<(), Error> {
        let Shared { directory, past, .. } = self.shared;
        let bases = past.bases.lock().clone();
        let is_used = |name: &Name| match *name {
            Name::Snapshot(id) => bases.iter().any(|base| base.id == id),
            Name::Segment(id) => bases.first().is_some_and(|oldest| oldest.id <= id),
        };
        let mut unused = directory.retired().into_keys().filter(|name| !is_used(name));
        unused.try_for_each(|name| directory.remove(name))
    }
}
