use std::time::{Duration, Instant};

use serde_json::json;

use crate::events::Events;
use crate::harness::{Launch, Server, eventually};
use crate::tokens::{play_as, reload};
use crate::transcript::transcript;

fn remaining_ms(server: &Server, lease: u64) -> u64 {
    let answer = server.request(&format!("GET /v1/leases/{lease}")).send().is(200);
    answer.json()["remaining_ms"].as_u64().unwrap()
}

#[test]
fn a_lease_holds_its_keys_and_takes_them_along_under_one_version() {
    transcript(
        r#"
        POST /v1/leases?ttl=1h       => 201 | {"id":1,"ttl_ms":3600000} | Location: /v1/leases/1
        PUT /v1/keys/a?lease=1 | =up => 201 | ETag: "2"
        POST /v1/txn | {"ops":[{"op":"put","key":"b","value":"1","lease":1},
            {"op":"put","key":"plain","value":"","lease":1},
            {"op":"put","key":"touched","value":"","lease":1},
            {"op":"add","key":"b","by":1}, {"op":"touch","key":"touched","ttl":null}]} => 200
        PUT /v1/keys/plain           => 204
        POST /v1/leases/1/renew      => 200 | {"id":1,"ttl_ms":3600000}
        GET /v1/keys/a               => 200 | Lease: 1 | ETag: "2" | no Expires-At
        GET /v1/keys/plain           => 200 | no Lease
        GET /v1/keys?prefix=b        => 200 | ~{"key":"b","version":3,"size":1,"lease":1,"time":
        GET /v1/leases/1 => 200 | {"id":1,"ttl_ms":3600000,"remaining_ms":"*","keys":2}
        GET /v1/status               => 200 | ~"leases":1 | ~{"version":4,
        GET /metrics                 => 200 | ~kv_leases 1
        DELETE /v1/leases/1          => 204
        GET /v1/keys => 200 | {"keys":[{"key":"plain","version":4,"size":0,"time":"*"},
            {"key":"touched","version":3,"size":0,"time":"*"}],"next_after":null,"version":5}
        "#,
    );
}

#[test]
fn a_revocation_spares_a_lease_with_more_keys_than_expected() {
    transcript(
        r#"
        POST /v1/leases?ttl=1h         => 201
        PUT /v1/keys/a?lease=1         => 201
        DELETE /v1/leases/1?max_keys=0 => 409 operation-failed | ~number of keys is 1
        DELETE /v1/leases/1?max_keys=  => 400 invalid-request | ~max_keys must be
        GET /v1/keys/a                 => 200
        DELETE /v1/leases/1?max_keys=1 => 204
        GET /v1/keys/a                 => 404 key-not-found
        "#,
    );
}

#[test]
fn a_bad_lease_is_named_and_changes_nothing() {
    transcript(
        r#"
        POST /v1/leases?ttl=1h             => 201
        POST /v1/leases                    => 400 invalid-request | ~at least 1s | ~?ttl=
        POST /v1/leases?ttl=999ms          => 400 invalid-request | ~at least 1s
        POST /v1/leases?ttl=1h | =ttl=5s   => 400 invalid-request | ~no body
        POST /v1/leases?ttl=1h | If-Match: 1 => 400 invalid-header
        PUT /v1/keys/a?lease=1&ttl=5s      => 400 invalid-request | ~one of them
        PUT /v1/keys/a?lease=              => 400 invalid-request | ~lease must be
        PUT /v1/keys/a?lease=2             => 404 lease-not-found | ~lease 2
        POST /v1/keys/a/?lease=2           => 404 lease-not-found
        POST /v1/leases/2/renew            => 404 lease-not-found
        GET /v1/leases/2                   => 404 lease-not-found
        DELETE /v1/leases/2                => 404 lease-not-found
        GET /v1/leases/one                 => 400 invalid-request
        POST /v1/txn | {"ops":[{"op":"put","key":"a","value":"","lease":1},
            {"op":"put","key":"b","value":"","lease":2}]} => 409 lease-not-found | {"op":1}
        POST /v1/txn | {"ops":[{"op":"put","key":"a","value":"","lease":1,"ttl":5}]}
            => 400 invalid-request | ~ops[0]
        POST /v1/txn | {"ops":[{"op":"add","key":"a","by":1,"lease":1}]}
            => 400 invalid-request | ~takes no lease
        GET /v1/keys => 200 | {"keys":[],"next_after":null,"version":1}
        "#,
    );
}

#[test]
fn a_lease_is_full_at_ten_thousand_keys() {
    let server = Server::start();
    server.play("POST /v1/leases?ttl=1h => 201");
    server.fill("k", 10_000, r#","lease":1"#);
    server.play(
        "PUT /v1/keys/more?lease=1    => 409 operation-failed | ~10,000
         PUT /v1/keys/k000000?lease=1 => 204",
    );
}

#[test]
fn a_retry_gets_its_answer_after_the_lease_has_ended() {
    let script = r#"
        POST /v1/leases?ttl=1h | Idempotency-Key: grant => 201 | ~"id":1,
        PUT /v1/keys/a?lease=1 | Idempotency-Key: put   => 201 | ETag: "2"
        POST /v1/txn | Idempotency-Key: txn | {"ops":[{"op":"put","key":"b","value":"","lease":1}]}
            => 200 | {"version":3,"results":[{"created":true}]}
        DELETE /v1/leases/1 | Idempotency-Key: revoke   => 204
        GET /v1/keys => 200 | {"keys":[],"next_after":null,"version":4}
        PUT /v1/keys/a?lease=1 | Idempotency-Key: new   => 404 lease-not-found
        PUT /v1/keys/b?lease=1 | Idempotency-Key: put   => 422 idempotency-mismatch
    "#;
    let server = Server::start();
    server.play(script);
    server.play(script);
}

#[test]
fn watchers_hear_no_renewal_and_one_expiry() {
    let server = Server::start();
    let mut events = Events::open(server.request("GET /v1/watch"));
    events.expect(r#"progress {"version":0}"#);
    server.play(
        r#"POST /v1/leases?ttl=3s => 201
           POST /v1/txn | {"ops":[{"op":"put","key":"a","value":"","lease":1},
               {"op":"put","key":"b","value":"","lease":1}]} => 200
           POST /v1/leases/1/renew => 200"#,
    );
    let put = |key| json!({"type": "put", "key": key, "value": "", "lease": 1});
    events.expect(&format!("change {}", json!({"version": 2, "changes": [put("a"), put("b")]})));
    events.expect(
        r#"change {"version":3,"changes":[{"type":"expire","key":"a"},{"type":"expire","key":"b"}]}"#,
    );
    server.play("POST /v1/leases/1/renew => 404 lease-not-found");
}

#[cfg(target_os = "linux")]
#[test]
fn a_renewal_works_while_a_sync_is_stuck() {
    let server = crate::batches::faulty("kvgroup", &[]);
    server.play("POST /v1/leases?ttl=1h => 201");
    let _stuck = crate::batches::hold_sync(&server, &["PUT /v1/keys/a"]);
    eventually("some of its time has passed", || remaining_ms(&server, 1) < 3_599_500);
    let (files, before) = (server.files(), Instant::now());
    server.play("POST /v1/leases/1/renew => 200");
    assert_has_its_hour_since(&server, before);
    assert!(server.files() == files);
}

#[test]
fn a_restart_gives_a_lease_its_full_time() {
    let mut server = Server::start();
    server.play(
        "POST /v1/leases?ttl=1h => 201
         POST /v1/leases?ttl=1h => 201
         PUT /v1/keys/a?lease=1 => 201
         DELETE /v1/leases/2    => 204",
    );
    eventually("some of its time has passed", || remaining_ms(&server, 1) < 3_599_500);
    let before = Instant::now();
    server.restart();
    assert_has_its_hour_since(&server, before);
    server.play("GET /v1/keys/a => 200 | Lease: 1\nGET /v1/leases/2 => 404 lease-not-found");
}

#[track_caller]
fn assert_has_its_hour_since(server: &Server, start: Instant) {
    // Two more milliseconds, for rounding at both ends.
    let remaining = Duration::from_millis(remaining_ms(server, 1) + 2);
    assert!(remaining + start.elapsed() >= Duration::from_secs(3600), "{remaining:?}");
}

#[test]
fn only_its_owner_or_an_admin_sees_or_uses_a_lease() {
    let grants = "ada: secret-ada write\nsecret-bob write b/\nsecret-eve write\nsecret-admin admin";
    let mut server = Launch::new("kvgroup").tokens(grants).start();
    play_as(&server, "ada", "POST /v1/leases?ttl=1h => 201");
    play_as(&server, "bob", "POST /v1/leases?ttl=1h => 201\nPOST /v1/leases?ttl=1h => 201");
    server.restart();
    for id in [1, 2] {
        let script = format!(
            r#"GET /v1/leases/{id}          => 403 forbidden | ~another token
               POST /v1/leases/{id}/renew   => 403 forbidden | ~another token
               DELETE /v1/leases/{id}       => 403 forbidden | ~another token
               PUT /v1/keys/a?lease={id}    => 403 forbidden | ~another token
               POST /v1/keys/a/?lease={id}  => 403 forbidden | ~another token
               PUT /v1/keys/a?lease={id}&wait=1m | If-None-Match: * => 403 forbidden
               POST /v1/txn | {{"ops":[{{"op":"push","prefix":"a","value":"","lease":{id}}}]}}
                   => 403 forbidden | {{"op":0}}
               GET /v1/leases => 200 | {{"leases":[],"next_after":null}}
               GET /healthz   => 200 | ~"last_sequence":3"#
        );
        play_as(&server, "eve", &script);
    }
    let pages = r#"
        GET /v1/leases?limit=1 => 200 | {"next_after":2,
            "leases":[{"id":2,"ttl_ms":3600000,"remaining_ms":"*","keys":0}]}
        GET /v1/leases?limit=1&after=2 => 200 | ~"id":3 | ~"next_after":null"#;
    play_as(&server, "bob", pages);
    play_as(&server, "admin", r#"GET /v1/leases => 200 | ~"owner":"ada"},{"id":2 | ~"id":3"#);
    play_as(&server, "admin", "DELETE /v1/leases/3 => 204");
    assert!(!server.files().values().any(|file| file.windows(7).any(|it| it == b"secret-")));

    // A new token takes over by its name, and an old one keeps its leases when it gets a name.
    reload(&server, "ada: secret-new write\nbob: secret-bob write b/", "tokens reloaded");
    play_as(&server, "new", "POST /v1/leases/1/renew => 200");
    play_as(&server, "bob", "PUT /v1/keys/b/1?lease=2 => 201\nGET /v1/leases/1 => 403 forbidden");
}
