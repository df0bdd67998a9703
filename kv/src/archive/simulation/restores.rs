//! What can be restored after outages, damage, retention and long quiet.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use super::bucket::{Fault, Verb};
use super::server::Server;
use super::world::{EPOCH, KEEP, SECOND, World, YEAR_MS};
use crate::archive::chain::Chain;
use crate::archive::error::Error;
use crate::archive::owner::{Settings, Sizes, Task};
use crate::archive::{At, inspect, object};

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
    let successor =
        Server::start(&world, Settings { keep: HOUR, sizes, history_bytes: 0, ..settings })
            .unwrap();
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
fn a_time_gives_the_last_write_before_it_also_after_a_clock_was_corrected() {
    let (world, mut states) = (World::new(), Vec::new());
    let data = world.new_directory();
    for skew_ms in [0, YEAR_MS, 0] {
        world.skew_ms.store(skew_ms, Relaxed);
        let server = start_keeping_all(&world, &data);
        for index in 0..8 {
            world.pass_time(SECOND);
            server.write(&world, 2);
            if skew_ms == 0 {
                states.push((UNIX_EPOCH + EPOCH + world.now() + SECOND / 2, server.state()));
            }
            if index % 2 == 1 {
                world.tick(&server);
            }
        }
        server.stop();
    }
    for (time, state) in states {
        assert_eq!(world.restore(&world.chain(), At::Time(time)).unwrap(), state);
    }
}

#[test]
fn a_clock_that_is_a_year_ahead_ages_nothing_out() {
    let world = World::new();
    let data = world.new_directory();
    for (at_start, later) in [(0, 0), (YEAR_MS, YEAR_MS), (0, YEAR_MS), (0, 0)] {
        world.skew_ms.store(at_start, Relaxed);
        let server = start_keeping_all(&world, &data);
        server.link.skew_ms.store(later, Relaxed);
        world.run(&server, 10);
        server.stop();
    }
    assert_eq!(world.restore(&world.chain(), At::Version(1)).unwrap(), 1);
}

#[test]
fn a_full_bucket_frees_itself_while_the_server_runs_or_when_it_starts() {
    for (wait, restarts) in [(false, false), (true, false), (true, true)] {
        let world = World::new();
        let settings =
            Settings { keep: 30 * SECOND, ..world.settings(&world.new_directory(), wait) };
        let mut server = Server::start(&world, settings.clone()).unwrap();
        world.run(&server, 20);
        world.fill(HOUR / 10);
        if restarts {
            server.crash();
            server = Server::start(&world, settings).unwrap();
        }
        world.chance.get_or_init(|| server.clone());
        world.run(&server, if wait { 2 } else { 20 });
        assert!(world.now() < HOUR / 10 && world.objects.lock().has_deleted_ahead);
        assert!(world.audit() > 21, "the archive takes writes again");
        inspect::verify(&world.chain()).unwrap();
    }
}

#[test]
fn names_that_are_not_ours_are_neither_read_nor_deleted() {
    let world = World::new();
    let server = world.start_new(false);
    let strays = [
        "snapshots/2030-01-31/000000".to_owned(),
        "snapshots/00000000000000000001-ABCDEF12/000000".to_owned(),
        "log/+0000000000000009999".to_owned(),
        format!("{}/000000.bak", world.chain().head().unwrap().snapshot.folder()),
    ];
    strays.iter().for_each(|name| world.objects.lock().put(name, "mine".into()));
    assert_eq!(world.audit(), 0);
    world.run(&server, 30);
    assert_eq!((world.audit(), server.owner.status().error), (30, None));
    assert!(strays.iter().all(|name| world.objects.lock().by_name.contains_key(name)));
}

#[test]
fn a_stop_outlasts_a_short_outage_and_says_if_it_did_not() {
    for (outage, is_shipped) in [(3 * SECOND, true), (HOUR, false)] {
        let world = World::new();
        let server = world.start_new(false);
        server.write(&world, 1);
        world.begin_outage(None, outage);
        server.stop();
        assert_eq!(
            (server.owner.has_shipped_all(), world.audit()),
            (is_shipped, is_shipped.into())
        );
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
