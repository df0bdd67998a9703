//! The JSON gateway.

use serde_json::{Value, json};

use super::*;
use crate::harness::Answer;

fn post(server: &Server, path: &str, body: &str) -> Answer {
    server.request(&format!("POST /v3/{path}")).body(body).send()
}

#[test]
fn it_reads_loosely_and_writes_as_etcd_does() {
    let server = Server::start();
    post(&server, "lease/grant", r#"{"ID":9007199254740993,"TTL":"600","new":[{}]}"#).is(200);
    post(&server, "kv/put", r#"{"key":"YQ","value":"_w==","lease":"9007199254740993"}"#).is(200);
    let range =
        r#"{"key":"AA==","rangeEnd":"AA==","sort_order":"DESCEND","sortTarget":2,"limit":null}"#;
    let mut found = post(&server, "kv/range", range).is(200).json();
    assert_eq!(found.as_object_mut().unwrap().remove("header").unwrap()["revision"], "3");
    let pair = json!({"key": "YQ==", "create_revision": "3", "mod_revision": "3", "version": "1",
        "value": "/w==", "lease": "9007199254740993"});
    assert_eq!(found, json!({"kvs": [pair], "count": "1"}));

    post(&server, "lease/grant", r#"{"ID":9007199254740993}"#).is(400);
    let text = "etcdserver: requested lease not found";
    assert_eq!(
        post(&server, "kv/lease/revoke", "").is(404).json(),
        json!({"error": text, "message": text, "code": 5})
    );
    assert!(post(&server, "kv/put", r#"{"key":"a b"}"#).is(400).text().contains("must be base64"));
    server.play(
        r#"GET /version => 200 | ={"etcdcluster":"3.6.0","etcdserver":"3.6.11"}
           GET /health => 200 | ={"health":"true","reason":""}
           GET /v3/kv/range => 501
           POST /v3/kv/put | Origin: https://evil.example | ={"key":"YQ=="} => 403"#,
    );
}

#[test]
fn a_watch_goes_on_after_its_request_with_one_line_to_a_chunk() {
    let server = Server::start();
    let requests = r#"{"create_request":{"key":"YQ=="}} {"create_request":{"key":"Yg==","filters":["NOPUT"]}}"#;
    let mut watch = server.request("POST /v3/watch").body(requests).begin();
    watch.head().unwrap().is(200);
    let mut next = || {
        serde_json::from_slice::<Value>(&watch.chunk().unwrap().unwrap()).unwrap()["result"].take()
    };
    assert_eq!([&next()["created"], &next()["watch_id"]], [&json!(true), &json!("1")]);
    Etcd::of(&server).put("b", "");
    Etcd::of(&server).delete("b").unwrap();
    assert_eq!(
        next()["events"],
        json!([{"type": "DELETE", "kv": {"key": "Yg==", "mod_revision": "3"}}])
    );
}

#[test]
fn an_answer_that_is_sent_in_pieces_is_the_same_in_both_formats() {
    let server = Server::start();
    server.fill("k/", 1000, "");
    server.put_bytes("k/000500", 300_000).is(204);
    let whole = Etcd::of(&server).txn(then([range("k..").op()])).unwrap().responses.remove(0);
    let over_grpc = Etcd::of(&server).range(range("k..")).unwrap();
    assert!(over_grpc.kvs.len() == 1000 && over_grpc.kvs == whole.response_range.unwrap().kvs);
    let all = r#"{"key":"aw==","range_end":"AA==","prev_kv":true}"#;
    assert!(
        serde_json::from_value::<RangeResponse>(post(&server, "kv/range", all).json()).unwrap()
            == over_grpc
    );
    let deleted: DeleteRangeResponse =
        serde_json::from_value(post(&server, "kv/deleterange", all).json()).unwrap();
    assert!(deleted.prev_kvs == over_grpc.kvs);
}
