//! The way out of damage: keep what can be read, and say what cannot.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::disk::{Directory, Lock, Name, RealDisk};
use crate::format::{FileKind, FrameKind, FrameReader, HEADER_BYTES, Record, decode_versions};
use crate::recovery::{Replay, Survey};
use crate::{Damage, Error, Options, Summary, Version};

/// What repairing a damaged store would keep and lose. Nothing changes before [`Repair::apply`].
///
/// A repair keeps the log up to its first lost write, so that the result is the store as it once
/// was. Of a damaged snapshot it keeps every frame that can be read.
pub struct Repair {
    /// The first damage, for which the store refuses to open.
    pub damage: Damage,
    /// What it would keep. Every write after this summary's version would be lost.
    pub kept: Summary,
    /// The highest version that can still be read anywhere. A damaged last batch may have gone
    /// higher.
    pub last_seen: Version,
    /// If the snapshot is damaged or missing, or the log ends inside the versions that it was
    /// copied over: keys, log entries and remembered answers that were written up to this
    /// version may be lost too, or be out of step with each other.
    pub uncertain_up_to: Option<Version>,
    directory: Directory,
    replay: Replay,
    options: Options,
    lock: Option<Lock>,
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
        let path = path.as_ref();
        let lock = Lock::take_if_present(path)?;
        let plan = Self::plan_in(RealDisk::directory(path)?, super::options())?;
        Ok(plan.map(|plan| Self { lock, ..plan }))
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
            for_each_frame(&directory, Name::Segment(id), |kind, payload| {
                if kind != FrameKind::Batch || !replay.decode(payload) {
                    return;
                }
                last_seen = replay.records.iter().map(Record::seen_at).fold(last_seen, Ord::max);
                if let (None, Some(first)) = (began, replay.records.first()) {
                    let before = first.version().map_or(first.seen_at(), Version::previous);
                    replay.state.version = *began.insert(before);
                }
                unbroken &= replay.versions_follow();
                if unbroken {
                    replay.apply_batch();
                }
            })?;
        }
        let uncertain_up_to = (!base.whole || replay.finish().is_err())
            .then(|| base.last_seen.max(began.unwrap_or_default()));
        if began.is_none() {
            replay.state.version = last_seen;
        }
        let kept = replay.summary();
        Ok(Some(Self {
            damage,
            kept,
            last_seen,
            uncertain_up_to,
            directory,
            replay,
            options,
            lock: None,
        }))
    }

    /// Keeps the old files aside, and puts a store of what could be read in their place. It goes
    /// on from the last version seen plus one or the Unix time in microseconds, whichever is more.
    pub fn apply(mut self) -> Result<Repaired, Error> {
        if self.lock.is_none() {
            self.lock = Some(Lock::take(self.directory.path())?);
        }
        self.apply_from(super::clock_version())
    }

    pub(crate) fn apply_from(self, least_version: Version) -> Result<Repaired, Error> {
        let Self { directory, replay, options, last_seen, .. } = self;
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

/// What is known of the store before its log begins.
struct Base {
    /// The version there, unless that is lost.
    began: Option<Version>,
    last_seen: Version,
    whole: bool,
}

fn salvage_snapshot(directory: &Directory, replay: &mut Replay) -> Result<Base, Error> {
    let mut last_seen = Version::default();
    let Some(name) = directory.newest_snapshot() else {
        let whole = directory.segments_from(1).first() == Some(&1);
        return Ok(Base { began: whole.then_some(last_seen), last_seen, whole });
    };
    let (mut ends, mut all_loaded) = (None, true);
    let no_gaps = for_each_frame(directory, name, |kind, payload| match kind {
        FrameKind::Items if replay.decode(payload) => {
            last_seen = replay.records.iter().map(Record::seen_at).fold(last_seen, Ord::max);
            all_loaded &= replay.load_items();
        }
        FrameKind::SnapshotEnd => ends = decode_versions(payload),
        _ => all_loaded = false,
    })?;
    let [began, ended] = ends.unwrap_or([Version::default(), last_seen]);
    replay.end_snapshot(began, ended);
    let whole = no_gaps && all_loaded && ends.is_some();
    Ok(Base { began: ends.and(Some(began)), last_seen: ended, whole })
}

/// Visits every valid frame of a file, and says whether each began where the last one ended.
fn for_each_frame(
    directory: &Directory,
    name: Name,
    mut visit: impl FnMut(FrameKind, &[u8]),
) -> Result<bool, Error> {
    let kind = match name {
        Name::Snapshot(_) => FileKind::Snapshot,
        Name::Segment(_) => FileKind::Segment,
    };
    let mut reader = FrameReader::salvage(directory.read(name)?, kind, name.id())?;
    let (mut offset, mut no_gaps) = (HEADER_BYTES, true);
    loop {
        match reader.frame_at(offset) {
            Ok(Some(frame)) => {
                visit(frame.kind, reader.payload(frame)?);
                offset = frame.end;
            }
            Ok(None) | Err(Error::Damaged(_)) => match reader.find_header(offset + 1)? {
                Some(next) => (offset, no_gaps) = (next, false),
                None => return Ok(no_gaps),
            },
            Err(error) => return Err(error),
        }
    }
}

impl fmt::Debug for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repair").field("damage", &self.damage).finish_non_exhaustive()
    }
}
