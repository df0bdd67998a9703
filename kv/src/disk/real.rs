//! The operating system's files, reached through a handle on their directory.
//!
//! A path can come to mean another directory at any time, when an operator moves this one aside or
//! restores a backup in its place. So the path is resolved once, and every later call is relative
//! to the open directory.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::{Directory, Disk, DiskFile, FileId};
use crate::Error;

pub(crate) struct RealDisk {
    handle: File,
    /// For messages only.
    pub(super) path: PathBuf,
}

impl RealDisk {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let handle = File::open(path).map_err(|error| Error::io("open", path, error))?;
        Ok(Self { handle, path: path.to_owned() })
    }

    /// Like [`Self::open`], but makes the directory first, private to its owner, if need be.
    pub(crate) fn create(path: &Path) -> Result<Self, Error> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
        made.map_err(|error| Error::io("create the directory", path, error))?;
        Self::open(path)
    }

    /// Lists the store's files. Take the [`Lock`](super::Lock) first, or the list may be stale.
    pub(crate) fn directory(&self) -> Result<Directory, Error> {
        let handle = self.handle.try_clone().map_err(|it| Error::io("open", &self.path, it))?;
        Directory::open(Box::new(Self { handle, path: self.path.clone() }), &self.path)
    }

    pub(super) fn open_file(&self, name: &str, flags: OFlags) -> io::Result<File> {
        open_at(&self.handle, name, flags)
    }
}

fn open_at(directory: &File, name: &str, flags: OFlags) -> io::Result<File> {
    Ok(fs::openat(directory, name, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?.into())
}

impl Disk for RealDisk {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        for entry in fs::Dir::read_from(&self.handle)? {
            if let Ok(name) = entry?.file_name().to_str() {
                // A foreign file may refuse to tell its length.
                let stat = fs::statat(&self.handle, name, AtFlags::empty());
                files.push((name.to_owned(), stat.map_or(0, |stat| stat.st_size as u64)));
            }
        }
        Ok(files)
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.open_file(name, OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC)?))
    }

    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.open_file(name, if writable { OFlags::RDWR } else { OFlags::RDONLY })?))
    }

    fn identify(&self, name: &str) -> io::Result<FileId> {
        // Once a file's times have been read, Linux must update them at the next write, which would
        // put a journal entry into every commit. So where it can, this asks for the inode alone.
        #[cfg(target_os = "linux")]
        match fs::statx(&self.handle, name, AtFlags::empty(), fs::StatxFlags::INO) {
            Err(Errno::NOSYS) => {}
            stat => return Ok(FileId(stat?.stx_ino)),
        }
        Ok(FileId(fs::statat(&self.handle, name, AtFlags::empty())?.st_ino))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fs::renameat(&self.handle, from, &self.handle, to)?)
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fs::linkat(&self.handle, from, &self.handle, to, AtFlags::empty())?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.handle, name, AtFlags::empty())?)
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn sync_parents(&self) -> io::Result<()> {
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        let mut child = self.handle.try_clone()?;
        loop {
            let parent = open_at(&child, "..", OFlags::RDONLY);
            match parent.and_then(|parent| parent.sync_all().map(|()| parent)) {
                Ok(parent) if identity(&parent)? == identity(&child)? => return Ok(()),
                Ok(parent) => child = parent,
                // The store cannot have made an entry in such a directory, nor in any above it.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::PermissionDenied
                            | ErrorKind::ReadOnlyFilesystem
                            | ErrorKind::InvalidInput
                    ) =>
                {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let space = fs::fstatvfs(&self.handle)?;
        // Some file systems report no size at all, and must be left to refuse for themselves.
        let blocks = if space.f_blocks == 0 { u64::MAX } else { space.f_bavail };
        Ok(blocks.saturating_mul(space.f_frsize.max(1)))
    }

    fn random(&self) -> io::Result<u64> {
        Ok(getrandom::u64()?)
    }
}

impl DiskFile for File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn allocate(&self, length: u64) -> io::Result<bool> {
        match fs::fallocate(self, fs::FallocateFlags::empty(), 0, length) {
            Ok(()) => Ok(true),
            Err(Errno::OPNOTSUPP) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn punch_hole(&self, offset: u64, length: u64) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        match fs::fallocate(
            self,
            fs::FallocateFlags::PUNCH_HOLE | fs::FallocateFlags::KEEP_SIZE,
            offset,
            length,
        ) {
            Err(Errno::OPNOTSUPP) => {}
            punched => punched?,
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
