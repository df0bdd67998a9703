//! Finding frames in a file that may hold anything.
//!
//! After a crash the end of a segment is arbitrary, and after damage any part is. So the absence of a
//! valid frame is no error here. The caller knows what must have been synced, and decides whether it is
//! a torn tail or damage.

use memchr::memmem;

use super::frame::FrameHeader;
use super::{FRAME_HEADER_BYTES, FileHeader, FileKind, FrameKind, HEADER_BYTES, PAGE_BYTES, Salt};
use crate::disk::{Directory, File, Name};
use crate::{Error, Fault};

const READ_BYTES: u64 = 256 << 10;

/// Where a valid frame lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) kind: FrameKind,
    pub(crate) start: u64,
    pub(crate) end: u64,
    gap: u16,
}

/// Reads through a window on the file. It never holds more than that or one frame, and believes
/// a frame's length only if the header's checksum is right and the file is that long.
pub(crate) struct FrameReader {
    pub(crate) file: File,
    pub(crate) salt: Salt,
    pub(crate) length: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl FrameReader {
    pub(crate) fn open(file: File, kind: FileKind, id: u64) -> Result<Self, Error> {
        let salt = FileHeader::read(&file, kind, id)?.salt;
        Self::with_salt(file, salt)
    }

    pub(crate) fn of_segment(directory: &Directory, id: u64) -> Result<Self, Error> {
        Self::open(directory.read(Name::Segment(id))?, FileKind::Segment, id)
    }

    /// For repair: where the file's header is damaged, the first frame still shows the salt.
    pub(crate) fn salvage(file: File, kind: FileKind, id: u64) -> Result<Self, Error> {
        let mut salt = Salt([0xFF; 8]);
        match FileHeader::read(&file, kind, id) {
            Ok(header) => salt = header.salt,
            Err(Error::Damaged(_)) if file.length()? < HEADER_BYTES + FRAME_HEADER_BYTES => {}
            Err(Error::Damaged(_)) => file.read_at(&mut salt.0, HEADER_BYTES)?,
            Err(error) => return Err(error),
        }
        // Every real salt has this bit, and a search for zeros would stop at each byte.
        salt.0[0] |= 1;
        Self::with_salt(file, salt)
    }

    fn with_salt(file: File, salt: Salt) -> Result<Self, Error> {
        Ok(Self { length: file.length()?, file, salt, window: Vec::new(), window_start: 0 })
    }

    /// The valid frame that follows one that ends at `end`: right there, or else a closing frame
    /// at the next page that says that nothing lay between.
    pub(crate) fn frame_after(&mut self, end: u64) -> Result<Option<Frame>, Error> {
        for start in [end, end.next_multiple_of(PAGE_BYTES)] {
            match self.frame_at(start)? {
                Some(frame) if u64::from(frame.gap) == start - end => return Ok(Some(frame)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Like [`Self::frame_after`], in data that is known to have been synced.
    pub(crate) fn synced_frame_after(&mut self, end: u64) -> Result<Frame, Error> {
        if let Some(frame) = self.frame_after(end)? {
            return Ok(frame);
        }
        let payload_bytes = self.header_at(end)?.map_or(0, |header| header.payload_bytes);
        if end + FRAME_HEADER_BYTES + u64::from(payload_bytes) > self.length {
            return Err(self.file.damage(self.length, Fault::CutShort));
        }
        Err(self.file.damage(end, Fault::Checksum))
    }

    /// Like [`Self::synced_frame_after`], but reads only the header, and gives where it starts.
    pub(crate) fn synced_header_after(&mut self, end: u64) -> Result<(FrameHeader, u64), Error> {
        for start in [end, end.next_multiple_of(PAGE_BYTES)] {
            if let Some(header) = self.header_at(start)?
                && u64::from(header.gap) == start - end
                && header.kind.is_some()
                && start + FRAME_HEADER_BYTES + u64::from(header.payload_bytes) <= self.length
            {
                return Ok((header, start));
            }
        }
        Err(self.file.damage(end, Fault::Checksum))
    }

    pub(crate) fn frame_at(&mut self, start: u64) -> Result<Option<Frame>, Error> {
        let Some(header) = self.header_at(start)? else { return Ok(None) };
        let end = start + FRAME_HEADER_BYTES + u64::from(header.payload_bytes);
        if end > self.length {
            return Ok(None);
        }
        let payload = &self.bytes(start, end)?[FRAME_HEADER_BYTES as usize..];
        if crc32fast::hash(payload) != header.payload_checksum {
            return Ok(None);
        }
        let kind = header.kind.ok_or_else(|| self.file.damage(start, Fault::Content))?;
        Ok(Some(Frame { kind, start, end, gap: header.gap }))
    }

    /// The payload of the frame that was found last, as it was when it was checked.
    pub(crate) fn payload(&mut self, frame: Frame) -> Result<&[u8], Error> {
        self.bytes(frame.start + FRAME_HEADER_BYTES, frame.end)
    }

    /// The offset of the first valid frame header at or after `from`.
    pub(crate) fn find_header(&mut self, mut from: u64) -> Result<Option<u64>, Error> {
        let salt = self.salt;
        while from + FRAME_HEADER_BYTES <= self.length {
            let end = self.length.min(from + READ_BYTES);
            match memmem::find(self.bytes(from, end)?, &salt.0) {
                Some(index) => {
                    let offset = from + index as u64;
                    if self.header_at(offset)?.is_some() {
                        return Ok(Some(offset));
                    }
                    from = offset + 1;
                }
                None => from = end - (salt.0.len() as u64 - 1),
            }
        }
        Ok(None)
    }

    /// Where the bytes that are not zero end; `from` if there are none after it.
    pub(crate) fn end_of_data(&mut self, from: u64) -> Result<u64, Error> {
        let mut data_end = from;
        for start in (from..self.length).step_by(READ_BYTES as usize) {
            let bytes = self.bytes(start, self.length.min(start + READ_BYTES))?;
            // Without an early exit, this first pass is vectorised.
            if bytes.iter().fold(0, |any, byte| any | byte) != 0 {
                data_end =
                    start + bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0) as u64 + 1;
            }
        }
        Ok(data_end)
    }

    fn header_at(&mut self, offset: u64) -> Result<Option<FrameHeader>, Error> {
        let (end, salt) = (offset + FRAME_HEADER_BYTES, self.salt);
        if end > self.length {
            return Ok(None);
        }
        Ok(FrameHeader::decode(self.bytes(offset, end)?, salt, offset))
    }

    /// The range must lie inside the file.
    pub(crate) fn bytes(&mut self, start: u64, end: u64) -> Result<&[u8], Error> {
        if start < self.window_start || end > self.window_start + self.window.len() as u64 {
            let window_end = self.length.min(end.max(start + READ_BYTES));
            let mut window = std::mem::take(&mut self.window);
            window.resize((window_end - start) as usize, 0);
            self.file.read_at(&mut window, start)?;
            (self.window, self.window_start) = (window, start);
        }
        Ok(&self.window[(start - self.window_start) as usize..(end - self.window_start) as usize])
    }
}
