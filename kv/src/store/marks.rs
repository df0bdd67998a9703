//! The committer's part in [`shipping`](crate::shipping): giving the store an identity, marking each
//! frame, and writing the two kinds of frame that no batch of writes makes.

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

    /// Stores a frame that reached a [`Mirror`] and not the disk. It must follow the store's last.
    #[doc(hidden)]
    pub fn adopt(&mut self, frame: MarkedFrame) -> Result<(), Error> {
        match self.reader().mark().is_some_and(|last| frame.mark().follows(last)) {
            true => self.append_whole(frame),
            false => Err(Damage::at("the frame to adopt".as_ref(), 0, Fault::Content)),
        }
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
            return Err(Damage::at("the frame to adopt".as_ref(), 0, Fault::Content));
        }
        self.batch.frame.push_bytes(frame.bytes());

        // Like a delete, it is needed to get out of a full disk.
        let need = Need { effect: Effect::Removal, frame_bytes: self.batch.frame.length() };
        let mut worker = worker(&shared);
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
        self.apply(&shared, &wal, shared.clock.now());
        self.batch.clear();
        Ok(())
    }
}
