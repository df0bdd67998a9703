//! Who owns the archive, when processes pause, race, crash and come back.

use std::sync::Arc;

use parking_lot::Mutex;

use super::bucket::{Fault, Verb};
use super::server::{Server, copy_directory};
use super::world::{SECOND, World};
use crate::archive::error::{Error, Result};
use crate::archive::owner::{Settings, Task};

#[track_caller]
fn assert_refused(started: Result<Arc<Server>>, words: &str) {
    let message = started.err().expect("it started").to_string();
    assert!(message.contains(words), "{message}");
}

fn take_over_and_run_past_retention(world: &World, wait: bool) -> Arc<Server> {
    let (new, fence) = (world.start_new(wait), world.chain().head().unwrap().number);
    world.run(&new, 20);
    assert!(world.chain().head().unwrap().oldest.after > fence);
    new
}

#[test]
fn an_owner_that_wakes_after_retention_has_passed_the_takeover_wins_no_number() {
    for (wait, writes_first) in [(false, false), (false, true), (true, false), (true, true)] {
        let world = World::new();
        let old = world.start_new(wait);
        world.run(&old, 3);
        let new = take_over_and_run_past_retention(&world, wait);
        if wait {
            assert_eq!(old.read(&world), None);
        }
        if writes_first {
            assert_eq!(old.write(&world, 1), !wait);
        }
        world.tick(&old);
        assert!(old.is_fenced());
        assert_eq!(world.audit(), new.state());
        old.crash();
        world.begin_outage(None, SECOND);
        assert_refused(world.start(&old.data, false), "move the data directory aside");
    }
}

#[test]
fn an_owner_is_not_confirmed_by_the_deletion_of_its_own_unanswered_upload() {
    let world = World::new();
    let old = world.start_new(true);
    world.trap(Verb::Create, "log/", |_| Some(Fault::LostAnswer));
    let paused = old.clone();
    world.trap(Verb::Create, "log/", move |world| {
        take_over_and_run_past_retention(world, true);
        assert!(matches!(paused.step(Task::Checking), Err(Error::NotOwner(_))));
        None
    });
    assert!(!old.write(&world, 1) && world.clear_traps());
    world.audit();
}

#[test]
fn a_taker_whose_number_was_deleted_while_it_paused_tries_again() {
    let world = World::new();
    let old = world.start_new(true);
    world.run(&old, 3);
    let (owner, chosen) = (old.clone(), world.chain().head().unwrap().number + 1);
    world.trap(Verb::Create, "log/", move |world| {
        world.run(&owner, 20);
        assert!(world.chain().header(chosen).is_err());
        None
    });
    let new = world.start_new(true);
    assert!(
        world.chain().header(chosen).is_ok() && world.chain().head().unwrap().number == chosen + 20
    );
    assert_eq!(new.read(&world), Some(old.state()));
    assert!(!old.write(&world, 1) && old.is_fenced());
}

#[test]
fn of_two_takers_at_once_one_is_refused() {
    let world = World::new();
    world.run(&world.start_new(false), 3);
    let winner = Arc::new(Mutex::new(None));
    let slot = winner.clone();
    world.trap(Verb::Create, "log/", move |world| {
        *slot.lock() = Some(world.start_new(false));
        None
    });
    let directory = world.new_directory();
    assert_refused(world.start(&directory, false), "run only one at a time");
    crate::shipping::EmptyDirectory::check(&directory).unwrap();
    let winner = winner.lock().take().unwrap();
    world.run(&winner, 1);
    assert_eq!(winner.read(&world), Some(world.audit()));
}

#[test]
fn another_store_or_an_empty_directory_is_refused_and_changes_nothing() {
    let (world, elsewhere) = (World::new(), World::new());
    world.run(&world.start_new(false), 3);
    let other = elsewhere.start_new(false);
    elsewhere.run(&other, 3);
    other.crash();
    let before = world.objects.lock().by_name.clone();
    assert_refused(world.start(&other.data, false), "the archive of another store");
    let settings = Settings { restore: false, ..world.settings(&world.new_directory(), false) };
    assert_refused(Server::start(&world, settings), "pass --archive-restore");
    assert_eq!(world.objects.lock().by_name, before);
}

#[test]
fn an_archive_that_looks_empty_is_not_begun_again_until_the_operator_says_so() {
    for wait in [false, true] {
        let world = World::new();
        let server = world.start_new(wait);
        world.run(&server, 1);
        server.stop();
        world.objects.lock().by_name.clear();
        match world.start(&server.data, wait) {
            Ok(server) if !wait => {
                world.run(&server, 1);
                assert!(server.owner.status().error.unwrap().contains("archive.json"));
                server.crash();
            }
            started => assert_refused(started, "archive.json"),
        }
        assert!(world.objects.lock().by_name.is_empty());
        std::fs::remove_file(server.data.join("archive.json")).unwrap();
        assert_eq!(world.start(&server.data, wait).unwrap().state(), world.audit());
    }
}

#[test]
fn a_bucket_that_creates_an_object_twice_is_refused() {
    let world = World::new();
    world.objects.lock().ignores_conditions = true;
    assert_refused(world.start(&world.new_directory(), false), "If-None-Match");
}

#[test]
fn an_owner_knows_its_own_object_whatever_became_of_the_answer() {
    for fault in [Fault::LostAnswer, Fault::Late, Fault::Conflict] {
        for wait in [false, true] {
            let world = World::new();
            let server = world.start_new(wait);
            world.trap(Verb::Create, "log/", move |_| Some(fault));
            world.trap(Verb::Create, "log/", |world| {
                world.late.lock().drain(..).for_each(|effect| effect(&mut world.objects.lock()));
                None
            });
            world.run(&server, 3);
            assert!(world.clear_traps());
            assert_eq!(server.read(&world), Some(world.audit()));
        }
    }
}

#[test]
fn a_taker_waits_out_the_window_whatever_its_flags_and_though_the_last_one_crashed() {
    let world = World::new();
    let old = world.start_new(true);
    world.run(&old, 2);
    world.trap(Verb::Create, "log/", |_| Some(Fault::DeathAfter));
    assert!(world.start(&world.new_directory(), false).is_err());
    assert!(old.read(&world).is_some());
    world.start_new(false);
    assert_eq!(old.read(&world), None);
}

#[test]
fn a_restart_waits_after_a_crash_and_not_after_a_stop() {
    let world = World::new();
    let server = world.start_new(true);
    server.stop();
    let server = world.start(&server.data, true).unwrap();
    assert!(world.now().is_zero());
    server.crash();
    world.start(&server.data, true).unwrap();
    assert!(world.now() > 3 * SECOND);
}

#[test]
fn a_start_after_waiting_needs_the_bucket_and_settles_the_last_frame() {
    for (fault, is_on_disk) in [(Fault::DeathBefore, true), (Fault::DeathAfter, false)] {
        let world = World::new();
        let (server, before_sync) = (world.start_new(true), world.new_directory());
        world.run(&server, 2);
        copy_directory(&server.data, &before_sync);
        let acknowledged = server.state();
        world.trap(Verb::Create, "log/", move |_| Some(fault));
        assert!(!server.write(&world, 1));
        server.crash();

        let data = if is_on_disk { &server.data } else { &before_sync };
        world.begin_outage(None, SECOND);
        assert_refused(world.start(data, false), "refused");
        world.pass_time(SECOND);
        let server = world.start(data, true).unwrap();
        assert_eq!([server.state(), world.audit()], [acknowledged + 1; 2]);
        assert!(server.write(&world, 1));
        server.crash();
        assert_eq!(world.start(data, true).unwrap().state(), world.audit());
    }
}

#[test]
fn a_paused_start_does_not_take_the_loss_of_the_frame_to_adopt_for_damage() {
    let world = World::new();
    let (server, behind) = (world.start_new(true), world.new_directory());
    copy_directory(&server.data, &behind);
    world.run(&server, 1);
    world.trap(Verb::Get, "log/", move |world| {
        world.trap(Verb::Get, "log/", move |world| {
            world.run(&server, 20);
            None
        });
        None
    });
    assert_refused(world.start(&behind, true), "is an old copy");
}

#[test]
fn a_check_counts_from_when_it_was_sent() {
    let world = World::new();
    let server = world.start_new(true);
    world.trap(Verb::Get, "log/", |world| {
        world.pass_time(4 * SECOND);
        None
    });
    server.step(Task::Checking).unwrap();
    assert_eq!(server.read(&world), None);
}

#[test]
fn an_old_copy_is_refused_or_else_fenced_and_ships_no_fork() {
    let world = World::new();
    let (server, copy) = (world.start_new(false), world.new_directory());
    world.run(&server, 3);
    copy_directory(&server.data, &copy);
    world.run(&server, 1);
    server.crash();
    assert_refused(world.start(&copy, false), "is an old copy");

    // It gets ahead of the archive in versions, and its log no longer shows where it forked.
    world.begin_outage(None, 10 * SECOND);
    let fork = world.start(&copy, false).unwrap();
    world.run(&fork, 8);
    fork.compact();
    assert!(!fork.is_fenced());
    world.run(&fork, 3);
    assert!(fork.is_fenced());
    assert_eq!(world.audit(), server.state());
    world.start(&server.data, false).unwrap();
}

#[test]
fn an_owner_that_keeps_winning_pauses_for_a_taker() {
    let world = World::new();
    let old = world.start_new(true);
    let owner = old.clone();
    world.trap(Verb::Create, "log/", move |world| {
        assert!(owner.write(world, 1));
        None
    });
    let owner = old.clone();
    world.trap(Verb::Put, "takeover-request", move |world| {
        world.trap(Verb::List, "log", move |world| {
            owner.step(Task::Checking).unwrap();
            let began = world.now();
            owner.write(world, 1);
            assert!(world.now() - began >= SECOND);
            None
        });
        None
    });
    assert_eq!(world.start_new(true).state(), old.state());
    assert!(world.clear_traps());
}
