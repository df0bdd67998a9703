//! Real servers with `--standby`. Races and faults of the bucket are for the simulation in `kv`.

use std::fs;
use std::net::TcpStream;

use crate::archive::status;
use crate::events::Events;
use crate::harness::{Archive, Disk, Launch, Server, Signal, eventually, free_address};

const FLAGS: [&str; 2] = ["--standby", "--failover-after=3s"];

fn await_following(server: &Server, version: u64) {
    eventually("it follows", || {
        let health = server.probe("/healthz").map(|answer| answer.json()).unwrap_or_default();
        health["status"] == "standby" && health["last_sequence"] == version
    });
}

/// An owner and its standby with default timing and more `flags`, whose addresses are both known.
pub(crate) fn pair_for_clients(archive: &Archive, flags: &[String]) -> [Server; 2] {
    let launch = || {
        let mut launch = archive.launch(&["--standby"]);
        launch.flags.extend_from_slice(flags);
        launch
    };
    let (owner, mut standby) = (launch().start(), launch().spawn());
    standby.address = free_address();
    standby.spawn(&standby.address.clone());
    await_following(&standby, 0);
    [owner, standby]
}

/// An owner with one key, and a standby that has it too.
fn pair(owner: Launch, archive: &Archive) -> [Server; 2] {
    let mut owner = owner.spawn();
    owner.await_serving();
    owner.play("PUT /v1/keys/a | =one => 201");
    let standby = archive.launch(&FLAGS).spawn();
    await_following(&standby, 1);
    [owner, standby]
}

#[test]
fn a_standby_shows_itself_takes_over_after_a_kill_and_hands_back_at_a_stop() {
    let archive = Archive::directory_or_bucket().marked();
    let [mut first, mut second] = pair(archive.launch(&FLAGS), &archive);
    second.probe("/livez").unwrap().meets("200");
    second.probe("/readyz").unwrap().meets("503");
    second.probe("/healthz").unwrap().meets(r#"200 | ~"lag_ms" | ~"owner""#);
    second.probe("/metrics").unwrap().meets("200 | ~kv_archive_owner 0 | ~kv_standby_problem 0");
    second.probe("/v1/keys/a").unwrap().meets("404");
    eventually("the owner knows", || status(&first)["archive"]["standbys"][0]["version"] == 1);
    first.probe("/metrics").unwrap().meets("200 | ~kv_archive_owner 1 | ~kv_standbys 1");
    first.play("GET /readyz => 200 \n PUT /v1/keys/a | =two | Idempotency-Key: k => 204");

    first.kill();
    second.await_serving();
    second.play(
        r#"GET /v1/keys/a => 200 | =two | ETag: "2"
           PUT /v1/keys/a | =two | Idempotency-Key: k => 204 | ETag: "2"
           PUT /v1/keys/a | =three => 204
           GET /v1/keys/a?at=1 => 200 | =one
           GET /v1/keys/a?at=3 => 410 history-gone | ~skipped | {"oldest_version":0}
           GET /v1/keys?at=3 => 410 history-gone | ~skipped"#,
    );
    let mut get = std::process::Command::new(crate::harness::binary("kvctl"));
    get.env_clear().args(["get", "a", "--at", "3", "--server", &second.url()]);
    let said = String::from_utf8(get.output().unwrap().stderr).unwrap();
    assert!(said.contains("skipped") && !said.contains("--archive"), "{said}");
    let log = second.log();
    let following = log.lines().find(|line| line.contains("following the archive")).unwrap();
    assert!(following.contains(r#""keys":1"#), "{following}");
    first.spawn("127.0.0.1:0");
    await_following(&first, second.version());
    assert!(!first.log().contains("restoring"), "it went on from its own directory");

    assert!(second.stop().success());
    first.await_serving();
    first.play("GET /v1/keys/a => 200 | =three");
    archive.kvctl(0, &format!("archive verify {}", archive.url));
}

#[test]
fn an_owner_that_was_paused_closes_its_port_and_follows_its_successor() {
    let archive = Archive::directory_or_bucket().marked();
    let [first, mut second] = pair(archive.launch(&FLAGS), &archive);
    let mut watch = Events::open(first.request("GET /v1/watch"));
    watch.expect(r#"progress {"version":1}"#);
    first.signal(Signal::STOP);
    second.await_serving();
    second.play("PUT /v1/keys/a | =two => 204");
    first.signal(Signal::CONT);
    assert!(!matches!(watch.try_next(), Ok(Some(_))));
    await_following(&first, second.version());
    let both = format!("--server {},{} get a", first.address, second.address);
    assert_eq!(archive.kvctl(0, &both), "two");
}

#[test]
#[cfg(target_os = "linux")]
fn an_owner_whose_disk_hangs_or_fails_is_replaced() {
    let harms = [Disk::hold, |disk: &Disk| disk.fail_syncs(true)];
    std::thread::scope(|scope| {
        for harm in harms {
            scope.spawn(move || {
                let archive = Archive::new().marked();
                let [first, mut second] = pair(archive.launch(&FLAGS).faulty_disk(), &archive);
                harm(first.disk());
                let _waiting = first.request("PUT /v1/keys/b").begin();
                second.await_serving();
                second.play("GET /v1/keys/a => 200 | =one");
                eventually("it has started over", || first.log().matches("probes").count() > 1);
            });
        }
    });
}

#[test]
fn an_outage_of_the_archive_closes_the_port_until_it_ends_and_moves_nothing() {
    let archive = Archive::new().marked();
    let [owner, standby] = pair(archive.launch(&FLAGS), &archive);
    let away = archive.scratch.path().join("away");
    fs::rename(archive.path(), &away).unwrap();
    eventually("the port is closed", || TcpStream::connect(&owner.address).is_err());
    owner.probe("/readyz").unwrap().meets("503");
    standby.probe("/healthz").unwrap().meets(r#"503 | ~"standby" | ~"detail""#);
    fs::rename(&away, archive.path()).unwrap();
    eventually("the port is open", || TcpStream::connect(&owner.address).is_ok());
    owner.play("PUT /v1/keys/a | =two => 204");
    await_following(&standby, 2);
}

#[test]
fn a_standby_says_which_flag_differs_and_its_metrics_need_a_token() {
    let archive = Archive::new().marked();
    let owner = archive.launch(&FLAGS).start();
    let standby = archive.launch(&FLAGS).tokens("0123456789abcdef admin").spawn();
    eventually("it says so", || standby.log().contains("--tokens is given here and not given"));
    standby.probe("/metrics").unwrap().meets("401");
    eventually("the owner knows", || {
        status(&owner)["archive"]["standbys"][0]["problem"].is_string()
    });
    owner.play("GET /metrics => 200 | ~kv_standbys 0");
}
