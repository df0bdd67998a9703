use crate::harness::{Launch, Server};
use crate::transcript::{both_servers, transcript};

#[test]
fn every_kind_of_write_is_replayed_also_after_a_crash_and_a_compaction() {
    let writes = [
        ("PUT /v1/keys/a | If-None-Match: * | =one", r#"201 | ETag: "1""#),
        ("PUT /v1/keys/a?ttl=1h | =two", r#"204 | ETag: "2""#),
        (
            r#"POST /v1/txn | {"ops":[{"op":"add","key":"n","by":1},{"op":"get","key":"a"}]}"#,
            r#"200 | {"version":3,"results":[{"value":"1"},
                {"key":"a","version":2,"size":3,"value":"two","expires_at":"*"}]}"#,
        ),
        (
            r#"POST /v1/txn | {"ops":[{"op":"delete","key":"later"}]}"#,
            r#"200 | {"version":3,"results":[{"deleted":0}]}"#,
        ),
        ("DELETE /v1/keys/a", "204"),
        ("PUT /v1/logs/l/entries/0", "201"),
        ("PUT /v1/logs/l/entries/1", "201"),
        ("DELETE /v1/logs/l/entries?below=1", r#"200 | {"deleted":1}"#),
    ];
    let send_all = |server: &Server, mark: &str| {
        for (n, (request, answer)) in writes.iter().enumerate() {
            server.play(&format!("{request} | Idempotency-Key: k{n} => {answer} | {mark}"));
        }
    };
    for mut server in both_servers(&[]) {
        send_all(&server, "no Idempotency-Replayed");
        server.play("PUT /v1/keys/later => 201");
        send_all(&server, "Idempotency-Replayed: true");
        server.restart();
        send_all(&server, "Idempotency-Replayed: true");
        server.play("POST /v1/compact => 200");
        server.restart();
        send_all(&server, "Idempotency-Replayed: true");
        server.play(r#"GET /healthz => 200 | {"status":"ok","keys":2,"last_sequence":8}"#);
    }
}

#[test]
fn a_key_belongs_to_one_request_and_a_refusal_is_not_remembered() {
    transcript(
        r#"
        DELETE /v1/keys/a | Idempotency-Key: k             => 404 key-not-found
        PUT /v1/keys/a | Idempotency-Key: k | If-Match: *  => 412 condition-failed
        PUT /v1/keys/a | Idempotency-Key: k                => 201 | no Idempotency-Replayed
        PUT /v1/keys/a | Idempotency-Key: "k"              => 201 | Idempotency-Replayed: true
        DELETE /v1/keys/a | Idempotency-Key: k             => 422 idempotency-mismatch
        PUT /v1/keys/b | Idempotency-Key: k                => 422 idempotency-mismatch
        PUT /v1/keys/a?ttl=5s | Idempotency-Key: k         => 422 idempotency-mismatch
        PUT /v1/keys/a | Idempotency-Key: k | If-Match: *  => 422 idempotency-mismatch
        PUT /v1/keys/a | Idempotency-Key: k | =other       => 422 idempotency-mismatch
        "#,
    );
}

#[test]
fn a_malformed_key_or_an_answer_too_large_to_keep_is_refused() {
    let server = Server::start();
    for key in ["", "\"\"", "a b", "é", "a | Idempotency-Key: b", &"k".repeat(256)] {
        for request in ["PUT /v1/keys/a", "POST /v1/txn | {}", "POST /v1/compact"] {
            server.play(&format!("{request} | Idempotency-Key: {key} => 400 invalid-header"));
        }
    }
    server.play(&format!("PUT /v1/keys/a | Idempotency-Key: {} => 201", "k".repeat(255)));
    server.put_bytes("big", 65 << 10).is(201);
    server.play(
        r#"
        POST /v1/txn | Idempotency-Key: t | {"ops":[{"op":"get","key":"big"},
            {"op":"delete","key":"a"}]} => 409 operation-failed | ~64 KiB
        GET /v1/keys/a => 200
        "#,
    );
}

#[test]
fn keys_are_scoped_by_token() {
    Launch::new("kvgroup").tokens("ann write\nbob write").start().play(
        "
        PUT /v1/keys/a | Idempotency-Key: k | Authorization: Bearer ann => 201
        PUT /v1/keys/a | Idempotency-Key: k | Authorization: Bearer bob => 204
        PUT /v1/keys/a | Idempotency-Key: k | Authorization: Bearer ann => 201
        ",
    );
}

#[test]
fn a_retry_follows_the_name_of_its_token() {
    let mut server = Launch::new("kvgroup").tokens("old write").start();
    let put = |key, token| {
        format!("PUT /v1/keys/{key} | Idempotency-Key: {key} | Authorization: Bearer {token}")
    };
    // Without a name it is stored under the token, as release 1.1.0 stored every answer.
    server.play(&format!("{} => 201", put("a", "old")));
    std::fs::write(
        server.launch.path("tokens"),
        "ann: old write\nann: new write\nbob: other write",
    )
    .unwrap();
    server.restart();
    for (key, token, answer) in [
        ("a", "old", "201 | Idempotency-Replayed: true"),
        ("b", "old", "201 | no Idempotency-Replayed"),
        ("b", "new", "201 | Idempotency-Replayed: true"),
        ("b", "other", "204 | no Idempotency-Replayed"),
    ] {
        server.play(&format!("{} => {answer}", put(key, token)));
    }
}

#[test]
fn the_oldest_keys_go_when_their_memory_is_full() {
    let server = Server::with(&["--idempotency-memory", "4KiB"]);
    for n in 0..100 {
        server.play(&format!("PUT /v1/keys/{n} | Idempotency-Key: k{n} => 201"));
    }
    server.play(
        "PUT /v1/keys/99 | Idempotency-Key: k99 => 201 | Idempotency-Replayed: true
         PUT /v1/keys/0 | Idempotency-Key: k0   => 204 | no Idempotency-Replayed",
    );
}

#[test]
fn a_retry_whose_answer_may_be_forgotten_is_refused_as_unknown() {
    let server = crate::harness::Server::with(&["--idempotency-memory", "2KiB"]);
    assert!(server.status().get("oldest_answer_age_ms").is_none());
    server.play(
        "
        PUT /v1/keys/a | Idempotency-Age: 1s                         => 400 invalid-header
        PUT /v1/keys/a | Idempotency-Key: k | Idempotency-Age: soon  => 400 invalid-header
        PUT /v1/keys/a | Idempotency-Key: k | Idempotency-Age: 1h    => 201
        PUT /v1/keys/a | Idempotency-Key: k | Idempotency-Age: 2h    => 201 | Idempotency-Replayed: true
        ",
    );
    for n in 0..30 {
        server.play(&format!("PUT /v1/keys/{n} | Idempotency-Key: {n} => 201"));
    }
    server.play(
        r#"
        PUT /v1/keys/a | Idempotency-Key: k | Idempotency-Age: 1h
            => 409 retry-too-old | {"outcome":"unknown"}
        GET /v1/keys/a => 200 | ETag: "1"
        "#,
    );
    crate::harness::eventually("the answers age", || {
        server.status()["oldest_answer_age_ms"].as_u64() > Some(0)
            && server.metric("kv_oldest_answer_age_seconds") > 0.0
    });
}
