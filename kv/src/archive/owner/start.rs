//! From a data directory and an archive, in whatever state, to a store that owns the archive.
//!
//! | the directory | the archive | what happens |
//! |---|---|---|
//! | has not owned it | is empty | A snapshot, then the first fence. |
//! | has owned it | is empty | The same as if it could not be reached. |
//! | holds no data | holds a store | With `--archive-restore` a takeover, and else a refusal. |
//! | has passed the archive's end | | A fence, and shipping goes on from there. |
//! | lacks only its last frame | waited for it | It adopts the frame, whose sync a crash cut off. |
//! | any other | | A refusal: this is another store, an old copy, or one that was replaced. |
//!
//! "Has passed" is judged by the marks on the frames and not by versions, which a fork uses again.

use std::sync::Arc;

use crate::Store;
use crate::shipping::EmptyDirectory;
use parking_lot::Mutex;

use super::acquire::{Candidate, MAX_ATTEMPTS, TakenOver};
use super::clock::Clock;
use super::lease::{LeaseState, Task};
use super::shipping::Shipper;
use super::state_file::{self, StateFile};
use super::{Owner, Progress, Settings};
use crate::archive::chain::Chain;
use crate::archive::error::{Error, Result};
use crate::archive::object::{Body, Header, Kind, Position};

pub(super) const CURE: &str = "to serve what the archive holds, move the data directory aside and \
    start with --archive-restore; to read what the directory holds, start without --archive";

impl Owner {
    /// Returns once the store may be served. It calls `open` when the directory is ready for that.
    pub(in crate::archive) fn start(
        chain: Chain,
        clock: Arc<dyn Clock>,
        settings: Settings,
        open: impl FnOnce() -> Result<Store, crate::Error>,
    ) -> Result<(Store, Arc<Self>)> {
        let candidate = Candidate::new(chain, clock, settings.wait)?;
        let taken_over = restore_if_empty(&candidate, &settings)?;
        let mut store = open()?;
        let (reader, now) = (store.reader(), candidate.clock.now());
        let owner = Arc::new(Self {
            state_file: StateFile::open(
                &settings.data,
                candidate.chain.bucket.url(),
                store.reader(),
            )?,
            lease: LeaseState::new(settings.wait),
            shipper: Mutex::new(Shipper::new(store.cursor())),
            progress: Mutex::new(Progress { shipped_until_ms: now.wall_ms, ..Progress::default() }),
            housekeeper: store.housekeeper(),
            reader,
            candidate,
            settings,
        });
        match taken_over {
            Some(TakenOver { fence, damage }) => {
                if let Some(cause) = damage {
                    tracing::warn!(%cause, "restored from an older snapshot; a new one will follow");
                    owner.progress.lock().lost_snapshot = Some(fence.snapshot.after);
                }
                owner.begin(fence);
            }
            None => owner.resume(&mut store)?,
        }
        if owner.settings.wait {
            while owner.ship()? {}
            owner.shipper.lock().cursor = None;
            store.set_mirror(owner.clone());
            owner.check()?;
        }
        store.restart_leases();
        Ok((store, owner))
    }

    fn resume(&self, store: &mut Store) -> Result<()> {
        let state_file = self.state_file.read();
        if let Some(cause) = state_file.as_ref().and_then(|state_file| state_file.fenced.clone()) {
            let cure =
                format!("to begin a new archive there, empty it and delete {}", state_file::NAME);
            return Err(Error::NotOwner(format!("{cause}; {cure}")));
        }
        match self.acquire(Some(store)) {
            Err(error @ Error::NotOwner(_)) => Err(error),
            // Shipping will acquire it once it can.
            Err(error)
                if !self.settings.wait && state_file.is_some_and(|state_file| !state_file.wait) =>
            {
                self.lease.note(Task::Shipping, Some(&error));
                Ok(())
            }
            acquired => acquired,
        }
    }

    /// Becomes the owner of an archive that is empty or that this store continues. It is given the
    /// `store` unless that is being served.
    pub(super) fn acquire(&self, mut store: Option<&mut Store>) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            let head = self.candidate.chain.find_head()?;
            if let Some(head) = &head {
                self.require_to_continue(head, store.as_deref_mut())?;
            } else if self.state_file.read().is_some() {
                // The real one may have a new owner. It may also come back, so this is no fence.
                return Err(Error::Storage(format!(
                    "{} is empty, though this store was archived there; see to its volume or its \
                     endpoint, or to begin a new archive delete {:?}",
                    self.candidate.chain.bucket.url(),
                    self.settings.data.join(state_file::NAME)
                )));
            }
            self.candidate.require_conditional_writes()?;
            let head = head.map_or_else(|| self.prepare_first(store.as_deref_mut()), Ok)?;
            if let Some(fence) = self.candidate.fence(&head, Body::default())? {
                self.begin(fence);
                return Ok(());
            }
        }
        Err(self.candidate.contested())
    }

    fn begin(&self, fence: Header) {
        self.state_file.write(self.settings.wait, None);
        let (archive, version) = (self.candidate.chain.bucket.url(), fence.to.version);
        tracing::info!(archive, version, "this server owns the archive");
        let mut progress = self.progress.lock();
        (progress.attempted, progress.checked_number) = (fence.number, fence.number);
        progress.head = Some(fence);
    }

    fn require_to_continue(&self, head: &Header, store: Option<&mut Store>) -> Result<()> {
        let (url, data) = (self.candidate.chain.bucket.url(), &self.settings.data);
        let Some(mark) = self.reader.mark().filter(|it| it.store.to_string() == head.store) else {
            return Err(Error::NotOwner(format!(
                "{url} is the archive of another store than the one in {data:?}, which needs an \
                 empty one of its own, as does every store that was restored or repaired; {CURE}"
            )));
        };
        if self.reader.has_passed(head.to.run, head.to.serial) {
            return Ok(());
        }
        let is_next_frame = head.from == Position::from(mark) && head.to.serial == mark.serial + 1;
        let may_adopt = is_next_frame && head.kind == Kind::Log && head.window_ms > 0;
        if let Some(store) = store.filter(|_| may_adopt) {
            match self.candidate.chain.objects(head.number..head.number + 1).next() {
                // Another owner's retention has passed it since.
                None | Some(Err(Error::Missing(_))) => {}
                Some(object) => {
                    return Ok(object?.frames()?.into_iter().try_for_each(|it| store.adopt(it))?);
                }
            }
        }
        Err(Error::NotOwner(format!(
            "{url} has gone on without {data:?}, which was taken over from or is an old copy; {CURE}"
        )))
    }

    /// Uploads the first snapshot, and makes up the header that the first fence follows. So every
    /// chain can be restored from its first object on.
    fn prepare_first(&self, store: Option<&mut Store>) -> Result<Header> {
        store.map(Store::identify).transpose()?;
        let snapshot = self.upload_snapshot(0, 0)?;
        Ok(Header {
            number: 0,
            kind: Kind::Fence,
            store: self.reader.mark().expect("it has an identity").store.to_string(),
            owner: String::new(),
            previous: String::new(),
            created_ms: 0,
            window_ms: 0,
            from: snapshot.at,
            to: snapshot.at,
            oldest: snapshot.clone(),
            snapshot,
            last_gap: 0,
            total_bytes: 0,
            bytes: 0,
            crc32: 0,
            hash: String::new(),
        })
    }
}

fn restore_if_empty(candidate: &Candidate, settings: &Settings) -> Result<Option<TakenOver>> {
    let (url, data) = (candidate.chain.bucket.url(), &settings.data);
    match EmptyDirectory::check(data) {
        Err(crate::Error::NotEmpty(_)) => return Ok(None),
        checked => checked?,
    }
    let Some(head) = candidate.chain.find_head()? else { return Ok(None) };
    if !settings.restore {
        return Err(Error::NotOwner(format!(
            "{url} is the archive of a store, and {data:?} holds none; pass --archive-restore to \
             restore that store and take over from its server, or give this one an empty archive"
        )));
    }
    tracing::info!(archive = url, version = head.to.version, "restoring from the archive");
    candidate.take_over(&head.owner, EmptyDirectory::take(data)?).map(Some)
}
