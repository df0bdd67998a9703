//! Rebuilding the store as it was: the newest snapshot before that point, then the frames up to it.
//!
//! Each object must name the hash of the one before, and each frame must follow the last, so a
//! restore is either exactly a past state or an error that names the object. A damaged snapshot
//! costs only time, as long as the one before it and the log in between are whole.

use crate::Version;
use crate::shipping::{Keep, Rebuild};

use super::chain::Chain;
use super::error::{Error, Result};
use super::object::{self, Header, Kind, Object, Position, Snapshot};
use super::point::{At, between, beyond};
use super::snapshot;

/// The store in memory, as far as the chain has been replayed.
pub(super) struct Rebuilt {
    pub(super) rebuild: Rebuild,
    /// Where the archive ends.
    pub(super) newest: Position,
    /// What was wrong with the nearest snapshot, if it had to start from an earlier one.
    pub(super) damage: Option<Error>,
}

pub(super) fn rebuild(chain: &Chain, at: At, keep: &Keep) -> Result<Rebuilt> {
    chain.beside_retention(|head| {
        let up_to = at.version(chain, head)?;
        let start = chain.find_snapshot(head, |it| up_to.is_none_or(|end| it.at.version <= end))?;
        let start = start.ok_or_else(|| beyond("oldest", head.oldest.at))?;
        let (mut rebuild, after, damage) = load_first_whole(chain, head, start, keep)?;
        let last = match replay(chain, &mut rebuild, after, head, up_to.and_then(Version::new)) {
            // A gap may be in the way only because the snapshot after it is damaged.
            Err(gap @ Error::NotKept(_)) => return Err(damage.unwrap_or(gap)),
            last => last?,
        };
        // A paused successor may have put its fence where retention had made room. No later object
        // names such a fence, which is how it shows, unless the replay ends with it.
        if last.kind == Kind::Fence && chain.head()?.hash != last.hash {
            check_link(Some(&last), &chain.header(last.number + 1)?, head)?;
        }
        Ok(Rebuilt { rebuild, newest: head.to, damage })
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

/// Replays the objects that follow number `after`, to `head` or `up_to`. Returns the last one read.
fn replay(
    chain: &Chain,
    rebuild: &mut Rebuild,
    after: u64,
    head: &Header,
    up_to: Option<Version>,
) -> Result<Header> {
    let (mut objects, mut last) = (chain.objects(after + 1..head.number + 1), None);
    while up_to != Some(rebuild.summary().version)
        && let Some(object) = objects.next().transpose()?
    {
        check_link(last.as_ref(), &object.header, head)?;
        apply(rebuild, &object, up_to)?;
        last = Some(object.header);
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

/// Applies the frames of `object` that are new, and stops at the version `up_to`.
pub(super) fn apply(rebuild: &mut Rebuild, object: &Object, up_to: Option<Version>) -> Result<()> {
    let Header { number, kind, from, to, .. } = object.header;
    let jumps_over_it = kind == Kind::Fence && up_to.is_some_and(|it| it.get() < to.version);
    if to.serial > rebuild.mark().serial && (kind == Kind::Gap || jumps_over_it) {
        return Err(between(from, to));
    }
    for frame in object.frames()? {
        let is_wanted =
            frame.mark().serial > rebuild.mark().serial && up_to != Some(rebuild.summary().version);
        if is_wanted && !rebuild.apply(frame, up_to) {
            let fault = "a frame does not follow the one before";
            return Err(Error::damaged(&object::name(number), fault));
        }
    }
    Ok(())
}
