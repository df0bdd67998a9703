//! Work on a store that no server has open: checking, restoring and repairing it.
//!
//! A restore and a repair end alike. Each builds a state in memory and writes it out as one snapshot,
//! at a version far above any that clients may have seen, so that no old ETag or fencing token matches.
//! It is another store, and so loses the identity of the old one.

mod rebuild;
mod repair;
mod restore;
mod salvage;

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::RwLock;

pub use rebuild::{Keep, Rebuild, Takeover};
pub use repair::{Repair, Repaired};
#[cfg(test)]
pub(crate) use restore::restore_in;
pub use restore::{EmptyDirectory, restore, restore_stream, verify_backup, verify_backup_stream};

use crate::disk::{Directory, Lock, RealDisk};
use crate::recovery::Survey;
use crate::snapshot::SnapshotWriter;
use crate::state::State;
use crate::wal::{Fill, Segment};
use crate::{Error, Options, Summary, Version};

/// Reads all of the stopped store in the directory `path`, as opening it would, and changes
/// nothing. A torn tail is no error; damage is [`Error::Damaged`].
pub fn check(path: impl AsRef<Path>) -> Result<Summary, Error> {
    let path = path.as_ref();
    let disk = RealDisk::open(path)?;
    let _lock = Lock::take_to_read(&disk)?;
    let survey = Survey::of(&disk.directory()?, &options())?;
    if survey.is_new { Err(Error::NoStore(path.to_owned())) } else { Ok(survey.summary()) }
}

/// No history is needed, and every receipt is kept: the budget is the server's to apply.
fn options() -> Options {
    Options { history_bytes: 0, idempotency_bytes: u64::MAX, ..Options::default() }
}

/// The Unix time in microseconds, which is above any version issued after the backup was taken,
/// or in the part of the log that a repair lost.
fn clock_version() -> Version {
    let micros = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    u64::try_from(micros).ok().and_then(Version::new).unwrap_or_default()
}

/// The version that a store goes on from, which is known to have reached `last`.
fn version_after(last: Version, clock: Version) -> Version {
    if clock > last { clock } else { jump_from(last) }
}

/// Skips more versions than a store gives out before it finds that it has been replaced.
fn jump_from(version: Version) -> Version {
    Version::new(version.get() + (1 << 32)).unwrap_or(Version::MAX)
}

#[test]
fn a_clock_that_is_behind_repeats_no_version() {
    use crate::simulation::version;
    assert_eq!(version_after(version(5), version(1 << 50)), version(1 << 50));
    assert_eq!(version_after(version(1 << 50), version(5)), version((1 << 50) + (1 << 32)));
}

/// Writes `state` as a store at `version`, with no history, that starts at segment `id`. It takes
/// effect when its snapshot gets its name; until then recovery takes the empty segment for a preallocated one.
fn install(
    directory: &Directory,
    id: u64,
    mut state: State,
    version: Version,
    options: &Options,
) -> Result<(), Error> {
    state.version = version;
    let state = RwLock::new(state);
    let mut snapshot = SnapshotWriter::new(directory, id, version, &state, options.sizes)?;
    while snapshot.step(&state)? {}
    let length = options.sizes.min_segment_bytes;
    Segment::draft(directory, id, length, Fill::WriteZeros)?.install(directory)?;
    snapshot.install(&state).map(drop)
}
