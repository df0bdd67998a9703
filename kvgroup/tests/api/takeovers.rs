//! Takeovers that put the storage itself to the test. `.ci/minio` runs them again with a bucket.

use std::iter;
use std::process::Command;
use std::thread;

use crate::archive::{await_shipping, refused, status};
use crate::harness::{Archive, Launch, Server, eventually, seeded};

#[test]
fn of_takers_that_start_at_once_one_serves_and_no_acknowledged_write_is_lost() {
    // They do not always collide.
    (0..4).for_each(|_| race_for(&Archive::directory_or_bucket().marked()));
}

fn race_for(archive: &Archive) {
    let launch = || archive.launch(&["--archive-wait", "--archive-restore"]);
    let mut first = launch().start();
    first.play("PUT /v1/keys/first => 201");
    first.stop();

    // One that is slow to start finds a new owner, and rightly takes over from that.
    let take = |launch: Launch, key: &str| match launch.try_start() {
        Ok(server) => {
            let is_stored = server.request(&format!("PUT /v1/keys/{key}")).send().status == 201;
            Some((server, is_stored.then(|| key.to_owned())))
        }
        Err(log) => {
            assert!(log.contains("another server has"), "{log}");
            None
        }
    };
    let (servers, stored): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let takers = ["a", "b", "c"].map(|key| (launch(), key));
        let takers = takers.map(|(launch, key)| scope.spawn(move || take(launch, key)));
        takers.into_iter().filter_map(|taker| taker.join().unwrap()).unzip()
    });

    let serves = |server: &&Server| server.request("GET /v1/keys/first").send().status == 200;
    eventually("one serves", || servers.iter().filter(serves).count() == 1);
    let owner = servers.iter().find(serves).unwrap();
    for key in stored.into_iter().flatten() {
        owner.request(&format!("GET /v1/keys/{key}")).send().is(200);
    }
    archive.kvctl(0, &format!("archive verify {}", archive.url));
}

#[test]
fn a_snapshot_of_several_parts_and_a_large_object_are_restored() {
    let (archive, mut random) = (Archive::directory_or_bucket(), seeded());
    let values =
        [(); 3].map(|()| Vec::from_iter(iter::repeat_with(|| random.u8(..)).take(3 << 20)));
    let put = |server: &Server, key: usize| {
        server.request(&format!("PUT /v1/keys/{key}")).body(&values[key]).send().is(201);
    };
    let mut old = Server::start();
    (0..2).for_each(|key| put(&old, key));
    let launch = archive.launch(&["--archive-every", "20ms"]);
    (old.launch.flags, old.launch.variables) = (launch.flags, launch.variables);
    old.restart();
    put(&old, 2);
    await_shipping(&old);
    old.kill();

    let new = archive.launch(&["--archive-restore"]).start();
    assert_eq!(status(&new)["keys"], 3);
    for (key, value) in values.iter().enumerate() {
        assert!(new.request(&format!("GET /v1/keys/{key}")).send().body == *value, "{key} differs");
    }
}

#[test]
fn a_copy_is_refused_and_a_busy_owner_hands_over_every_write() {
    thread::scope(|scope| {
        for flag in ["--archive-every=1h", "--archive-wait"] {
            scope.spawn(move || take_over_under_load(flag));
        }
    });
}

fn take_over_under_load(flag: &str) {
    let archive = Archive::directory_or_bucket();
    let (old, copy) = (archive.launch(&[flag]).start(), archive.launch(&[flag]));
    let copied = Command::new("cp").arg("-R").arg(old.data()).arg(copy.path("data")).status();
    assert!(copied.unwrap().success());
    refused(&copy, 1, "is a copy of its directory");

    let is_stored = |key: &u64| old.request(&format!("PUT /v1/keys/{key}")).send().status == 201;
    let (stored, new) = thread::scope(|scope| {
        let writer = scope.spawn(|| (0..).take_while(is_stored).count() as u64);
        let new = archive.launch(&["--archive-restore"]).start();
        (writer.join().unwrap(), new)
    });
    assert!(stored > 0 && status(&new)["keys"].as_u64() >= Some(stored));
    eventually("it is fenced", || old.log().contains("fenced"));
    assert!(!old.log().contains("restart"), "{}", old.log());
}
