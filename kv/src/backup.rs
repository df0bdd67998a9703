//! A backup: the newest snapshot and the synced log after it, as one self-checking file.
//!
//! It is made of the files and not of memory, so it takes no lock while it runs and is exact at one
//! version. The files are opened at the start, and stay readable even once compaction removes them.

use std::collections::VecDeque;
use std::{fmt, io};

use crc32fast::Hasher;

use crate::disk::Name;
use crate::format::{
    BACKUP_END_BYTES, FRAME_HEADER_BYTES, FileHeader, FileKind, FrameBuilder, FrameKind,
    FrameReader, HEADER_BYTES, Mark, SNAPSHOT_END_BYTES, Salt,
};
use crate::shared::Shared;
use crate::{Error, Fault, Version};

const PIECE_BYTES: u64 = 64 << 10;

/// The bytes of a backup, produced as they are read. Writes and compaction go on meanwhile.
///
/// Each frame is checked on its way out, so damage on the disk ends the stream with an error
/// and the copy stays incomplete. [`restore`](crate::restore) makes a store of it again.
pub struct Backup {
    version: Version,
    mark: Option<Mark>,
    /// Opened at the start, so that compaction cannot take them away.
    sources: VecDeque<Source>,
    salt: Salt,
    length: u64,
    produced: u64,
    /// The last of the bytes produced, and how far they have been read.
    pending: io::Cursor<Vec<u8>>,
    ended: bool,
}

struct Source {
    reader: FrameReader,
    /// How far it has been copied.
    offset: u64,
    /// Where it ends. For the newest segment, that is how far it was synced; each of the others
    /// has a frame that says so.
    end: Option<u64>,
    payload: Option<Payload>,
}

/// The payload that is being copied. It may be as large as a batch, so it goes in pieces.
struct Payload {
    frame_start: u64,
    end: u64,
    checksum: u32,
    hasher: Hasher,
}

impl Backup {
    pub(crate) fn start(shared: &Shared) -> Result<Self, Error> {
        let Shared { directory, retention, wal, .. } = shared;
        let _retention = retention.lock();
        if shared.mailbox.is_closed() {
            return Err(Error::Closed);
        }
        if let Some(lost) = shared.failure.get().filter(|it| matches!(***it, Error::Lost(_))) {
            return Err(Error::Failed(lost.clone()));
        }
        let open = |name: Name, kind, end| {
            let reader = FrameReader::open(directory.read(name)?, kind, name.id())?;
            Ok::<_, Error>(Source { reader, offset: HEADER_BYTES, end, payload: None })
        };
        // The snapshot is opened first, so that the tail is past the version where it ended.
        let snapshot = directory.newest_snapshot();
        let mut sources = VecDeque::new();
        sources.extend(snapshot.map(|name| open(name, FileKind::Snapshot, None)).transpose()?);
        let snapshot_bytes = sources.front().map(|source| source.reader.length);
        let first_segment = snapshot.map_or(1, Name::id);
        let wal = wal.lock();
        let (tail, start) = (wal.tail, wal.start_positions.get(&first_segment).copied());
        let mark = shared.state.read().lineage.last();
        drop(wal);
        let lost = || directory.missing(Name::Segment(first_segment), Fault::MissingStart);
        let log_bytes = tail.position - start.ok_or_else(lost)?;
        for id in first_segment..=tail.segment {
            let end = (id == tail.segment).then_some(tail.end);
            sources.push_back(open(Name::Segment(id), FileKind::Segment, end)?);
        }

        let salt = Salt::random(directory)?;
        let header = FileHeader::new(FileKind::Backup, 0, salt, 0);
        let mut backup = Self {
            version: tail.version,
            mark,
            sources,
            salt,
            length: snapshot_bytes.unwrap_or(HEADER_BYTES + SNAPSHOT_END_BYTES)
                + log_bytes
                + BACKUP_END_BYTES,
            produced: HEADER_BYTES,
            pending: io::Cursor::new(header.encode()),
            ended: false,
        };
        if snapshot.is_none() {
            backup.emit_versions(FrameKind::SnapshotEnd, &[Version::default(); 2]);
        }
        Ok(backup)
    }

    /// The version of the store that it holds.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The mark of its last frame, if the store has an identity.
    #[doc(hidden)]
    pub fn mark(&self) -> Option<Mark> {
        self.mark
    }

    /// How many bytes it has in all.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Produces the next frame's header, or a piece of its payload.
    fn advance(&mut self) -> Result<(), Error> {
        let Some(source) = self.sources.front_mut() else {
            self.emit_versions(FrameKind::BackupEnd, &[self.version]);
            self.ended = true;
            return Ok(());
        };
        let pending = self.pending.get_mut();
        if let Some(payload) = &mut source.payload {
            let piece_end = payload.end.min(source.offset + PIECE_BYTES);
            let piece = source.reader.bytes(source.offset, piece_end)?;
            payload.hasher.update(piece);
            pending.extend_from_slice(piece);
            source.offset = piece_end;
            if let Some(payload) = source.payload.take_if(|payload| payload.end == piece_end)
                && payload.hasher.finalize() != payload.checksum
            {
                return Err(source.reader.file.damage(payload.frame_start, Fault::Checksum));
            }
            return Ok(());
        }
        if source.end == Some(source.offset) {
            self.sources.pop_front();
            return Ok(());
        }
        let (header, frame_start) = source.reader.synced_header_after(source.offset)?;
        source.offset = frame_start + FRAME_HEADER_BYTES;
        let end = source.offset + u64::from(header.payload_bytes);
        if matches!(header.kind, Some(FrameKind::Next | FrameKind::SnapshotEnd)) {
            source.end = Some(end);
        }
        if !matches!(header.kind, Some(FrameKind::Stop | FrameKind::Next)) {
            pending.extend_from_slice(&header.encode(self.salt, self.produced));
            self.produced += end - frame_start;
            let (checksum, hasher) = (header.payload_checksum, Hasher::new());
            source.payload = Some(Payload { frame_start, end, checksum, hasher });
        }
        Ok(())
    }

    fn emit_versions(&mut self, kind: FrameKind, versions: &[Version]) {
        let mut frame = FrameBuilder::default();
        versions.iter().for_each(|version| frame.push_version(*version));
        self.pending.get_mut().extend_from_slice(frame.seal(kind, self.salt, self.produced, 0));
        self.produced += frame.length();
    }
}

impl io::Read for Backup {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.pending.position() == self.pending.get_ref().len() as u64 {
            self.pending.get_mut().clear();
            self.pending.set_position(0);
            while self.pending.get_ref().len() < buffer.len() && !self.ended {
                self.advance().map_err(io::Error::other)?;
            }
        }
        self.pending.read(buffer)
    }
}

impl fmt::Debug for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backup").field("version", &self.version).finish_non_exhaustive()
    }
}
