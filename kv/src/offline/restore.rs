//! Reading a backup, and making a store of it.

use std::path::Path;

use crate::disk::{Directory, File, Lock, Name, RealDisk};
use crate::format::{FileKind, FrameKind, FrameReader, decode_versions};
use crate::recovery::{Replay, Survey};
use crate::{Error, Fault, Options, Summary, Version};

/// Reads all of the backup in the file `path`, as a restore would. It needs as much memory as the
/// store did. A backup that is cut short or altered is [`Error::Damaged`].
pub fn verify_backup(path: impl AsRef<Path>) -> Result<Summary, Error> {
    Ok(load(File::open(path.as_ref())?, &super::options())?.summary())
}

/// Makes a store in the directory `path`, which must hold no data, of the file `backup`.
///
/// The store has no history. It goes on from the backup's version plus one or the Unix time in
/// microseconds, whichever is more, so that no version given out after the backup is used again.
/// After an error, the directory holds no data.
pub fn restore(backup: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<Summary, Error> {
    let (path, options) = (path.as_ref(), super::options());
    if path.exists() {
        // The directory is checked first too, since the backup may take minutes to read.
        let _lock = Lock::take_if_present(path)?;
        require_no_data(&RealDisk::directory(path)?, &options)?;
    }
    let replay = load(File::open(backup.as_ref())?, &options)?;
    RealDisk::make(path)?;
    let _lock = Lock::take(path)?;
    restore_in(&RealDisk::directory(path)?, replay, super::clock_version(), &options)
}

pub(crate) fn load(file: File, options: &Options) -> Result<Replay, Error> {
    let mut reader = FrameReader::open(file, FileKind::Backup, 0)?;
    let mut replay = Replay::new(options);
    let mut end = replay.load_snapshot(&mut reader)?;
    loop {
        let frame = reader.synced_frame_after(end)?;
        end = frame.end;
        if frame.kind == FrameKind::Batch {
            replay.replay_batch(&mut reader, frame)?;
            continue;
        }
        let version = decode_versions(reader.payload(frame)?);
        if frame.kind != FrameKind::BackupEnd || version != Some([replay.state.version]) {
            return Err(reader.file.damage(frame.start, Fault::Content));
        }
        if end != reader.length {
            return Err(reader.file.damage(end, Fault::Content));
        }
        replay.finish().map_err(|fault| reader.file.damage(end, fault))?;
        return Ok(replay);
    }
}

pub(crate) fn restore_in(
    directory: &Directory,
    replay: Replay,
    least_version: Version,
    options: &Options,
) -> Result<Summary, Error> {
    require_no_data(directory, options)?;
    directory.remove_abandoned_drafts()?;
    directory.sync_parents()?;
    let version = replay.state.version.next().max(least_version);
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
        Ok(survey) if survey.summary().records == 0 => Ok(()),
        Ok(_) | Err(Error::Damaged(_)) => Err(not_empty()),
        Err(error) => Err(error),
    }
}
