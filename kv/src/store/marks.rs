//! The committer's part in [`shipping`](crate::shipping): giving the store an identity, marking each
//! frame, and writing the frames that no batch of writes makes.

use std::sync::Arc;

use super::{Store, worker};
use crate::clock::Now;
use crate::disk::Name;
use crate::format::{Mark, MarkedFrame, StoreId, decode_records};
use crate::recovery::versions_follow;
use crate::shipping::{Cursor, Mirror};
use crate::space::{Effect, Need};
use crate::state::State;
use crate::{Damage, Error, FORMAT, Fault, Version, WriteError};

/// Adopted frames share a sync until they add up to this much.
const ADOPT_BYTES: usize = 1 << 20;

impl Store {
    /// Gives the store an identity, unless it has one. That lasts until a restore or a repair, and adds
    /// 49 bytes to each sync.
    #[doc(hidden)]
    pub fn identify(&mut self) -> Result<(), Error> {
        let shared = self.shared.clone();
        if shared.state.read().lineage.last().is_some() {
            return Ok(());
        }
        let random = || shared.directory.random();
        let store = StoreId((u128::from(random()?) << 64 | u128::from(random()?)).to_be_bytes());
        self.run = random()?;
        let before = Mark { store, run: 0, serial: 0, version: Version::default(), time_ms: 0 };
        let mark = self.mark_after(before, &shared.state.read(), shared.clock.now()).encode();
        self.append_whole(MarkedFrame::parse(&mark).expect("it is a mark"))
    }

    /// Stores frames that another copy of this store wrote. Each must follow the last.
    ///
    /// Neighbours from one run are joined into one frame with the last of their marks, so that they
    /// share a sync.
    #[doc(hidden)]
    pub fn adopt(&mut self, frames: &[MarkedFrame]) -> Result<(), Error> {
        let max_bytes = ADOPT_BYTES.min(self.shared.options.sizes.min_segment_bytes as usize / 2);
        let mut bytes = 0;
        let joinable = |one: &MarkedFrame, next: &MarkedFrame| {
            bytes += one.bytes().len();
            let joins = one.mark().run == next.mark().run
                && bytes + next.bytes().len() <= max_bytes
                && !one.records().is_empty();
            bytes = if joins { bytes } else { 0 };
            joins
        };
        for group in frames.chunk_by(joinable) {
            let follow = |last, it: &MarkedFrame| it.mark().follows(last).then_some(it.mark());
            let last = self.reader().mark().and_then(|last| group.iter().try_fold(last, follow));
            let mut joined = last.ok_or_else(not_adoptable)?.encode();
            group.iter().for_each(|frame| joined.extend_from_slice(frame.records()));
            self.append_whole(MarkedFrame::parse(&joined).expect("it begins with a mark"))?;
            self.defragment(&self.shared.clone(), &[]);
        }
        Ok(())
    }

    /// A cursor at the oldest frame on the disk, unless the store has a cursor already.
    #[doc(hidden)]
    pub fn cursor(&self) -> Option<Cursor> {
        Cursor::at_start(self.shared.clone())
    }

    #[cfg(test)]
    pub(crate) fn held_bytes(&self) -> u64 {
        self.shared.hold.bytes()
    }

    /// Has every later commit wait for `mirror`, which [`Store::sync_time`] then includes.
    ///
    /// # Panics
    /// If the store has no identity.
    #[doc(hidden)]
    pub fn set_mirror(&mut self, mirror: Arc<dyn Mirror>) {
        assert!(self.reader().mark().is_some(), "only marked frames are mirrored");
        self.mirror = Some(mirror);
    }

    /// Gives every lease its full time from now, as opening the store did. It is for a program that has
    /// had to wait since, and has not yet shown the store to anyone.
    #[doc(hidden)]
    pub fn restart_leases(&mut self) {
        self.shared.state.read().leases.start_after(Version::default(), &self.shared.clock);
    }

    /// The mark of a frame that is decided `now`, until its records raise the version.
    pub(super) fn mark_after(&self, last: Mark, state: &State, now: Now) -> Mark {
        Mark {
            store: last.store,
            run: self.run & Version::MAX.get(),
            serial: last.serial + 1,
            version: state.version,
            time_ms: now.time.0,
        }
    }

    fn append_whole(&mut self, frame: MarkedFrame) -> Result<(), Error> {
        let (shared, mark) = (self.shared.clone(), frame.mark());
        self.batch.clear();
        let (records, version) = (&mut self.batch.overlay.records, shared.state.read().version);
        if decode_records(frame.records(), records).is_none()
            || !versions_follow(records, version, Some(mark.version))
        {
            return Err(not_adoptable());
        }
        self.batch.frame.push_bytes(frame.bytes());

        // Like a delete, it is needed to get out of a full disk.
        let need = Need { effect: Effect::Removal, frame_bytes: self.batch.frame.length() };
        let mut worker = worker(&shared);
        worker.catch_up();
        let room = worker.make_room(need);
        let mut wal = shared.wal.lock();
        wal.check()?;
        let appended = room.and_then(|_| match wal.format() {
            FORMAT => wal.append(&mut self.batch.frame, mark.version, None),
            _ => Err(WriteError::DiskFull),
        });
        appended.map_err(|error| match error {
            WriteError::Unavailable(cause) | WriteError::OutcomeUnknown(cause) => {
                Error::Failed(cause)
            }
            _ => shared.directory.no_room_for(Name::Segment(wal.tail.segment + 1)),
        })?;
        self.began_at = version;
        self.apply(&shared, &wal, shared.clock.now());
        drop((wal, worker));
        self.garbage.free(|bulk| shared.mailbox.free_later(bulk));
        self.batch.clear();
        Ok(())
    }
}

fn not_adoptable() -> Error {
    Damage::at("the frame to adopt".as_ref(), 0, Fault::Content)
}
