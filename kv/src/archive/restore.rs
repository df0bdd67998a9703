//! Rebuilding the store as it was: the newest snapshot before that point, then the frames up to it.
//!
//! Each object must name the hash of the one before, and each frame must follow the last, so a
//! restore is either exactly a past state or an error that names the object. A damaged snapshot
//! costs only time, as long as the one before it and the log in between are whole.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::Version;
use crate::shipping::{Keep, Rebuild};

use super::chain::Chain;
use super::error::{Error, Result};
use super::inspect::Point;
use super::object::{self, Header, Kind, Object, Position, Snapshot};
use super::snapshot;

/// A point in a store's past.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum At {
    /// The newest version in the archive.
    Latest,
    /// Exactly this version.
    Version(u64),
    /// The newest version that was written by this time.
    Time(SystemTime),
}

impl At {
    fn is_before(self, position: Position) -> bool {
        match self {
            Self::Latest => false,
            Self::Version(version) => version < position.version,
            Self::Time(time) => {
                time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
                    < position.time_ms.into()
            }
        }
    }

    fn version(self) -> Option<Version> {
        if let Self::Version(version) = self { Version::new(version) } else { None }
    }
}

/// The store in memory, as far as the chain has been replayed.
pub(super) struct Replica {
    pub(super) rebuild: Rebuild,
    /// The object that was read last.
    pub(super) last: Header,
    /// The newest version in the archive.
    pub(super) newest: Version,
    /// What was wrong with the nearest snapshot, if it had to start from an earlier one.
    pub(super) damage: Option<Error>,
}

pub(super) fn rebuild(chain: &Chain, at: At, keep: &Keep) -> Result<Replica> {
    chain.beside_retention(|head| {
        let not_kept = |end, position| {
            Error::NotKept(format!("the archive's {end} is {}", Point::from(position)))
        };
        if matches!(at, At::Version(version) if version > head.to.version) {
            return Err(not_kept("newest", head.to));
        }
        let start = chain.find_snapshot(head, |snapshot| !at.is_before(snapshot.at))?;
        let start = start.ok_or_else(|| not_kept("oldest", head.oldest.at))?;
        let (mut rebuild, after, damage) = load_first_whole(chain, head, start, keep)?;
        let last = match replay(chain, &mut rebuild, (after, None), head, at) {
            // A gap may be in the way only because the snapshot after it is damaged.
            Err(gap @ Error::NotKept(_)) => return Err(damage.unwrap_or(gap)),
            last => last?,
        };
        // A paused taker may have put its fence where retention had made room. No later object names
        // such a fence, which is how it shows, unless the replay ends with it.
        if last.kind == Kind::Fence && chain.head()?.oldest.after >= last.number {
            return Err(Error::Missing(object::name(last.number)));
        }
        let newest = Version::new(head.to.version).unwrap_or(Version::MAX);
        Ok(Replica { rebuild, last, newest, damage })
    })
}

/// Loads `start`, or else the newest whole snapshot before it. Also gives the number that the loaded
/// one comes after, and what was wrong with `start`.
fn load_first_whole(
    chain: &Chain,
    head: &Header,
    mut start: Snapshot,
    keep: &Keep,
) -> Result<(Rebuild, u64, Option<Error>)> {
    let mut damage = None;
    loop {
        let first_error = match snapshot::load(&*chain.bucket, &start, keep) {
            Err(error) if error.is_damage() => damage.unwrap_or(error),
            loaded => return Ok((loaded?, start.after, damage)),
        };
        match chain.find_snapshot(head, |it| it.after < start.after)? {
            Some(earlier) => (start, damage) = (earlier, Some(first_error)),
            None => return Err(first_error),
        }
    }
}

/// Replays the objects that follow number `after`, up to `head` or `at`. Returns the last one read.
pub(super) fn replay(
    chain: &Chain,
    rebuild: &mut Rebuild,
    (after, mut last): (u64, Option<Header>),
    head: &Header,
    at: At,
) -> Result<Header> {
    let mut objects = chain.objects(after + 1..head.number + 1);
    while at.version() != Some(rebuild.summary().version)
        && let Some(object) = objects.next().transpose()?
    {
        check_link(last.as_ref(), &object.header, head)?;
        let has_arrived = apply(rebuild, &object, at)?;
        last = Some(object.header);
        if has_arrived {
            break;
        }
    }
    Ok(last.unwrap_or_else(|| head.clone()))
}

pub(super) fn check_link(last: Option<&Header>, header: &Header, head: &Header) -> Result<()> {
    match header.store == head.store && last.is_none_or(|last| last.hash == header.previous) {
        true => Ok(()),
        false => {
            Err(Error::damaged(&object::name(header.number), "it does not follow the one before"))
        }
    }
}

/// Applies the frames of `object` that are new and not after `at`, and says whether any was after.
pub(super) fn apply(rebuild: &mut Rebuild, object: &Object, at: At) -> Result<bool> {
    let Header { number, kind, from, to, .. } = object.header;
    let between = || {
        let (from, to) = (Point::from(from), Point::from(to));
        Error::NotKept(format!("the archive holds nothing between {from} and {to}"))
    };
    if kind == Kind::Gap && to.serial > rebuild.mark().serial {
        let is_at_its_edge = at.is_before(Position { time_ms: from.time_ms + 1, ..from });
        return if is_at_its_edge { Ok(true) } else { Err(between()) };
    }
    for frame in object.frames()? {
        if frame.mark().serial <= rebuild.mark().serial {
            continue;
        }
        let is_last = at.is_before(frame.mark().into());
        match at {
            At::Time(_) if is_last => return Ok(true),
            _ if is_last && kind == Kind::Fence => return Err(between()),
            _ => {}
        }
        if !rebuild.apply(frame, at.version()) {
            let fault = "a frame does not follow the one before";
            return Err(Error::damaged(&object::name(number), fault));
        }
        if at.version() == Some(rebuild.summary().version) {
            return Ok(true);
        }
    }
    Ok(false)
}
