//! One client against the rest.

use serde_json::json;

use crate::events::Events;
use crate::harness::Server;

#[test]
fn a_value_that_many_download_slowly_is_charged_once() {
    let server = Server::with(&["--queue-memory", "32MiB"]);
    server.put_bytes("big", 8 << 20).is(201);
    server.put_bytes("other", 100_000).is(201);
    let stalled = (0..30).map(|_| {
        let mut download = server.request("GET /v1/keys/big").begin();
        download.head().unwrap().is(200);
        download
    });
    let mut stalled: Vec<_> = stalled.collect();
    server.play("GET /v1/keys/other => 200");
    assert!(server.metric("kv_in_flight_bytes") <= f64::from(8 << 20));

    // Inside JSON it is the same value still.
    for request in [
        "GET /v1/keys?prefix=big&values=true",
        r#"POST /v1/txn | {"ops":[{"op":"get","key":"big"},{"op":"get","key":"big"}]}"#,
        "GET /v1/watch?key=big&after=0",
    ] {
        stalled.push(server.ask(request).begin());
        stalled.last_mut().unwrap().head().unwrap().is(200);
    }
    server.play("GET /v1/keys/other => 200");
    assert!(server.metric("kv_in_flight_bytes") <= f64::from(8 << 20));
    drop(stalled);
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn an_answer_larger_than_the_budget_keeps_no_write_out() {
    let server = Server::with(&["--queue-memory", "1MiB"]);
    server.put_bytes("big", 8 << 20).is(201);
    let mut stalled = server.request("GET /v1/keys/big").begin();
    stalled.head().unwrap().is(200);
    server.put_bytes("a", 100_000).is(201);
}

#[test]
fn watchers_of_different_parts_of_a_version_each_get_their_own() {
    let server = Server::start();
    let put = |key| json!({"op": "put", "key": key, "value": ""});
    server.transact(["a/1", "a/2", "b/1"].map(put)).is(200);
    let parts = [
        ("prefix=", &["a/1", "a/2", "b/1"][..]),
        ("prefix=a/", &["a/1", "a/2"]),
        ("key=a/1", &["a/1"]),
        ("prefix=a/1", &["a/1"]),
        ("key=b/1", &["b/1"]),
    ];
    for (query, keys) in parts {
        let mut events = Events::open(server.request(&format!("GET /v1/watch?after=0&{query}")));
        let changes = keys.iter().map(|key| json!({"type": "put", "key": key, "value": ""}));
        let event = events.try_next().unwrap().unwrap();
        assert_eq!(event.data["changes"], changes.collect::<serde_json::Value>(), "{query}");
    }
}
