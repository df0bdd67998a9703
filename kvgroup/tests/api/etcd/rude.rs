//! Bad input and rude clients get etcd's codes, and harm nobody.

use super::random::Random;
use super::*;
use crate::harness::{eventually, seeded};

const TOO_MANY_OPS: &str = "too many operations in txn request";

fn send_raw(
    etcd: &Etcd,
    method: &str,
    body: Vec<u8>,
    is_last: bool,
) -> Result<Option<Empty>, Status> {
    let mut call = etcd.0.open(&format!("etcdserverpb.{method}")).unwrap();
    call.send_bytes(body, is_last);
    call.receive()
}

#[test]
fn a_message_over_the_limit_is_refused_on_its_prefix() {
    let server = Server::with(&["--stall-timeout", "1s"]);
    let etcd = Etcd::of(&server);
    for (method, length) in
        [("KV/Put", 17 << 20), ("KV/Txn", u32::MAX), ("KV/Range", 20_000), ("Watch/Watch", 20_000)]
    {
        assert_fails(
            send_raw(&etcd, method, prefix(length).into(), false),
            Code::InvalidArgument,
            "request is too large",
        );
    }
    assert_fails(
        send_raw(&etcd, "KV/Put", prefix(9).into(), false),
        Code::InvalidArgument,
        "the request stalled",
    );
    let compressed = send_raw(&etcd, "KV/Put", vec![1, 0, 0, 0, 0], true);
    assert_fails(compressed, Code::Unimplemented, "kvgroup takes no compressed messages");
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn a_transaction_has_1000_ops_and_16_levels_at_most() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    let nested = |depth| (1..depth).fold(then([]), |inner, _| then([inner.op()]));
    let wide = |ops| then(vec![range("a").op(); ops]);
    let full = TxnRequest {
        compare: vec![Compare { key: bytes("a"), version: Some(0), ..Default::default() }; 1000],
        ..wide(1000)
    };
    for (txn, is_allowed) in [
        (nested(16), true),
        (nested(17), false),
        (full, true),
        (wide(1001), false),
        (then(vec![RequestOp::default(); 50_000]), false),
    ] {
        let as_json =
            server.request("POST /v3/kv/txn").body(serde_json::to_vec(&txn).unwrap()).send();
        assert_eq!(as_json.text().contains(TOO_MANY_OPS), !is_allowed);
        match is_allowed {
            true => assert!(etcd.txn(txn).unwrap().succeeded),
            false => assert_fails(etcd.txn(txn), Code::InvalidArgument, TOO_MANY_OPS),
        }
    }
    assert_fails(etcd.txn(nested(200)), Code::InvalidArgument, TOO_MANY_OPS);
    server
        .request("POST /v3/kv/txn")
        .body(r#"{"success":[{"request_txn":"#.repeat(1500))
        .send()
        .is(400);
}

fn read_and_delete_many(count: usize) {
    let server =
        Server::with(&["--queue-memory", "1MiB", "--stall-timeout", "10m", "--max-memory", "1GiB"]);
    let etcd = Etcd::of(&server);
    for first in (0..count).step_by(500) {
        etcd.txn(then((first..first + 500).map(|n| put(&format!("k/{n:07}"), "x").op()))).unwrap();
    }
    let mut unread = etcd.0.open("etcdserverpb.KV/Range").unwrap();
    unread.send_bytes(frame(&range("k/..k0")), true);
    eventually("it is charged", || server.metric("kv_in_flight_bytes") > 1e6);
    assert_fails(etcd.range(range("k/..k0")), Code::ResourceExhausted, "too many requests");

    // Small calls go on, on the same connection, and the answer is the snapshot that it began as.
    etcd.put("k/more", "");
    assert_eq!(
        etcd.range(RangeRequest { limit: 1, ..range("k/..k0") }).unwrap().count as usize,
        count + 1
    );
    let many = DeleteRangeRequest { prev_kv: false, ..delete("k/..k/0100000") };
    let deleted: DeleteRangeResponse = etcd.0.call("etcdserverpb.KV/DeleteRange", &many).unwrap();
    assert_eq!(deleted.deleted as usize, count.min(100_000));
    assert_eq!(unread.receive::<RangeResponse>().unwrap().unwrap().kvs.len(), count);
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn a_large_range_is_charged_until_it_is_read() {
    read_and_delete_many(20_000);
}

#[test]
#[ignore = "takes a minute; .ci/etcd runs it"]
fn a_million_keys_are_read_in_one_call() {
    read_and_delete_many(1_000_000);
}

#[test]
fn a_client_that_opens_and_resets_streams_leaves_nothing_behind() {
    let server = Server::start();
    let (bystander, mut rude) = (Etcd::of(&server), Etcd::of(&server));
    for round in 0..3000 {
        // The server may take it for a flood, and close the connection.
        match rude.0.open("etcdserverpb.Watch/Watch") {
            Ok(stream) => Watches(stream).create(watch("a..", 0)),
            Err(_) => rude = Etcd::of(&server),
        }
        if round % 100 == 0 {
            bystander.put("a", "");
        }
    }
    server.await_metric("kv_watchers", 0);
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn a_watcher_that_never_reads_is_cut_off_and_holds_up_no_write() {
    let server = Server::with(&["--stall-timeout", "1s"]);
    let mut deaf = Etcd::of(&server).watches();
    deaf.create(watch("a", 0));
    server.await_metric("kv_watchers", 1);
    for _ in 0..10 {
        Etcd::of(&server).put("a", &"x".repeat(100_000));
    }
    server.await_metric("kv_watchers", 0);
    server.await_metric("kv_in_flight_bytes", 0);
}

#[test]
fn watches_are_refused_once_they_fill_their_share_of_the_budget() {
    let server = Server::with(&["--queue-memory", "1MiB"]);
    let etcd = Etcd::of(&server);
    let mut watches = etcd.watches();
    let refusal = (0..1000).find_map(|_| {
        watches.create(watch("a", 0));
        Some(watches.next()).filter(|answer| answer.canceled)
    });
    assert!(refusal.unwrap().cancel_reason.ends_with("too many requests"));
    etcd.put("a", "");
}

/// Damages valid requests, and sends them in random pieces. Each must get an answer or a refusal.
#[test]
fn damaged_requests_are_refused_or_served() {
    let server = Server::start();
    let (etcd, mut random) = (Etcd::of(&server), Random { rng: seeded(), now: 10 });
    for _ in 0..500 {
        let (txn, create) = (
            random.txn(3),
            WatchRequest { create_request: Some(random.watch()), ..Default::default() },
        );
        let text = serde_json::to_vec(&txn).unwrap();
        assert_eq!(serde_json::from_slice::<TxnRequest>(&text).unwrap(), txn);
        let rng = &mut random.rng;

        let (method, body) = match rng.u8(..3) {
            0 => ("etcdserverpb.Watch/Watch", damage(rng, frame(&create))),
            1 => ("etcdserverpb.KV/Txn", damage(rng, frame(&txn))),
            _ => {
                let message = damage(rng, txn.encode_to_vec());
                ("etcdserverpb.KV/Txn", [prefix(message.len() as u32).into(), message].concat())
            }
        };
        let mut call = etcd.0.open(method).unwrap();
        body.chunks(rng.usize(1..200)).for_each(|piece| call.send_bytes(piece.to_vec(), false));
        // A stream that was asked nothing would stay silent, so it gets more rubbish than a message holds.
        call.send_bytes(
            if method.ends_with("Watch") { vec![0xFF; 17 << 10] } else { Vec::new() },
            true,
        );
        if let Err(status) = call.receive::<Empty>() {
            let expected =
                [Code::InvalidArgument, Code::OutOfRange, Code::NotFound, Code::Unimplemented];
            assert!(expected.contains(&status.code()), "{status:?} for {body:?}");
        }

        let answer = server.request("POST /v3/kv/txn").body(damage(rng, text)).send();
        assert!(
            matches!(answer.status, 200 | 400 | 404) && answer.json().is_object(),
            "{}",
            answer.text()
        );
        let renewals = damage(rng, br#"{"ID":"1"} {"ID":-2e0,"x":["\u00e9}"]}"#.to_vec());
        let lines = server.request("POST /v3/lease/keepalive").body(renewals).send().is(200).text();
        assert!(
            lines
                .lines()
                .all(|line| line.starts_with("{\"result\":") || line.starts_with("{\"error\":"))
        );
    }
    server.await_metric("kv_in_flight_bytes", 0);
}

fn damage(rng: &mut fastrand::Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.u8(..3) {
        let (at, other) = (rng.usize(..=bytes.len()), rng.usize(..=bytes.len()));
        match rng.u8(..4) {
            0 => bytes.insert(at, rng.u8(..)),
            1 => drop(bytes.drain(at.min(other)..at.max(other))),
            2 => bytes.extend_from_within(at..),
            _ => bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1 << rng.u8(..8)),
        }
    }
    bytes
}
