//! What can be restored after outages, damage, retention and long quiet.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::bucket::{Fault, Verb};
use super::server::Server;
use super::world::{KEEP, SECOND, World};
use crate::archive::chain::Chain;
use crate::archive::error::Error;
use crate::archive::owner::{Settings, Sizes, Task};
use crate::archive::restore::At;
use crate::archive::{inspect, object};

const HOUR: Duration = Duration::from_secs(3600);

fn start_keeping_all(world: &World, data: &Path) -> Arc<Server> {
    Server::start(world, Settings { keep: HOUR, ..world.settings(data, false) }).unwrap()
}

fn start_with_real_sizes(world: &World) -> Arc<Server> {
    let settings = world.settings(&world.new_directory(), false);
    Server::start(world, Settings { keep: HOUR, sizes: Sizes::for_budget(u64::MAX), ..settings })
        .unwrap()
}

#[test]
fn retention_keeps_what_was_promised_and_catches_up_after_failing() {
    let world = World::new();
    let server = world.start_new(false);
    let count = || world.objects.lock().by_name.len();
    world.begin_outage(Some(Verb::Delete), 60 * SECOND);
    world.run(&server, 59);
    assert!(count() > 60 && server.owner.status().error.is_some());
    assert_eq!(world.audit(), server.state());
    for _ in 0..10 {
        world.run(&server, 1);
        let then = server.state() - KEEP.as_secs() as usize;
        assert_eq!(world.restore(&world.chain(), At::Version(then as u64)).unwrap(), then);
    }
    assert!(count() < 30 && server.owner.status().error.is_none(), "{}", count());
}

#[test]
fn an_idle_store_uploads_nothing_and_can_be_restored_for_ever() {
    let world = World::new();
    let server = world.start_new(false);
    world.run(&server, 20);
    let head = world.chain().head().unwrap().number;
    for _ in 0..50 {
        world.pass_time(HOUR);
        world.tick(&server);
    }
    assert_eq!(world.chain().head().unwrap().number, head);
    assert_eq!(world.audit(), server.state());
    world.run(&server, 1);
    assert_eq!(world.audit(), server.state());
}

#[test]
fn a_restore_survives_retention_beside_it() {
    let world = World::new();
    let server = world.start_new(false);
    world.run(&server, 10);
    world.trap(Verb::Get, "snapshots/", move |world| {
        world.run(&server, 20);
        None
    });
    assert_eq!(world.restore(&Chain::new(world.link(true)), At::Latest).unwrap(), 30);
}

#[test]
fn any_object_that_is_missing_or_damaged_is_named_and_no_restore_is_short() {
    let world = World::new();
    let server = start_keeping_all(&world, &world.new_directory());
    world.run(&server, 10);
    let intact = world.objects.lock().by_name.clone();
    let last = intact.keys().rfind(|name| name.starts_with("log/")).unwrap();
    let mut refused_restores = 0;
    for (name, (order, bytes)) in intact.iter().filter(|it| it.0 != "probe") {
        let flipped = |offset: usize| {
            let mut bytes = bytes.to_vec();
            bytes[offset] ^= 1;
            Some(bytes.into())
        };
        let (middle, end) = (bytes.len() / 2, bytes.len() - 1);
        for harmed in [None, Some(bytes.slice(..end)), flipped(0), flipped(middle), flipped(end)] {
            let mut objects = intact.clone();
            match harmed {
                // Nothing can show that the very last was ever there.
                None if name == last => continue,
                None => objects.remove(name),
                Some(bytes) => objects.insert(name.clone(), (*order, bytes)),
            };
            world.objects.lock().by_name = objects;
            let names_it = |error: &Error| error.is_damage() && error.to_string().contains(name);
            let error = inspect::verify(&world.chain()).expect_err(name);
            assert!(names_it(&error), "{name}: {error}");
            for (at, expected) in [(At::Latest, 10), (At::Version(6), 6)] {
                match world.restore(&world.chain(), at) {
                    Ok(restored) => assert_eq!(restored, expected),
                    Err(error) if names_it(&error) => refused_restores += 1,
                    Err(error) => panic!("{name}: {error}"),
                }
            }
        }
    }
    assert!(refused_restores > 0);
}

#[test]
fn even_an_idle_owner_replaces_a_snapshot_that_someone_has_deleted() {
    for (wait, writes) in [(false, 0), (true, 0), (true, 1)] {
        let world = World::new();
        let server = world.start_new(wait);
        world.objects.lock().by_name.retain(|name, _| !name.starts_with("snapshots/"));
        world.tick(&server);
        assert!(server.owner.status().error.unwrap().contains("is missing"));
        world.trap(Verb::Create, "log/", |_| Some(Fault::LostAnswer));
        (0..2).for_each(|_| world.tick(&server));
        assert!(world.clear_traps());
        world.run(&server, writes);
        world.tick(&server);
        assert_eq!((world.audit(), server.owner.status().error), (writes as usize, None));
    }
}

#[test]
fn an_owner_makes_up_for_deleted_log_objects_and_retention_gets_past_them() {
    let world = World::new();
    let settings = world.settings(&world.new_directory(), false);
    let sizes = Sizes::for_budget(u64::MAX);
    let server = Server::start(&world, Settings { keep: 80 * SECOND, sizes, ..settings }).unwrap();
    world.run(&server, 60);
    let lost = object::name(3)..object::name(world.chain().head().unwrap().number);
    world.objects.lock().by_name.retain(|name, _| !lost.contains(name));
    assert!(world.restore(&world.chain(), At::Latest).is_err());
    world.tick(&server);
    assert!(server.owner.status().error.unwrap().contains("is missing"));
    (0..3).for_each(|_| world.tick(&server));
    assert_eq!(world.audit(), 60);
    for _ in 0..100 {
        world.run(&server, 1);
        assert_eq!(server.owner.status().error, None);
    }
    inspect::verify(&world.chain()).unwrap();
}

#[test]
fn a_damaged_snapshot_gives_way_to_the_one_before_and_a_successor_replaces_it() {
    let world = World::new();
    let server = start_keeping_all(&world, &world.new_directory());
    world.run(&server, 10);
    server.crash();
    let damaged = world.chain().head().unwrap().snapshot;
    let part = damaged.part_names().next().unwrap();
    world.objects.lock().by_name.get_mut(&part).unwrap().1 = "rot".into();
    assert_eq!(world.audit(), 10);

    let settings = world.settings(&world.new_directory(), false);
    let sizes = Sizes::for_budget(u64::MAX);
    let successor = Server::start(&world, Settings { keep: HOUR, sizes, ..settings }).unwrap();
    (0..2).for_each(|_| world.tick(&successor));
    assert_ne!(world.chain().head().unwrap().snapshot, damaged);
    assert_eq!(world.audit(), 10);
}

#[test]
fn a_segment_that_cannot_be_read_for_a_moment_leaves_no_gap() {
    let world = World::new();
    let server = start_with_real_sizes(&world);
    let (segment, aside) = (server.data.join("log-0000000002"), server.data.join("aside"));
    while !segment.exists() {
        server.write(&world, 50);
    }
    server.write(&world, 50);
    std::fs::rename(&segment, &aside).unwrap();
    world.tick(&server);
    assert!(server.owner.status().error.is_some());
    std::fs::rename(&aside, &segment).unwrap();
    world.tick(&server);
    assert_eq!((world.audit(), world.chain().head().unwrap().last_gap), (server.state(), 0));
}

#[test]
fn an_outage_shows_stops_no_write_and_is_caught_up_with() {
    let world = World::new();
    let server = world.start_new(false);
    world.run(&server, 2);
    world.begin_outage(None, HOUR);
    for _ in 0..6 {
        assert!(server.write(&world, 3));
        server.compact();
        world.pass_time(HOUR / 7);
        world.tick(&server);
    }
    let status = server.owner.status();
    assert!(status.version == Some(2) && status.lag_ms > 3_000_000 && status.error.is_some());
    world.pass_time(HOUR);
    world.tick(&server);
    world.tick(&server);
    let status = server.owner.status();
    assert_eq!((status.version, status.lag_ms, status.error), (Some(20), 0, None));
    assert_eq!(world.restore(&world.chain(), At::Version(10)).unwrap(), 10);
}

#[test]
fn with_wait_retries_back_off_and_the_write_goes_through_in_the_end() {
    let world = World::new();
    let server = world.start_new(true);
    world.begin_outage(None, HOUR);
    assert!(!server.write(&world, 1));
    assert!(world.requests.load(Relaxed) < 800);
    server.step(Task::Checking).unwrap();
    assert_eq!([server.read(&world), Some(world.audit())], [Some(1); 2]);
}

#[test]
fn a_log_that_was_lost_to_compaction_leaves_a_gap_that_is_told() {
    let world = World::new();
    let data = world.new_directory();
    let server = start_keeping_all(&world, &data);
    world.run(&server, 2);
    server.write(&world, 3);
    server.compact();
    server.crash();
    let server = start_keeping_all(&world, &data);
    world.tick(&server);
    world.run(&server, 1);

    let gaps = inspect::status(&world.chain()).unwrap().gaps;
    assert_eq!(Vec::from_iter(gaps.iter().map(|it| (it.from.version, it.to.version))), [(2, 5)]);
    for version in 0..=6 {
        match world.restore(&world.chain(), At::Version(version)) {
            Err(error) => assert!(matches!((version, error), (3 | 4, Error::NotKept(_)))),
            Ok(restored) => assert!(restored == version as usize && !matches!(version, 3 | 4)),
        }
    }
    assert_eq!(inspect::verify(&world.chain()).unwrap().summary.version.get(), 6);
}

#[test]
fn a_time_gives_the_last_write_before_it() {
    let world = World::new();
    let (server, mut times) = (start_keeping_all(&world, &world.new_directory()), Vec::new());
    for index in 0..12 {
        // Stores read the real clock, so let it reach another millisecond on each side.
        let a_moment_later = || {
            let start = SystemTime::now();
            while start.elapsed().is_ok_and(|it| it < Duration::from_millis(2)) {}
            SystemTime::now()
        };
        times.push(a_moment_later());
        a_moment_later();
        server.write(&world, 2);
        if index % 2 == 1 {
            world.tick(&server);
        }
    }
    for (index, time) in times.into_iter().enumerate() {
        assert_eq!(world.restore(&world.chain(), At::Time(time)).unwrap(), 2 * index);
    }
}

#[test]
fn a_trickle_of_writes_restores_with_a_bounded_number_of_requests() {
    let world = World::new();
    let server = start_with_real_sizes(&world);
    for _ in 0..2100 {
        server.write(&world, 1);
        server.step(Task::Shipping).unwrap();
        server.step(Task::Snapshots).unwrap();
    }
    world.requests.store(0, Relaxed);
    assert_eq!(world.restore(&Chain::new(world.link(true)), At::Latest).unwrap(), 2100);
    assert!(world.requests.load(Relaxed) < 100);
}
