//! An open file whose errors say which it is.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::DiskFile;
use crate::{Damage, Error, Fault};

/// The page cache keeps a file in pieces as large as the writes that made them, and a small
/// write into a large piece, with its sync, costs more.
static ZEROS: [u8; 16 << 10] = [0; 16 << 10];

pub(crate) struct File {
    handle: Box<dyn DiskFile>,
    pub(super) path: PathBuf,
}

impl File {
    pub(crate) fn new(handle: Box<dyn DiskFile>, path: PathBuf) -> Self {
        Self { handle, path }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn length(&self) -> Result<u64, Error> {
        self.handle.length().map_err(|error| Error::io("measure", &self.path, error))
    }

    pub(crate) fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Error> {
        self.handle.read_at(buffer, offset).map_err(|error| Error::io("read", &self.path, error))
    }

    pub(crate) fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), Error> {
        self.handle.write_at(bytes, offset).map_err(|error| Error::io("write", &self.path, error))
    }

    pub(crate) fn write_zeros(&self, mut offset: u64, end: u64) -> Result<(), Error> {
        let piece = ZEROS.len() as u64;
        while offset < end {
            let length = (piece - offset % piece).min(end - offset);
            self.write_at(&ZEROS[..length as usize], offset)?;
            offset += length;
        }
        Ok(())
    }

    pub(crate) fn allocate(&self, length: u64) -> Result<bool, Error> {
        self.handle.allocate(length).map_err(|error| Error::io("allocate", &self.path, error))
    }

    pub(crate) fn punch_hole(&self, range: Range<u64>) -> Result<(), Error> {
        let punched = self.handle.punch_hole(range.start, range.end - range.start);
        punched.map_err(|error| Error::io("free the end of", &self.path, error))
    }

    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.handle.sync().map_err(|error| Error::io("sync", &self.path, error))
    }

    pub(crate) fn damage(&self, offset: u64, fault: Fault) -> Error {
        Damage::at(&self.path, offset, fault)
    }
}
