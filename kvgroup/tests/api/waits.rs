use std::time::{Duration, Instant};

use crate::harness::Server;
use crate::transcript::transcript;

#[test]
fn a_wait_ends_when_its_answer_would_be_different() {
    let server = Server::start();
    for (waiting, change, answer) in [
        ("GET /v1/keys/a?wait=10m", "PUT /v1/keys/a | =one", "200 | =one"),
        ("GET /v1/keys/a?wait=10m | If-None-Match: 2", "PUT /v1/keys/a | =two", "200 | =two"),
        ("GET /v1/keys/a?wait=10m | If-None-Match: *", "DELETE /v1/keys/a", "404 key-not-found"),
        ("GET /v1/logs/a/entries?wait=10m", "PUT /v1/logs/a/entries/0", r#"200 | ~"seqno":0"#),
    ] {
        let mut waiting = server.ask(waiting).begin();
        server.await_metric("kv_watchers", 1);
        server.request("PUT /v1/keys/ab").send();
        assert!(waiting.is_silent());
        server.ask(change).send();
        waiting.answer().unwrap().meets(answer);
    }
}

#[test]
fn a_wait_sees_a_key_expire() {
    Server::start().play(
        r#"PUT /v1/keys/a?ttl=200ms                     => 201
           GET /v1/keys/a?wait=10m | If-None-Match: "1" => 404 key-not-found"#,
    );
}

#[test]
fn a_wait_gives_the_same_answer_when_its_time_is_up() {
    let server = Server::start();
    server.play("PUT /v1/keys/a => 201\nPUT /v1/logs/l/entries/0 => 201");
    for exchange in [
        r#"GET /v1/keys/a?wait=100ms | If-None-Match: "1" => 304 | ETag: "1""#,
        "GET /v1/keys/b?wait=100ms => 404 key-not-found",
        r#"GET /v1/logs/l/entries?from=1&wait=100ms => 200 | ~"entries":[]"#,
    ] {
        let start = Instant::now();
        server.play(exchange);
        assert!(start.elapsed() >= Duration::from_millis(100), "{exchange}");
    }
}

#[test]
fn what_is_news_already_does_not_wait() {
    transcript(
        r#"
        GET /v1/keys/a?wait=10m | If-None-Match: "1"  => 404 key-not-found
        GET /v1/keys/a?wait=0                         => 404 key-not-found
        PUT /v1/keys/a                                => 201
        GET /v1/keys/a?wait=10m                       => 200
        GET /v1/keys/a?wait=601s                      => 400 invalid-request | ~10m
        GET /v1/keys/a?wait=long                      => 400 invalid-request
        "#,
    );
}

#[test]
fn a_client_that_leaves_is_no_longer_waited_for() {
    let server = Server::start();
    let clients = ["GET /v1/keys/a?wait=10m", "GET /v1/watch"].map(|it| server.request(it).begin());
    server.await_metric("kv_watchers", 2);
    drop(clients);
    server.await_metric("kv_watchers", 0);
}
