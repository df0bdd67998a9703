use std::time::{Duration, SystemTime};

use crate::harness::{Server, eventually};
use crate::transcript::transcript;

pub fn deadline_of(server: &Server, key: &str) -> SystemTime {
    let answer = server.request(&format!("HEAD /v1/keys/{key}")).send().is(200);
    answer.header("expires-at").unwrap().parse::<jiff::Timestamp>().unwrap().try_into().unwrap()
}

pub fn outlast(deadline: SystemTime) {
    eventually("the deadline has passed", || SystemTime::now() > deadline);
}

#[test]
fn a_ttl_has_a_unit_or_is_seconds() {
    let server = Server::start();
    let day = 86_400;
    for (ttl, seconds) in
        [("90000ms", 90), ("90", 90), ("5m", 300), ("2h", 7200), ("36500d", 36_500 * day)]
    {
        let (ttl_time, before) = (Duration::from_secs(seconds), SystemTime::now());
        server.request(&format!("PUT /v1/keys/a?ttl={ttl}")).send();
        let (start, slack) = (deadline_of(&server, "a") - ttl_time, Duration::from_millis(2));
        assert!((before - slack..SystemTime::now() + slack).contains(&start), "{ttl}");
    }
    for ttl in ["", "0", "0ms", "-1", "soon", "5M", "36600d", "1e3", "99999999999999999999d"] {
        server.play(&format!("PUT /v1/keys/b?ttl={ttl} => 400 invalid-request | ~ttl"));
    }
}

#[test]
fn every_read_shows_the_same_deadline_and_a_restart_keeps_it() {
    let mut server = Server::start();
    server.play("PUT /v1/keys/a?ttl=1h => 201");
    let time = format!("{:.3}", jiff::Timestamp::try_from(deadline_of(&server, "a")).unwrap());
    server.restart();
    server.play(&format!(
        r#"
        GET /v1/keys/a                     => 200 | Expires-At: {time}
        GET /v1/keys/a | If-None-Match: *  => 304 | Expires-At: {time}
        GET /v1/keys                       => 200 | ~"expires_at":"{time}"
        POST /v1/txn | {{"ops":[{{"op":"get","key":"a"}}]}} => 200 | ~"expires_at":"{time}"
        "#
    ));
}

#[test]
fn put_clears_a_deadline_touch_sets_it_and_add_keeps_it() {
    transcript(
        r#"
        PUT /v1/keys/a?ttl=1h   => 201
        PUT /v1/keys/a | =5     => 204
        POST /v1/txn | {"ops":[{"op":"add","key":"a","by":1,"ttl":"1h"}]} => 200
        GET /v1/keys/a          => 200 | no Expires-At
        POST /v1/txn | {"ops":[{"op":"touch","key":"a","ttl":"1h"},
            {"op":"add","key":"a","by":1}, {"op":"get","key":"a"},
            {"op":"add","key":"n","by":1,"ttl":60}, {"op":"get","key":"n"}]}
        => 200 | {"version":4,"results":[{"expires_at":"*"},
            {"value":"7"}, {"key":"a","version":4,"size":1,"value":"7","expires_at":"*"},
            {"value":"1"}, {"key":"n","version":4,"size":1,"value":"1","expires_at":"*"}]}
        POST /v1/txn | {"ops":[{"op":"touch","key":"a","ttl":null}]} => 200
        GET /v1/keys/a          => 200 | =7 | ETag: "5" | no Expires-At
        "#,
    );
}

#[test]
fn a_deadline_passes_while_the_server_is_down_unless_it_was_extended() {
    let mut server = Server::start();
    server.play(
        r#"
        POST /v1/txn | {"ops":[{"op":"put","key":"a","value":"","ttl":"1s"},
            {"op":"put","key":"b","value":"","ttl":"1s"}]} => 200
        POST /v1/txn | {"ops":[{"op":"touch","key":"b","ttl":"1h"}]} => 200
        "#,
    );
    let deadline = deadline_of(&server, "a");
    server.kill();
    outlast(deadline);
    server.restart();
    server.play("GET /v1/keys/a => 404 key-not-found\nGET /v1/keys/b => 200");
    eventually("the sweep takes a version", || server.version() == 3);
    server.play("GET /v1/keys/a?at=2 => 200\nGET /v1/keys/a?at=3 => 404 key-not-found");
}

#[cfg(target_os = "linux")]
#[test]
fn other_writes_flow_while_many_keys_expire_at_once() {
    use crate::batches::{faulty, hold_sync};

    let server = faulty("kvgroup", &[]);
    let thousands = (0..10).map(|n| {
        let put = |m| serde_json::json!({"op": "put", "key": format!("{n}/{m}"), "value": "", "ttl": "1ms"});
        format!("POST /v1/txn | {}", serde_json::json!({"ops": Vec::from_iter((0..1000).map(put))}))
    });
    let writes = Vec::from_iter(["PUT /v1/keys/first".to_owned()].into_iter().chain(thousands));
    let _clients = hold_sync(&server, &Vec::from_iter(writes.iter().map(String::as_str)));
    // They share a batch, and so a deadline. The sync after theirs is that of the first sweep.
    while server.version() < 11 {
        server.disk().release_one();
        server.disk().wait_until_held();
    }
    let mut other = server.request("PUT /v1/keys/other").begin();
    server.await_metric("kv_queue_depth", 1);
    server.disk().release();

    // Each batch begins with a sweep, so three have gone before it.
    other.answer().unwrap().meets(r#"201 | ETag: "15""#);
    server.await_metric("kv_keys", 2);
    assert!(server.version() > 15, "it waited for every sweep");
}
