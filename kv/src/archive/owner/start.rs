//! From a data directory and an archive, in whatever state, to a store that owns the archive.
//!
//! A standby always starts as a [`Successor`], and so does a server with `--archive-restore` whose
//! directory is empty or a replica. For any other:
//!
//! | the directory | the archive | what happens |
//! |---|---|---|
//! | has not owned it | is empty | A snapshot, then the first fence. |
//! | has owned it | is empty | The same as if it could not be reached. |
//! | has passed the archive's end | | A fence, unless this is a copy and the owner answers. |
//! | lacks only its last frame | waited for it | It adopts the frame, whose sync a crash cut off. |
//! | any other | | A refusal: this is another store, an old copy, or one that was replaced. |
//!
//! "Has passed" is judged by the marks on the frames and not by versions, which a fork uses again.

use std::sync::Arc;

use parking_lot::Mutex;

use super::candidate::Candidate;
use super::lease::{LeaseState, Task};
use super::shipping::Shipper;
use super::state_file::{self, Content};
use super::successor::{Following, Step, Successor};
use super::{Open, Owner, Progress, Settings};
use crate::Store;
use crate::archive::bucket::NEW;
use crate::archive::chain::Chain;
use crate::archive::clock::Clock;
use crate::archive::error::{Error, Result};
use crate::archive::object::{Body, FORMAT, Header, Kind, Position};

pub(super) const CURE: &str = "to serve what the archive holds, move the data directory aside and \
    start with --archive-restore";
const MAX_ATTEMPTS: usize = 200;

impl Owner {
    /// Returns once the store may be served. It calls `open` when the directory is ready for that.
    pub(in crate::archive) fn start(
        chain: Chain,
        clock: Arc<dyn Clock>,
        settings: Settings,
        open: Open,
        tell: impl Fn(Following),
    ) -> Result<(Store, Arc<Self>)> {
        let candidate = Arc::new(Candidate::new(chain, clock, settings)?);
        if !is_successor(&candidate)? {
            return Self::resume(candidate, open()?);
        }
        let (patience, mut successor) = (candidate.patience(), Successor::new(candidate, open));
        loop {
            match patience.insist(|| successor.step())? {
                Step::Owns(store, owner) => return Ok((*store, owner)),
                Step::After(pause) => {
                    tell(successor.following());
                    patience.clock.sleep(pause);
                }
            }
        }
    }

    /// Goes on with a store that begins the archive, or that has owned it.
    pub(super) fn resume(
        candidate: Arc<Candidate>,
        mut store: Store,
    ) -> Result<(Store, Arc<Self>)> {
        let owner = Self::new(candidate, &store)?;
        let state = owner.state();
        if let Some(cause) = state.as_ref().and_then(|state| state.fenced.clone()) {
            return Err(Error::NotOwner(cause));
        }
        let is_needed = owner.candidate.settings.wait
            || state.is_none_or(|state| state.wait || owner.state_file.is_copied(&state));
        match owner.acquire(Some(&mut store)) {
            Ok(()) => {}
            Err(error @ Error::NotOwner(_)) => return Err(error),
            // Shipping will acquire it once it can.
            Err(error) if !is_needed => owner.lease.note(Task::Shipping, Some(&error)),
            Err(_) if owner.candidate.has_tried() => {
                owner.candidate.patience().insist(|| owner.acquire(Some(&mut store)))?;
            }
            Err(error) => return Err(error),
        }
        owner.prepare_to_serve(store)
    }

    /// Goes on with a store that has followed the chain up to its own settled `fence`.
    pub(super) fn take_over(
        candidate: Arc<Candidate>,
        store: Store,
        fence: Header,
    ) -> Result<(Store, Arc<Self>)> {
        let owner = Self::new(candidate, &store)?;
        owner.begin(fence);
        owner.prepare_to_serve(store)
    }

    fn new(candidate: Arc<Candidate>, store: &Store) -> Result<Arc<Self>> {
        let shipped_until = candidate.clock.now().steady;
        Ok(Arc::new(Self {
            state_file: candidate.state_file()?,
            lease: LeaseState::new(candidate.settings.wait),
            shipper: Mutex::new(Shipper::new(store.cursor())),
            shipping_due: Default::default(),
            pulse: Default::default(),
            progress: Mutex::new(Progress { shipped_until, ..Progress::default() }),
            housekeeper: store.housekeeper(),
            reader: store.reader(),
            candidate,
        }))
    }

    fn prepare_to_serve(self: Arc<Self>, mut store: Store) -> Result<(Store, Arc<Self>)> {
        if self.candidate.settings.wait {
            let ship = || self.ship().inspect_err(|_| drop(self.delete_expired(true)));
            while self.candidate.patience().insist(ship)? {}
            if self.state().is_some_and(|state| !state.is_replaceable) {
                self.state_file.note(|state| state.is_replaceable = true);
            }
            self.shipper.lock().cursor = None;
            store.set_mirror(self.clone());
            self.candidate.patience().insist(|| self.check())?;
        }
        store.restart_leases();
        Ok((store, self))
    }

    /// Becomes the owner of an archive that is empty or that this store continues. It is given the
    /// `store` unless that is being served.
    pub(super) fn acquire(&self, mut store: Option<&mut Store>) -> Result<()> {
        let candidate = &self.candidate;
        for _ in 0..MAX_ATTEMPTS {
            let fence = match candidate.chain.find_head()? {
                // An earlier try has won after all.
                Some(head) if head.owner == candidate.name => Some(head),
                Some(head) => {
                    self.require_to_continue(&head, store.as_deref_mut())?;
                    self.require_no_live_owner(&head)?;
                    candidate.fence(&head, Body::default())?
                }
                None => {
                    candidate.fence(&self.prepare_first(store.as_deref_mut())?, Body::default())?
                }
            };
            if let Some(fence) = fence
                && candidate.settle(&fence)?
            {
                self.begin(fence);
                return Ok(());
            }
        }
        Err(candidate.contested())
    }

    fn begin(&self, fence: Header) {
        assert!(self.reader.has_passed(fence.to.run, fence.to.serial), "it continues the chain");
        let (bucket, wait) = (&self.candidate.chain.bucket, self.candidate.settings.wait);
        self.state_file.note(|state| {
            *state = Content {
                url: bucket.url().to_owned(),
                store: fence.store.clone(),
                wait,
                owner: Some(fence.owner.clone()),
                place: self.state_file.place(),
                is_replaceable: wait && state.is_replaceable && state.store == fence.store,
                ..Content::default()
            }
        });
        if fence.number == 1 {
            // If the archive is ever empty again, that is not meant.
            let _ = bucket.delete(NEW)();
        }
        let (archive, version) = (bucket.url(), fence.to.version);
        tracing::info!(archive, version, "this server owns the archive");
        let mut progress = self.progress.lock();
        (progress.attempted, progress.head) = (fence.number, Some(fence));
    }

    /// What the directory remembers, if that is about this store.
    fn state(&self) -> Option<Content> {
        let store = self.reader.mark()?.store.to_string();
        self.state_file.read().filter(|state| state.store == store)
    }

    fn require_to_continue(&self, head: &Header, store: Option<&mut Store>) -> Result<()> {
        let Some(mark) = self.reader.mark().filter(|it| it.store.to_string() == head.store) else {
            return Err(another_store(&self.candidate));
        };
        if self.reader.has_passed(head.to.run, head.to.serial) {
            return Ok(());
        }
        let is_next_frame = head.from == Position::from(mark) && head.to.serial == mark.serial + 1;
        let may_adopt = is_next_frame && head.kind == Kind::Log && head.window_ms > 0;
        match store.filter(|_| may_adopt).map(|it| (it, self.candidate.chain.object(head.number))) {
            // Another owner's retention may have passed it since.
            None | Some((_, Err(Error::Missing(_)))) => Err(gone_on_without(&self.candidate)),
            Some((store, object)) => Ok(store.adopt(&object?.frames()?)?),
        }
    }

    fn require_no_live_owner(&self, head: &Header) -> Result<()> {
        if head.is_released
            || head.is_from_old_release()
            || self.state_file.restarts_in_place(head)
            || !self.candidate.gets_answer(head)?
        {
            return Ok(());
        }
        Err(Error::NotOwner(format!(
            "another server is running with {}, and {:?} is a copy of its directory; to try the \
             copy out, start without --archive",
            self.candidate.chain.bucket.url(),
            self.candidate.settings.data
        )))
    }

    /// Uploads the first snapshot, and makes up the header that the first fence follows. So every
    /// chain can be restored from its first object on.
    fn prepare_first(&self, store: Option<&mut Store>) -> Result<Header> {
        if self.state().is_some() {
            // The real one may have a new owner. It may also come back, so this is no fence.
            return Err(Error::Storage(format!(
                "{} is empty, though this store was archived there; see to its volume or its \
                 endpoint, or to begin a new archive delete {:?}",
                self.candidate.chain.bucket.url(),
                self.candidate.settings.data.join(state_file::NAME)
            )));
        }
        self.candidate.probe()?;
        store.map(Store::identify).transpose()?;
        let snapshot = self.upload_snapshot(0, 0)?;
        Ok(Header {
            number: 0,
            kind: Kind::Fence,
            store: self.reader.mark().expect("it has an identity").store.to_string(),
            owner: String::new(),
            previous: String::new(),
            age_ms: 0,
            wall_ms: Some(0),
            keep_ms: None,
            has_heartbeat: false,
            is_released: false,
            window_ms: 0,
            from: snapshot.at,
            to: snapshot.at,
            oldest: snapshot.clone(),
            snapshot,
            last_gap: 0,
            last_step_back: 0,
            total_bytes: 0,
            bytes: 0,
            crc32: 0,
            format: FORMAT,
            hash: String::new(),
        })
    }
}

fn is_successor(candidate: &Candidate) -> Result<bool> {
    let Settings { data, restore, failover_after, .. } = &candidate.settings;
    let (is_empty, url) = (candidate.holds_no_store()?, candidate.chain.bucket.url());
    let is_replica = candidate.state().is_some_and(|state| state.is_replica());
    if failover_after.is_some() || *restore {
        return Ok(failover_after.is_some() || is_empty || is_replica);
    }
    if is_replica || (is_empty && candidate.chain.find_head()?.is_some()) {
        return Err(Error::NotOwner(format!(
            "{url} is the archive of a store that {data:?} has not served; pass --archive-restore \
             to take that store over from its server, or give this one an empty archive"
        )));
    }
    Ok(false)
}

pub(super) fn another_store(candidate: &Candidate) -> Error {
    let (url, data) = (candidate.chain.bucket.url(), &candidate.settings.data);
    Error::NotOwner(format!(
        "{url} is the archive of another store than the one in {data:?}, which needs an empty one \
         of its own, as does every store that was restored or repaired; {CURE}"
    ))
}

pub(super) fn gone_on_without(candidate: &Candidate) -> Error {
    let (url, data) = (candidate.chain.bucket.url(), &candidate.settings.data);
    Error::NotOwner(format!(
        "{url} has gone on without {data:?}, which was taken over from or is an old copy; {CURE}"
    ))
}

#[cfg(test)]
impl<'a> Successor<'a> {
    /// One whose steps a simulation takes.
    pub(in crate::archive) fn simulated(
        chain: Chain,
        clock: Arc<dyn Clock>,
        settings: Settings,
        open: Open<'a>,
    ) -> Result<Self> {
        Ok(Self::new(Arc::new(Candidate::new(chain, clock, settings)?), open))
    }
}
