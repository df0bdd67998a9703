//! What a [`Group`] promises: never two servers that answer, no acknowledged write lost, and once the
//! faults stop exactly one that serves.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::bucket::{Fault, Verb};
use super::group::{FAILOVER_AFTER, Group, Machine};
use super::random::seeds;
use super::server::{Server, copy_directory};
use super::world::{Chance, SECOND, World, YEAR_MS};
use crate::archive::owner::{Settings, Task, note_start_without_archive};
use crate::archive::{At, inspect, object};
use crate::{Op, Write};

const HOUR: Duration = Duration::from_secs(3600);

fn start(machines: usize) -> (Arc<World>, Arc<Group>) {
    let world = World::new();
    let group = Group::start(&world, 0, machines);
    group.run(&world, 8);
    (world, group)
}

/// Runs until a server other than that of `old` answers, and says how long that took.
fn await_successor(world: &World, group: &Group, old: &Machine) -> Duration {
    let began = world.now();
    while group.answering().iter().all(|it| std::ptr::eq(*it, old)) {
        assert!(world.now() < began + 60 * SECOND, "nobody takes over");
        group.run_others_until(world, world.now() + SECOND / 4);
    }
    world.now() - began
}

/// The next write finds that the log has gone.
fn fail_disk(machine: &Machine) {
    let files = fs::read_dir(machine.data()).unwrap().map(|it| it.unwrap().path());
    files.filter(|it| it.extension().is_none()).for_each(|it| fs::remove_file(it).unwrap());
}

fn assert_one_serves_and_the_rest_follow(world: &World, group: &Group) {
    group.has_writers.store(false, Relaxed);
    group.run(world, 12);
    let [owner] = group.answering()[..] else { panic!("nobody serves") };
    let server = owner.server().unwrap();
    assert_eq!(server.read(world), Some(world.audit()));
    for machine in group.machines.iter().filter(|it| !std::ptr::eq(*it, owner)) {
        let status = machine.state.lock().following.status.clone();
        assert_eq!((status.version, status.problem), (server.reader.version().get(), None));
    }
    assert!(server.owner.status().standbys.unwrap().len() >= group.machines.len() - 1);
}

fn harm(world: &World, group: &Group) {
    let any = &group.machines[group.below(3) as usize];
    let machine = group.answering().pop().filter(|_| group.below(3) > 0).unwrap_or(any);
    let length = SECOND * group.below(25) as u32;
    let (end, server) = (world.now() + length, machine.server().filter(|it| it.is_idle()));
    world.skew_ms.store([0, 0, YEAR_MS, -YEAR_MS][group.below(4) as usize], Relaxed);
    match (group.below(10), server) {
        (0, _) => machine.state.lock().idle_until = end,
        (1, _) => machine.state.lock().disk_hangs_until = end,
        (2, _) => machine.state.lock().cut_off_until = end,
        (3, _) => world.begin_outage(None, length),
        (4, _) => world.fill(length),
        (5, Some(server)) if !server.is_dead() => server.stop(),
        (6, Some(server)) if !server.is_dead() => fail_disk(machine),
        (7, _) => {
            machine.crash(world, length);
            machine.state.lock().settings.data = world.new_directory();
        }
        _ => machine.crash(world, length),
    }
}

#[test]
fn whatever_befalls_a_group_one_server_answers_with_every_acknowledged_write() {
    for seed in seeds(6) {
        eprintln!("KV_TEST_SEED={seed}");
        let world = World::new();
        let group = Group::start(&world, seed, 3);
        group.has_faults.store(true, Relaxed);
        for _ in 0..16 {
            group.run(&world, group.below(14) as u32);
            world.late.lock().drain(..).for_each(|effect| effect(&mut world.objects.lock()));
            world.chain().head().is_ok().then(|| world.audit());
            harm(&world, &group);
        }
        group.has_faults.store(false, Relaxed);
        group.run(&world, 60);
        assert_one_serves_and_the_rest_follow(&world, &group);
        inspect::verify(&world.chain()).unwrap();
        for machine in &group.machines {
            let refusal = machine.state.lock().refusal.take();
            assert!(refusal.is_none(), "a server gave up: {refusal:?}");
        }
    }
}

#[test]
fn a_standby_takes_over_in_time_and_the_old_owner_follows_it() {
    type Harm = fn(&World, &Machine);
    let harms: [(Harm, u32); 6] = [
        (|world, it| it.crash(world, 20 * SECOND), 10),
        (|world, it| it.state.lock().idle_until = world.now() + 20 * SECOND, 10),
        (|world, it| it.state.lock().disk_hangs_until = world.now() + 20 * SECOND, 10),
        (|world, it| it.state.lock().cut_off_until = world.now() + 20 * SECOND, 30),
        (|_, it| fail_disk(it), 12),
        (
            |world, it| {
                it.server().unwrap().stop();
                it.crash(world, 20 * SECOND);
            },
            1,
        ),
    ];
    for (index, (harm, seconds)) in harms.into_iter().enumerate() {
        let (world, group) = start(3);
        let (old, end) = (group.answering()[0], world.now() + 60 * SECOND);
        harm(&world, old);
        let took = await_successor(&world, &group, old);
        assert!(took <= seconds * SECOND, "harm {index} took {took:?}");
        group.run_others_until(&world, end);
        assert_one_serves_and_the_rest_follow(&world, &group);
        assert_eq!(group.starts.load(Relaxed), 2, "harm {index}");
    }
}

#[test]
fn an_outage_of_the_bucket_moves_nothing_and_ends_no_lease() {
    for (verb, seconds) in [(None, 2), (None, 9), (None, 60), (Some(Verb::Put), 30)] {
        let (world, group) = start(2);
        let server = group.answering()[0].server().unwrap();
        let grant = Op::GrantLease { ttl: 5 * SECOND, owner: None };
        let lease = server.commit(Write::new([grant])).version;
        group.has_writers.store(false, Relaxed);
        world.begin_outage(verb, seconds * SECOND);
        for _ in 0..seconds + 20 {
            group.run(&world, 1);
            if server.owner.may_answer().is_ok() {
                assert!(server.reader.renew_lease(lease).is_some(), "the lease has ended");
            }
        }
        assert!(server.owner.may_answer().is_ok() && group.starts.load(Relaxed) == 1);
    }
}

#[test]
fn an_outage_that_holds_a_commit_up_moves_nothing() {
    for seconds in 1..16 {
        let (world, group) = start(2);
        world.begin_outage(None, seconds * SECOND);
        group.run(&world, seconds + 20);
        assert_eq!((group.answering().len(), group.starts.load(Relaxed)), (1, 1), "{seconds} s");
    }
}

#[test]
fn a_restart_in_place_does_not_wait_for_the_failover() {
    let (world, group) = start(2);
    let (owner, began) = (group.answering()[0], world.now());
    owner.crash(&world, Duration::ZERO);
    while group.answering().is_empty() {
        group.run_others_until(&world, world.now() + SECOND / 4);
    }
    assert!(std::ptr::eq(group.answering()[0], owner) && world.now() < began + FAILOVER_AFTER);
}

#[test]
fn a_standby_goes_on_from_its_directory_unless_retention_has_passed_it() {
    for (downtime, restores) in [(SECOND, false), (40 * SECOND, true)] {
        let (world, group) = start(2);
        group.machines[1].crash(&world, downtime);
        world.trap(Verb::Get, "snapshots/", |_| None);
        group.run(&world, 45);
        assert_eq!(world.clear_traps(), restores);
        assert_one_serves_and_the_rest_follow(&world, &group);
    }
}

#[test]
fn a_copy_of_the_owners_directory_follows_it() {
    let (world, group) = start(2);
    let copy = world.new_directory();
    copy_directory(&group.machines[0].data(), &copy);
    group.machines[1].crash(&world, Duration::ZERO);
    group.machines[1].state.lock().settings.data = copy;
    assert_one_serves_and_the_rest_follow(&world, &group);
    assert_eq!(group.starts.load(Relaxed), 1);
}

#[test]
fn a_directory_that_was_served_without_the_archive_is_never_replaced() {
    let (world, group) = start(2);
    let standby = &group.machines[1];
    standby.crash(&world, 40 * SECOND);
    note_start_without_archive(&standby.data()).unwrap();
    group.run(&world, 42);
    let refusal = standby.state.lock().refusal.take().unwrap().to_string();
    assert!(refusal.contains("move the data directory aside"), "{refusal}");
}

#[test]
fn a_standby_says_what_would_go_wrong_before_it_is_needed() {
    let (world, group) = start(2);
    let [owner, standby] = &group.machines[..] else { unreachable!() };
    let restart = |machine: &Machine| {
        machine.crash(&world, Duration::ZERO);
        group.run(&world, 12);
        standby.state.lock().following.status.problem.clone().unwrap_or_default()
    };
    for (machine, value) in [(owner, "7d"), (standby, "1h")] {
        machine.state.lock().settings.flags.insert("archive-keep".into(), value.into());
        restart(machine);
    }
    let told = owner.server().unwrap().owner.status().standbys.unwrap();
    assert!(told.iter().flat_map(|it| &it.problem).any(|it| it.contains("is 1h here and 7d")));

    standby.state.lock().settings.max_memory_bytes = 1;
    assert!(restart(standby).contains("--max-memory"));

    owner.crash(&world, HOUR);
    let mut settings = owner.state.lock().settings.clone();
    settings.failover_after = None;
    let alone = Server::start(&world, settings).unwrap();
    assert!(restart(standby).contains("without --standby"));
    assert!(group.answering().is_empty());
    alone.stop();
    await_successor(&world, &group, owner);
}

#[test]
fn a_server_that_is_not_the_owner_deletes_nothing_that_the_owner_keeps() {
    let world = World::new();
    let settings = Settings { keep: HOUR, ..world.settings(&world.new_directory(), false) };
    let (owner, copy) = (Server::start(&world, settings).unwrap(), world.new_directory());
    world.run(&owner, 30);
    copy_directory(&owner.data, &copy);
    world.chance.get_or_init(|| owner.clone());
    world.trap(Verb::Put, "takeover-request", |_| Some(Fault::Refused));
    assert!(world.start(&copy, false).is_err() && world.clear_traps());
    assert_eq!(world.restore(&world.chain(), At::Version(1)).unwrap(), 1);
}

#[test]
fn an_owner_goes_on_from_its_directory_if_the_end_of_the_archive_is_harmed() {
    for is_lost in [true, false] {
        let (world, group) = start(1);
        let server = group.answering()[0].server().unwrap();
        group.has_writers.store(false, Relaxed);
        server.write(&world, 1);
        server.step(Task::Heartbeat).unwrap();
        group.machines[0].crash(&world, Duration::ZERO);
        let name = object::name(world.chain().head().unwrap().number);
        let (_, bytes) = world.objects.lock().by_name.remove(&name).unwrap();
        if !is_lost {
            world.objects.lock().put(&name, bytes.slice(..bytes.len() - 1));
        }
        group.run(&world, 6);
        let following = group.machines[0].state.lock().following.clone();
        let states =
            Vec::from_iter(group.answering().iter().map(|it| it.server().unwrap().state()));
        assert_eq!(states, [server.state()], "{is_lost}: {following:?}");
    }
}

#[test]
fn an_old_image_of_a_dead_owner_gives_out_no_version_again() {
    let world = World::new();
    let (owner, image) = (world.start_new(false), world.new_directory());
    world.run(&owner, 1);
    copy_directory(&owner.data, &image);
    assert!(owner.write(&world, 1));
    owner.crash();
    let group = Group::start(&world, 0, 1);
    group.has_writers.store(false, Relaxed);
    group.machines[0].state.lock().settings.data = image;
    group.run(&world, 6);
    assert!(group.answering()[0].server().unwrap().reader.version() > owner.reader.version());
}

#[test]
fn a_server_that_has_left_the_archive_to_a_standby_needs_it_to_start_again() {
    let world = World::new();
    let (alone, group) = (world.start_new(false), Group::start(&world, 0, 1));
    group.run(&world, 2);
    alone.stop();
    group.run(&world, 2);
    assert_eq!(group.answering().len(), 1);
    world.begin_outage(None, SECOND);
    assert!(world.start(&alone.data, false).is_err());
}
