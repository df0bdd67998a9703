//! The first bytes of every file: its kind, its format, its number and its salt.
//!
//! A file that a newer release wrote must not be mistaken for a damaged one, since the advice for damage
//! is a repair. So an unknown format number counts as damage only if the checksum shows that the number
//! itself has changed.

use std::path::Path;

use super::Salt;
use super::fields::{Fields, Out};
use crate::disk::File;
use crate::{Damage, Error, FORMAT, Fault};

pub(crate) const HEADER_BYTES: u64 = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Segment,
    Snapshot,
    Backup,
}

impl FileKind {
    fn magic_and_name(self) -> (&'static [u8; 8], &'static str) {
        match self {
            Self::Segment => (b"KVGRPLOG", "log segment"),
            Self::Snapshot => (b"KVGRPSNP", "snapshot"),
            Self::Backup => (b"KVGRPBAK", "backup"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileHeader {
    pub(crate) kind: FileKind,
    pub(crate) format: u32,
    /// The number in the file's name; 0 for a backup.
    pub(crate) id: u64,
    pub(crate) salt: Salt,
    /// The length that a segment was filled to; 0 for the files that a frame ends.
    pub(crate) length: u64,
}

impl FileHeader {
    /// The header of a file that this release makes.
    pub(crate) fn new(kind: FileKind, id: u64, salt: Salt, length: u64) -> Self {
        Self { kind, format: FORMAT, id, salt, length }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let magic = self.kind.magic_and_name().0;
        let Self { format, id, salt, length, .. } = *self;
        Out(&mut bytes).bytes(magic).u32(format).u64(id).bytes(&salt.0).u64(length);
        let checksum = crc32fast::hash(&bytes);
        Out(&mut bytes).u32(checksum);
        bytes
    }

    /// Reads the header of a file that must be of this `kind` and `id`.
    pub(crate) fn read(file: &File, kind: FileKind, id: u64) -> Result<Self, Error> {
        let length = file.length()?;
        let mut bytes = vec![0; length.min(HEADER_BYTES) as usize];
        file.read_at(&mut bytes, 0)?;
        let header = Self::decode(&bytes, kind, id, file.path())?;
        if length < header.length { Err(file.damage(length, Fault::CutShort)) } else { Ok(header) }
    }

    /// The same for a file's first bytes: [`HEADER_BYTES`] of them, or all if it has fewer.
    pub(super) fn decode(
        bytes: &[u8],
        kind: FileKind,
        id: u64,
        path: &Path,
    ) -> Result<Self, Error> {
        let (magic, name) = kind.magic_and_name();
        if !bytes.starts_with(magic) {
            return Err(Damage::at(path, 0, Fault::Header(name)));
        }
        let mut fields = Fields(&bytes[magic.len()..]);
        let mut parse = || {
            let (format, _id) = (fields.u32()?, fields.u64()?);
            let (salt, length) = (Salt(fields.array()?), fields.u64()?);
            Some((Self { kind, format, id, salt, length }, fields.array::<4>()?))
        };
        let Some((header, checksum)) = parse() else {
            return Err(Damage::at(path, bytes.len() as u64, Fault::CutShort));
        };
        let is_checksum_of = |format| Self { format, ..header }.encode().ends_with(&checksum);
        match header.format {
            1..=FORMAT if bytes == header.encode() => Ok(header),
            format if (1..=FORMAT).any(|known| known != format && is_checksum_of(known)) => {
                Err(Damage::at(path, 8, Fault::Format(format)))
            }
            1..=FORMAT => Err(Damage::at(path, 0, Fault::Header(name))),
            format => Err(Error::UnknownFormat { path: path.to_owned(), format }),
        }
    }
}
