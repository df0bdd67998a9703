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
            "syncs":0, "memory_bytes":"*", "disk_bytes":"*", "health":"ok", "leases":0,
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
