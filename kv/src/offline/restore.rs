//! Verifying a backup, and making a store of it.
//!
//! A restore reads and checks the whole backup before it touches the directory, and refuses one that
//! holds data. So a wrong argument or a bad file costs nothing.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use crate::disk::{Directory, Lock, Name, RealDisk};
use crate::recovery::{Replay, Survey};
use crate::{Error, Options, Summary, Version};

/// Reads all of the backup in the file or pipe `path`, and checks it as a restore would. It keeps
/// no values in memory. A backup that is cut short or altered is [`Error::Damaged`].
pub fn verify_backup(path: impl AsRef<Path>) -> Result<Summary, Error> {
    verify_backup_stream(open(path.as_ref())?, path)
}

/// Like [`verify_backup`], for the bytes of `source`. Errors call it `name`.
pub fn verify_backup_stream(source: impl Read, name: impl AsRef<Path>) -> Result<Summary, Error> {
    let mut replay = Replay::counting(&super::options(), None);
    replay.load_backup(BufReader::new(source), name.as_ref())?;
    Ok(replay.summary())
}

/// Makes a store in the directory `path`, which must hold no data, of the file or pipe `backup`.
///
/// The store has no history. It goes on from the Unix time in microseconds, or from far above the
/// backup's version if the clock is behind that, so that no version given out after the backup is used again.
/// After an error, the directory holds no data.
pub fn restore(backup: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<Summary, Error> {
    restore_stream(open(backup.as_ref())?, backup, path)
}

/// Like [`restore`], for the bytes of `source`. Errors call it `name`.
pub fn restore_stream(
    source: impl Read,
    name: impl AsRef<Path>,
    path: impl AsRef<Path>,
) -> Result<Summary, Error> {
    let (path, options) = (path.as_ref(), super::options());
    // The directory is checked first too, since the backup may take minutes to read.
    EmptyDirectory::check(path)?;
    let mut replay = Replay::new(&options);
    replay.load_backup(BufReader::new(source), name.as_ref())?;
    let version = super::version_after(replay.state.version, super::clock_version());
    restore_in(&EmptyDirectory::take(path)?.directory, replay, version, &options)
}

/// A directory that holds no data, and that no other process can open.
pub struct EmptyDirectory {
    pub(super) directory: Directory,
    _lock: Lock,
}

impl EmptyDirectory {
    /// Fails as [`EmptyDirectory::take`] would if `path` holds data or is in use, and changes nothing.
    pub fn check(path: &Path) -> Result<(), Error> {
        if !path.exists() {
            return Ok(());
        }
        let disk = RealDisk::open(path)?;
        let _lock = Lock::take_to_read(&disk)?;
        require_no_data(&disk.directory()?, &super::options())
    }

    /// Creates the directory `path` if need be. One that holds data is [`Error::NotEmpty`].
    pub fn take(path: &Path) -> Result<Self, Error> {
        let disk = RealDisk::create(path)?;
        let (_lock, directory) = (Lock::take(&disk)?, disk.directory()?);
        require_no_data(&directory, &super::options())?;
        Ok(Self { directory, _lock })
    }

    /// Deletes the store in `path`. If that is cut short, what is left must not be opened, so it first
    /// calls `announce`, which should leave word of that.
    pub fn clear<E: From<Error>>(
        path: &Path,
        announce: impl FnOnce() -> Result<(), E>,
    ) -> Result<Self, E> {
        let disk = RealDisk::open(path)?;
        let (_lock, directory) = (Lock::take(&disk)?, disk.directory()?);
        announce()?;
        directory.remove_below(u64::MAX)?;
        directory.sync()?;
        Ok(Self { directory, _lock })
    }
}

impl fmt::Debug for EmptyDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EmptyDirectory").field(&self.directory.path()).finish()
    }
}

fn open(path: &Path) -> Result<File, Error> {
    File::open(path).map_err(|error| Error::io("open", path, error))
}

pub(crate) fn restore_in(
    directory: &Directory,
    mut replay: Replay,
    least_version: Version,
    options: &Options,
) -> Result<Summary, Error> {
    replay.state.lineage = Default::default();
    let version = replay.state.version.next().max(least_version);
    install_first(directory, replay, version, options)
}

/// Writes the first files of `directory`.
pub(super) fn install_first(
    directory: &Directory,
    replay: Replay,
    version: Version,
    options: &Options,
) -> Result<Summary, Error> {
    require_no_data(directory, options)?;
    directory.remove_abandoned_drafts()?;
    directory.sync_parents()?;
    let summary = Summary { version, ..replay.summary() };
    super::install(directory, 1, replay.state, version, options).inspect_err(|_| {
        // Even a rename that failed may have named the snapshot. Without its segment it would be
        // damage, so that goes only after this has.
        if directory.remove(Name::Snapshot(1)).and_then(|()| directory.sync()).is_ok()
            && directory.names() == [Name::Segment(1)]
        {
            let _ = directory.remove(Name::Segment(1));
        }
    })?;
    Ok(summary)
}

/// A store that was opened but never written holds no data, nor does an interrupted restore.
fn require_no_data(directory: &Directory, options: &Options) -> Result<(), Error> {
    let not_empty = || Error::NotEmpty(directory.path().to_owned());
    if directory.names().iter().any(|name| !matches!(name, Name::Segment(1 | 2))) {
        return Err(not_empty());
    }
    match Survey::of(directory, options) {
        Ok(survey) if survey.tail.position == 0 => Ok(()),
        Ok(_) | Err(Error::Damaged(_)) => Err(not_empty()),
        Err(error) => Err(error),
    }
}
