//! Machines that each run a server with `--standby`, and a supervisor that starts it again.
//!
//! Time passes in ticks, and in each every process does what is due. Ticks go on while one sleeps.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use super::bucket::{Fault, Link};
use super::server::{Server, TASKS, opener};
use super::world::{Chance, SECOND, World};
use crate::archive::chain::Chain;
use crate::archive::error::Error;
use crate::archive::owner::{Following, Settings, Step, Successor, Task};

const END_OF_TIME: Duration = Duration::from_secs(1200);
const TICK: Duration = Duration::from_millis(250);
pub(super) const FAILOVER_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Group {
    pub(super) machines: Vec<Machine>,
    pub(super) rng: Mutex<Rng>,
    pub(super) has_faults: AtomicBool,
    pub(super) has_writers: AtomicBool,
    /// How often a server has begun to serve.
    pub(super) starts: AtomicU64,
}

pub(super) struct Machine {
    /// Locked while one of its steps is somewhere up the stack.
    successor: Mutex<Option<Successor<'static>>>,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) settings: Settings,
    /// That of its process, if it has one.
    link: Option<Arc<Link>>,
    pub(super) server: Option<Arc<Server>>,
    pub(super) following: Following,
    /// Why its last process gave up.
    pub(super) refusal: Option<Error>,
    /// It does nothing until then, since it is paused, down or between two steps.
    pub(super) idle_until: Duration,
    pub(super) disk_hangs_until: Duration,
    pub(super) cut_off_until: Duration,
    tasks_due: Duration,
}

impl Chance for Group {
    fn fault(&self) -> Option<Fault> {
        let faults = [Fault::Refused, Fault::LostAnswer, Fault::Late, Fault::Conflict];
        let is_due = self.has_faults.load(Relaxed) && self.below(100) == 0;
        is_due.then(|| faults[self.below(4) as usize])
    }

    fn perhaps_pause(&self, world: &World) {
        if self.has_faults.load(Relaxed) && self.below(400) == 0 {
            self.run(world, self.below(15) as u32);
        }
    }

    fn run_others_until(&self, world: &World, end: Duration) {
        while world.now() < end {
            world.pass_time(TICK.min(end - world.now()));
            self.machines.iter().for_each(|machine| self.tick(world, machine));
            let errors = self.machines.iter().filter_map(|it| it.server()?.owner.status().error);
            assert!(world.now() < END_OF_TIME, "it is stuck: {:?}", Vec::from_iter(errors));
            assert!(self.answering().len() <= 1, "two servers answer");
        }
    }
}

impl Group {
    pub(super) fn start(world: &World, seed: u64, machines: usize) -> Arc<Self> {
        let group = Arc::new(Self {
            machines: Vec::from_iter((0..machines).map(|_| Machine::new(world))),
            rng: Mutex::new(Rng::with_seed(seed)),
            has_faults: false.into(),
            has_writers: true.into(),
            starts: 0.into(),
        });
        world.chance.get_or_init(|| group.clone());
        group
    }

    pub(super) fn below(&self, end: u64) -> u64 {
        self.rng.lock().u64(..end)
    }

    pub(super) fn run(&self, world: &World, seconds: u32) {
        self.run_others_until(world, world.now() + seconds * SECOND);
    }

    /// The machines whose servers would answer a client.
    pub(super) fn answering(&self) -> Vec<&Machine> {
        let answers = |server: Arc<Server>| !server.is_dead() && server.owner.may_answer().is_ok();
        self.machines.iter().filter(|it| it.server().is_some_and(answers)).collect()
    }

    fn tick(&self, world: &World, machine: &Machine) {
        let (now, mut state) = (world.now(), machine.state.lock());
        state.link.as_ref().inspect(|link| *link.cut_off_until.lock() = state.cut_off_until);
        let disk_hangs = now < state.disk_hangs_until;
        let Some(server) = state.server.clone().filter(|_| state.idle_until <= now) else {
            let is_due = state.idle_until <= now && !disk_hangs;
            drop(state);
            return if is_due {
                self.follow(world, machine)
            };
        };
        if (server.is_dead() || server.is_fenced()) && server.is_idle() && !disk_hangs {
            (state.server, state.link) = (None, None);
            return server.crash();
        }
        let tasks_are_due = state.tasks_due <= now;
        state.tasks_due = if tasks_are_due { now + SECOND } else { state.tasks_due };
        drop(state);
        server.read(world);
        let is_running =
            |task: &Task| tasks_are_due && (!disk_hangs || matches!(task, Task::Checking));
        TASKS.into_iter().filter(is_running).for_each(|task| _ = server.step(task));
        let takes_writes = !disk_hangs && server.owner.may_answer().is_ok();
        if takes_writes && self.has_writers.load(Relaxed) && self.below(4) == 0 {
            server.write(world, 1 + self.below(2));
        }
    }

    fn follow(&self, world: &World, machine: &Machine) {
        let Some(mut successor) = machine.successor.try_lock() else { return };
        let mut state = machine.state.lock();
        let (settings, link) = (state.settings.clone(), state.link.take());
        let link = link.filter(|it| !it.is_dead.load(Relaxed)).unwrap_or_else(|| {
            let link = world.link(true);
            *link.cut_off_until.lock() = state.cut_off_until;
            let (chain, open) = (Chain::new(link.clone()), opener(&settings.data, &link));
            *successor =
                Some(Successor::simulated(chain, link.clone(), settings.clone(), open).unwrap());
            link
        });
        state.link = Some(link.clone());
        drop(state);
        let mut step = Ok(Step::After(Duration::ZERO));
        while matches!(step, Ok(Step::After(Duration::ZERO))) {
            step = successor.as_mut().unwrap().step();
        }
        let mut state = machine.state.lock();
        state.following = successor.as_ref().unwrap().following();
        match step {
            Ok(Step::After(pause)) => state.idle_until = state.idle_until.max(world.now() + pause),
            Ok(Step::Owns(store, owner)) => {
                state.server = Some(Server::new(link, settings.data, true, *store, owner));
                self.starts.fetch_add(1, Relaxed);
            }
            Err(_) if link.is_dead.load(Relaxed) => {}
            Err(error) => {
                link.kill();
                state.refusal = Some(error);
            }
        }
    }
}

impl Machine {
    fn new(world: &World) -> Self {
        let settings = world.settings(&world.new_directory(), true);
        let state = State {
            settings: Settings { failover_after: Some(FAILOVER_AFTER), ..settings },
            link: None,
            server: None,
            following: Following::default(),
            refusal: None,
            idle_until: Duration::ZERO,
            disk_hangs_until: Duration::ZERO,
            cut_off_until: Duration::ZERO,
            tasks_due: Duration::ZERO,
        };
        Self { successor: Mutex::new(None), state: Mutex::new(state) }
    }

    pub(super) fn server(&self) -> Option<Arc<Server>> {
        self.state.lock().server.clone()
    }

    pub(super) fn data(&self) -> PathBuf {
        self.state.lock().settings.data.clone()
    }

    /// Kills its process, and has the next one start after `downtime`.
    pub(super) fn crash(&self, world: &World, downtime: Duration) {
        let mut state = self.state.lock();
        state.link.as_ref().inspect(|link| link.kill());
        state.idle_until = world.now() + downtime;
    }
}
