//! A server whose surroundings go wrong under it, and what it then says of itself.

use std::fs;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::batches::faulty;
use crate::harness::{Launch, Server, eventually};

#[track_caller]
fn await_logged(server: &Server, words: &str, times: usize) {
    eventually(words, || server.log().matches(words).count() >= times);
    assert_eq!(server.log().matches(words).count(), times);
}

#[test]
fn no_write_is_acknowledged_into_a_deleted_directory() {
    let mut server = Server::start();
    server.play("PUT /v1/keys/a | =kept => 201");
    fs::remove_dir_all(server.data()).unwrap();
    server.play(
        r#"
        PUT /v1/keys/b    => 503 store-unavailable | ~deleted
        PUT /v1/keys/c    => 503 store-unavailable | {"outcome":"not-applied"}
        GET /healthz      => 503 | ~"status":"failed" | ~deleted
        GET /v1/status    => 200 | ~"health":"failed" | ~deleted
        GET /v1/keys/a    => 200 | =kept
        GET /v1/keys/b    => 404 key-not-found
        "#,
    );
    await_logged(&server, "the log failed", 1);
    server.stop();
    await_logged(&server, "the log failed", 1);
}

#[test]
fn only_an_admin_is_told_the_names_of_files() {
    let server = Launch::new("kvgroup").tokens("root admin\napp write").start();
    fs::remove_dir_all(server.data()).unwrap();
    let vague = r#"503 | {"status":"failed", "keys":0, "last_sequence":0,
        "detail":"the log cannot be written; an admin token shows why"}"#;
    server.play(&format!(
        "PUT /v1/keys/a | Authorization: Bearer app  => 503 store-unavailable
         GET /healthz                                => {vague}
         GET /healthz | Authorization: Bearer app    => {vague}
         GET /healthz | Authorization: Bearer root   => 503 | ~data/log-"
    ));
}

#[test]
fn a_server_follows_its_directory_and_leaves_the_next_one_at_that_path_alone() {
    let mut first = Server::start();
    first.play("PUT /v1/keys/a | =first => 201");
    fs::rename(first.data(), first.launch.path("old")).unwrap();
    let mut second = Server::with(&["--data", first.data().to_str().unwrap()]);
    second.play("PUT /v1/keys/a | =second => 201");
    first.put_bytes("b", 1 << 20).is(201);
    first.play("POST /v1/compact => 200\nPUT /v1/keys/c => 201");

    first.launch.flags = vec!["--data=old".into()];
    first.restart();
    second.restart();
    first.play("GET /v1/keys/a => 200 | =first\nGET /healthz => 200 | ~\"keys\":3");
    second.play("GET /v1/keys/a => 200 | =second\nGET /healthz => 200 | ~\"keys\":1");
}

#[test]
fn a_second_server_is_refused_even_without_the_lock_file() {
    let server = Server::start();
    fs::remove_file(server.data().join("lock")).unwrap();
    let (code, message) = server.launch.refusal("127.0.0.1:0");
    assert!(code == 1 && message.contains("in use by another process"), "{message}");
    server.play("PUT /v1/keys/a => 201");
}

#[test]
fn a_lack_of_descriptors_is_named_and_ends_by_itself() {
    let server = Server::start();
    let mut connection = server.connect();
    let mut send = |request: &str, length| {
        connection.write(server.request(request).body(vec![0; length]).bytes()).unwrap();
        connection.answer().unwrap()
    };
    send("PUT /v1/keys/a", 1).is(201);
    let pid = Pid::from_raw(server.pid().try_into().unwrap());
    let none = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let before = prlimit(pid, Resource::Nofile, none).unwrap();

    send("PUT /v1/keys/b", 4 << 20).meets("503 store-unavailable | ~open files | ~not-applied");
    send("GET /healthz", 0).meets(r#"503 | ~"status":"unavailable" | ~open files"#);
    send("POST /v1/compact", 0).meets("503 store-unavailable | ~open files");
    await_logged(&server, "compaction on request failed", 1);
    await_logged(&server, "writes are being refused", 1);

    prlimit(pid, Resource::Nofile, before).unwrap();
    await_logged(&server, "writes are taken again", 1);
    server.put_bytes("b", 4 << 20).is(201);
}

#[test]
fn a_failed_compaction_is_counted() {
    let server = faulty("kvgroup", &[]);
    server.play("PUT /v1/keys/a => 201");
    server.disk().fail_syncs(true);
    server
        .play("PUT /v1/keys/b => 503 store-unavailable\nPOST /v1/compact => 503 store-unavailable");
    assert_eq!(server.metric("kv_housekeeping_failures_total"), 1.0);
}

#[test]
fn a_limit_on_the_size_of_files_gives_an_error_and_no_signal() {
    let mut launch = Launch::new("kvgroup");
    launch.ulimit = Some("-f 2048");
    let server = launch.start();
    server.put_bytes("a", 4 << 20).meets("503 store-unavailable | ~too large | ~not-applied");
    server.play("GET /v1/keys/a => 404 key-not-found");
}

#[test]
fn health_agrees_with_a_507_that_leaves_room_for_smaller_writes() {
    let server = Server::with(&["--max-memory", "100kB"]);
    server.put_bytes("a", 60_000).is(201);
    server.put_bytes("b", 60_000).is(507);
    server.play(
        r#"GET /healthz      => 503 | ~"status":"memory-full" | ~memory budget
           DELETE /v1/keys/a => 204
           GET /healthz      => 200 | {"status":"ok","keys":0,"last_sequence":2}"#,
    );
}

#[test]
fn a_step_of_the_clock_is_logged_and_forgets_no_answer() {
    let server = faulty("kvgroup", &[]);
    server.play("PUT /v1/keys/a | Idempotency-Key: k => 201");
    for (ahead, steps) in [(true, 1), (false, 2)] {
        server.disk().set_clock_ahead(ahead);
        await_logged(&server, "the wall clock was stepped", steps);
        server.play("PUT /v1/keys/a | Idempotency-Key: k => 201 | Idempotency-Replayed: true");
    }
}
