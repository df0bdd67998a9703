//! Reading the log's frames in order, behind the committer.

use std::fmt;
use std::sync::Arc;

use crate::Error;
use crate::format::MarkedFrame;
use crate::shared::Shared;
use crate::wal::Place;

/// Reads durable frames, and keeps compaction from taking away those that it has yet to read.
///
/// It never slows or stops a write. The store lets go of what it holds once that is more than the
/// live data plus 200 MiB, or a quarter of the disk's free space, and before it would refuse a write.
/// What it holds is also lost when the process ends.
pub struct Cursor {
    shared: Arc<Shared>,
}

impl Cursor {
    pub(crate) fn at_start(shared: Arc<Shared>) -> Option<Self> {
        let retention = shared.retention.lock();
        if shared.hold.has_reader() {
            return None;
        }
        let first = shared.wal.lock().start_positions.first_key_value().map(|(id, at)| (*id, *at));
        shared.hold.move_to(first.map(|(segment, position)| Place::start_of(segment, position)));
        drop(retention);
        Some(Self { shared })
    }

    /// Gives `visit` the frames that follow the one with serial `after`, until they add up to
    /// `max_bytes`. A cursor only moves on. If it gives none though the store is past `after`, they
    /// are gone, and the copy must start again from a backup.
    pub fn read(
        &mut self,
        mut after: u64,
        max_bytes: u64,
        mut visit: impl FnMut(MarkedFrame),
    ) -> Result<(), Error> {
        let Shared { directory, hold, wal, .. } = &*self.shared;
        let (end, mut bytes) = (wal.lock().tail.position, 0);
        hold.read(directory, end, |payload| {
            let is_new = |frame: &MarkedFrame| frame.mark().serial > after;
            let Some(frame) = MarkedFrame::parse(payload).filter(is_new) else { return true };
            let is_wanted = frame.mark().serial == after + 1 && bytes < max_bytes;
            if is_wanted {
                (after, bytes) = (after + 1, bytes + payload.len() as u64);
                visit(frame);
            }
            is_wanted
        })
    }

    /// Passes over all frames so far, which a backup that starts after this call holds.
    pub fn skip_to_end(&mut self) {
        let _retention = self.shared.retention.lock();
        let tail = self.shared.wal.lock().tail;
        let end = Place { segment: tail.segment, offset: tail.end, position: tail.position };
        self.shared.hold.move_to(Some(end));
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        self.shared.hold.move_to(None);
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cursor").field(&self.shared.directory.path()).finish()
    }
}
