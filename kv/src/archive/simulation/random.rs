//! Seeded runs of everything at once: writes, faults, pauses, crashes, lost disks, takeovers, old
//! copies, wrong clocks, a full bucket and retention. `KV_TEST_SEED` repeats one run, and `KV_TEST_RUNS` asks for more.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use parking_lot::Mutex;

use super::bucket::{Fault, Verb};
use super::server::{Server, TASKS, copy_directory};
use super::world::{Chance, KEEP, SECOND, World, YEAR_MS};
use crate::archive::chain::Chain;
use crate::archive::error::{Error, Result};
use crate::archive::object::{Kind, Position};
use crate::archive::{At, Gap, inspect};

const RUNS: u64 = 12;
const ACTIONS: usize = 250;
const MAX_NESTING: u64 = 2;

/// A way of breaking the protocol, which the runs must find.
#[derive(Clone, Copy, PartialEq)]
enum Plant {
    DeleteFences,
    AnswerWithoutWaiting,
    AnswerWithoutLease,
}

struct Run {
    rng: Mutex<Rng>,
    wait: bool,
    plant: Option<Plant>,
    /// Oldest first. A dead one stays until it is idle, and its directory is then left to start again.
    servers: Mutex<Vec<Arc<Server>>>,
    directories: Mutex<Vec<PathBuf>>,
    nesting: AtomicU64,
    is_calm: AtomicBool,
    takeovers: AtomicU64,
}

impl Chance for Run {
    fn fault(&self) -> Option<Fault> {
        use Fault::*;
        let faults = [Refused, LostAnswer, LostAnswer, Late, Conflict, DeathBefore, DeathAfter];
        let pick = self.below(if self.below(3) == 0 { 7 } else { 5 });
        (self.below(30) == 0 && !self.is_calm.load(Relaxed)).then_some(faults[pick as usize])
    }

    fn perhaps_pause(&self, world: &World) {
        if self.nesting.load(Relaxed) < MAX_NESTING
            && !self.is_calm.load(Relaxed)
            && self.below(120) == 0
        {
            self.nesting.fetch_add(1, Relaxed);
            let actions = if self.below(5) == 0 { 25 } else { 2 };
            (0..actions).for_each(|_| self.act(world));
            self.nesting.fetch_sub(1, Relaxed);
        }
    }
}

impl Run {
    fn below(&self, end: u64) -> u64 {
        self.rng.lock().u64(..end)
    }

    fn act(&self, world: &World) {
        let gone =
            Vec::from_iter(self.servers.lock().extract_if(.., |it| it.is_dead() && it.is_idle()));
        for server in gone {
            server.crash();
            self.directories.lock().push(server.data.clone());
        }
        let servers = self.servers.lock().clone();
        let awake =
            Vec::from_iter(servers.iter().filter(|it| *it.asleep_until.lock() <= world.now()));
        awake.iter().for_each(|server| _ = server.read(world));
        let server = match self.below(4) {
            0 => self.rng.lock().choice(&awake),
            _ => awake.iter().rfind(|server| !server.is_fenced()),
        };
        match (self.below(100), server) {
            (0, _) => self.start(world, world.new_directory()),
            (1, _) if self.below(2) == 0 => world.fill(SECOND * self.below(20) as u32),
            (1, _) => world.begin_outage(None, SECOND * self.below(5) as u32),
            (2..=5, _) => {
                let effect = world.late.lock().pop();
                effect.into_iter().for_each(|effect| effect(&mut world.objects.lock()));
            }
            (6..=9, _) => self.audit(world),
            (10, _) => self.restore_among_faults(world),
            (11..=13, _) | (..=60, None) => {
                let directory = self.directories.lock().pop();
                self.start(world, directory.unwrap_or_else(|| world.new_directory()));
            }
            (_, None) => world.pass_time(SECOND),
            (roll, Some(server)) => self.act_on(world, server, roll),
        }
    }

    fn act_on(&self, world: &World, server: &Server, roll: u64) {
        match roll {
            _ if server.is_fenced() && server.is_idle() => server.link.kill(),
            14 => server.link.kill(),
            15 if server.is_idle() => server.stop(),
            16..=17 => *server.asleep_until.lock() = world.now() + SECOND * self.below(40) as u32,
            18 if server.is_idle() => {
                let copy = world.new_directory();
                copy_directory(&server.data, &copy);
                self.directories.lock().insert(0, copy);
            }
            19 if server.is_idle() && self.wait => self.crash_before_a_sync(world, server),
            19..=20 => {
                server.write(world, 1);
                server.compact();
                if roll == 19 {
                    server.link.kill();
                }
            }
            21..=50 => _ = server.write(world, 1 + self.below(3)),
            51..=80 => _ = server.step(TASKS[self.below(5) as usize]),
            81 => server.link.skew_ms.store(self.skew_ms(), Relaxed),
            82..=85 => world.pass_time(Duration::from_millis(self.below(2000))),
            _ => world.run(server, 1),
        }
    }

    fn skew_ms(&self) -> i64 {
        [YEAR_MS, -YEAR_MS, 3000, -3000, 0, 0, 0, 0][self.below(8) as usize]
    }

    /// Leaves a frame in the archive alone.
    fn crash_before_a_sync(&self, world: &World, server: &Server) {
        let before = world.new_directory();
        copy_directory(&server.data, &before);
        world.trap(Verb::Create, "log/", |_| Some(Fault::DeathAfter));
        server.write(world, 2);
        world.clear_traps();
        server.crash();
        self.servers.lock().retain(|it| it.data != server.data);
        self.start(world, before);
    }

    fn start(&self, world: &World, directory: PathBuf) {
        let is_takeover = !directory.exists() && world.chain().head().is_ok();
        world.skew_ms.store(self.skew_ms(), Relaxed);
        match world.start(&directory, self.wait) {
            Ok(server) => {
                if self.plant == Some(Plant::AnswerWithoutWaiting) {
                    server.stop_waiting();
                }
                self.takeovers.fetch_add(is_takeover.into(), Relaxed);
                self.servers.lock().push(server);
            }
            Err(Error::Storage(_) | Error::Refused(_)) => self.directories.lock().push(directory),
            Err(Error::NotOwner(_)) => {}
            Err(error) => panic!("a start failed: {error}"),
        }
    }

    /// The newest version, and one other that the archive says that it has.
    fn audit(&self, world: &World) {
        let Ok(status) = unless_empty(inspect::status(&world.chain())) else { return };
        let newest = world.audit();
        let past = Vec::from_iter(world.model.lock().past(newest).take(40));
        let (id, version) = past[self.below(past.len() as u64) as usize];
        let is_inside = |gap: &Gap| gap.from.version < version && version < gap.to.version;
        let is_kept = status.oldest.version <= version && !status.gaps.iter().any(is_inside);
        match world.restore(&world.chain(), At::Version(version)) {
            Ok(restored) => assert_eq!(restored, id, "at version {version}"),
            Err(Error::Missing(_)) if world.objects.lock().has_deleted_ahead => {}
            Err(error) => assert!(!is_kept && matches!(error, Error::NotKept(_)), "{error}"),
        }
        self.audit_times(world);
    }

    /// A time stands for the newest version recorded by then, and no clock has shortened the past.
    fn audit_times(&self, world: &World) {
        let (chain, head) = (world.chain(), world.chain().head().unwrap());
        let kept = chain.objects(head.oldest.after + 1..head.number + 1);
        let Ok(objects) = kept.collect::<Result<Vec<_>>>() else { return };
        let fences = objects.iter().filter(|it| it.header.kind == Kind::Fence).count() as u32;
        let age = world.now() - world.objects.lock().begun_at[&head.oldest.folder()];
        let is_old_enough = age + KEEP / 8 * (fences + 1) >= KEEP;
        assert!(head.oldest.after == 0 || is_old_enough, "retention keeps only {age:?}");

        let frames = objects.iter().flat_map(|it| it.frames().unwrap());
        let frames = frames.map(|it| Position::from(it.mark()));
        let marks = Vec::from_iter(frames.filter(|it| it.serial >= head.oldest.at.serial));
        let Some(near) = self.rng.lock().choice(&marks) else { return };
        let time_ms = near.time_ms + self.below(3) - 1;
        if let Some(newest) = marks.iter().rfind(|it| it.time_ms <= time_ms)
            && head.last_gap <= head.oldest.after
        {
            let at = At::Time(UNIX_EPOCH + Duration::from_millis(time_ms));
            assert_eq!(at.version(&chain, &head).unwrap(), Some(newest.version));
        }
    }

    fn restore_among_faults(&self, world: &World) {
        if world.chain().head().is_err() {
            return;
        }
        let before = world.audit();
        match world.restore(&Chain::new(world.link(true)), At::Latest) {
            Ok(id) => {
                let after = world.audit();
                let model = world.model.lock();
                assert!(
                    model.includes(id, before) && model.includes(after, id),
                    "a restore is short"
                );
            }
            Err(error) => {
                assert!(matches!(error, Error::Storage(_) | Error::Refused(_)), "{error}")
            }
        }
    }

    /// Once the faults are over, one server must own the archive, and it must catch up.
    fn finish(&self, world: &World) {
        self.is_calm.store(true, Relaxed);
        world.begin_outage(None, Duration::ZERO);
        world.fill(Duration::ZERO);
        world.late.lock().drain(..).for_each(|effect| effect(&mut world.objects.lock()));
        let servers = self.servers.lock().clone();
        for server in servers.iter().chain(&servers) {
            server.write(world, 1);
            world.tick(server);
        }
        let mut owners =
            Vec::from_iter(servers.into_iter().filter(|it| !it.is_dead() && !it.is_fenced()));
        let owner = owners.pop().unwrap_or_else(|| world.start_new(self.wait));
        assert!(owners.is_empty(), "two servers own the archive");
        // Long enough to take back a release that nobody has used.
        world.run(&owner, 14);
        assert_eq!(owner.read(world), Some(world.audit()), "the archive does not catch up");
        inspect::verify(&world.chain()).unwrap();
    }
}

fn unless_empty<T>(result: Result<T>) -> Result<T> {
    result.inspect_err(|error| assert!(matches!(error, Error::Empty(_)), "{error}"))
}

/// Gives three numbers, which are 0 if it had no takeover, no delete and no gap.
fn run(seed: u64, wait: bool, plant: Option<Plant>) -> [u64; 3] {
    eprintln!("KV_TEST_SEED={seed}");
    let (world, rng) = (World::new(), Mutex::new(Rng::with_seed(seed)));
    let (servers, directories, nesting, is_calm, takeovers) = Default::default();
    let run = Arc::new(Run { rng, wait, plant, servers, directories, nesting, is_calm, takeovers });
    world.chance.get_or_init(|| run.clone());
    world.objects.lock().loses_fences = plant == Some(Plant::DeleteFences);
    world.ignores_lease.store(plant == Some(Plant::AnswerWithoutLease), Relaxed);
    (0..ACTIONS).for_each(|_| run.act(&world));
    run.finish(&world);
    let last_gap = world.chain().head().unwrap().last_gap;
    [run.takeovers.load(Relaxed), world.objects.lock().deleted, last_gap]
}

/// The seed that the environment names, or else as many as it or `runs` says.
pub(super) fn seeds(runs: u64) -> std::ops::Range<u64> {
    let variable = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    variable("KV_TEST_SEED").map_or(0..variable("KV_TEST_RUNS").unwrap_or(runs), |it| it..it + 1)
}

fn keeps_its_promises(wait: bool) {
    let seen = Vec::from_iter(seeds(RUNS).map(|seed| run(seed, wait, None)));
    if seen.len() == 1 {
        return;
    }
    let [takeovers, deletes, gaps] =
        [0, 1, 2].map(|index| seen.iter().filter(|it| it[index] > 0).count());
    assert!(takeovers.min(deletes) > seen.len() / 2, "{takeovers} and {deletes} of {}", seen.len());
    assert_eq!(gaps > 0, !wait);
}

fn is_found(plant: Plant, complaints: &[&str]) {
    let failure = |seed| catch_unwind(AssertUnwindSafe(|| run(seed, true, Some(plant)))).err();
    let panic = (0..RUNS).find_map(failure).expect("no run noticed");
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    assert!(complaints.iter().any(|it| text.unwrap().contains(it)), "{text:?}");
}

#[test]
fn every_restore_is_a_past_state_and_the_archive_never_forks() {
    keeps_its_promises(false);
}

#[test]
fn with_wait_no_acknowledged_write_is_lost_and_no_answer_is_stale() {
    keeps_its_promises(true);
}

#[test]
fn the_runs_fail_when_fences_are_deleted() {
    is_found(Plant::DeleteFences, &["was won twice", "lacks what an earlier one showed"]);
}

#[test]
fn the_runs_fail_when_an_answer_does_not_wait_for_the_upload() {
    is_found(
        Plant::AnswerWithoutWaiting,
        &["lacks an acknowledged write", "an earlier one showed"],
    );
}

#[test]
fn the_runs_fail_when_an_answer_does_not_wait_for_a_check() {
    is_found(Plant::AnswerWithoutLease, &["lacks what an earlier one showed"]);
}
