//! When to upload a snapshot, and doing it.
//!
//! One is due when replaying the log would cost a restore more than loading the last snapshot does.
//! Each object counts as some bytes besides its own, since a trickle of writes makes many that are
//! nearly empty. One is also due by age, since retention can drop only what a snapshot stands for.

use std::io::Read;

use crate::Backup;
use bytes::Bytes;

use super::candidate::random;
use super::{Owner, Task};
use crate::archive::bucket::{LARGE_REQUESTS, Pending, pipeline};
use crate::archive::error::{Error, Result};
use crate::archive::object::{Header, Snapshot};
use crate::archive::snapshot::checksum;

/// About what could be downloaded in the time that one more request adds to a restore.
const OBJECT_COST_BYTES: u64 = 32 << 10;
/// A backup may be this much larger than twice the data before the store takes a snapshot for it.
const SPARE_BYTES: u64 = 1 << 20;

/// What replaying the log from `snapshot` to `head` costs, as bytes to download.
pub(super) fn restore_cost(snapshot: &Snapshot, head: &Header) -> u64 {
    head.total_bytes - snapshot.after_bytes + (head.number - snapshot.after) * OBJECT_COST_BYTES
}

impl Owner {
    /// Makes a snapshot due, since the newest cannot be restored.
    pub(super) fn replace_snapshot(&self) {
        let mut progress = self.progress.lock();
        progress.lost_snapshot = progress.head.as_ref().map(|head| head.snapshot.after);
    }

    pub(super) fn snapshot_if_due(&self) -> Result<()> {
        let Some(head) = self.head().filter(|head| self.snapshot_is_due(head)) else {
            return Ok(());
        };
        let snapshot = self.upload_snapshot(head.number, head.total_bytes)?;
        self.progress.lock().new_snapshot = Some(snapshot);
        Ok(())
    }

    fn snapshot_is_due(&self, head: &Header) -> bool {
        let (last, progress) = (&head.snapshot, self.progress.lock());
        let (cost_bytes, age_ms) =
            (restore_cost(last, head), head.age_ms.saturating_sub(last.age_ms));
        let is_wanted = cost_bytes
            >= last.bytes.max(self.candidate.settings.sizes.snapshot_log_bytes)
            || u128::from(age_ms) > self.candidate.settings.keep.as_millis() / 4;
        (is_wanted && head.to.serial > last.at.serial || progress.lost_snapshot == Some(last.after))
            && progress.new_snapshot.is_none()
            && !self.lease.is_failing(Task::Shipping)
    }

    /// Uploads the store as it is now, which is at or past the end of object `after`.
    ///
    /// It gives up at the first failure, since a backup keeps files on the disk that compaction has
    /// removed.
    pub(super) fn upload_snapshot(&self, after: u64, after_bytes: u64) -> Result<Snapshot> {
        let mut backup = self.lean_backup()?;
        let snapshot = Snapshot {
            after,
            after_bytes,
            id: random()? as u32,
            at: backup.mark().expect("an archived store has an identity").into(),
            age_ms: self.candidate.age_ms(),
            bytes: backup.length(),
            part_bytes: self.candidate.settings.sizes.part_bytes,
        };
        let uploads = snapshot.part_names().map(|name| -> Pending<()> {
            let mut part = Vec::with_capacity(snapshot.part_bytes.min(snapshot.bytes) as usize);
            if let Err(cause) = backup.by_ref().take(snapshot.part_bytes).read_to_end(&mut part) {
                return Box::new(move || Err(Error::Storage(format!("no snapshot: {cause}"))));
            }
            let checksum = Bytes::copy_from_slice(&checksum(&name, &part));
            self.candidate.chain.bucket.put(&name, vec![part.into(), checksum])
        });
        let uploaded = pipeline(uploads, LARGE_REQUESTS).collect::<Result<()>>();
        drop(backup);
        // If this fails too, retention removes the parts in time.
        uploaded.inspect_err(|_| drop(self.candidate.delete_folder(&snapshot.folder())))?;
        Ok(snapshot)
    }

    /// A backup holds the log since the store's own last snapshot, which may dwarf a small store.
    fn lean_backup(&self) -> Result<Backup> {
        let backup = self.reader.backup()?;
        if backup.length() <= 2 * self.reader.stats().memory_bytes + SPARE_BYTES
            || self.lease.is_failing(Task::Shipping)
            || self.lease.is_failing(Task::Snapshots)
        {
            return Ok(backup);
        }
        drop(backup);
        // If it fails, the long backup will do.
        let _ = self.housekeeper.snapshot();
        Ok(self.reader.backup()?)
    }
}
