//! What clients see while a sync is running, and when it fails.

use crate::events::Events;
use crate::expiry::{deadline_of, outlast};
use crate::harness::{Connection, Launch, Server, eventually};

pub fn faulty(program: &'static str, flags: &[&str]) -> Server {
    Launch::new(program).flags(flags).faulty_disk().start()
}

/// Holds the first write in its sync, and queues the others in order, to form the next batch.
pub fn hold_sync(server: &Server, writes: &[&str]) -> Vec<Connection> {
    server.disk().hold();
    let begin = |(write, depth): (&&str, u32)| {
        let connection = server.ask(write).begin();
        server.disk().wait_until_held();
        server.await_metric("kv_queue_depth", depth);
        connection
    };
    writes.iter().zip(0..).map(begin).collect()
}

#[track_caller]
fn expect(clients: Vec<Connection>, answers: &[&str]) {
    assert_eq!(clients.len(), answers.len());
    for (mut client, answer) in clients.into_iter().zip(answers) {
        client.answer().unwrap().meets(answer);
    }
}

#[test]
fn nothing_shows_a_write_before_its_sync_ends() {
    for program in ["kvgroup", "kvd"] {
        let server = faulty(program, &[]);
        server.play("PUT /v1/keys/a | =old => 201");
        let mut events = Events::open(server.request("GET /v1/watch"));
        events.expect(r#"progress {"version":1}"#);
        let waiting = server.ask("GET /v1/keys/a?wait=10m | If-None-Match: 1").begin();

        let mut clients = hold_sync(&server, &["PUT /v1/keys/a | =new"]);
        clients.push(waiting);
        server.play(
            r#"
            GET /v1/keys/a             => 200 | =old
            GET /v1/keys?values=true   => 200 | ~"value":"old"
            GET /v1/keys/a?at=2        => 400 invalid-request
            GET /healthz               => 200 | ~"last_sequence":1
            POST /v1/txn | {"checks":[{"key":"a","version":1}],"ops":[{"op":"get","key":"a"}]}
                => 200 | ~"value":"old"
            "#,
        );
        assert!(clients.iter_mut().all(Connection::is_silent) && events.connection.is_silent());

        server.disk().release();
        expect(clients, &["204", "200 | =new"]);
        events.expect(r#"change {"version":2,"changes":[{"type":"put","key":"a","value":"new"}]}"#);
    }
}

#[test]
fn a_batch_shares_a_sync_and_all_of_its_answers_wait_for_that() {
    let server = faulty("kvgroup", &[]);
    let mut clients = hold_sync(
        &server,
        &[
            "PUT /v1/keys/first",
            "PUT /v1/keys/k | Idempotency-Key: i | =v",
            "PUT /v1/keys/k | Idempotency-Key: i | =v",
            "PUT /v1/keys/k | Idempotency-Key: i | =other",
            "PUT /v1/keys/k | If-None-Match: *",
            r#"POST /v1/txn | {"ops":[{"op":"get","key":"k"},{"op":"delete","key":"absent"}]}"#,
            "PUT /v1/keys/k | If-Match: 2",
        ],
    );
    server.disk().release_one();
    clients.remove(0).answer().unwrap().is(201);
    server.disk().wait_until_held();
    server.await_metric("kv_queue_depth", 0);
    assert!(clients.iter_mut().all(Connection::is_silent));

    server.disk().release();
    expect(
        clients,
        &[
            r#"201 | ETag: "2" | no Idempotency-Replayed"#,
            r#"201 | ETag: "2" | Idempotency-Replayed: true"#,
            "422 idempotency-mismatch",
            r#"412 condition-failed | ETag: "2""#,
            r#"200 | ~"value":"v""#,
            r#"204 | ETag: "3""#,
        ],
    );
    assert_eq!(server.status()["syncs"], 2);
}

#[test]
fn batch_caps_the_writes_of_a_sync_and_kvd_syncs_each() {
    for (program, syncs) in [("kvgroup", 3), ("kvd", 5)] {
        let server = faulty(program, &["--batch", "2"]);
        let clients = hold_sync(&server, &["PUT /v1/keys/a"; 5]);
        server.disk().release();
        expect(clients, &["201", "204", "204", "204", "204"]);
        assert_eq!([&server.status()["writes"], &server.status()["syncs"]], [5, syncs]);
    }
}

#[test]
fn a_failed_sync_fails_all_that_leaned_on_it_and_ends_writing() {
    let mut server = faulty("kvgroup", &[]);
    let create = "PUT /v1/keys/k | If-None-Match: *";
    let clients = hold_sync(&server, &["PUT /v1/keys/first", create, create]);
    server.disk().fail_syncs(true);
    server.disk().release();
    let unknown = r#"503 store-unavailable | {"outcome":"unknown"}"#;
    expect(clients, &["201", unknown, "503 store-unavailable"]);

    server.disk().fail_syncs(false);
    server.play(
        r#"
        PUT /v1/keys/later   => 503 store-unavailable | {"outcome":"not-applied"}
        POST /v1/compact     => 503 store-unavailable
        GET /v1/keys/first   => 200
        GET /v1/keys/k       => 404 key-not-found
        GET /healthz         => 503 | {"status":"failed","keys":1,"last_sequence":1,"detail":"*"}
        "#,
    );
    server.restart();
    server.play("PUT /v1/keys/later => 201");
}

#[test]
fn no_write_follows_a_short_one() {
    let mut server = faulty("kvgroup", &[]);
    server.play("PUT /v1/keys/a => 201");
    server.disk().write_short(true);
    server.put_bytes("b", 1000).meets(r#"503 store-unavailable | {"outcome":"unknown"}"#);
    server.disk().write_short(false);
    server.play(r#"PUT /v1/keys/c => 503 store-unavailable | {"outcome":"not-applied"}"#);
    assert!(server.stop().success());
    server.restart();
    server.play("GET /v1/keys/a => 200\nPUT /v1/keys/b => 201\nPUT /v1/keys/c => 201");
}

#[test]
fn a_queued_write_whose_client_has_gone_is_dropped() {
    let server = faulty("kvgroup", &[]);
    let mut clients =
        hold_sync(&server, &["PUT /v1/keys/a", "PUT /v1/keys/gone", "PUT /v1/keys/b"]);
    drop(clients.remove(1));
    // The two that stay, and the one that asks.
    server.await_metric("kv_connections", 3);
    server.disk().release();
    expect(clients, &["201", r#"201 | ETag: "2""#]);
    server.play("GET /v1/keys/gone => 404 key-not-found");
    assert_eq!(server.metric("kv_abandoned_writes_total"), 1.0);
}

#[test]
fn a_full_queue_sheds_and_recovers() {
    let server = faulty("kvgroup", &["--queue", "2"]);
    let clients = hold_sync(&server, &["PUT /v1/keys/a"; 3]);
    server.play(r#"PUT /v1/keys/b => 503 overloaded | Retry-After: 1 | {"outcome":"not-applied"}"#);
    server.disk().release();
    expect(clients, &["201", "204", "204"]);
    server.play("PUT /v1/keys/b => 201");
    assert_eq!(server.metric("kv_shed_writes_total"), 1.0);
}

#[test]
fn a_queue_that_stands_still_sheds_long_before_it_is_full() {
    let server = faulty("kvgroup", &[]);
    let mut clients = hold_sync(&server, &["PUT /v1/keys/a"; 2]);
    eventually("a write is shed", || {
        clients.push(server.request("PUT /v1/keys/a").begin());
        server.metric("kv_shed_writes_total") > 0.0
    });
    assert!(clients.len() < 500);
    server.disk().release();
    clients[1].answer().unwrap().is(204);
    eventually("writes are taken again", || server.put_bytes("b", 0).status == 201);
}

#[test]
fn a_key_renewed_at_the_last_moment_never_vanishes() {
    let server = faulty("kvgroup", &[]);
    server.play("PUT /v1/keys/lock?ttl=1s => 201");
    let deadline = deadline_of(&server, "lock");
    let renew = r#"POST /v1/txn | {"ops":[{"op":"touch","key":"lock","ttl":"1h"}]}"#;
    let clients = hold_sync(&server, &[renew]);
    outlast(deadline);
    server.play(r#"GET /v1/keys/lock => 200 | ETag: "1""#);
    server.disk().release();
    expect(clients, &["200"]);
    server.play(r#"GET /v1/keys/lock => 200 | ETag: "2""#);
}

#[test]
fn a_key_that_expires_while_writes_are_queued_is_swept_before_them() {
    let server = faulty("kvgroup", &[]);
    server.play("PUT /v1/keys/a?ttl=1s => 201");
    let deadline = deadline_of(&server, "a");
    let writes =
        ["PUT /v1/keys/b", "PUT /v1/keys/a | If-Match: 1", "PUT /v1/keys/a | If-None-Match: *"];
    let clients = hold_sync(&server, &writes);
    outlast(deadline);
    server.disk().release();
    expect(
        clients,
        &["201", r#"412 condition-failed | {"current_version":null}"#, r#"201 | ETag: "4""#],
    );
}
