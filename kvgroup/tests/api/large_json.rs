//! Large values go into JSON a piece at a time, and must come out as small ones do.

use kv::wire::{ChangeEvent, KeyInfo, KeyPage, LogEntry, LogPage, Payload, TxnAnswer};
use serde_json::json;

use crate::events::Events;
use crate::harness::{Server, seeded};

/// Reads an answer as this wire type, and asserts that serde writes the very same bytes for it.
macro_rules! canonical {
    ($type:ty, $answer:expr) => {{
        let body = $answer.is(200).body;
        let read: $type = serde_json::from_slice(&body).unwrap();
        assert!(body == [serde_json::to_vec(&read).unwrap(), vec![b'\n']].concat());
        read
    }};
}

#[test]
fn every_route_gives_a_large_value_back_whole() {
    let (server, mut random) = (Server::start(), seeded());
    let characters = ['a', '"', '\\', '\n', '\t', '\r', 'é', '€', '🦀'];
    let mut text = |count| -> Vec<u8> {
        (0..count).map(|_| random.choice(characters).unwrap()).collect::<String>().into()
    };
    let values = [
        text(120_000),
        text(3),
        [text(60_000), "\u{85}".into()].concat(),
        [text(60_000), vec![0xE2, 0x82]].concat(),
        vec![0x80; 100_001],
        vec![b'x'; 48 << 10],
        br#""value":"\u0000""#.to_vec(),
        vec![0],
        text(600),
    ];
    let expected: Vec<_> = values.iter().map(|value| Payload::new(value)).collect();
    let mut events = Events::open(server.request("GET /v1/watch"));
    events.expect(r#"progress {"version":0}"#);
    for (n, value) in values.iter().enumerate() {
        server.request(&format!("PUT /v1/keys/{n}")).body(value).send().is(201);
        server.request(&format!("PUT /v1/logs/l/entries/{n}")).body(value).send().is(201);
        let head = canonical!(LogEntry, server.request("GET /v1/logs/l/head").send());
        let event = events.try_next().unwrap().unwrap().data;
        let event: ChangeEvent = serde_json::from_value(event).unwrap();
        assert!(head.value == expected[n] && event.changes[0].value == Some(head.value), "{n}");
    }

    let page = canonical!(KeyPage, server.request("GET /v1/keys?values=true").send());
    assert!(page.keys.iter().flat_map(|key| &key.value).eq(&expected));
    let log = canonical!(LogPage, server.request("GET /v1/logs/l/entries").send());
    assert!(log.entries.iter().map(|entry| &entry.value).eq(&expected));
    let gets = (0..values.len()).map(|n| json!({"op": "get", "key": n.to_string()}));
    let got = canonical!(TxnAnswer, server.transact(gets));
    let without_times = page.keys.into_iter().map(|key| KeyInfo { time: None, ..key });
    assert!(json!(got.results) == json!(Vec::from_iter(without_times)));
    server.await_metric("kv_in_flight_bytes", 0);
}
