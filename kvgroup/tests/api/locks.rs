//! The PUT that waits in line.

use std::collections::VecDeque;

use crate::harness::{Connection, Launch, Server, eventually};
use crate::tokens::{play_as, reload};
use crate::transcript::{both_servers, transcript};

const LOCK: &str = "PUT /v1/keys/lock?wait=10m | If-None-Match: *";

/// Sends the requests one after another, each once the one before stands in line.
pub fn line_up(server: &Server, gauge: &str, requests: &[impl AsRef<str>]) -> VecDeque<Connection> {
    let ahead = server.metric(gauge) as u32;
    let join = |(request, place): (&str, u32)| {
        let connection = server.ask(request).begin();
        server.await_metric(gauge, ahead + place);
        connection
    };
    requests.iter().map(AsRef::as_ref).zip(1..).map(join).collect()
}

/// Sends a retry, and waits until the store has looked for its first answer.
pub fn begin_retry(server: &Server, request: &str) -> Connection {
    let writes = server.metric("kv_batch_writes_sum");
    let connection = server.ask(request).begin();
    eventually("it is looked up", || server.metric("kv_batch_writes_sum") > writes);
    connection
}

fn wait_for_lock(server: &Server, requests: &[impl AsRef<str>]) -> VecDeque<Connection> {
    line_up(server, "kv_lock_waiters", requests)
}

#[track_caller]
pub fn next_gets(line: &mut VecDeque<Connection>, answer: &str) {
    line.pop_front().unwrap().answer().unwrap().meets(answer);
}

#[test]
fn waiters_are_served_in_order_for_one_write_each() {
    for server in both_servers(&[]) {
        server.play(&format!("{LOCK} => 201"));
        let requests: Vec<_> = (0..20).map(|n| format!("{LOCK} | ={n}")).collect();
        let mut line = wait_for_lock(&server, &requests);
        for n in 0..20 {
            server.play("DELETE /v1/keys/lock => 204");
            next_gets(&mut line, &format!("201 | ETag: \"{}\"", 3 + 2 * n));
            server.play(&format!("GET /v1/keys/lock => 200 | ={n}"));
        }
        assert_eq!(server.metric("kv_batch_writes_sum"), 41.0);
    }
}

#[test]
fn only_a_small_write_that_creates_may_wait() {
    transcript(
        r#"
        PUT /v1/keys/a?wait=1s                                    => 400 invalid-request | ~If-None-Match: *
        PUT /v1/keys/a?wait=1s | If-None-Match: "1"               => 400 invalid-request
        PUT /v1/keys/a?wait=1s | If-None-Match: * | If-Match: *   => 400 invalid-request
        PUT /v1/keys/a?wait=11m | If-None-Match: *                => 400 invalid-request | ~10m
        PUT /v1/keys/a?wait=25h&lease=1 | If-None-Match: *        => 400 invalid-request | ~24h
        PUT /v1/keys/a?wait=24h&lease=1 | If-None-Match: *        => 404 lease-not-found
        DELETE /v1/keys/a?wait=1s                                 => 400 invalid-request
        POST /v1/keys/a/?wait=1s                                  => 400 invalid-request
        PUT /v1/keys/a?wait=0 | If-None-Match: *                  => 201 | ETag: "1"
        PUT /v1/keys/a?wait=50ms | If-None-Match: *
            => 412 condition-failed | ETag: "1" | {"current_version":1}
        "#,
    );
}

#[test]
fn waiting_bodies_are_limited_and_leave_room_for_other_writes() {
    let server = Server::with(&["--queue-memory", "1MiB"]);
    server.play("PUT /v1/keys/lock => 201");
    let body = "x".repeat(64 << 10);
    let mut line = wait_for_lock(&server, &vec![format!("{LOCK} | ={body}"); 4]);
    server.play(&format!("{LOCK} | ={body}x => 413 too-large | ~64 KiB"));
    server.play(&format!("{LOCK} | =x => 503 overloaded | ~--queue-memory"));
    server.put_bytes("large", 2 << 20).is(201);
    server.play("DELETE /v1/keys/lock => 204");
    next_gets(&mut line, "201");
    drop(line);
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn a_waiter_that_hangs_up_or_loses_its_lease_passes_its_turn_on() {
    let server = Server::start();
    server.play("POST /v1/leases?ttl=1h => 201\nPOST /v1/leases?ttl=1h => 201");
    let [first, second] = [1, 2].map(|id| LOCK.replace('?', &format!("?lease={id}&")));
    server.play(&format!("{first} => 201"));
    let mut line = wait_for_lock(&server, &[LOCK, &second, &format!("{LOCK} | =last"), &second]);
    drop(line.pop_front());
    server.await_metric("kv_lock_waiters", 3);
    server.play("DELETE /v1/leases/2 => 204");
    line.pop_back().unwrap().answer().unwrap().meets("404 lease-not-found");
    next_gets(&mut line, "404 lease-not-found");
    server.play("DELETE /v1/leases/1 => 204");
    next_gets(&mut line, "201");
    server.play("GET /v1/keys/lock => 200 | =last");
}

#[test]
fn a_lock_that_expires_goes_to_the_next() {
    Server::start().play(&format!("PUT /v1/keys/lock?ttl=200ms => 201\n{LOCK} => 201"));
}

#[test]
fn waiting_writes_leave_when_their_grant_goes_or_the_server_stops() {
    let grants = "secret-ada write\nsecret-bob write\nsecret-admin admin";
    let mut server = Launch::new("kvgroup").tokens(grants).start();
    play_as(&server, "admin", "PUT /v1/keys/lock => 201");
    let [mut ada, mut bob] = ["ada", "bob"].map(|who| {
        let begin = |it| server.ask(&format!("{it} | Authorization: Bearer secret-{who}")).begin();
        VecDeque::from([LOCK, "POST /v1/claim?prefix=jobs/&wait=10m"].map(begin))
    });
    let metrics = server.ask("GET /metrics | Authorization: Bearer secret-admin");
    eventually("all four wait", || metrics.send().text().matches("_waiters 2\n").count() == 2);
    reload(&server, "secret-ada read\nsecret-bob write", "tokens reloaded");
    next_gets(&mut ada, "403 forbidden");
    next_gets(&mut ada, "403 forbidden");
    assert!(server.stop().success());
    next_gets(&mut bob, r#"503 store-unavailable | {"outcome":"not-applied"}"#);
    next_gets(&mut bob, r#"200 | {"keys":[]}"#);
}

#[test]
fn a_retry_never_waits_behind_its_own_lock() {
    let server = Server::start();
    let mine = format!("{LOCK} | Idempotency-Key: mine");
    server.play("PUT /v1/keys/lock => 201");
    let mut line = wait_for_lock(&server, &[&mine, LOCK]);
    // This one comes while its first attempt still waits.
    let mut early = server.ask(&mine).begin();
    server.play("GET /v1/keys/lock => 200\nDELETE /v1/keys/lock => 204");
    next_gets(&mut line, r#"201 | ETag: "3" | no Idempotency-Replayed"#);
    let replayed = r#"201 | ETag: "3" | Idempotency-Replayed: true"#;
    early.answer().unwrap().meets(replayed);
    server.ask(&mine.replace("10m", "9m")).send().meets(replayed);
}

#[cfg(target_os = "linux")]
#[test]
fn a_waiter_that_is_overtaken_stays_first() {
    // This server takes one write for each sync, so the waiter's cannot slip into the held one.
    let server = crate::batches::faulty("kvd", &[]);
    server.play("PUT /v1/keys/lock => 201");
    let mut line = wait_for_lock(&server, &[LOCK, LOCK]);
    let _writes =
        crate::batches::hold_sync(&server, &["DELETE /v1/keys/lock", "PUT /v1/keys/lock"]);
    server.disk().release_one();
    server.disk().wait_until_held();
    // The head has seen the key absent, and its write is now behind the one that takes it.
    server.await_metric("kv_queue_depth", 1);
    server.disk().release();
    eventually("the other write holds the lock", || server.version() == 3);
    server.play("DELETE /v1/keys/lock => 204");
    next_gets(&mut line, r#"201 | ETag: "5""#);
    assert!(line[0].is_silent());
}

#[test]
fn a_retry_does_not_grow_too_old_while_it_waits() {
    let claim = "POST /v1/claim?prefix=q/&wait=10m";
    for (request, release, answer) in [
        (LOCK, "DELETE /v1/keys/lock => 204", "201"),
        (claim, "PUT /v1/keys/q/a => 201", "200 | ~q/a"),
    ] {
        for waits_behind_first_attempt in [false, true] {
            let server = Server::with(&["--idempotency-memory", "2KiB"]);
            server.play("PUT /v1/keys/lock => 201");
            let request = format!("{request} | Idempotency-Key: k");
            let first = waits_behind_first_attempt.then(|| begin_retry(&server, &request));
            let mut retry = begin_retry(&server, &format!("{request} | Idempotency-Age: 1s"));
            for n in 0..30 {
                server.play(&format!("PUT /v1/keys/{n} | Idempotency-Key: {n} => 201"));
            }
            drop(first);
            server.await_metric("kv_connections", 2);
            server.play(release);
            retry.answer().unwrap().meets(answer);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn overload_sheds_a_write_that_has_not_had_to_wait() {
    let server = crate::batches::faulty("kvd", &["--queue", "1"]);
    server.play("PUT /v1/keys/lock => 201");
    let mut line = wait_for_lock(&server, &[LOCK]);
    let _writes = crate::batches::hold_sync(&server, &["DELETE /v1/keys/lock", "PUT /v1/keys/a"]);
    server.play("PUT /v1/keys/free?wait=10m | If-None-Match: * => 503 overloaded");
    server.disk().release();
    next_gets(&mut line, "201");
}
