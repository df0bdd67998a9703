//! One process for each directory.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::Error;

const NAME: &str = "lock";

/// Held until it is dropped or the process ends, however it ends. The file is never renamed.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn take(directory: &Path) -> Result<Self, Error> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false).mode(0o600);
        Self::on(options.open(directory.join(NAME)), directory)
    }

    /// For looking without changing anything: a directory with no lock file has no owner.
    pub(crate) fn take_if_present(directory: &Path) -> Result<Option<Self>, Error> {
        match File::open(directory.join(NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => Self::on(opened, directory).map(Some),
        }
    }

    fn on(opened: io::Result<File>, directory: &Path) -> Result<Self, Error> {
        let failed = |error| Error::io("lock", directory.join(NAME), error);
        let file = opened.map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(directory.to_owned())),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone would leave it locked while a child that is being spawned has a copy.
        let _ = self.0.unlock();
    }
}
