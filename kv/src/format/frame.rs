//! Frames: the unit that is written with one call and checked as a whole.
//!
//! A frame's header starts with its file's random salt, and its checksum covers its own offset. So it
//! is valid in one place only, and recovery can search for later frames without being misled by a
//! stored value that looks like one.

use super::fields::{Fields, Out};
use super::{Mark, MarkedFrame, Record};
use crate::disk::Directory;
use crate::{Error, Version};

pub(crate) const FRAME_HEADER_BYTES: u64 = 24;
/// The frames that end a file hold only versions: two for a snapshot, and one for a backup.
pub(crate) const SNAPSHOT_END_BYTES: u64 = FRAME_HEADER_BYTES + 16;
pub(crate) const BACKUP_END_BYTES: u64 = FRAME_HEADER_BYTES + 8;
/// Closing frames start on a multiple of this, so that they share no sector with a batch.
pub(crate) const PAGE_BYTES: u64 = 4096;

const HEADER: usize = FRAME_HEADER_BYTES as usize;
const CHECKED: usize = HEADER - size_of::<u32>();
/// A buffer that one huge frame has grown past this is given back.
const KEPT_CAPACITY: usize = 4 << 20;

/// A file's own random number. Every frame begins with it, so no stored value can pose as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Salt(pub(crate) [u8; 8]);

impl Salt {
    pub(crate) fn random(directory: &Directory) -> Result<Self, Error> {
        Ok(Self((directory.random()? | 1).to_le_bytes()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FrameKind {
    /// The records of one batch of writes.
    Batch = 1,
    /// Closing: a clean shutdown. Later frames may follow.
    Stop = 2,
    /// Closing: the log goes on in the next segment.
    Next = 3,
    /// Some of a snapshot's records.
    Items = 4,
    /// The end of a snapshot, with the versions at which the copy began and ended.
    SnapshotEnd = 5,
    /// The end of a backup, with its version.
    BackupEnd = 6,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct FrameHeader {
    /// `None` for a kind that this release does not know.
    pub(crate) kind: Option<FrameKind>,
    /// How far a closing frame is from the end of the frame before it.
    pub(super) gap: u16,
    pub(crate) payload_bytes: u32,
    pub(crate) payload_checksum: u32,
}

impl FrameHeader {
    /// Believes nothing unless the salt and the checksum are right for this very offset.
    pub(super) fn decode(bytes: &[u8], salt: Salt, offset: u64) -> Option<Self> {
        use FrameKind::*;
        let mut fields = Fields(bytes.strip_prefix(&salt.0)?);
        let kind = fields.u16()?;
        let header = Self {
            kind: [Batch, Stop, Next, Items, SnapshotEnd, BackupEnd]
                .into_iter()
                .find(|known| *known as u16 == kind),
            gap: fields.u16()?,
            payload_bytes: fields.u32()?,
            payload_checksum: fields.u32()?,
        };
        (fields.u32()? == header_checksum(&bytes[..CHECKED], offset)).then_some(header)
    }

    /// The bytes are valid only at `offset` of the file with `salt`.
    pub(crate) fn encode(self, salt: Salt, offset: u64) -> [u8; HEADER] {
        let kind = self.kind.expect("only known kinds are written") as u16;
        let mut header = [0; HEADER];
        header[..8].copy_from_slice(&salt.0);
        header[8..10].copy_from_slice(&kind.to_le_bytes());
        header[10..12].copy_from_slice(&self.gap.to_le_bytes());
        header[12..16].copy_from_slice(&self.payload_bytes.to_le_bytes());
        header[16..CHECKED].copy_from_slice(&self.payload_checksum.to_le_bytes());
        let checksum = header_checksum(&header[..CHECKED], offset);
        header[CHECKED..].copy_from_slice(&checksum.to_le_bytes());
        header
    }
}

fn header_checksum(fields: &[u8], offset: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(fields);
    hasher.update(&offset.to_le_bytes());
    hasher.finalize()
}

/// A frame being put together, in a buffer that the next one uses again.
pub(crate) struct FrameBuilder(Vec<u8>);

impl Default for FrameBuilder {
    fn default() -> Self {
        Self(vec![0; HEADER])
    }
}

impl FrameBuilder {
    pub(crate) fn length(&self) -> u64 {
        self.0.len() as u64
    }

    pub(crate) fn push(&mut self, record: &Record) {
        record.encode(&mut Out(&mut self.0));
    }

    pub(crate) fn push_version(&mut self, version: Version) {
        Out(&mut self.0).version(version);
    }

    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// The frame, if it begins with a mark.
    pub(crate) fn marked(&self) -> Option<MarkedFrame<'_>> {
        MarkedFrame::parse(&self.0[HEADER..])
    }

    /// Puts `version` into the mark that it begins with, if there is one.
    pub(crate) fn set_marked_version(&mut self, version: Version) {
        if let Some(mark) = self.marked().map(MarkedFrame::mark) {
            self.0[HEADER..][..Mark::BYTES].copy_from_slice(&Mark { version, ..mark }.encode());
        }
    }

    /// Takes back what was pushed since the frame had this length.
    pub(crate) fn truncate(&mut self, length: u64) {
        self.0.truncate(length as usize);
    }

    pub(crate) fn clear(&mut self) {
        self.0.truncate(HEADER);
        self.0.shrink_to(KEPT_CAPACITY);
    }

    /// Fills in the header. The bytes are valid only at `offset` of the file with `salt`.
    pub(crate) fn seal(&mut self, kind: FrameKind, salt: Salt, offset: u64, gap: u16) -> &[u8] {
        let (header, payload) = self.0.split_at_mut(HEADER);
        let payload_bytes = u32::try_from(payload.len()).expect("a frame holds less than 4 GiB");
        let payload_checksum = crc32fast::hash(payload);
        let fields = FrameHeader { kind: Some(kind), gap, payload_bytes, payload_checksum };
        header.copy_from_slice(&fields.encode(salt, offset));
        &self.0
    }
}
