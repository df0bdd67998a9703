use std::io::Read;

use serde_json::json;

use crate::harness::{Connection, Server, eventually};
use crate::transcript::both_servers;

#[test]
fn the_defaults_are_as_documented() {
    let server = Server::start();
    server.play(
        r#"
        GET /v1/status => 200 | {"version":0, "oldest_version":0, "keys":0, "logs":0, "writes":0,
            "syncs":0, "memory_bytes":"*", "disk_bytes":"*", "history_disk_bytes":0, "health":"ok", "leases":0,
            "disk_capacity_bytes":"*", "limits":{
            "max_value_bytes":8388608, "batch":4096, "queue":8192, "queue_memory_bytes":"*",
            "max_memory_bytes":"*", "history_memory_bytes":"*",
            "idempotency_memory_bytes":"*", "max_connections":"*"}}
        "#,
    );
    let limits = &server.status()["limits"];
    // A smaller machine has smaller budgets, which a unit test of the server pins.
    if limits["max_memory_bytes"].as_u64() >= Some(2 << 30) {
        let budget = |name| &limits[format!("{name}_memory_bytes")];
        assert_eq!(
            ["queue", "history", "idempotency"].map(budget),
            [256 << 20, 64 << 20, 128 << 20]
        );
    }
    server.put_bytes("a", 8 << 20).is(201);
    server.put_bytes("a", (8 << 20) + 1).meets("413 too-large | ~--max-value");
}

#[test]
fn a_value_is_bounded_however_it_is_sent() {
    for server in both_servers(&["--max-value", "100"]) {
        for write in ["PUT /v1/keys/a", "PUT /v1/logs/l/entries/0"] {
            let chunked = |last: usize| {
                let body = format!("63\r\n{:99}\r\n{last}\r\n{:last$}\r\n0\r\n\r\n", "", "");
                server.request(write).header("Transfer-Encoding: chunked").body(body).send()
            };
            chunked(2).meets("413 too-large");
            server.request(write).body([0; 101]).send().meets("413 too-large");
            server.play(&format!(
                "{write} | Content-Length: 101 | Expect: 100-continue => 413 too-large"
            ));
            chunked(1).is(201);
        }
        let put = |length| json!({"op": "put", "key": "a", "value": "x".repeat(length)});
        server.transact([put(101)]).meets("413 too-large | ~ops[0]");
        server.transact([put(100), put(100)]).meets("413 too-large | ~200 bytes");
        server.transact([put(100)]).meets(r#"200 | ~"version":3"#);
    }
}

#[test]
fn clients_that_hang_up_in_mid_write_harm_nobody() {
    let server = Server::start();
    server.play("PUT /v1/keys/a | =old => 201");
    for _ in 0..200 {
        drop(server.ask("PUT /v1/keys/a | Content-Length: 10 | =12345").begin());
        drop(server.ask("PUT /v1/keys/b | =whole").begin());
    }
    server.await_metric("kv_connections", 1);
    server.play("GET /v1/keys/a => 200 | =old\nPUT /v1/keys/c => 201");
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn bodies_in_flight_share_a_budget() {
    let server = Server::with(&["--queue-memory", "1MiB"]);
    let mut slow =
        server.ask("PUT /v1/keys/a | Content-Length: 1000000 | Expect: 100-continue").begin();
    slow.head().unwrap().is(100);
    // A length that is only declared holds nothing.
    server.put_bytes("c", 100_000).is(201);
    slow.write(vec![0; 999_999]).unwrap();
    server.await_metric("kv_in_flight_bytes", 999_999);
    server.put_bytes("b", 100_000).meets(r#"503 overloaded | Retry-After: 1 | Connection: close"#);
    server.put_bytes("small", 100).is(201);
    slow.write([0]).unwrap();
    slow.answer().unwrap().is(201);
    server.await_metric("kv_in_flight_bytes", 0);
    server.put_bytes("b", 2 << 20).is(201);
}

#[test]
#[cfg(target_os = "linux")]
fn a_small_transaction_with_a_large_answer_takes_its_room_before_it_is_queued() {
    let launch = crate::harness::Launch::new("kvgroup").flags(&["--queue-memory", "1MiB"]);
    let server = launch.faulty_disk().start();
    server.put_bytes("a", 900_000).is(201);
    let ops = r#"{"ops":[{"op":"touch","key":"a","ttl":null},{"op":"get","key":"a"}]}"#;
    let renew = server.request("POST /v1/txn").body(ops);
    server.disk().hold();
    let mut first = renew.begin();
    server.disk().wait_until_held();
    renew.send().meets("503 overloaded");
    server.disk().release();
    first.answer().unwrap().is(200);
}

#[test]
fn a_full_memory_budget_takes_deletes_and_then_writes_again() {
    let mut server = Server::with(&["--max-memory", "100kB"]);
    for key in ["a", "b", "c"] {
        server.put_bytes(key, 30_000).is(201);
    }
    server.put_bytes("d", 30_000).meets(r#"507 store-full | {"outcome":"not-applied"}"#);
    server.put_bytes("a", 29_000).is(204);

    server.launch.flags = vec!["--max-memory=50kB".into()];
    server.restart();
    server.play(
        r#"
        GET /v1/keys/c            => 200
        PUT /v1/keys/d            => 507 store-full | ~--max-memory
        PUT /v1/logs/l/entries/0  => 507 store-full
        GET /healthz              => 503 | ~"status":"memory-full"
        DELETE /v1/keys/a | Idempotency-Key: k => 204
        DELETE /v1/keys/b         => 204
        GET /healthz              => 200
        PUT /v1/keys/d            => 201
        "#,
    );
}

#[test]
fn a_connection_past_the_limit_is_told_so() {
    let server = Server::with(&["--max-connections", "2"]);
    let mut open = [server.connect(), server.connect()];
    server.play("GET /healthz => 503 overloaded | Connection: close | ~--max-connections");
    server.play("GET /livez => 200 | Connection: close");
    open[1].write(server.request("PUT /v1/keys/a").bytes()).unwrap();
    open[1].answer().unwrap().is(201);
    drop(open);
    eventually("there is room", || server.request("GET /healthz").send().status == 200);
}

#[test]
fn waits_and_watches_cannot_take_the_last_connections() {
    let server = Server::with(&["--max-connections", "32"]);
    let lock = "PUT /v1/keys/lock?wait=10m | If-None-Match: *";
    let mut holder = server.ask(lock).begin();
    holder.answer().unwrap().is(201);
    let mut waiters = Vec::from_iter((0..27).map(|_| server.ask(lock).begin()));
    for request in [lock, "GET /v1/watch", "GET /v1/keys/a?%77ait=1m"] {
        server.play(&format!("{request} => 503 overloaded | Connection: close | ~do not wait"));
    }
    server.await_metric("kv_lock_waiters", 27);
    server.play("DELETE /v1/keys/lock => 204 | Connection: close");
    eventually("a waiter has the lock", || waiters.iter_mut().any(|it| !it.is_silent()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_decoded_transaction_and_a_long_head_count_as_more_than_their_text() {
    let launch = crate::harness::Launch::new("kvgroup").flags(&["--queue-memory", "400kB"]);
    let server = launch.faulty_disk().start();
    let deletes = vec![json!({"op": "delete", "key": "a"}); 1000];
    let transaction = server.request("POST /v1/txn").body(json!({"ops": deletes}).to_string());
    server.disk().hold();
    let mut held = server.request("PUT /v1/keys/a").begin();
    server.disk().wait_until_held();
    let mut queued = transaction.begin();
    server.await_metric("kv_queue_depth", 1);
    assert!(server.metric("kv_in_flight_bytes") > 256_000.0);
    transaction.send().meets("503 overloaded");
    server.disk().release();
    held.answer().unwrap().is(201);
    queued.answer().unwrap().is(200);

    let tags = format!("If-None-Match: {}", [r#""1""#; 10_000].join(","));
    let _waiting = server.ask("PUT /v1/keys/a | Content-Length: 1").header(tags).begin();
    eventually("the head is counted", || server.metric("kv_in_flight_bytes") > 120_000.0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_small_budget_keeps_bulk_removals_out_of_one_batch() {
    let launch = crate::harness::Launch::new("kvgroup").flags(&["--queue-memory", "4MiB"]);
    let server = launch.faulty_disk().start();
    let prefixes = ["a/", "b/", "c/"];
    prefixes.iter().for_each(|prefix| server.fill(prefix, 1, ""));
    let syncs = server.metric("kv_syncs_total");
    server.disk().hold();
    let deletes = prefixes.map(|prefix| {
        let ops = json!({"ops": [{"op": "delete_prefix", "prefix": prefix}]});
        server.request("POST /v1/txn").body(ops.to_string()).begin()
    });
    server.disk().wait_until_held();
    eventually("all have arrived", || server.metric("kv_in_flight_bytes") > 3.0 * 256.0);
    server.disk().release();
    for mut delete in deletes {
        delete.answer().unwrap().meets(r#"200 | ~"deleted":1"#);
    }
    assert_eq!(server.metric("kv_syncs_total"), syncs + 3.0);
}

fn expect_close(mut connection: Connection) {
    assert_eq!(connection.stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn an_idle_connection_is_closed_but_a_waiting_one_is_not() {
    let server = Server::with(&["--idle-timeout", "500ms"]);
    let mut waiting = server.request("GET /v1/keys/a?wait=10m").begin();
    let mut half = server.connect();
    half.write("PUT /v1/keys/a HTTP/1.1\r\nHo").unwrap();
    let mut used = server.request("GET /healthz").begin();
    used.answer().unwrap().is(200);
    [server.connect(), half, used].into_iter().for_each(expect_close);
    server.play("PUT /v1/keys/a => 201");
    waiting.answer().unwrap().is(200);
}

#[test]
fn a_stalled_body_or_reader_is_cut_off() {
    let server = Server::with(&["--stall-timeout", "500ms"]);
    server.put_bytes("big", 1 << 20).is(201);
    let mut reader = server.connect();
    reader.write(server.request("GET /v1/keys/big").bytes().repeat(100)).unwrap();
    let mut writer = server.ask("PUT /v1/keys/a | Content-Length: 10 | =12345").begin();

    writer.answer().unwrap().meets("400 invalid-request | ~stalled");
    expect_close(writer);
    server.await_metric("kv_connections", 1);
    server.await_metric("kv_in_flight_bytes", 0);
    assert!((0..100).any(|_| reader.answer().is_err()));
}

#[test]
fn a_small_transaction_cannot_copy_more_than_the_budgets_allow() {
    let server = Server::with(&["--max-value", "100kB", "--queue-memory", "400kB"]);
    (0..9).for_each(|n| server.put_bytes(&n.to_string(), 100_000).meets("201"));
    let touch = |n: u8| json!({"op": "touch", "key": n.to_string(), "ttl": "1h"});
    server.transact((0..9).map(touch)).meets(r#"409 operation-failed | {"op":8}"#);
    server.transact((0..8).map(touch)).is(200);
}
