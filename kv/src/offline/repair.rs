//! The way out of damage: keep what can be read, and say what cannot.
//!
//! A repair is first a plan, which changes nothing. Applying it gives every old file a second name, and
//! then installs a snapshot with a higher number than any of them. A crash at any point leaves either
//! the damaged store or the repaired one.

use std::fmt;
use std::path::{Path, PathBuf};

use super::salvage::{for_each_frame, salvage_snapshot};
use crate::disk::{Directory, Lock, Name, RealDisk};
use crate::format::{FrameKind, Record};
use crate::recovery::{Replay, Survey};
use crate::{Damage, Error, Fault, Options, Summary, Version};

/// What repairing a damaged store would keep and lose. Nothing changes before [`Repair::apply`].
///
/// A repair keeps the log up to its first lost write, so that the result is the store as it once
/// was. Of a damaged snapshot it keeps every frame that can be read, but no key whose lease is lost.
pub struct Repair {
    damage: Damage,
    kept: Summary,
    last_seen: Version,
    uncertain_up_to: Option<Version>,
    unreadable_snapshot_bytes: u64,
    log_is_whole: bool,
    directory: Directory,
    replay: Replay,
    options: Options,
    lock: Option<(Lock, RealDisk)>,
}

/// What a repair did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repaired {
    /// The version that the store goes on from, with no history.
    pub version: Version,
    /// The files as they were, under names that the store ignores.
    pub kept_aside: Vec<PathBuf>,
}

impl Repair {
    /// Reads the stopped store in the directory `path`. Gives `None` if it is not damaged.
    pub fn plan(path: impl AsRef<Path>) -> Result<Option<Self>, Error> {
        let disk = RealDisk::open(path.as_ref())?;
        let lock = Lock::take_to_read(&disk)?;
        let plan = Self::plan_in(disk.directory()?, super::options())?;
        Ok(plan.map(|plan| Self { lock: Some((lock, disk)), ..plan }))
    }

    pub(crate) fn plan_in(directory: Directory, options: Options) -> Result<Option<Self>, Error> {
        let damage = match Survey::of(&directory, &options) {
            Ok(survey) if survey.is_new => return Err(Error::NoStore(directory.path().to_owned())),
            Ok(_) => return Ok(None),
            Err(Error::Damaged(damage)) => damage,
            Err(error) => return Err(error),
        };
        let mut replay = Replay::new(&options);
        let first_segment = directory.newest_snapshot().map_or(1, Name::id);
        let base = salvage_snapshot(&directory, &mut replay)?;
        let (mut began, mut last_seen) = (base.began, base.last_seen);
        let mut unbroken = true;
        for id in directory.segments_from(first_segment) {
            for_each_frame(&directory, Name::Segment(id), |frame, payload| {
                if frame.kind != FrameKind::Batch || !replay.decode(payload) {
                    return;
                }
                last_seen = replay.records.iter().map(Record::seen_at).fold(last_seen, Ord::max);
                if let (None, Some(first)) = (began, replay.records.first()) {
                    let before = first.version().map_or(first.seen_at(), Version::previous);
                    replay.state.version = *began.insert(before);
                }
                unbroken &= replay.versions_follow();
                if unbroken {
                    replay.jump_if_takeover();
                    replay.apply_batch();
                }
            })?;
        }
        let finished = replay.finish().is_ok();
        let log_start = match directory.newest_snapshot() {
            Some(name) => damage.path.ends_with(name.to_string()).then_some(first_segment),
            None if damage.fault == Fault::MissingStart => {
                directory.segments_from(1).first().copied()
            }
            None => None,
        };
        let log_is_whole = match log_start {
            Some(id) if unbroken && finished => Survey::frames_are_whole(&directory, &options, id)?,
            _ => false,
        };
        let uncertain_up_to =
            (!base.whole || !finished).then(|| base.last_seen.max(began.unwrap_or_default()));
        if began.is_none() {
            replay.state.version = last_seen;
        }
        replay.state.remove_orphans();
        let kept = replay.summary();
        Ok(Some(Self {
            damage,
            kept,
            last_seen,
            uncertain_up_to,
            unreadable_snapshot_bytes: base.unreadable_bytes,
            log_is_whole,
            directory,
            replay,
            options,
            lock: None,
        }))
    }

    /// The first damage, for which the store refuses to open.
    pub fn damage(&self) -> &Damage {
        &self.damage
    }

    /// What it would keep. Every write after this summary's version would be lost.
    pub fn kept(&self) -> &Summary {
        &self.kept
    }

    /// The highest version that can still be read anywhere. A damaged last batch may have gone
    /// higher.
    pub fn last_seen(&self) -> Version {
        self.last_seen
    }

    /// If the snapshot is damaged or missing, or the log ends inside the versions that it was
    /// copied over: keys, log entries and remembered answers that were written up to this
    /// version may be lost too, or be out of step with each other.
    pub fn uncertain_up_to(&self) -> Option<Version> {
        self.uncertain_up_to
    }

    /// How many bytes of the snapshot's keys, log entries and remembered answers cannot be read.
    /// What they hold would be lost, unless the log wrote it again. A missing file or a missing
    /// end is not counted, since its length is unknown.
    pub fn unreadable_snapshot_bytes(&self) -> u64 {
        self.unreadable_snapshot_bytes
    }

    /// Whether all of the damage lies before the log, so that no later version would be lost.
    pub fn log_is_whole(&self) -> bool {
        self.log_is_whole
    }

    /// Keeps the old files aside, and puts a store of what could be read in their place. It goes
    /// on from the last version seen plus one or the Unix time in microseconds, whichever is more.
    pub fn apply(mut self) -> Result<Repaired, Error> {
        if let Some((lock, disk)) = &mut self.lock {
            lock.upgrade(disk)?;
        }
        let version = super::version_after(self.last_seen, super::clock_version());
        self.apply_from(version)
    }

    pub(crate) fn apply_from(self, least_version: Version) -> Result<Repaired, Error> {
        let Self { directory, mut replay, options, last_seen, .. } = self;
        replay.state.lineage = Default::default();
        let version = last_seen.next().max(least_version);
        let (names, suffix) = (directory.names(), format!(".damaged-{version}"));
        let kept_aside = names.iter().map(|&name| directory.keep_aside(name, &suffix));
        // Installing syncs the directory, so these names are durable before any old one goes.
        let kept_aside = kept_aside.collect::<Result<_, _>>()?;
        // One number is skipped, or the new segment could pass for a missing successor.
        let id = names.iter().map(|name| name.id()).max().unwrap_or(0) + 2;
        super::install(&directory, id, replay.state, version, &options)?;
        directory.remove_below(id)?;
        Ok(Repaired { version, kept_aside })
    }
}

impl fmt::Debug for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repair").field("damage", &self.damage).finish_non_exhaustive()
    }
}
