//! Who changed what, and reading by time.

use std::time::{Duration, SystemTime};

use crate::events::Events;
use crate::harness::{Launch, Server, eventually};
use crate::tokens::play_as;
use crate::transcript::transcript;

#[test]
fn the_history_pages_backwards_between_versions() {
    transcript(
        r#"
        PUT /v1/keys/c/a | =one => 201
        PUT /v1/keys/other      => 201
        POST /v1/txn | {"ops":[{"op":"delete","key":"c/a"},
            {"op":"put","key":"c/b","value_base64":"AA==","ttl":"1h"}]} => 200
        GET /v1/history?prefix=c/&limit=1&values=true => 200 | {"changes":[
            {"version":3,"time":"*","type":"delete","key":"c/a"},
            {"version":3,"time":"*","type":"put","key":"c/b","value_base64":"AA==","expires_at":"*"}],
            "next_before":3,"oldest_version":0}
        GET /v1/history?prefix=c/&before=3&values=true => 200 | {"changes":[
            {"version":1,"time":"*","type":"put","key":"c/a","value":"one"}],
            "next_before":null,"oldest_version":0}
        GET /v1/history?key=other => 200 | {"changes":[
            {"version":2,"time":"*","type":"put","key":"other"}],"next_before":null,"oldest_version":0}
        GET /v1/history?key=a&prefix=a => 400 invalid-request
        GET /v1/history?before=5       => 400 invalid-request | ~before is in the future
        "#,
    );
}

#[test]
fn large_values_come_whole_and_in_their_places() {
    let server = Server::start();
    let lengths = [30_000, 10, 50_000];
    lengths.iter().for_each(|length| drop(server.put_bytes("a", *length)));
    let page = server.request("GET /v1/history?key=a&values=true").send().is(200).json();
    let changes = page["changes"].as_array().unwrap().iter().rev();
    assert!(changes.map(|it| it["value"].as_str().unwrap().len()).eq(lengths));
}

#[test]
fn a_change_is_by_the_name_of_its_token() {
    let grants = "ada: secret-ada write c/\nsecret-plain write\nsecret-old: read";
    let mut server = Launch::new("kvgroup").tokens(grants).start();
    play_as(&server, "ada", "PUT /v1/keys/c/a => 201\nGET /v1/history => 403 forbidden");
    play_as(&server, "plain", "DELETE /v1/keys/c/a => 204");
    server.restart();
    let script = r#"GET /v1/history => 200 | {"changes":[
        {"version":2,"time":"*","type":"delete","key":"c/a"},
        {"version":1,"time":"*","by":"ada","type":"put","key":"c/a"}],
        "next_before":null,"oldest_version":0}"#;
    play_as(&server, "old:", script);
    Events::open(server.ask("GET /v1/watch?after=0 | Authorization: Bearer secret-plain")).expect(
        r#"change {"version":1,"changes":"*","by":"ada"}
           change {"version":2,"changes":"*"}"#,
    );
}

#[test]
fn at_takes_a_time_wherever_it_takes_a_version() {
    let server = Server::start();
    server.play("PUT /v1/logs/l/entries/0 => 201\nPUT /v1/keys/a | =old => 201");
    let page = server.request("GET /v1/history").send().json();
    let (time, after) = (page["changes"][0]["time"].as_str().unwrap(), SystemTime::now());
    eventually("the clock has moved on", || SystemTime::now() > after + Duration::from_millis(2));
    server.play("PUT /v1/logs/l/entries/1 => 201\nPUT /v1/keys/a | =new => 204");
    for time in ["Z", "+00:00", "%2B00:00"].map(|offset| time.replace('Z', offset)) {
        server.play(&format!(
            r#"GET /v1/keys/a?at={time}         => 200 | =old
               GET /v1/keys?at={time}           => 200 | ~null,"version":2
               GET /v1/logs/l/entries?at={time} => 200 | ~"entries":[{{"seqno":0,"value":""}}]"#
        ));
    }
}

#[test]
fn a_time_outside_the_history_is_named() {
    let mut server = Server::start();
    server.play("PUT /v1/keys/a => 201\nPOST /v1/compact => 200");
    server.restart();
    server.play(
        r#"
        GET /v1/keys/a?at=2001-01-01T00:00:00Z => 410 history-gone | ~that time | {"oldest_version":1}
            | ~a version from 1 on
        GET /v1/keys/a?at=1901-01-01T00:00:00Z => 410 history-gone
        GET /v1/keys/a?at=9001-01-01T00:00:00Z => 400 invalid-request | ~future
        GET /v1/keys/a?at=2001-01-01T00:00:00  => 400 invalid-request | ~RFC 3339
        GET /v1/keys/a?at=2001-01-01           => 400 invalid-request | ~RFC 3339
        GET /v1/keys/a?at=1h                   => 400 invalid-request | ~RFC 3339
        "#,
    );
}

#[test]
fn a_key_keeps_the_time_and_author_of_its_last_write_after_the_history_has_gone() {
    let mut server =
        crate::harness::Launch::new("kvgroup").tokens("zoë%: z admin\nx admin").start();
    let send = |server: &Server, request: &str| {
        server.request(request).header("Authorization: Bearer x").send()
    };
    server.play("PUT /v1/keys/a | Authorization: Bearer z => 201");
    send(&server, "PUT /v1/keys/b").is(201);
    let time = send(&server, "GET /v1/history?key=a").json()["changes"][0]["time"].clone();
    send(&server, "POST /v1/compact").is(200);
    server.restart();

    let written_at = format!("Written-At: {}", time.as_str().unwrap());
    send(&server, "GET /v1/keys/a").meets(&format!("200 | {written_at} | Written-By: zo%C3%AB%25"));
    send(&server, "GET /v1/keys/b").meets("200 | no Written-By");
    send(&server, "GET /v1/keys").meets(&format!(
        r#"200 | {{"next_after":null,"version":2,"keys":[
            {{"key":"a","version":1,"size":0,"time":{time},"by":"zoë%"}},
            {{"key":"b","version":2,"size":0,"time":"*"}}]}}"#
    ));
}
