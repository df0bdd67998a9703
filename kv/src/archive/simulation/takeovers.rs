//! Who owns the archive, when processes pause, race, crash and come back.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;

use super::bucket::{Fault, Verb};
use super::server::{Server, copy_directory};
use super::world::{SECOND, World};
use crate::archive::error::{Error, Result};
use crate::archive::owner::{NotOwner, Settings, Task};
use crate::archive::{At, restore};
use crate::shipping::Keep;

#[track_caller]
fn assert_refused(started: Result<Arc<Server>>, words: &str) {
    let message = started.err().expect("it started").to_string();
    assert!(message.contains(words), "{message}");
}

fn start_plainly(world: &World, data: &Path) -> Result<Arc<Server>> {
    Server::start(world, Settings { restore: false, ..world.settings(data, false) })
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
        world.chain().header(chosen).is_ok() && world.chain().head().unwrap().number >= chosen + 20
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
    assert_refused(start_plainly(&world, &directory), "pass --archive-restore");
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
    assert_refused(start_plainly(&world, &world.new_directory()), "pass --archive-restore");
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
        fs::remove_file(server.data.join("archive.json")).unwrap();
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

    world.begin_outage(None, 10 * SECOND);
    assert_refused(world.start(&copy, false), "refused");

    // Put back in the original's place, it cannot be told from that without the archive.
    let original = world.new_directory();
    copy_directory(&server.data, &original);
    for file in fs::read_dir(&copy).unwrap().map(|it| it.unwrap()) {
        fs::copy(file.path(), server.data.join(file.file_name())).unwrap();
    }
    // It gets ahead of the archive in versions, and its log no longer shows where it forked.
    let fork = world.start(&server.data, false).unwrap();
    world.run(&fork, 8);
    fork.compact();
    assert!(!fork.is_fenced());
    world.run(&fork, 3);
    assert!(fork.is_fenced());
    assert_eq!(world.audit(), server.state());
    world.start(&original, false).unwrap();
}

#[test]
fn an_empty_archive_is_begun_by_a_restore_only_if_it_is_marked_and_only_once() {
    let world = World::new();
    world.start_new(false).stop();
    world.objects.lock().by_name.retain(|name, _| !name.contains('/'));
    assert_refused(world.start(&world.new_directory(), false), "kvctl archive init");
    start_plainly(&world, &world.new_directory()).unwrap();
}

#[test]
fn a_live_owner_hands_over_all_that_it_acknowledged() {
    for wait in [false, true] {
        let world = World::new();
        let old = world.start_new(wait);
        world.chance.get_or_init(|| old.clone());
        let (owner, began) = (old.clone(), world.now());
        world.trap(Verb::Put, "takeover-request", move |world| {
            assert!(owner.write(world, 3));
            None
        });
        let new = world.start_new(wait);
        assert_eq!((old.read(&world), new.read(&world)), (None, Some(3)));
        assert!(world.now() - began <= SECOND, "it waited for {:?}", world.now() - began);
    }
}

#[test]
fn an_owner_takes_the_archive_back_from_a_successor_that_never_came() {
    for wait in [false, true] {
        let world = World::new();
        let old = world.start_new(wait);
        world.trap(Verb::Put, "takeover-request", |_| Some(Fault::DeathAfter));
        assert!(world.start(&world.new_directory(), wait).is_err());
        world.tick(&old);
        assert_eq!(old.owner.may_answer(), Err(NotOwner::Leaving));
        (0..12).for_each(|_| world.tick(&old));
        assert!(old.write(&world, 1) && !world.chain().head().unwrap().is_released);
    }
}

#[test]
fn a_copy_is_refused_while_the_owner_lives_and_a_restart_in_place_asks_nobody() {
    let world = World::new();
    let (server, copy) = (world.start_new(false), world.new_directory());
    world.run(&server, 3);
    server.crash();
    let (began, server) = (world.now(), world.start(&server.data, false).unwrap());
    assert_eq!(world.now(), began);

    world.chance.get_or_init(|| server.clone());
    copy_directory(&server.data, &copy);
    assert_refused(world.start(&copy, false), "is a copy of its directory");
    assert!(server.write(&world, 1));
    server.crash();
    assert_eq!(world.start(&copy, false).unwrap().state(), 3);
}

#[test]
fn no_failure_that_passes_ends_a_takeover() {
    let requests = |fault_at: Option<(u64, Fault)>| {
        let world = World::new();
        world.run(&world.start_new(true), 6);
        world.requests.store(0, Relaxed);
        *world.fault_at.lock() = fault_at;
        assert_eq!(world.start_new(true).read(&world), Some(6));
        world.requests.load(Relaxed)
    };
    for index in 0..requests(None) {
        [Fault::Refused, Fault::LostAnswer]
            .into_iter()
            .for_each(|it| _ = requests(Some((index, it))));
    }
}

#[test]
fn a_takeover_that_is_killed_at_any_request_is_finished_by_the_next_start() {
    for index in 0.. {
        let (world, fault) = (World::new(), Fault::DeathAfter);
        world.run(&world.start_new(true), 6);
        *world.fault_at.lock() = Some((world.requests.load(Relaxed) + index, fault));
        let data = world.new_directory();
        if world.start(&data, true).is_ok() {
            break;
        }
        assert_eq!(world.start(&data, true).unwrap().read(&world), Some(6));
    }
}

#[test]
fn an_archive_of_the_first_format_is_upgraded_whichever_request_the_process_dies_at() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../kvgroup/tests/fixtures/archive-1");
    let keys = |world: &World| {
        let rebuilt = restore::rebuild(&world.chain(), At::Latest, &Keep::Prefix(String::new()));
        rebuilt.unwrap().rebuild.into_entries(Some(UNIX_EPOCH))
    };
    for index in 0.. {
        let world = World::new();
        load(&world, &fixture, &fixture);
        let (before, old_head) = (keys(&world), world.chain().head().unwrap());
        *world.fault_at.lock() = Some((index, Fault::DeathAfter));
        let data = world.new_directory();
        let has_died = world.start(&data, true).map_or(true, |server| server.is_dead());
        if has_died {
            assert_eq!(keys(&world), before);
            world.start(&data, true).unwrap();
        }
        world.fault_at.lock().take();
        let formats = [old_head.number + 1, world.chain().head().unwrap().number]
            .map(|number| world.chain().header(number).unwrap().format);
        assert_eq!((keys(&world), formats), (before, [1, 2]), "the old owner can read its fence");
        if !has_died {
            break;
        }
    }
}

fn load(world: &World, archive: &Path, path: &Path) {
    match fs::read_dir(path) {
        Ok(folder) => folder.for_each(|entry| load(world, archive, &entry.unwrap().path())),
        Err(_) => {
            let name = path.strip_prefix(archive).unwrap().to_str().unwrap();
            world.objects.lock().put(name, fs::read(path).unwrap().into());
        }
    }
}
