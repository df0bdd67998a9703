//! All file access goes through [`Disk`], so that tests can put a simulated one in its place.
//!
//! The store assumes three things of a disk:
//! 1. What a sync covered is durable once the sync has returned without an error.
//! 2. A write never harms bytes outside its range.
//! 3. An interrupted write leaves each byte either old or new.

mod directory;
mod file;
mod lock;
mod real;

use std::io;

pub(crate) use directory::{Directory, Draft, Name};
pub(crate) use file::File;
pub(crate) use lock::Lock;
pub(crate) use real::RealDisk;

/// Tells a file from any other that has had its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId(pub(crate) u64);

/// One directory. Its entries are durable after [`Disk::sync`].
pub(crate) trait Disk: Send + Sync {
    /// The name and length of each file.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn DiskFile>>;
    /// Which file the name leads to now.
    fn identify(&self, name: &str) -> io::Result<FileId>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Gives a file a second name.
    fn link(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes the directory itself durable.
    fn sync_parents(&self) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;
    /// A number for a file's salt. It comes from here so that a simulation repeats exactly.
    fn random(&self) -> io::Result<u64>;
}

/// One open file. Its bytes and its length are durable after [`DiskFile::sync`].
pub(crate) trait DiskFile: Send + Sync {
    fn length(&self) -> io::Result<u64>;
    /// Fills all of `buffer`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all of `bytes`. After an error, any part of them may have been written.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Gives an empty file this length and its blocks, which read as zeros, without writing them.
    /// Says whether the file system can do that.
    fn allocate(&self, length: u64) -> io::Result<bool>;
    /// Gives back the blocks of a range that holds zeros, if the file system can. It reads the same.
    fn punch_hole(&self, offset: u64, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}
