use serde_json::json;

use crate::harness::{Launch, Server};
use crate::locks::{begin_retry, line_up, next_gets};
use crate::tokens::play_as;
use crate::transcript::transcript;

const WAIT: &str = "POST /v1/claim?prefix=q/&for=1h&wait=10m";

#[test]
fn a_push_names_its_key_by_version_and_op() {
    transcript(
        r#"
        POST /v1/keys/jobs/ | =one => 201 | ETag: "1"
            | Location: /v1/keys/jobs/0000000000000001-000 | {"key":"jobs/0000000000000001-000"}
        POST /v1/txn | {"ops":[{"op":"put","key":"jobs/0000000000000002-001","value":"kept"},
            {"op":"push","prefix":"jobs/","value":"two"}, {"op":"push","prefix":"x","value":""}]}
            => 200 | {"version":2,"results":[{"created":true},
                {"key":"jobs/0000000000000002-001_0000000000000002-001"},{"key":"x0000000000000002-002"}]}
        GET /v1/keys/jobs/0000000000000002-001 => 200 | =kept
        POST /v1/keys/a%20%3F%2F?ttl=1h | Idempotency-Key: k => 201 | Location: /v1/keys/a%20%3F/0000000000000003-000
        POST /v1/keys/a%20%3F%2F?ttl=1h | Idempotency-Key: k => 201 | ETag: "3" | Idempotency-Replayed: true
        GET /v1/keys?limit=1 => 200 | ~"expires_at"
        POST /v1/keys/jobs                     => 405 method-not-allowed | ~ends in /
        POST /v1/keys/                         => 405 method-not-allowed
        PATCH /v1/keys/jobs/   => 405 method-not-allowed | Allow: GET, HEAD, PUT, DELETE, POST
        POST /v1/keys/jobs/ | If-None-Match: * => 400 invalid-header
        POST /v1/txn | {"ops":[{"op":"push","prefix":"","value":""}]} => 400 invalid-request
        "#,
    );
    let prefix = "x".repeat(1010);
    Server::start().play(&format!("POST /v1/keys/{prefix}/ => 400 invalid-key | ~1024"));
}

#[test]
fn a_push_goes_behind_the_jobs_of_another_store_however_often_they_have_moved() {
    transcript(
        r#"
        PUT /v1/keys/q/0000000000000900-007                       => 201
        PUT /v1/keys/q/9-named-by-hand                            => 201
        POST /v1/keys/q/ => 201 | {"key":"q/0000000000000900-007_0000000000000003-000"}
        DELETE /v1/keys/q/0000000000000900-007                    => 204
        POST /v1/keys/q/ => 201 | {"key":"q/0000000000000900-007_0000000000000005-000"}
        PUT /v1/keys/q/0000000000000900-007_0000000000000800-000  => 201
        POST /v1/keys/q/
            => 201 | {"key":"q/0000000000000900-007_0000000000000800-000_0000000000000007-000"}
        POST /v1/txn | {"ops":[{"op":"delete_prefix","prefix":"q/0"},
            {"op":"push","prefix":"q/","value":""}]} => 200 | ~"q/0000000000000008-001"
        "#,
    );
}

#[test]
fn a_claim_takes_the_first_free_jobs_and_a_stale_one_changes_nothing() {
    transcript(
        r#"
        POST /v1/claim?prefix=q/ => 200 | {"keys":[]}
        PUT /v1/keys/q/b | =two  => 201
        PUT /v1/keys/q/a | =one  => 201
        PUT /v1/keys/q/c         => 201
        POST /v1/claim?prefix=q/&for=1h => 200 | {"keys":[
            {"key":"q/a","version":4,"size":3,"value":"one","attempts":1,"claimed_until":"*"}]}
        GET /v1/keys?claimed=true => 200 | {"next_after":null,"version":4,"keys":[
            {"key":"q/a","version":4,"size":3,"attempts":1,"claimed_until":"*","time":"*"}]}
        POST /v1/claim?key=q/a&for=2h | If-Match: "4" => 200 | ~"version":5, | ~"attempts":1,
        POST /v1/claim?key=q/a&for=0 | If-Match: "5"  => 200 | {"keys":[
            {"key":"q/a","version":6,"size":3,"value":"one","attempts":1}]}
        POST /v1/claim?prefix=q/&limit=2&for=1h => 200 | {"keys":[
            {"key":"q/a","version":7,"size":3,"value":"one","attempts":2,"claimed_until":"*"},
            {"key":"q/b","version":7,"size":3,"value":"two","attempts":1,"claimed_until":"*"}]}
        POST /v1/claim?key=q/a&for=0 | If-Match: "5" => 412 condition-failed | ETag: "7"
            | {"current_version":7} | ~"detail":"this claim is stale
        DELETE /v1/keys/q/a | If-Match: "5"          => 412 condition-failed
        DELETE /v1/keys/q/a | If-Match: "7"          => 204
        POST /v1/claim?key=q/a&for=1h | If-Match: "7" => 404 key-not-found
        PUT /v1/keys/q/b                             => 204 | ETag: "9"
        GET /v1/keys?prefix=q/b => 200 | ~{"key":"q/b","version":9,"size":0,"time":
        "#,
    );
}

#[test]
fn a_doubtful_claim_is_refused() {
    transcript(
        r#"
        PUT /v1/keys/q/a                                => 201
        POST /v1/claim                                  => 400 invalid-request | ~prefix
        POST /v1/claim?prefix=                          => 400 invalid-request | ~empty prefix
        POST /v1/claim?prefix=q                         => 400 invalid-request | ~such as q/
        POST /v1/claim?prefix=q/%C3%A9                  => 400 invalid-request | ~letter or digit
        POST /v1/claim?prefix=q/0                       => 400 invalid-request
        POST /v1/claim?prefix=q:                        => 200 | {"keys":[]}
        POST /v1/claim?prefix=q/&key=q/a                => 400 invalid-request
        POST /v1/claim?prefix=q/&for=0                  => 400 invalid-request | ~above zero
        POST /v1/claim?prefix=q/&for=101y               => 400 invalid-request | ~100 years
        POST /v1/claim?prefix=q/&for=soon               => 400 invalid-request | ~for:
        POST /v1/claim?prefix=q/&wait=11m               => 400 invalid-request | ~10m
        POST /v1/claim?prefix=q/ | =for=5m              => 400 invalid-request | ~no body
        POST /v1/claim?prefix=q/ | If-Match: 1          => 400 invalid-header
        POST /v1/claim?key=q/a&for=1m                   => 400 invalid-header | ~If-Match
        POST /v1/claim?key=q/a&for=1m | If-Match: *     => 400 invalid-header | ~version
        POST /v1/claim?key=q/a | If-Match: 1            => 400 invalid-request | ~pass for
        POST /v1/claim?key=q/a&for=1&wait=1 | If-Match: 1 => 400 invalid-request
        GET /v1/keys?claimed=true&at=1                  => 400 invalid-request
        POST /v1/claim?prefix=none/&wait=50ms           => 200 | {"keys":[]}
        GET /v1/status                                  => 200 | ~{"version":1, | ~"syncs":1,
        "#,
    );
}

#[test]
fn a_claim_and_a_push_need_a_grant_to_write() {
    let server = Launch::new("kvgroup").tokens("secret-a write q/\nsecret-a read").start();
    let script = r#"
        POST /v1/keys/q/                          => 201
        POST /v1/claim?prefix=q/                  => 200
        POST /v1/keys/r/                          => 403 forbidden
        POST /v1/claim?prefix=q                   => 403 forbidden
        POST /v1/claim?prefix=q/a/&max_attempts=1&dead=q/b/  => 200
        POST /v1/claim?prefix=q/a/&max_attempts=1&dead=r/    => 403 forbidden
        POST /v1/claim?key=r&for=0 | If-Match: 1  => 403 forbidden
        POST /v1/claim?key=q/a&prefix=r           => 400 invalid-request
        POST /v1/txn | {"ops":[{"op":"push","prefix":"q","value":""}]} => 403 forbidden"#;
    play_as(&server, "a", script);
}

#[test]
fn a_retried_claim_gets_what_is_left_of_its_jobs() {
    let mut server = Server::start();
    let claim = "POST /v1/claim?prefix=q/&limit=2&for=1h | Idempotency-Key: k";
    server.play(&format!(r#"{claim} => 200 | {{"keys":[]}}"#));
    server.put_bytes("q/a", 1).is(201);
    server.put_bytes("q/b", 100_000).is(201);
    let first = server.ask(claim).send().is(200).json();
    server.restart();
    server.play("DELETE /v1/keys/q/a => 204\nPUT /v1/keys/q/c => 201");
    let second = server.ask(claim).send();
    second.meets("200 | Idempotency-Replayed: true");
    assert_eq!(second.json(), json!({"keys": [first["keys"][1]]}));
    assert_eq!(second.json()["keys"][0]["value"], "x".repeat(100_000));
    server.play("DELETE /v1/keys/q/b => 204");
    server.play(&format!(r#"{} => 200 | {{"keys":[]}}"#, claim.replace("1h", "1h&wait=10m")));
}

#[test]
fn a_retry_gets_the_job_that_its_first_attempt_was_still_waiting_for() {
    let server = Server::start();
    let mine = format!("{WAIT} | Idempotency-Key: mine");
    let mut line = line_up(&server, "kv_claim_waiters", &[&mine, WAIT]);
    line.insert(1, begin_retry(&server, &mine));
    server.play("POST /v1/keys/q/ | =job => 201");
    next_gets(&mut line, "200 | ~job | no Idempotency-Replayed");
    next_gets(&mut line, "200 | ~job | Idempotency-Replayed: true");
    assert!(line[0].is_silent());
}

#[test]
fn waiters_keep_their_places_while_there_is_no_room_for_an_answer() {
    let server = Server::with(&["--queue-memory", "1MiB"]);
    let mut line = line_up(&server, "kv_claim_waiters", &[WAIT; 2]);
    server.put_bytes("big", 8 << 20).is(201);
    let mut stalled = server.request("GET /v1/keys/big").begin();
    stalled.head().unwrap().is(200);
    server.put_bytes("q/a", 100_000).is(201);
    server.play("POST /v1/claim?prefix=q/ => 503 overloaded\nPUT /v1/keys/other => 201");
    drop(stalled);
    next_gets(&mut line, "200 | ~q/a");
    server.put_bytes("q/b", 100_000).is(201);
    next_gets(&mut line, "200 | ~q/b");
}

#[test]
fn one_job_wakes_one_waiter_in_order() {
    let server = Server::start();
    let mut line = line_up(&server, "kv_claim_waiters", &[WAIT; 10]);
    drop(line.pop_front());
    server.await_metric("kv_claim_waiters", 9);
    let writes = server.metric("kv_batch_writes_sum");
    for n in 0..9 {
        server.play(&format!("POST /v1/keys/q/ | =job {n} => 201"));
        next_gets(&mut line, &format!("200 | ~job {n}"));
    }
    assert_eq!(server.metric("kv_batch_writes_sum"), writes + 18.0);
}

#[test]
fn a_claim_that_lapses_goes_to_a_waiter() {
    Server::start().play(&format!(
        r#"PUT /v1/keys/q/a                    => 201
           POST /v1/claim?prefix=q/&for=200ms  => 200 | ~"attempts":1
           {WAIT}                              => 200 | ~"attempts":2"#
    ));
}

#[cfg(target_os = "linux")]
#[test]
fn a_burst_of_jobs_wakes_its_waiters_without_a_sync_between_them() {
    // This server takes one write from its queue for each sync, so the rest can be counted there.
    let server = crate::batches::faulty("kvd", &[]);
    let mut line = line_up(&server, "kv_claim_waiters", &[WAIT; 12]);
    let pushes = json!({"ops": vec![json!({"op": "push", "prefix": "q/", "value": ""}); 10]});
    let _push = crate::batches::hold_sync(&server, &[&format!("POST /v1/txn | {pushes}")]);
    server.disk().release_one();
    server.disk().wait_until_held();
    server.await_metric("kv_queue_depth", 9);
    server.disk().release();
    (0..10).for_each(|_| next_gets(&mut line, r#"200 | ~"attempts":1"#));
    server.await_metric("kv_claim_waiters", 2);
}

#[test]
fn a_delayed_job_is_passed_over_until_it_is_due_and_that_costs_no_attempt() {
    let mut server = Server::start();
    server.play(
        r#"
        POST /v1/keys/q/?delay=1h | =later => 201
        POST /v1/txn | {"ops":[{"op":"push","prefix":"q/","value":"later","delay":3600},
            {"op":"push","prefix":"q/","value":"now","delay":"0s"}]} => 200
        POST /v1/keys/q/?delay=-1         => 400 invalid-request | ~delay
        POST /v1/keys/q/?delay=101y       => 400 invalid-request | ~delay
        POST /v1/keys/q/?delay=1h&ttl=1h  => 400 invalid-request | ~expire before
        PUT /v1/keys/q/a?delay=1h         => 400 invalid-request
        POST /v1/txn | {"ops":[{"op":"put","key":"q/a","value":"","delay":1}]} => 400 invalid-request | ~no delay
        "#,
    );
    server.restart();
    server.play(
        r#"
        POST /v1/claim?prefix=q/&for=1h => 200 | ~"value":"now"
        POST /v1/claim?prefix=q/        => 200 | {"keys":[]}
        POST /v1/keys/q/?delay=200ms | =soon => 201
        POST /v1/claim?prefix=q/&wait=10m    => 200 | ~"value":"soon" | ~"attempts":1
        "#,
    );
}

#[test]
fn a_job_that_has_had_its_attempts_becomes_a_dead_letter_and_overwrites_nothing() {
    let mut server = Server::start();
    let claim = "POST /v1/claim?prefix=q/&for=1h&max_attempts=1&dead=dead/";
    server.play(&format!(
        r#"
        PUT /v1/keys/q/a?ttl=1h | =poison => 201
        PUT /v1/keys/q/b | =fine          => 201
        PUT /v1/keys/dead/a | =earlier    => 201
        {claim} => 200 | ~"key":"q/a" | ~"dead":0
        POST /v1/claim?key=q/a&for=0 | If-Match: 4 => 200
        {claim} | Idempotency-Key: k => 200 | ~"key":"q/b" | ~"dead":1
        "#
    ));
    server.restart();
    server.play(&format!(
        r#"
        {claim} | Idempotency-Key: k => 200 | Idempotency-Replayed: true | ~"dead":1
        GET /v1/keys/q/a                      => 404 key-not-found
        GET /v1/keys/dead/a                   => 200 | =earlier
        GET /v1/keys/dead/a_0000000000000006  => 200 | =poison
        GET /v1/keys?prefix=dead/a_           => 200 | ~"expires_at"
        POST /v1/claim?key=q/b&for=100ms | If-Match: 6 => 200
        {claim}&wait=10m => 200 | {{"keys":[],"dead":1}}
        {claim}          => 200 | {{"keys":[],"dead":0}}
        POST /v1/claim?prefix=q/&max_attempts=1                => 400 invalid-request | ~both
        POST /v1/claim?prefix=q/&dead=d/                       => 400 invalid-request | ~both
        POST /v1/claim?prefix=q/&max_attempts=0&dead=d/        => 400 invalid-request | ~from 1
        POST /v1/claim?prefix=q/&max_attempts=1&dead=q/dead/   => 400 invalid-request | ~overlaps
        POST /v1/claim?prefix=q/&max_attempts=1&dead=          => 400 invalid-request | ~overlaps
        POST /v1/claim?key=q/b&for=0&dead=d/ | If-Match: 6     => 400 invalid-request | ~with prefix
        "#
    ));
}
