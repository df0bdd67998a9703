//! One process for each directory.
//!
//! There are two locks. That on the directory itself cannot be deleted from under its holder. That
//! on the file `lock` is the one that the first release knows, and the only one that reaches other
//! machines on a network file system.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;

use rustix::fs::OFlags;

use super::RealDisk;
use crate::Error;

const NAME: &str = "lock";

/// Held until it is dropped or the process ends, however it ends.
#[derive(Debug)]
pub(crate) struct Lock(Vec<File>);

impl Lock {
    pub(crate) fn take(disk: &RealDisk) -> Result<Self, Error> {
        let mut lock = Self::of_directory(disk)?;
        lock.add_file(disk)?;
        Ok(lock)
    }

    /// For looking without changing anything: it makes no lock file, and needs no right to write.
    pub(crate) fn take_to_read(disk: &RealDisk) -> Result<Self, Error> {
        let mut lock = Self::of_directory(disk)?;
        // NFS grants an exclusive lock only on a file that is open for writing.
        let file = disk.open_file(NAME, OFlags::RDWR);
        match file.or_else(|_| disk.open_file(NAME, OFlags::RDONLY)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => lock.hold(file, disk)?,
        }
        Ok(lock)
    }

    /// Turns a lock from [`Self::take_to_read`] into one from [`Self::take`].
    pub(crate) fn upgrade(&mut self, disk: &RealDisk) -> Result<(), Error> {
        if self.0.len() == 1 { self.add_file(disk) } else { Ok(()) }
    }

    fn of_directory(disk: &RealDisk) -> Result<Self, Error> {
        let directory = disk.open_file(".", OFlags::RDONLY);
        let directory = directory.map_err(|error| Error::io("lock", &disk.path, error))?;
        match directory.try_lock() {
            Err(TryLockError::WouldBlock) => Err(Error::Locked(disk.path.clone())),
            // Where a directory cannot be locked, the file's lock has to do.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self(vec![directory])),
        }
    }

    fn add_file(&mut self, disk: &RealDisk) -> Result<(), Error> {
        self.hold(disk.open_file(NAME, OFlags::RDWR | OFlags::CREATE), disk)
    }

    fn hold(&mut self, file: std::io::Result<File>, disk: &RealDisk) -> Result<(), Error> {
        let failed = |error| Error::io("lock", disk.path.join(NAME), error);
        let file = file.map_err(|error| Error::io("open", disk.path.join(NAME), error))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(disk.path.clone()),
            TryLockError::Error(error) => failed(error),
        })?;
        self.0.push(file);
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would leave it locked while a child that is being spawned has a copy.
        for file in &self.0 {
            let _ = file.unlock();
        }
    }
}
