//! Rebuilding the store as it was: the newest snapshot before that point, then the frames up to it.
//!
//! Each object must name the hash of the one before, and each frame must follow the last, so a
//! restore is either exactly a past state or an error that names the object.

use std::time::{SystemTime, UNIX_EPOCH};

use kv::Version;
use kv::shipping::{Keep, Rebuild};

use super::chain::Chain;
use super::error::{Error, Result};
use super::inspect::Point;
use super::object::{self, Header, Kind, Object, Position};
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
        let mut rebuild = snapshot::load(&*chain.bucket, &start, keep)?;
        let last = replay(chain, &mut rebuild, (start.after, None), head, at)?;
        // A paused taker may have put its fence where retention had made room. No later object names
        // such a fence, which is how it shows, unless the replay ends with it.
        if last.kind == Kind::Fence && chain.head()?.oldest.after >= last.number {
            return Err(Error::Missing(object::name(last.number)));
        }
        let newest = Version::new(head.to.version).unwrap_or(Version::MAX);
        Ok(Replica { rebuild, last, newest })
    })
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
