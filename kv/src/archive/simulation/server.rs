//! One simulated process: a real store in a real directory, and its owner, without threads.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::disk::RealDisk;
use crate::shipping::{MarkedFrame, Mirror};
use crate::{Committed, Key, Options, Reader, Store, Write};
use parking_lot::Mutex;

use super::bucket::Link;
use super::model::{LAST, StateId, state_in};
use super::world::{Chance, World};
use crate::archive::chain::Chain;
use crate::archive::clock::Clock;
use crate::archive::error::Result;
use crate::archive::owner::{NotOwner, Open, Owner, Settings, Task};

pub(super) const TASKS: [Task; 5] =
    [Task::Shipping, Task::Checking, Task::Snapshots, Task::Retention, Task::Heartbeat];

pub(super) struct Server {
    pub(super) data: PathBuf,
    pub(super) owner: Arc<Owner>,
    pub(super) link: Arc<Link>,
    /// Random runs leave it alone until then.
    pub(super) asleep_until: Mutex<Duration>,
    waits: bool,
    pub(super) reader: Reader,
    /// These are locked while a commit, or a step of that task, is somewhere up the stack.
    store: Mutex<Option<Store>>,
    tasks: [Mutex<()>; 5],
}

impl Server {
    pub(super) fn start(world: &World, settings: Settings) -> Result<Arc<Self>> {
        let (link, data, waits) = (world.link(true), settings.data.clone(), settings.wait);
        let (chain, open) = (Chain::new(link.clone()), opener(&data, &link));
        let (store, owner) = Owner::start(chain, link.clone(), settings, open, drop)?;
        Ok(Self::new(link, data, waits, store, owner))
    }

    pub(super) fn new(
        link: Arc<Link>,
        data: PathBuf,
        waits: bool,
        store: Store,
        owner: Arc<Owner>,
    ) -> Arc<Self> {
        link.owner.set(Arc::downgrade(&owner)).unwrap();
        if link.is_dead.load(Relaxed) {
            link.kill();
        }
        let (reader, store) = (store.reader(), Mutex::new(Some(store)));
        let (asleep_until, tasks) = Default::default();
        Arc::new(Self { data, owner, link, asleep_until, waits, reader, store, tasks })
    }

    pub(super) fn state(&self) -> StateId {
        state_in(self.reader.get(&Key::new(LAST).unwrap()).as_ref())
    }

    pub(super) fn is_fenced(&self) -> bool {
        self.owner.may_answer() == Err(NotOwner::Fenced)
    }

    pub(super) fn is_dead(&self) -> bool {
        self.link.is_dead.load(Relaxed)
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.store.is_locked() && !self.tasks.iter().any(Mutex::is_locked)
    }

    /// Answers a read as the API would.
    pub(super) fn read(&self, world: &World) -> Option<StateId> {
        let shown = world.model.lock().shown;
        self.answer(world, self.state(), shown)
    }

    /// Commits a batch, as the sweeper does whatever the server's lease. Says whether a client
    /// would be told that it is stored.
    pub(super) fn write(&self, world: &World, count: u64) -> bool {
        let is_blocked = self.waits && self.tasks[Task::Shipping as usize].is_locked();
        let mut store = self.store.try_lock().filter(|_| !is_blocked);
        let Some(store) = store.as_deref_mut().and_then(Option::as_mut) else { return false };
        let (mut model, mut id) = (world.model.lock(), self.state());
        let (shown, version) = (model.shown, self.reader.version().get());
        let writes = Vec::from_iter((1..=count).map(|index| {
            let (next, write) = model.write(id, version + index);
            id = next;
            write
        }));
        drop(model);
        store.commit(&writes).iter().all(Result::is_ok) && self.answer(world, id, shown).is_some()
    }

    /// Commits a write that the model does not know, and that changes no key.
    pub(super) fn commit(&self, write: Write) -> Committed {
        self.store.lock().as_mut().unwrap().commit(&[write]).remove(0).unwrap()
    }

    /// Takes a step of `task`, unless its thread would be busy or blocked.
    pub(super) fn step(&self, task: Task) -> Result<bool> {
        let is_blocked = match task {
            Task::Shipping | Task::Snapshots => self.waits && self.store.is_locked(),
            Task::Checking | Task::Retention | Task::Heartbeat => false,
        };
        match self.tasks[task as usize].try_lock() {
            Some(_running) if !is_blocked => self.owner.step(task),
            _ => Ok(false),
        }
    }

    pub(super) fn compact(&self) {
        if let Some(Some(store)) = self.store.try_lock().as_deref() {
            let _ = store.housekeeper().compact();
        }
    }

    /// Ends the process without a word to the archive. It must be idle.
    pub(super) fn crash(&self) {
        self.link.kill();
        self.store.lock().take();
    }

    /// Ends it as SIGTERM does. It must be idle.
    pub(super) fn stop(&self) {
        let mut store = self.store.lock();
        let _running = self.tasks.each_ref().map(Mutex::lock);
        self.owner.flush(Duration::from_secs(4));
        store.take();
        self.owner.release();
        self.link.kill();
    }

    /// Breaks the protocol: a commit is answered at once, and its frame is uploaded with the next.
    pub(super) fn stop_waiting(&self) {
        struct OneBehind(Arc<Owner>, Mutex<Vec<u8>>);
        impl Mirror for OneBehind {
            fn send<'a>(&'a self, frame: MarkedFrame) -> Box<dyn FnOnce() -> io::Result<()> + 'a> {
                let last = std::mem::replace(&mut *self.1.lock(), frame.bytes().to_vec());
                MarkedFrame::parse(&last).map_or(Box::new(|| Ok(())), |last| self.0.send(last))
            }
        }
        let mirror = OneBehind(self.owner.clone(), Mutex::default());
        self.store.lock().as_mut().unwrap().set_mirror(Arc::new(mirror));
    }

    fn answer(&self, world: &World, id: StateId, shown_before: StateId) -> Option<StateId> {
        let ignores_lease = world.ignores_lease.load(Relaxed);
        if self.is_dead() || (self.owner.may_answer().is_err() && !ignores_lease) {
            return None;
        }
        if self.waits {
            world.model.lock().show(id, shown_before);
        }
        Some(id)
    }
}

/// Opens the store in `data` with the clocks of `link`.
pub(super) fn opener(data: &Path, link: &Arc<Link>) -> Open<'static> {
    let (data, link) = (data.to_owned(), link.clone());
    Box::new(move || {
        let link = link.clone();
        let time = move || (Duration::from_millis(link.now().wall_ms), link.now().steady);
        Store::open_in(RealDisk::create(&data)?.directory()?, Options::default(), Arc::new(time))
    })
}

pub(super) fn copy_directory(from: &Path, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for file in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// A server whose tasks go on while another process, or one of its own commits, sleeps.
impl Chance for Server {
    fn run_others_until(&self, world: &World, end: Duration) {
        while world.now() < end {
            TASKS.into_iter().for_each(|task| _ = self.step(task));
            world.pass_time(end.saturating_sub(world.now()).min(Duration::from_millis(500)));
        }
    }
}
