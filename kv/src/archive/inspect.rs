//! Telling what an archive can restore: at a glance from its head, or for sure by reading all of it.

use crate::Summary;
use crate::shipping::Keep;

use super::chain::Chain;
use super::error::Result;
use super::object::{Header, Kind};
use super::point::Point;
use super::restore::{apply, check_link};
use super::snapshot;

/// What an archive says that it can restore.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The identity of its store, which is `store` in that server's `/v1/status`.
    pub store: String,
    /// The first version that can be restored.
    pub oldest: Point,
    /// The last.
    pub newest: Point,
    /// What is missing between the two, oldest first.
    pub gaps: Vec<Gap>,
}

/// Versions that were never archived, because the server had to let go of its log first. Both ends
/// can be restored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The last version before it.
    pub from: Point,
    /// The first version after it.
    pub to: Point,
}

/// What reading all of an archive found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The store at the newest version.
    pub summary: Summary,
    /// How many objects of the log were read.
    pub objects: u64,
    /// How many snapshots were read.
    pub snapshots: u64,
}

pub(super) fn status(chain: &Chain) -> Result<Status> {
    chain.beside_retention(|head| {
        let (mut gaps, mut number) = (Vec::new(), head.last_gap);
        let oldest = chain.oldest_present(head)?;
        while number > oldest.after + 1 {
            let Header { from, to, .. } = chain.header(number)?;
            if to.serial > oldest.at.serial {
                gaps.push(Gap { from: from.into(), to: to.into() });
            }
            number = chain.header(number - 1)?.last_gap.min(number - 1);
        }
        gaps.reverse();
        let (oldest, newest) = (oldest.at.into(), head.to.into());
        Ok(Status { store: head.store.clone(), oldest, newest, gaps })
    })
}

pub(super) fn verify(chain: &Chain) -> Result<Verified> {
    chain.beside_retention(|head| {
        let load = |snapshot| snapshot::load(&*chain.bucket, &snapshot, &Keep::Counts);
        let mut rebuild = load(head.oldest.clone())?;
        let (mut last, mut snapshots, mut snapshot_after) = (None, 1, head.oldest.after);
        for object in chain.objects(head.oldest.after + 1..head.number + 1) {
            let object = object?;
            let header = &object.header;
            check_link(last.as_ref(), header, head)?;
            if header.snapshot.after > snapshot_after {
                let loaded = load(header.snapshot.clone())?;
                (snapshots, snapshot_after) = (snapshots + 1, header.snapshot.after);
                if header.kind == Kind::Gap {
                    rebuild = loaded;
                }
            }
            apply(&mut rebuild, &object, None)?;
            last = Some(object.header);
        }
        let objects = head.number - head.oldest.after;
        Ok(Verified { summary: rebuild.summary(), objects, snapshots })
    })
}
