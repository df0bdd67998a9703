//! Keys that no path can name, as etcd's protocol makes them: `a/\0`, `a/..` and `a/\xff`.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::harness::{Launch, Server};

const NAMES: [&str; 3] = ["YS8A", "YS8uLg==", "YS//"];

fn filled() -> Server {
    let server = Server::start();
    server.transact(NAMES.map(|it| json!({"op": "put", "key_base64": it, "value": "x"}))).is(200);
    server
}

#[test]
fn every_answer_names_them_in_base64() {
    let server = filled();
    server.play(
        r#"
        POST /v1/txn | {"checks":[{"key_base64":"YS//","version":1}],
            "ops":[{"op":"get","key_base64":"YS//"},{"op":"delete","key_base64":"YS8uLg=="}]}
            => 200 | {"version":2, "results":[
            {"key_base64":"YS//","version":1,"size":1,"value":"x"}, {"deleted":1}]}
        GET /v1/usage => 200 | ~"oldest":{"key_base64":"YS8A","version":1,
        GET /v1/history?key_base64=YS8uLg%3D%3D&limit=1 => 200 | {"next_before":2,
            "oldest_version":0, "changes":[
            {"version":2,"time":"*","type":"delete","key_base64":"YS8uLg=="}]}
        POST /v1/claim?prefix=a/ => 200 | ~"key_base64":"YS8A"
        POST /v1/claim?key_base64=YS8A&for=0 | If-Match: "3" => 200 | ~"key_base64":"YS8A"
        GET /v1/keys/a/%FF => 400 invalid-key
        "#,
    );
    let mut watch = server.request("GET /v1/watch?after=0&key_base64=YS//").begin();
    watch.head().unwrap().is(200);
    let event = String::from_utf8(watch.chunk().unwrap().unwrap()).unwrap();
    assert!(event.contains(r#"[{"type":"put","key_base64":"YS//","value":"x"}]"#), "{event}");
}

#[test]
fn pages_pass_over_none_of_them() {
    let server = filled();
    for reverse in [false, true] {
        let (mut listed, mut after) = (Vec::new(), Some(String::new()));
        while let Some(cursor) = after {
            let cursor = utf8_percent_encode(&cursor, NON_ALPHANUMERIC);
            let request = format!("GET /v1/keys?limit=1&reverse={reverse}&after={cursor}");
            let page = server.request(&request).send().is(200).json();
            listed.insert(
                if reverse { 0 } else { listed.len() },
                page["keys"][0]["key_base64"].clone(),
            );
            after = page["next_after"].as_str().map(str::to_owned);
        }
        assert_eq!(listed, NAMES);
    }
}

#[test]
fn a_name_in_base64_is_checked_like_any_other() {
    Launch::new("kvgroup").tokens("t write a/").start().play(
        &r#"
        POST /v1/txn | TOKEN | {"ops":[{"op":"delete","key_base64":"YS//"}]}  => 200
        POST /v1/txn | TOKEN | {"ops":[{"op":"get","key_base64":"Yi//"}]}     => 403
        GET /v1/history?key_base64=YS// | TOKEN                               => 200
        GET /v1/history?key_base64=Yi// | TOKEN                               => 403
        GET /v1/history?key_base64=YS//&key=a/b | TOKEN                       => 400
        POST /v1/txn | TOKEN | {"ops":[{"op":"get","key_base64":""}]}   => 400 invalid-key | ~empty
        POST /v1/txn | TOKEN | {"ops":[{"op":"get","key_base64":"a"}]}  => 400 invalid-key | ~base64
        POST /v1/txn | TOKEN | {"ops":[{"op":"get","key":"a/","key_base64":"YS8="}]} => 400
        POST /v1/txn | TOKEN | {"checks":[{"exists":true}]}             => 400 | ~key is missing
        GET /v1/keys?prefix=a/&after=%01! | TOKEN                       => 400 | ~next_after
        "#
        .replace("TOKEN", "Authorization: Bearer t"),
    );
}
