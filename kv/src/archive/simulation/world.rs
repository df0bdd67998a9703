//! The bucket, the clock and the model together, with what a test does to them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crate::shipping::Keep;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::bucket::{Fault, Link, Objects, Verb};
use super::model::{Model, StateId};
use super::server::{Server, TASKS};
use crate::archive::bucket::NEW;
use crate::archive::chain::Chain;
use crate::archive::error::Result;
use crate::archive::owner::{Settings, Sizes};
use crate::archive::point::At;
use crate::archive::restore;

pub(super) const SECOND: Duration = Duration::from_secs(1);
pub(super) const KEEP: Duration = Duration::from_secs(4);
pub(super) const YEAR_MS: i64 = 365 * 24 * 3_600_000;
/// The true time of day when the world begins, since 1970.
pub(super) const EPOCH: Duration = Duration::from_secs(1_000_000_000);

type Trap = (Verb, &'static str, Box<dyn FnOnce(&World) -> Option<Fault> + Send>);
type LateEffect = Box<dyn FnOnce(&mut Objects) + Send>;

/// What a random run does to each request, and between two.
pub(super) trait Chance: Send + Sync {
    fn fault(&self) -> Option<Fault> {
        None
    }

    fn perhaps_pause(&self, _: &World) {}

    /// Called while a process sleeps. By default the others are all paused meanwhile.
    fn run_others_until(&self, _: &World, _: Duration) {}
}

pub(super) struct World {
    this: Weak<Self>,
    scratch: TempDir,
    directories: AtomicU64,
    now_ms: AtomicU64,
    pub(super) model: Mutex<Model>,
    pub(super) objects: Mutex<Objects>,
    pub(super) late: Mutex<Vec<LateEffect>>,
    pub(super) requests: AtomicU64,
    /// Requests with this verb, or with any, are refused until then.
    outage: Mutex<(Option<Verb>, Duration)>,
    /// The bucket holds no more than so many bytes until then.
    quota: Mutex<(usize, Duration)>,
    /// How far ahead the clock of the next process is.
    pub(super) skew_ms: AtomicI64,
    /// What befalls the request with this count.
    pub(super) fault_at: Mutex<Option<(u64, Fault)>>,
    traps: Mutex<Vec<Trap>>,
    pub(super) chance: OnceLock<Arc<dyn Chance>>,
    /// Breaks the protocol: servers answer without asking whether they may.
    pub(super) ignores_lease: AtomicBool,
}

impl World {
    pub(super) fn new() -> Arc<Self> {
        let mut objects = Objects::default();
        objects.put(NEW, "marked".into());
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            // In memory where there is such a place, since no sync matters here.
            scratch: tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap(),
            directories: Default::default(),
            now_ms: Default::default(),
            model: Mutex::new(Model::new()),
            objects: Mutex::new(objects),
            late: Default::default(),
            requests: Default::default(),
            outage: Default::default(),
            quota: Default::default(),
            skew_ms: Default::default(),
            fault_at: Default::default(),
            traps: Default::default(),
            chance: Default::default(),
            ignores_lease: Default::default(),
        })
    }

    pub(super) fn now(&self) -> Duration {
        Duration::from_millis(self.now_ms.load(Relaxed))
    }

    pub(super) fn pass_time(&self, time: Duration) {
        self.now_ms.fetch_add(time.as_micros().div_ceil(1000) as u64, Relaxed);
    }

    pub(super) fn link(&self, is_exposed: bool) -> Arc<Link> {
        let (owner, is_dead, cut_off_until) = Default::default();
        let (world, skew_ms) = (self.this.clone(), self.skew_ms.load(Relaxed).into());
        Arc::new(Link { world, is_exposed, owner, is_dead, cut_off_until, skew_ms })
    }

    /// The chain, as someone sees it who meets no fault and takes no time.
    pub(super) fn chain(&self) -> Chain {
        Chain::new(self.link(false))
    }

    /// A path that nothing has yet.
    pub(super) fn new_directory(&self) -> PathBuf {
        self.scratch.path().join(self.directories.fetch_add(1, Relaxed).to_string())
    }

    /// With `--archive-restore`, and sizes at which a few writes call for a snapshot of several parts.
    pub(super) fn settings(&self, data: &Path, wait: bool) -> Settings {
        let sizes = Sizes { object_bytes: 600, part_bytes: 4 << 10, snapshot_log_bytes: 128 << 10 };
        Settings {
            data: data.to_owned(),
            every: SECOND,
            keep: KEEP,
            wait,
            restore: true,
            failover_after: None,
            flags: Default::default(),
            max_memory_bytes: u64::MAX,
            history_bytes: 256 << 10,
            sizes,
        }
    }

    pub(super) fn start(&self, data: &Path, wait: bool) -> Result<Arc<Server>> {
        Server::start(self, self.settings(data, wait))
    }

    /// Starts a server on an empty directory, which takes over if there is an archive.
    pub(super) fn start_new(&self, wait: bool) -> Arc<Server> {
        self.start(&self.new_directory(), wait).unwrap()
    }

    /// Lets `server` take a write and do its tasks once a second.
    pub(super) fn run(&self, server: &Server, seconds: u64) {
        for _ in 0..seconds {
            server.write(self, 1);
            self.tick(server);
        }
    }

    pub(super) fn tick(&self, server: &Server) {
        self.pass_time(SECOND);
        for task in TASKS {
            while let Ok(true) = server.step(task) {}
        }
    }

    pub(super) fn begin_outage(&self, verb: Option<Verb>, length: Duration) {
        *self.outage.lock() = (verb, self.now() + length);
    }

    /// Has the bucket take no more than it holds now, until something is deleted.
    pub(super) fn fill(&self, length: Duration) {
        *self.quota.lock() = (self.objects.lock().bytes(), self.now() + length);
    }

    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        let (quota, end) = *self.quota.lock();
        bytes == 0 || end <= self.now() || self.objects.lock().bytes() + bytes <= quota
    }

    /// Runs `action` just before the next such request for a name with `prefix` reaches the bucket.
    pub(super) fn trap(
        &self,
        verb: Verb,
        prefix: &'static str,
        action: impl FnOnce(&World) -> Option<Fault> + Send + 'static,
    ) {
        self.traps.lock().push((verb, prefix, Box::new(action)));
    }

    /// Says whether every trap had been sprung.
    pub(super) fn clear_traps(&self) -> bool {
        std::mem::take(&mut *self.traps.lock()).is_empty()
    }

    pub(super) fn before_request(&self, verb: Verb, name: &str) -> Option<Fault> {
        let count = self.requests.fetch_add(1, Relaxed);
        if let Some((_, fault)) = self.fault_at.lock().take_if(|(at, _)| *at == count) {
            return Some(fault);
        }
        let trap =
            self.traps.lock().extract_if(.., |it| it.0 == verb && name.starts_with(it.1)).next();
        if let Some((.., action)) = trap {
            return action(self);
        }
        self.perhaps_pause();
        match *self.outage.lock() {
            (refused, end) if self.now() < end && refused.is_none_or(|it| it == verb) => {
                Some(Fault::Refused)
            }
            _ => self.chance.get()?.fault(),
        }
    }

    pub(super) fn perhaps_pause(&self) {
        self.chance.get().inspect(|chance| chance.perhaps_pause(self));
    }

    /// Restores through `chain`. The result must be exactly a state that a store has had.
    pub(super) fn restore(&self, chain: &Chain, at: At) -> Result<StateId> {
        let replica = restore::rebuild(chain, at, &Keep::Prefix(String::new()))?;
        Ok(self.model.lock().recognize(&replica.rebuild.into_entries(None)))
    }

    /// Restores the newest version, which must keep every promise.
    pub(super) fn audit(&self) -> StateId {
        let id = self.restore(&self.chain(), At::Latest).unwrap();
        self.model.lock().note_archived(id);
        id
    }
}
