//! Reading frames from a stream that cannot seek, such as a backup in a pipe.
//!
//! A backup has no gaps and no torn tail, so each frame starts where the last one ended and the
//! first fault ends the read. Only one frame is in memory at a time.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::frame::FrameHeader;
use super::{FRAME_HEADER_BYTES, FileHeader, FileKind, FrameKind, HEADER_BYTES, Salt};
use crate::{Damage, Error, Fault};

pub(crate) struct FrameStream<R> {
    source: R,
    /// What errors call the stream.
    name: PathBuf,
    salt: Salt,
    /// How many bytes have been read.
    offset: u64,
    /// Where the frame that was read last starts.
    frame_start: u64,
    buffer: Vec<u8>,
}

impl<R: Read> FrameStream<R> {
    /// Reads the header of a backup.
    pub(crate) fn open(source: R, name: &Path) -> Result<Self, Error> {
        let (name, buffer) = (name.to_owned(), Vec::new());
        let mut stream =
            Self { source, name, salt: Salt([0; 8]), offset: 0, frame_start: 0, buffer };
        stream.read_up_to(HEADER_BYTES)?;
        stream.salt = FileHeader::decode(&stream.buffer, FileKind::Backup, 0, &stream.name)?.salt;
        Ok(stream)
    }

    /// The next frame's kind and payload, both verified.
    pub(crate) fn next_frame(&mut self) -> Result<(FrameKind, &[u8]), Error> {
        self.frame_start = self.offset;
        self.read_exactly(FRAME_HEADER_BYTES)?;
        let header = FrameHeader::decode(&self.buffer, self.salt, self.frame_start);
        let header = header.ok_or_else(|| self.damage(Fault::Checksum))?;
        self.read_exactly(header.payload_bytes.into())?;
        if crc32fast::hash(&self.buffer) != header.payload_checksum {
            return Err(self.damage(Fault::Checksum));
        }
        let kind = header.kind.filter(|_| header.gap == 0);
        Ok((kind.ok_or_else(|| self.damage(Fault::Content))?, &self.buffer))
    }

    /// Fails if anything follows the last frame.
    pub(crate) fn expect_end(&mut self) -> Result<(), Error> {
        self.frame_start = self.offset;
        self.read_up_to(1)?;
        if self.buffer.is_empty() { Ok(()) } else { Err(self.damage(Fault::Content)) }
    }

    /// A fault in the frame that was read last.
    pub(crate) fn damage(&self, fault: Fault) -> Error {
        Damage::at(&self.name, self.frame_start, fault)
    }

    fn read_exactly(&mut self, length: u64) -> Result<(), Error> {
        self.read_up_to(length)?;
        if (self.buffer.len() as u64) < length {
            return Err(Damage::at(&self.name, self.offset, Fault::CutShort));
        }
        Ok(())
    }

    /// The buffer grows as bytes arrive, so a length is never believed ahead of them.
    fn read_up_to(&mut self, length: u64) -> Result<(), Error> {
        self.buffer.clear();
        let read = self.source.by_ref().take(length).read_to_end(&mut self.buffer);
        self.offset += read.map_err(|error| Error::io("read", &self.name, error))? as u64;
        Ok(())
    }
}
