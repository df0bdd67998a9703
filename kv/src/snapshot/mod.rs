//! Writing a snapshot while writes go on.
//!
//! The copy is fuzzy: each item is as it was at some moment between version S, where the newest
//! segment begins, and version E, where the copy ended. Replaying the log from S makes it exact.
//! So a snapshot stops no writer, and needs neither a second copy in memory nor the history.

mod cursor;

use parking_lot::RwLock;

use crate::disk::{Directory, Draft, Name};
use crate::format::{FileHeader, FileKind, FrameBuilder, FrameKind, HEADER_BYTES, Salt};
use crate::options::Sizes;
use crate::state::State;
use crate::{Error, Version};
use cursor::Cursor;

/// A snapshot in the making. Dropped, it deletes itself.
pub(crate) struct SnapshotWriter {
    pub(crate) id: u64,
    pub(crate) began: Version,
    draft: Draft,
    salt: Salt,
    sizes: Sizes,
    cursor: Cursor,
    frame: FrameBuilder,
    pub(crate) length: u64,
    synced_length: u64,
}

impl SnapshotWriter {
    /// Starts the snapshot that goes with segment `id`, before which the store was at `began`.
    pub(crate) fn new(
        directory: &Directory,
        id: u64,
        began: Version,
        state: &RwLock<State>,
        sizes: Sizes,
    ) -> Result<Self, Error> {
        let salt = Salt::random(directory)?;
        let draft = directory.draft(Name::Snapshot(id))?;
        let header = FileHeader::new(FileKind::Snapshot, id, salt, 0);
        draft.file.write_at(&header.encode(), 0)?;
        let (state, mut frame) = (state.read(), FrameBuilder::default());
        state.lineage.marks().for_each(|mark| frame.push_bytes(&mark.encode()));
        let cursor = Cursor::new(&state);
        Ok(Self {
            id,
            began,
            draft,
            salt,
            sizes,
            cursor,
            frame,
            length: HEADER_BYTES,
            synced_length: 0,
        })
    }

    /// Copies one frame's worth, and says whether there is more.
    pub(crate) fn step(&mut self, state: &RwLock<State>) -> Result<bool, Error> {
        let mut more = true;
        let mut records = Vec::new();
        while more && self.frame.length() < self.sizes.snapshot_frame_bytes {
            more = self.cursor.copy(&state.read(), self.sizes, &mut records);
            records.drain(..).for_each(|record| self.frame.push(&record));
        }
        self.write(FrameKind::Items)?;
        if more && self.length - self.synced_length >= self.sizes.snapshot_sync_bytes {
            self.draft.file.sync()?;
            self.synced_length = self.length;
        }
        Ok(more)
    }

    /// Ends the copy and makes it durable under its name. Returns its length, and version E.
    pub(crate) fn install(mut self, state: &RwLock<State>) -> Result<(u64, Version), Error> {
        let ended = state.read().version;
        self.frame.push_version(self.began);
        self.frame.push_version(ended);
        self.write(FrameKind::SnapshotEnd)?;
        self.draft.install()?;
        Ok((self.length, ended))
    }

    fn write(&mut self, kind: FrameKind) -> Result<(), Error> {
        self.draft.file.write_at(self.frame.seal(kind, self.salt, self.length, 0), self.length)?;
        self.length += self.frame.length();
        self.frame.clear();
        Ok(())
    }
}
