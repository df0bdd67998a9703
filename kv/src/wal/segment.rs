//! One file of the write-ahead log.
//!
//! A segment gets all of its blocks before the log enters it, so a full disk shows up here, where
//! no write is at stake. For small frames that is done by writing zeros, after which a sync of the
//! log changes no metadata. For large frames the zeros would cost more than the metadata does, so
//! the blocks are only allocated.

use crate::disk::{Directory, Draft, File, FileId, Name};
use crate::format::{FRAME_HEADER_BYTES, FileHeader, FileKind, HEADER_BYTES, PAGE_BYTES, Salt};
use crate::{Error, FORMAT};

/// After the last batch there is always room for a *stop* frame and a *next* frame.
const CLOSING_BYTES: u64 = PAGE_BYTES + FRAME_HEADER_BYTES;
const MAX_MARGIN_BYTES: u64 = 1 << 20;
/// Zeros are synced this often, so that no log sync waits behind all of them.
const FILL_SYNC_BYTES: u64 = 512 << 10;

pub(crate) struct Segment {
    pub(crate) file: File,
    /// Which file its name must lead to.
    file_id: FileId,
    pub(crate) id: u64,
    pub(crate) salt: Salt,
    pub(super) length: u64,
    pub(super) format: u32,
}

/// How a segment gets its blocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    WriteZeros,
    Allocate,
}

/// A segment that has its blocks, but no name yet.
pub(crate) struct DraftSegment {
    draft: Draft,
    header: FileHeader,
}

impl Segment {
    /// Takes over `file`, which is a segment of `directory` and is open for writing.
    pub(crate) fn new(
        directory: &Directory,
        file: File,
        header: FileHeader,
    ) -> Result<Self, Error> {
        let FileHeader { id, salt, length, format, .. } = header;
        Ok(Self { file, file_id: directory.identify(Name::Segment(id))?, id, salt, length, format })
    }

    pub(crate) fn draft(
        directory: &Directory,
        id: u64,
        length: u64,
        fill: Fill,
    ) -> Result<DraftSegment, Error> {
        let salt = Salt::random(directory)?;
        let header = FileHeader::new(FileKind::Segment, id, salt, length);
        let draft = directory.draft(Name::Segment(id))?;
        if fill == Fill::WriteZeros || !draft.file.allocate(length)? {
            for start in (0..length).step_by(FILL_SYNC_BYTES as usize) {
                if start > 0 {
                    draft.file.sync()?;
                }
                draft.file.write_zeros(start, length.min(start + FILL_SYNC_BYTES))?;
            }
        }
        draft.file.write_at(&header.encode(), 0)?;
        Ok(DraftSegment { draft, header })
    }

    /// The length of a segment that can take a frame of `frame_bytes` and keep its margin.
    pub(crate) fn length_for(frame_bytes: u64) -> u64 {
        let used = (HEADER_BYTES + frame_bytes).next_multiple_of(PAGE_BYTES) + CLOSING_BYTES;
        (used + used.div_ceil(3).min(MAX_MARGIN_BYTES)).next_multiple_of(PAGE_BYTES)
    }

    /// Fails unless the segment's name still leads to this file. If it does not, no restart will
    /// find what is written here.
    pub(super) fn verify_name(&self, directory: &Directory) -> Result<(), Error> {
        match directory.identify(Name::Segment(self.id))? == self.file_id {
            true => Ok(()),
            false => Err(Error::Lost(self.file.path().to_owned())),
        }
    }

    /// Whether a batch may end at `end`.
    pub(super) fn fits(&self, end: u64) -> bool {
        self.room_after(end).is_some()
    }

    /// Whether it also leaves the margin, in which deletes can go on when the disk is full. A
    /// segment of an older format is all margin.
    pub(super) fn fits_before_margin(&self, end: u64) -> bool {
        self.format == FORMAT
            && self.room_after(end) >= Some((self.length / 4).min(MAX_MARGIN_BYTES))
    }

    fn room_after(&self, end: u64) -> Option<u64> {
        self.length.checked_sub(end.next_multiple_of(PAGE_BYTES) + CLOSING_BYTES)
    }
}

impl DraftSegment {
    pub(crate) fn install(self, directory: &Directory) -> Result<Segment, Error> {
        Segment::new(directory, self.draft.install()?, self.header)
    }
}
