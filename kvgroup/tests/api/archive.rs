//! Real servers with a directory for an archive. Races and faults are for the simulation in `kv`.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::events::Events;
use crate::harness::{Archive, Launch, Server, Signal, eventually};

#[track_caller]
pub(crate) fn refused(launch: &Launch, code: i32, words: &str) -> String {
    let output = launch.command("127.0.0.1:0").output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        output.status.code() == Some(code) && said.contains(words),
        "{}: {said}",
        output.status
    );
    said
}

pub(crate) fn status(server: &Server) -> Value {
    server.request("GET /v1/status").send().json()
}

pub(crate) fn await_shipping(server: &Server) {
    eventually("all is shipped", || {
        let status = status(server);
        status["archive"]["version"] == status["version"] && status["archive"]["lag_ms"] == 0
    });
}

#[test]
fn a_successor_has_what_was_shipped_and_the_old_server_is_fenced_for_good() {
    let archive = Archive::new();
    let mut old = archive.launch(&["--archive-every", "20ms"]).start();
    old.play("PUT /v1/keys/a | =one | Idempotency-Key: k => 201 | ETag: \"1\"");
    await_shipping(&old);
    let (store, objects) = (status(&old)["store"].clone(), archive.objects());

    let stranger = archive.launch(&[]);
    refused(&stranger, 1, "pass --archive-restore");
    assert!(!stranger.path("data").exists());
    let mut stranger = Server::start();
    stranger.play("PUT /v1/keys/b | =mine => 201");
    stranger.stop();
    stranger.launch.flags = archive.launch(&["--archive-restore"]).flags;
    refused(&stranger.launch, 1, "is the archive of another store");
    let same_port = archive.launch(&["--archive-restore"]).command(&old.address).output().unwrap();
    assert!(String::from_utf8_lossy(&same_port.stderr).contains("cannot listen"));
    assert_eq!(archive.objects(), objects);

    let mut new = archive.launch(&["--archive-restore"]).start();
    new.play(
        "GET /v1/keys/a => 200 | =one | ETag: \"1\"
         PUT /v1/keys/a | =one | Idempotency-Key: k => 201 | ETag: \"1\"
         PUT /v1/keys/a | =two => 204
         GET /v1/keys/a?at=0 => 404",
    );
    assert_eq!(status(&new)["store"], store);
    assert!(status(&new)["version"].as_u64().unwrap() > 1 << 32);

    eventually("it finds the fence", || {
        old.request("GET /healthz").send().json()["status"] == "fenced"
    });
    old.play(
        r#"GET /healthz => 503 | ~"fenced"
           GET /livez => 200
           GET /metrics => 200 | ~kv_archive_fenced 1 | ~kv_healthy 0
           GET /console/main.js => 200
           GET /v1/keys/a => 503 store-unavailable | ~fenced
           GET /v1/status => 503 store-unavailable
           PUT /v1/keys/a | =fork => 503 store-unavailable | {"outcome":"not-applied"}"#,
    );
    old.stop();
    // A stop ships what is left.
    new.play("PUT /v1/keys/a | =three => 204");
    let version = status(&new)["version"].clone();
    assert!(new.stop().success());
    assert!(archive.kvctl(0, "archive status archive").contains(&format!("version {version} ")));

    // The old directory remembers the fence even where the archive cannot tell it.
    fs::rename(archive.path(), archive.scratch.path().join("away")).unwrap();
    refused(&old.launch, 1, "move the data directory aside");
}

#[test]
fn with_wait_a_paused_server_that_was_replaced_tells_nothing_stale() {
    let archive = Archive::new();
    let old = archive.launch(&["--archive-wait"]).start();
    old.play("PUT /v1/keys/a | =one => 201");
    let mut watch = Events::open(old.request("GET /v1/watch"));
    watch.expect(r#"progress {"version":1}"#);
    old.signal(Signal::STOP);

    let new = archive.launch(&["--archive-restore"]).start();
    new.play("GET /v1/keys/a => 200 | =one \n PUT /v1/keys/a | =two => 204");
    let mut waiting = ["GET /v1/keys/a", "PUT /v1/keys/a"].map(|line| old.request(line).begin());
    old.signal(Signal::CONT);
    for connection in &mut waiting {
        connection.answer().unwrap().meets("503 store-unavailable");
    }
    watch.expect_end();
}

#[test]
fn with_wait_an_outage_refuses_writes_until_it_ends() {
    let archive = Archive::new();
    let (server, away) =
        (archive.launch(&["--archive-wait"]).start(), archive.scratch.path().join("away"));
    // As when a volume is unmounted, an empty directory takes its place.
    fs::rename(archive.path(), &away).unwrap();
    fs::create_dir(archive.path()).unwrap();
    server.play(
        r#"PUT /v1/keys/a | =one => 503 store-unavailable
           GET /v1/keys/a => 503 store-unavailable
           GET /healthz => 503 | ~"unavailable"
           GET /v1/status => 200 | ~is its volume mounted
           GET /metrics => 200 | ~kv_archive_error 1"#,
    );
    fs::rename(&away, archive.path()).unwrap();
    eventually("it resumes", || server.request("PUT /v1/keys/b").send().status < 300);
    assert!(server.log().contains("the archive failed") && server.log().contains("works again"));
}

#[test]
fn kvctl_restores_any_version_as_another_store_and_names_damage() {
    let archive = Archive::new();
    let mut server = archive.launch(&["--archive-wait"]).start();
    server.play(
        "PUT /v1/keys/a | =one => 201 \n PUT /v1/keys/a | =two => 204 \n DELETE /v1/keys/a => 204",
    );
    server.stop();
    let status: Value = archive.kvctl(0, "archive status archive --json").parse().unwrap();
    assert_eq!([&status["oldest"]["version"], &status["newest"]["version"]], [0, 3]);
    assert!(archive.kvctl(0, "archive verify archive").contains("0 keys and 0 logs at version 3"));
    assert!(archive.kvctl(1, "restore archive --data d --at 4").contains("newest is version 3"));
    assert!(archive.kvctl(1, "restore archive --data d --at 1d").contains("oldest is version 0"));
    let late = archive.kvctl(0, "restore archive --data late --at 9000-01-01T00:00:00Z");
    assert!(late.contains("ends with version 3 (") && late.contains("before the time"), "{late}");
    assert!(archive.kvctl(2, "archive status .").contains("holds no archive"));
    assert!(archive.kvctl(0, "restore archive --data d --at 2").contains("restored version 2"));

    let data = archive.scratch.path().join("d");
    let data = ["--data", data.to_str().unwrap()];
    refused(&archive.launch(&data), 1, "needs an empty one of its own");
    Server::with(&data).play("GET /v1/keys/a => 200 | =two");

    fs::remove_file(archive.path().join("log/00000000000000000003")).unwrap();
    for line in ["archive verify archive", "restore archive --data e"] {
        assert!(archive.kvctl(1, line).contains("log/00000000000000000003 is missing"));
    }
    assert!(!archive.scratch.path().join("e").exists());
}

#[test]
fn a_restore_begins_a_new_store_only_on_an_archive_that_was_marked() {
    let archive = Archive::new();
    for flag in ["--archive-restore", "--standby"] {
        refused(&archive.launch(&[flag]), 1, "kvctl archive init");
        // An empty directory is what a volume leaves that is not mounted.
        fs::create_dir(archive.path()).unwrap();
        refused(&archive.launch(&[flag]), 1, "kvctl archive init");
        fs::remove_dir(archive.path()).unwrap();
    }
    assert!(archive.kvctl(0, "archive init archive").contains("ready"));
    archive.launch(&["--archive-restore"]).start().stop();
    assert!(archive.kvctl(0, "archive init archive").contains("in use"));
    assert!(!archive.path().join("new").exists());
}

#[test]
fn a_stop_fails_if_the_archive_lacks_writes() {
    let archive = Archive::new();
    let mut server = archive.launch(&[]).start();
    fs::rename(archive.path(), archive.scratch.path().join("away")).unwrap();
    server.play("PUT /v1/keys/a => 201");
    assert_eq!(server.stop().code(), Some(1));
    assert!(server.log().contains("the archive lacks the last writes"));
}

#[test]
fn a_restore_waits_for_the_archive_and_ends_at_a_signal() {
    let archive = Archive::new();
    let old = archive.launch(&["--archive-wait"]).start();
    let (objects, snapshots) = (archive.objects(), archive.path().join("snapshots"));
    fs::rename(&snapshots, archive.path().join("away")).unwrap();
    fs::write(&snapshots, "no list works").unwrap();
    let launch = || archive.launch(&["--archive-restore"]).spawn();
    let (mut stopped, mut new) = (launch(), launch());
    for server in [&stopped, &new] {
        eventually("it says so", || server.log().contains("waiting for the archive"));
    }
    assert!(stopped.stop().success() && archive.objects() == objects);
    old.play("PUT /v1/keys/a | =one => 201");
    fs::remove_file(&snapshots).unwrap();
    fs::rename(archive.path().join("away"), &snapshots).unwrap();
    new.await_serving();
    new.play("GET /v1/keys/a => 200 | =one");
}

#[test]
fn flags_that_cannot_work_stop_the_start() {
    let launch = |flags: &[&str]| Launch::new("kvgroup").flags(flags);
    refused(&launch(&["--archive-wait"]), 2, "pass --archive URL");
    refused(&launch(&["--standby"]), 2, "pass --archive URL");
    refused(&launch(&["--archive", "a", "--archive-keep", "3"]), 2, "with a unit");
    refused(&launch(&["--archive", "a", "--failover-after", "1s"]), 2, "at least 2s");
    refused(&launch(&["--archive", "s3://bucket/kv?region=x"]), 2, "with no query");
    refused(&launch(&["--archive", "s3://zone--x-s3/kv"]), 2, "S3 Express");
    refused(&launch(&["--archive", "gs://bucket"]), 2, "s3://bucket/prefix");
    for url in ["s3:/bucket/kv", "s3:bucket", "~/archive"] {
        refused(&launch(&["--archive", url]), 2, "s3://bucket/prefix");
    }
    for url in ["data", "./data/archive"] {
        refused(&launch(&["--archive", url]), 2, "would be lost with the data directory");
    }
    refused(&launch(&["--archive", "/dev/null/archive"]), 2, "Not a directory");
}

/// The fixture has a gap at versions 7 and 8, and a takeover after version 10. Never make it again.
/// Its answer for retries is more than a day old, so no server replays it.
#[test]
fn an_archive_of_the_first_format_is_restored_and_taken_over() {
    let archive = Archive::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/archive-1");
    assert!(Command::new("cp").args(["-R", fixture, &archive.url]).status().unwrap().success());
    let verified = archive.kvctl(0, "archive verify archive");
    assert!(verified.contains("2 snapshots: 4 keys and 1 logs"), "{verified}");
    assert!(archive.kvctl(1, "restore archive --data d --at 7").contains("between version 6 "));
    archive.kvctl(0, "restore archive --data d --at 1");
    Server::with(&["--data", archive.scratch.path().join("d").to_str().unwrap()])
        .play("GET /v1/keys/name => 200 | =ada \n GET /v1/logs/events/head => 404");

    archive.launch(&["--archive-restore"]).start().play(
        r#"GET /v1/keys/name => 200 | =grace | ETag: "10"
           GET /v1/keys/gone => 404
           GET /v1/keys/in-the-gap => 200 | =kept
           GET /v1/keys/successor => 200 | =yes
           GET /v1/keys/lock => 200 | =held
           GET /v1/leases/3 => 200 | ~"keys":1
           GET /v1/logs/events/head => 200 | ~created
           PUT /v1/keys/name | =ada | If-Match: "10" => 204"#,
    );
}

/// The fixture has a release and a takeover after version 8. Never make it again.
#[test]
fn an_archive_of_the_second_format_is_followed_and_taken_over() {
    let archive = Archive::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/archive-2");
    assert!(Command::new("cp").args(["-R", fixture, &archive.url]).status().unwrap().success());
    assert!(archive.kvctl(0, "archive verify archive").contains("4 keys and 1 logs"));
    archive.launch(&["--standby"]).start().play(
        r#"GET /v1/keys/name => 200 | =grace | ETag: "2" | Written-By: ada
           GET /v1/keys/gone => 404
           GET /v1/keys/successor => 200 | =yes
           GET /v1/keys?values=true => 200 | ~"key_base64":"/w=="
           GET /v1/leases/6 => 200 | ~"keys":1
           GET /v1/logs/events/head => 200 | ~created"#,
    );
}

#[test]
fn a_restore_brings_the_history_from_before_the_newest_snapshot() {
    let archive = Archive::new();
    let mut old = archive.launch(&["--archive-wait", "--archive-keep", "1h"]).start();
    old.play("PUT /v1/keys/flag | =one => 201 \n PUT /v1/keys/flag | =two => 204");
    let snapshots = || fs::read_dir(archive.path().join("snapshots")).unwrap().count();
    let value = vec![0; 8 << 20];
    (0..9).for_each(|_| _ = old.request("PUT /v1/keys/large").body(&value).send());
    eventually("there is a second snapshot", || snapshots() > 1);
    old.stop();
    archive.launch(&["--archive-restore"]).start().play("GET /v1/keys/flag?at=1 => 200 | =one");
}
