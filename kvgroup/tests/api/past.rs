use std::process::Command;

use crate::events::Events;
use crate::harness::{Archive, Launch, Server, binary, eventually};
use crate::tokens::play_as;
use crate::transcript::transcript;

#[test]
fn at_reads_the_store_as_it_was() {
    transcript(
        r#"
        PUT /v1/keys/a | =one    => 201
        PUT /v1/keys/b | =bee    => 201
        PUT /v1/keys/a | =two    => 204
        DELETE /v1/keys/b        => 204
        PUT /v1/keys/c           => 201
        GET /v1/keys/a?at=0      => 404 key-not-found
        GET /v1/keys/a?at=2      => 200 | =one | ETag: "1"
        GET /v1/keys/b?at=3      => 200 | =bee
        GET /v1/keys/b?at=4      => 404 key-not-found
        GET /v1/keys/a?at=2 | If-None-Match: "1" => 304
        GET /v1/keys?at=2&after=a&values=true => 200 | {"keys":[
            {"key":"b","version":2,"size":3,"value":"bee","time":"*"}],"next_after":null,"version":2}
        GET /v1/keys/a?at=6          => 400 invalid-request | ~future
        GET /v1/keys?at=6            => 400 invalid-request
        GET /v1/keys/a?at=1&wait=1s  => 400 invalid-request
        GET /v1/keys/a?at=-1         => 400 invalid-request
        GET /v1/keys/a?at=           => 400 invalid-request
        "#,
    );
}

#[test]
fn oldest_version_is_the_lowest_valid_at_or_after() {
    let server = Server::with(&["--history-memory", "16KiB", "--history-disk", "0"]);
    for _ in 0..20 {
        server.put_bytes("a", 2000);
    }
    let oldest = server.status()["oldest_version"].as_u64().unwrap();
    let (gone, before) =
        (format!(r#"410 history-gone | {{"oldest_version":{oldest}}}"#), oldest - 1);
    server.play(&format!(
        r#"
        GET /v1/keys/a?at={oldest}           => 200 | ETag: "{oldest}"
        HEAD /v1/watch?after={oldest}        => 200
        GET /v1/keys/a?at={before}           => {gone} | ~or a later one
        GET /v1/keys?at={before}             => {gone}
        GET /v1/logs/l/entries?at={before}   => {gone}
        GET /v1/watch?after={before}         => {gone} | ~list the keys again
        GET /v1/watch?after=21               => {gone}
        "#
    ));
}

#[test]
fn a_compaction_drops_the_history_on_disk() {
    let mut server = Server::start();
    server.play(
        "PUT /v1/keys/a | =1 => 201
         PUT /v1/keys/a | =2 => 204
         POST /v1/compact    => 200
         PUT /v1/keys/a | =3 => 204
         GET /v1/keys/a?at=1 => 200 | =1",
    );
    server.restart();
    server.play(
        r#"GET /v1/keys/a?at=1 => 410 history-gone | {"oldest_version":2}
           GET /v1/keys/a?at=2 => 200 | =2"#,
    );
}

const TOKENS: &str = "ada: secret-ada write flags/\nsecret-root admin";

/// Changes a flag, and then writes so much else that snapshots replace the log that has the change.
fn change_a_flag_and_bury_it(server: &Server) {
    play_as(server, "ada", "PUT /v1/keys/flags/rate | =old => 201");
    play_as(server, "ada", "PUT /v1/keys/flags/rate | =new => 204");
    let as_root = |line| server.request(line).header("Authorization: Bearer secret-root");
    let other = as_root("PUT /v1/keys/other").body(vec![b'x'; 4 << 20]);
    while as_root("GET /v1/status").send().json()["history_disk_bytes"] == 0 {
        assert!(other.send().status < 300);
    }
    play_as(server, "ada", "PUT /v1/keys/flags/rate_limit | =5 => 201");
}

fn find_the_change_and_undo_it(server: &Server) {
    let as_ada = |line: &str| server.request(line).header("Authorization: Bearer secret-ada");
    let (mut changes, mut before) = (Vec::new(), Some(String::new()));
    while let Some(page) = before {
        let page = as_ada(&format!("GET /v1/history?key=flags/rate&values=true{page}"));
        let page = page.send().is(200).json();
        changes.extend(page["changes"].as_array().unwrap().clone());
        before = page["next_before"].as_u64().map(|before| format!("&before={before}"));
    }
    let found = changes.iter().map(|it| format!("{} {} {}", it["version"], it["by"], it["value"]));
    assert_eq!(Vec::from_iter(found), [r#"2 "ada" "new""#, r#"1 "ada" "old""#]);

    let time = changes[0]["time"].as_str().unwrap();
    as_ada("GET /v1/keys/flags/rate?at=1").send().meets("200 | =old | Written-By: ada");
    as_ada(&format!("GET /v1/keys/flags/rate?at={time}")).send().meets("200 | =new");
    as_ada("GET /v1/keys?prefix=flags/&at=1&values=true").send().meets(r#"200 | ~"value":"old""#);
    let mut watch = Events::open(as_ada("GET /v1/watch?prefix=flags/&after=0"));
    watch.expect(
        r#"change {"version":1,"changes":[{"type":"put","key":"flags/rate","value":"old"}],"by":"ada"}
           change {"version":2,"changes":[{"type":"put","key":"flags/rate","value":"new"}],"by":"ada"}
           change {"version":"*","changes":[{"type":"put","key":"flags/rate_limit","value":"5"}],"by":"ada"}"#,
    );

    let mut rollback = Command::new(binary("kvctl"));
    rollback.env_clear().args(["rollback", "flags/rate", "--to", "1", "--yes"]);
    let output =
        rollback.args(["--server", &server.url(), "--token", "secret-ada"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    play_as(server, "ada", "GET /v1/keys/flags/rate => 200 | =old");
    play_as(server, "ada", "GET /v1/keys/flags/rate_limit => 200 | =5");
}

#[test]
fn a_change_can_be_undone_after_snapshots_and_a_kill() {
    let mut server = Launch::new("kvgroup").tokens(TOKENS).start();
    change_a_flag_and_bury_it(&server);
    server.restart();
    find_the_change_and_undo_it(&server);
    play_as(&server, "root", r#"GET /v1/status => 200 | ~"oldest_version":0,"oldest_time":"#);

    server.launch.flags.extend(["--history-keep".into(), "1ms".into()]);
    server.restart();
    let oldest = server.ask("GET /v1/keys/flags/rate?at=1 | Authorization: Bearer secret-ada");
    eventually("it has aged out", || oldest.send().status == 410);
}

#[test]
fn a_change_can_be_undone_after_a_takeover() {
    let archive = Archive::new();
    let mut old = archive.launch(&["--archive-wait"]).tokens(TOKENS).start();
    change_a_flag_and_bury_it(&old);
    old.kill();
    let new = archive.launch(&["--archive-wait", "--archive-restore"]).tokens(TOKENS).start();
    find_the_change_and_undo_it(&new);
}

#[test]
fn a_crowd_of_watchers_resumes_from_the_disk() {
    let server = Server::with(&["--history-memory", "16KiB"]);
    server.play("PUT /v1/keys/a => 201");
    (0..20).for_each(|_| drop(server.put_bytes("other", 2000)));
    let open = |_| Events::open(server.request("GET /v1/watch?key=a&after=0"));
    for mut watch in Vec::from_iter((0..100).map(open)) {
        watch.expect("change {\"version\":1,\"changes\":\"*\"}\nprogress {\"version\":21}");
    }
}

#[test]
fn the_time_to_keep_needs_a_unit() {
    let (code, message) =
        Launch::new("kvgroup").flags(&["--history-keep", "7"]).refusal("127.0.0.1:0");
    assert!(code == 2 && message.contains("with a unit"), "{message}");
}
