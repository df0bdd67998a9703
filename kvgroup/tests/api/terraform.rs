//! The routes of Terraform's `http` backend. `opentofu` has the real client.

use crate::harness::{Launch, Server};
use crate::transcript::transcript;

#[test]
fn a_state_is_an_ordinary_key() {
    transcript(
        r#"
        GET /v1/terraform/tf/prod                  => 404 key-not-found
        POST /v1/terraform/tf/prod | {"serial":1}  => 200
        GET /v1/terraform/tf%2Fprod                => 200 | ={"serial":1}
        GET /v1/keys/tf/prod                       => 200 | ={"serial":1}
        DELETE /v1/terraform/tf/prod               => 200
        DELETE /v1/terraform/tf/prod               => 200
        GET /v1/keys/tf/prod                       => 404 key-not-found
        PUT /v1/terraform/tf/prod | {"serial":2}   => 200
        GET /v1/keys/tf/prod                       => 200 | ={"serial":2}
        PATCH /v1/terraform/tf/prod
            => 405 method-not-allowed | Allow: GET, HEAD, POST, PUT, DELETE, LOCK, UNLOCK
        "#,
    );
}

#[test]
fn only_the_holder_of_the_lock_writes() {
    transcript(
        r#"
        LOCK /v1/terraform/s | {"ID":"a","Who":"ci"}  => 200
        LOCK /v1/terraform/s | {"ID":"a"}             => 200
        GET /v1/keys/s.lock                           => 200 | ={"ID":"a","Who":"ci"} | ETag: "1"
        LOCK /v1/terraform/s | {"ID":"b"}  => 423 | ={"ID":"a","Who":"ci"} | Content-Type: application/json
        UNLOCK /v1/terraform/s | {"ID":"b"}           => 423 | ={"ID":"a","Who":"ci"}
        POST /v1/terraform/s?ID=a | =kept             => 200
        POST /v1/terraform/s | =lost                  => 423 | ={"ID":"a","Who":"ci"}
        DELETE /v1/terraform/s                        => 423
        POST /v1/terraform/s?ID=b | =lost             => 409 lock-not-held
        POST /v1/terraform/s?ID= | =lost              => 409 lock-not-held
        DELETE /v1/terraform/s?ID=b                   => 409 lock-not-held
        UNLOCK /v1/terraform/s | {"ID":"a"}           => 200
        UNLOCK /v1/terraform/s | {"ID":"a"}           => 200
        POST /v1/terraform/s?ID=a | =lost             => 409 lock-not-held
        GET /v1/terraform/s                           => 200 | =kept
        LOCK /v1/terraform/s | {"ID":"b"}             => 200
        DELETE /v1/terraform/s?ID=b                   => 200
        GET /v1/terraform/s                           => 404 key-not-found
        "#,
    );
}

#[test]
fn an_unlock_with_no_body_frees_any_lock() {
    transcript(
        r#"
        LOCK /v1/terraform/s | {"ID":"a"}   => 200
        UNLOCK /v1/terraform/s | {"ID":""}  => 400 invalid-request
        UNLOCK /v1/terraform/s | Content-MD5: 1B2M2Y8AsgTpgAmY7PhCfg== => 200
        PUT /v1/keys/s.lock | =by hand      => 201
        POST /v1/terraform/s | =lost        => 423
        UNLOCK /v1/terraform/s              => 200
        GET /v1/keys/s.lock                 => 404 key-not-found
        "#,
    );
}

#[test]
fn a_lock_under_another_method_or_address_never_touches_the_state() {
    let long = "i".repeat(17_000);
    transcript(&format!(
        r#"
        POST /v1/terraform/s | {{"serial":1}}                   => 200
        POST /v1/terraform/s | {{"Who":"ci", "ID":"a"}}         => 400 invalid-request | ~lock_method
        PUT /v1/terraform/s | {{"ID":"a","Info":"{long}"}}      => 400 invalid-request | ~lock_method
        DELETE /v1/terraform/s | {{"ID":"a"}}                   => 400 invalid-request | ~unlock_method
        DELETE /v1/terraform/s | Content-MD5: 1B2M2Y8AsgTpgAmY7PhCfg== => 400 invalid-request
        LOCK /v1/terraform/s/lock | {{"ID":"a"}}                => 400 invalid-key | ~lock_address
        UNLOCK /v1/terraform/s/unlock | {{"ID":"a"}}            => 400 invalid-key | ~unlock_address
        GET /v1/terraform/s                                     => 200 | ={{"serial":1}}
        GET /v1/status                                          => 200 | ~{{"version":1,
        "#
    ));
}

#[test]
fn a_bad_key_lock_or_body_changes_nothing() {
    let (long_key, long_id) = ("k".repeat(1020), "i".repeat(17_000));
    Server::with(&["--max-value", "20kB"]).play(&format!(
        r#"
        GET /v1/terraform/s.lock                      => 400 invalid-key | ~lock_address
        POST /v1/terraform/s%2Elock | =x              => 400 invalid-key
        DELETE /v1/terraform/s.lock                   => 400 invalid-key
        LOCK /v1/terraform/s.lock | {{"ID":"a"}}      => 400 invalid-key
        UNLOCK /v1/terraform/s.lock                   => 400 invalid-key
        GET /v1/terraform/                            => 400 invalid-key
        POST /v1/terraform/{long_key} | =x            => 400 invalid-key | ~.lock added
        LOCK /v1/terraform/s                          => 400 invalid-request | ~with an ID
        LOCK /v1/terraform/s | {{"ID":7}}             => 400 invalid-request
        LOCK /v1/terraform/s | {{"ID":"{long_id}"}}   => 413 too-large
        POST /v1/terraform/s | Content-Length: 20001  => 413 too-large | ~--max-value
        POST /v1/terraform/s?id=a | =x                => 400 invalid-request
        POST /v1/terraform/s | If-Match: "1" | =x     => 400 invalid-header
        POST /v1/terraform/s | Content-MD5: kAFQmDzST7DWlj99KOF/cg== | =abd
            => 400 invalid-request | ~Content-MD5
        POST /v1/terraform/s | Content-MD5: kAFQmDzST7DWlj99KOF/cg== | =abc => 200
        GET /v1/terraform/s                           => 200 | ETag: "1"
        "#
    ));
}

#[test]
fn a_retry_gets_its_first_answer_after_the_lock_has_moved_on() {
    transcript(
        r#"
        LOCK /v1/terraform/s | Idempotency-Key: 1 | {"ID":"a"}  => 200
        POST /v1/terraform/s?ID=a | Idempotency-Key: 2 | =old   => 200
        UNLOCK /v1/terraform/s | Idempotency-Key: 3             => 200
        LOCK /v1/terraform/s | {"ID":"b"}                       => 200
        POST /v1/terraform/s?ID=b | =new                        => 200
        POST /v1/terraform/s?ID=a | Idempotency-Key: 2 | =old   => 200 | Idempotency-Replayed: true
        UNLOCK /v1/terraform/s | Idempotency-Key: 3             => 200 | Idempotency-Replayed: true
        GET /v1/terraform/s                                     => 200 | =new
        GET /v1/keys/s.lock                                     => 200 | ={"ID":"b"}
        "#,
    );
}

#[test]
fn a_retry_of_what_was_already_done_does_nothing_later() {
    transcript(
        r#"
        UNLOCK /v1/terraform/s | Idempotency-Key: 1             => 200
        LOCK /v1/terraform/s | {"ID":"a"}                       => 200
        UNLOCK /v1/terraform/s | Idempotency-Key: 1             => 200
        GET /v1/keys/s.lock                                     => 200
        LOCK /v1/terraform/s | Idempotency-Key: 2 | {"ID":"a"}  => 200
        UNLOCK /v1/terraform/s                                  => 200
        LOCK /v1/terraform/s | Idempotency-Key: 2 | {"ID":"a"}  => 200 | Idempotency-Replayed: true
        GET /v1/keys/s.lock                                     => 404 key-not-found
        "#,
    );
}

#[test]
fn the_token_is_the_password_and_grants_apply_by_key() {
    let script = r#"
        LOCK /v1/terraform/dev | {"ID":"a"} | AUTH   => 200
        POST /v1/terraform/dev?ID=a | =x | AUTH      => 200
        GET /v1/terraform/prod | AUTH                => 404 key-not-found
        POST /v1/terraform/prod | =x | AUTH          => 403 forbidden
        LOCK /v1/terraform/prod | {"ID":"a"} | AUTH  => 403 forbidden
        UNLOCK /v1/terraform/prod | AUTH             => 403 forbidden
        GET /v1/terraform/other | AUTH               => 403 forbidden
        UNLOCK /v1/terraform/dev                     => 401 unauthorized
    "#;
    let server = Launch::new("kvgroup").tokens("t write dev\nt read prod").start();
    // tofu:t
    server.play(&script.replace("AUTH", "Authorization: Basic dG9mdTp0"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_lock_is_checked_in_the_same_step_as_the_write() {
    let server = crate::batches::faulty("kvgroup", &[]);
    server.play(r#"LOCK /v1/terraform/s | {"ID":"a"} => 200"#);
    server.disk().hold();
    let mut taken_over = server.ask(r#"PUT /v1/keys/s.lock | {"ID":"b"}"#).begin();
    server.disk().wait_until_held();
    // Each of these is judged while the lock still reads as a's, and t's as free.
    let queued = [
        ("POST /v1/terraform/s?ID=a | =lost", "409 lock-not-held"),
        (r#"UNLOCK /v1/terraform/s | {"ID":"a"}"#, r#"423 | ={"ID":"b"}"#),
        (r#"LOCK /v1/terraform/t | {"ID":"c"}"#, "200"),
        (r#"LOCK /v1/terraform/t | {"ID":"c"}"#, "200"),
        (r#"LOCK /v1/terraform/t | {"ID":"d"}"#, r#"423 | ={"ID":"c"}"#),
        ("POST /v1/terraform/t | =lost", "423"),
    ];
    let mut waiting = Vec::new();
    for (request, expected) in queued {
        waiting.push((server.ask(request).begin(), expected));
        server.await_metric("kv_queue_depth", waiting.len() as u32);
    }
    server.disk().release();
    taken_over.answer().unwrap().is(204);
    for (mut connection, expected) in waiting {
        connection.answer().unwrap().meets(expected);
    }
    server.play("GET /v1/terraform/s => 404\nGET /v1/terraform/t => 404");
}
