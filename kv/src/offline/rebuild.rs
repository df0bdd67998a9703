//! Making a store of a backup and the frames that followed it.
//!
//! It ends in one of two ways. A *replica* is the same store, and can adopt the frames that follow. A
//! restore makes another store, with no identity yet.
//!
//! A restore jumps far ahead in version, since the original may have given out versions that the
//! frames do not show. A replica does so when it takes over from the original, with a [`Takeover`].

use std::fmt;
use std::io::{BufReader, Read};
use std::path::Path;
use std::time::SystemTime;

use super::restore::{EmptyDirectory, install_first, restore_in};
use crate::clock::Timestamp;
use crate::disk::{Directory, Name};
use crate::format::{Mark, MarkedFrame};
use crate::recovery::Replay;
use crate::{Damage, Entry, Error, Fault, Key, Summary, Version};

/// What a [`Rebuild`] keeps in memory. It checks all that it reads in any case.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// The whole store, which can then be installed.
    Everything,
    /// No values, only what [`Rebuild::summary`] needs.
    Counts,
    /// The keys with this prefix, for [`Rebuild::into_entries`].
    Prefix(String),
}

/// A store in memory, as far as its frames have been applied.
pub struct Rebuild {
    replay: Replay,
}

/// The first frame of a store's successor. It has no records, and its version jumps.
#[derive(Debug)]
pub struct Takeover(Vec<u8>);

impl Takeover {
    /// The frame with which a successor goes on from `last`, at `time_ms`.
    pub fn after(last: Mark, time_ms: u64) -> Result<Self, Error> {
        let random = getrandom::u64().map_err(|it| Error::io("draw a run for", "", it.into()))?;
        let (run, serial) = (random & Version::MAX.get(), last.serial + 1);
        Ok(Self(Mark { run, serial, version: far_above(last.version), time_ms, ..last }.encode()))
    }

    /// The frame, for the copies of the store to apply as well.
    pub fn frame(&self) -> MarkedFrame<'_> {
        MarkedFrame::parse(&self.0).expect("it is a mark")
    }
}

impl Rebuild {
    /// Reads the backup of a store that has an identity. Errors call it `name`.
    pub fn load(backup: impl Read, name: impl AsRef<Path>, keep: &Keep) -> Result<Self, Error> {
        let (name, options) = (name.as_ref(), super::options());
        let mut replay = match keep {
            Keep::Everything => Replay::new(&options),
            Keep::Counts => Replay::counting(&options, None),
            Keep::Prefix(prefix) => Replay::counting(&options, Some(prefix.clone())),
        };
        replay.load_backup(BufReader::new(backup), name)?;
        replay.state.lineage.last().ok_or_else(|| Damage::at(name, 0, Fault::Content))?;
        Ok(Self { replay })
    }

    /// The mark of the last frame that it has, in whole or in part.
    pub fn mark(&self) -> Mark {
        self.replay.state.lineage.last().expect("it was loaded with one")
    }

    /// What it holds.
    pub fn summary(&self) -> Summary {
        self.replay.summary()
    }

    /// Applies `frame`, or only its writes `up_to` a version, and says whether it is valid and follows
    /// the last.
    #[must_use]
    pub fn apply(&mut self, frame: MarkedFrame, up_to: Option<Version>) -> bool {
        frame.mark().follows(self.mark())
            && self.replay.load_batch_up_to(frame.bytes(), up_to.unwrap_or(Version::MAX))
    }

    pub(crate) fn require_room(&self, directory: &Directory) -> Result<(), Error> {
        let live_bytes = self.replay.state.live_bytes().total();
        let needed = live_bytes + live_bytes / 100 + 4 * super::options().sizes.min_segment_bytes;
        match directory.free_bytes()? < needed {
            true => Err(directory.no_room_for(Name::Snapshot(1))),
            false => Ok(()),
        }
    }

    /// Makes the same store again. After an error, the directory holds no data.
    ///
    /// # Panics
    /// Unless it keeps everything.
    pub fn install_as_replica(self, target: EmptyDirectory) -> Result<Summary, Error> {
        assert!(self.replay.keeps_everything());
        self.require_room(&target.directory)?;
        let version = self.replay.state.version;
        install_first(&target.directory, self.replay, version, &super::options())
    }

    /// Makes another store, whose versions are far above `newest`: the last that the original is known
    /// to have reached. After an error, the directory holds no data.
    ///
    /// # Panics
    /// Unless it keeps everything.
    pub fn install(self, target: EmptyDirectory, newest: Version) -> Result<Summary, Error> {
        assert!(self.replay.keeps_everything());
        restore_in(&target.directory, self.replay, far_above(newest), &super::options())
    }

    /// The keys of [`Keep::Prefix`] in order, without those that had expired at `time`, or else at the
    /// time of the last frame.
    pub fn into_entries(self, time: Option<SystemTime>) -> Vec<(Key, Entry)> {
        let time = time.map_or(Timestamp(self.mark().time_ms), Timestamp::of);
        self.replay.into_kept_entries().filter(|(_, entry)| entry.is_live(|| time)).collect()
    }
}

fn far_above(version: Version) -> Version {
    super::jump_from(version).max(super::clock_version())
}

impl fmt::Debug for Rebuild {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rebuild").field(&self.mark()).finish()
    }
}
