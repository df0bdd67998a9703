//! One file of the log.

use crate::Error;
use crate::disk::{Directory, Draft, File, Name};
use crate::format::{FRAME_HEADER_BYTES, FileHeader, FileKind, HEADER_BYTES, PAGE_BYTES, Salt};

/// After the last batch there is always room for a *stop* frame and a *next* frame.
const CLOSING_BYTES: u64 = PAGE_BYTES + FRAME_HEADER_BYTES;
const MAX_MARGIN_BYTES: u64 = 1 << 20;
/// Zeros are synced this often, so that no log sync waits behind all of them.
const FILL_SYNC_BYTES: u64 = 2 << 20;

/// It is filled with zeros before it is used. A sync of the log then writes no metadata, and a
/// full disk shows up here, where no write is at stake.
pub(crate) struct Segment {
    pub(crate) file: File,
    pub(crate) id: u64,
    pub(crate) salt: Salt,
    pub(crate) length: u64,
}

/// A segment that is filled, but has no name yet.
pub(crate) struct FilledSegment {
    draft: Draft,
    header: FileHeader,
}

impl Segment {
    pub(crate) fn fill(
        directory: &Directory,
        id: u64,
        length: u64,
    ) -> Result<FilledSegment, Error> {
        let salt = Salt::random(directory)?;
        let header = FileHeader { kind: FileKind::Segment, id, salt, length };
        let draft = directory.draft(Name::Segment(id))?;
        for start in (0..length).step_by(FILL_SYNC_BYTES as usize) {
            if start > 0 {
                draft.file.sync()?;
            }
            draft.file.write_zeros(start, length.min(start + FILL_SYNC_BYTES))?;
        }
        draft.file.write_at(&header.encode(), 0)?;
        Ok(FilledSegment { draft, header })
    }

    /// The length of a segment that can take a frame of `frame_bytes` and keep its margin.
    pub(super) fn length_for(frame_bytes: u64) -> u64 {
        let used = (HEADER_BYTES + frame_bytes).next_multiple_of(PAGE_BYTES) + CLOSING_BYTES;
        (used + used.div_ceil(3).min(MAX_MARGIN_BYTES)).next_multiple_of(PAGE_BYTES)
    }

    /// Whether a batch may end at `end`.
    pub(super) fn fits(&self, end: u64) -> bool {
        self.room_after(end).is_some()
    }

    /// Whether it also leaves the margin, in which deletes can go on when the disk is full.
    pub(super) fn fits_before_margin(&self, end: u64) -> bool {
        self.room_after(end) >= Some((self.length / 4).min(MAX_MARGIN_BYTES))
    }

    fn room_after(&self, end: u64) -> Option<u64> {
        self.length.checked_sub(end.next_multiple_of(PAGE_BYTES) + CLOSING_BYTES)
    }
}

impl FilledSegment {
    pub(crate) fn install(self) -> Result<Segment, Error> {
        let FileHeader { id, salt, length, .. } = self.header;
        Ok(Segment { file: self.draft.install()?, id, salt, length })
    }
}
