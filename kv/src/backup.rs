//! A backup: the newest snapshot and the synced log after it, as one self-checking file.
//!
//! It is made of the files and not of memory, so it takes no lock while it runs and is exact at one
//! version. The files are opened at the start, and stay readable even once compaction removes them.

use std::collections::VecDeque;
use std::{fmt, io};

use crate::disk::Name;
use crate::format::{
    BACKUP_END_BYTES, FileHeader, FileKind, FrameBuilder, FrameKind, FrameReader, HEADER_BYTES,
    SNAPSHOT_END_BYTES, Salt,
};
use crate::shared::Shared;
use crate::{Error, Fault, Version};

/// The bytes of a backup, produced as they are read. Writes and compaction go on meanwhile.
///
/// Each frame is checked on its way out, so damage on the disk ends the stream with an error
/// instead of passing into the copy. [`restore`](crate::restore) makes a store of it again.
pub struct Backup {
    version: Version,
    /// Opened at the start, so that compaction cannot take them away.
    sources: VecDeque<Source>,
    salt: Salt,
    length: u64,
    produced: u64,
    /// The last of the bytes produced, and how far they have been read.
    pending: io::Cursor<Vec<u8>>,
    frame: FrameBuilder,
    ended: bool,
}

struct Source {
    reader: FrameReader,
    /// How far it has been copied.
    offset: u64,
    /// For the newest segment, how far it was synced. A frame ends each of the others.
    end: Option<u64>,
}

impl Backup {
    pub(crate) fn start(shared: &Shared) -> Result<Self, Error> {
        let Shared { directory, retention, wal, .. } = shared;
        let _retention = retention.lock();
        if shared.mailbox.is_closed() {
            return Err(Error::Closed);
        }
        let open = |name: Name, kind, end| {
            let reader = FrameReader::open(directory.read(name)?, kind, name.id())?;
            Ok::<_, Error>(Source { reader, offset: HEADER_BYTES, end })
        };
        // The snapshot is opened first, so that the tail is past the version where it ended.
        let snapshot = directory.newest_snapshot();
        let mut sources = VecDeque::new();
        sources.extend(snapshot.map(|name| open(name, FileKind::Snapshot, None)).transpose()?);
        let snapshot_bytes = sources.front().map(|source| source.reader.length);
        let first_segment = snapshot.map_or(1, Name::id);
        let wal = wal.lock();
        let (tail, start) = (wal.tail, wal.start_positions.get(&first_segment).copied());
        drop(wal);
        let lost = || directory.missing(Name::Segment(first_segment), Fault::MissingStart);
        let log_bytes = tail.position - start.ok_or_else(lost)?;
        for id in first_segment..=tail.segment {
            let end = (id == tail.segment).then_some(tail.end);
            sources.push_back(open(Name::Segment(id), FileKind::Segment, end)?);
        }

        let salt = Salt::random(directory)?;
        let header = FileHeader { kind: FileKind::Backup, id: 0, salt, length: 0 };
        let mut backup = Self {
            version: tail.version,
            sources,
            salt,
            length: snapshot_bytes.unwrap_or(HEADER_BYTES + SNAPSHOT_END_BYTES)
                + log_bytes
                + BACKUP_END_BYTES,
            produced: HEADER_BYTES,
            pending: io::Cursor::new(header.encode()),
            frame: FrameBuilder::default(),
            ended: false,
        };
        if snapshot.is_none() {
            backup.frame.push_version(Version::default());
            backup.frame.push_version(Version::default());
            backup.emit(FrameKind::SnapshotEnd);
        }
        Ok(backup)
    }

    /// The version of the store that it holds.
    pub fn version(&self) -> Version {
        self.version
    }

    /// How many bytes it has in all.
    pub fn length(&self) -> u64 {
        self.length
    }

    fn advance(&mut self) -> Result<(), Error> {
        let Some(source) = self.sources.front_mut() else {
            self.frame.push_version(self.version);
            self.emit(FrameKind::BackupEnd);
            self.ended = true;
            return Ok(());
        };
        if source.end == Some(source.offset) {
            self.sources.pop_front();
            return Ok(());
        }
        let frame = source.reader.synced_frame_after(source.offset)?;
        source.offset = frame.end;
        if !matches!(frame.kind, FrameKind::Stop | FrameKind::Next) {
            self.frame.push_payload(source.reader.payload(frame)?);
            self.emit(frame.kind);
        }
        if matches!(frame.kind, FrameKind::Next | FrameKind::SnapshotEnd) {
            self.sources.pop_front();
        }
        Ok(())
    }

    fn emit(&mut self, kind: FrameKind) {
        self.pending.get_mut().extend_from_slice(self.frame.seal(
            kind,
            self.salt,
            self.produced,
            0,
        ));
        self.produced += self.frame.length();
        self.frame.clear();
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
