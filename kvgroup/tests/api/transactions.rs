use serde_json::json;

use crate::harness::Server;
use crate::transcript::transcript;

#[test]
fn ops_run_in_order_under_one_version() {
    transcript(
        r#"
        PUT /v1/keys/tmp/1 => 201
        POST /v1/txn | Content-Type: application/x-www-form-urlencoded | {"ops":[
            {"op":"put","key":"a","value":"x"}, {"op":"put","key":"a","value_base64":"AA=="},
            {"op":"get","key":"a"}, {"op":"get","key":"b"}, {"op":"delete","key":"b"},
            {"op":"put","key":"tmp/2","value":""}, {"op":"delete_prefix","prefix":"tmp/"},
            {"op":"add","key":"n","by":-1}, {"op":"touch","key":"n","ttl":null},
            {"op":"append","log":"l","seqno":0,"value":"e"}]}
        => 200 | {"version":2,"results":[
            {"created":true}, {"created":false},
            {"key":"a","version":2,"size":1,"value_base64":"AA=="}, null, {"deleted":0},
            {"created":true}, {"deleted":2},
            {"value":"-1"}, {"expires_at":null},
            {}]}
        GET /v1/keys/n          => 200 | =-1 | ETag: "2"
        GET /v1/logs/l/head     => 200 | {"seqno":0,"value":"e"}
        POST /v1/txn | {}       => 200 | {"version":2,"results":[]}
        POST /v1/txn | {"ops":[{"op":"delete","key":"b"},{"op":"delete_prefix","prefix":"z"}]}
            => 200 | {"version":2,"results":[{"deleted":0},{"deleted":0}]}
        "#,
    );
}

#[test]
fn a_failed_check_or_op_names_its_index_and_changes_nothing() {
    transcript(
        r#"
        PUT /v1/keys/a | =me => 201
        POST /v1/txn | {"checks":[{"key":"a","version":1}, {"key":"a","exists":true},
            {"key":"b","exists":false}, {"key":"a","value":"me"},
            {"key":"a","value_base64":"bWU="}]} => 200 | {"version":1,"results":[]}
        POST /v1/txn | {"checks":[{"key":"b","exists":false},{"key":"a","value":"you"}],
            "ops":[{"op":"delete","key":"a"}]}
            => 412 condition-failed | {"check":1,"current_version":1}
        POST /v1/txn | {"checks":[{"key":"b","version":0}]}
            => 412 condition-failed | {"check":0,"current_version":null}
        POST /v1/txn | {"checks":[{"key":"b","value":""}]} => 412 condition-failed
        POST /v1/txn | {"ops":[{"op":"delete","key":"a"},{"op":"touch","key":"a","ttl":"1s"}]}
            => 409 operation-failed | {"op":1}
        POST /v1/txn | {"ops":[{"op":"delete","key":"a"},
            {"op":"append","log":"l","seqno":3,"value":""}]}
            => 409 expectation-mismatch | {"op":1,"head":null}
        GET /v1/keys/a => 200 | =me
        GET /healthz   => 200 | ~"last_sequence":1
        "#,
    );
}

#[test]
fn add_keeps_to_its_bounds() {
    let server = Server::start();
    for (value, more, expected) in [
        (" 40\r\n", r#""by":1"#, r#"200 | ~"value":"41""#),
        ("1", r#""by":-1,"min":0,"max":0"#, r#"200 | ~"value":"0""#),
        ("0", r#""by":-1,"min":0"#, "409 operation-failed"),
        ("5", r#""by":1,"max":5"#, "409 operation-failed"),
        ("9223372036854775807", r#""by":1"#, "409 operation-failed"),
        ("1.5", r#""by":1"#, "409 operation-failed"),
        ("", r#""by":1"#, "409 operation-failed"),
    ] {
        server.request("PUT /v1/keys/n").body(value).send();
        let body = format!(r#"{{"ops":[{{"op":"add","key":"n",{more}}}]}}"#);
        server.request("POST /v1/txn").body(body).send().meets(expected);
    }
}

#[test]
fn malformed_json_is_refused_with_its_place() {
    let server = Server::start();
    let second_op = |op| format!(r#"{{"ops":[{{"op":"put","key":"a","value":""}},{op}]}}"#);
    let deep = "[".repeat(1_000_000);
    for (body, place) in [
        (String::new(), "line 1 column 0"),
        ("[]".into(), "the transaction"),
        ("{} {}".into(), "line 1 column 4"),
        (r#"{"check":[]}"#.into(), "unknown field `check`"),
        (r#"{"checks":null}"#.into(), "checks"),
        (r#"{"checks":[],"checks":[]}"#.into(), "duplicate field"),
        (r#"{"checks":[{"key":"a"}]}"#.into(), "checks[0]"),
        (r#"{"checks":[{"key":"a","version":1,"exists":true}]}"#.into(), "checks[0]"),
        (r#"{"checks":[{"key":"a","version":null}]}"#.into(), "checks[0].version"),
        (r#"{"checks":[{"key":"a","version":9007199254740992}]}"#.into(), "checks[0]"),
        (second_op(r#"{"op":"frob"}"#), "ops[1].op"),
        (second_op(r#"["get","a"]"#), "ops[1]"),
        (second_op(r#"{"op":"put","key":"a"}"#), "ops[1]"),
        (second_op(r#"{"op":"put","key":"a","value":7}"#), "ops[1].value"),
        (second_op(r#"{"op":"put","key":"a","value":"","value_base64":""}"#), "ops[1]"),
        (second_op(r#"{"op":"put","key":"a","value_base64":"!"}"#), "ops[1]"),
        (second_op(r#"{"op":"put","key":"a","value":"\ud800"}"#), "ops[1].value"),
        (second_op(r#"{"op":"put","key":"a","value":"","tll":"5s"}"#), "ops[1].tll"),
        (second_op(r#"{"op":"put","key":"a","value":"","ttl":0}"#), "ops[1].ttl"),
        (second_op(r#"{"op":"delete","key":"a","value":"x"}"#), "ops[1]"),
        (second_op(r#"{"op":"delete_prefix","prefix":""}"#), "ops[1]"),
        (second_op(r#"{"op":"touch","key":"a"}"#), "ops[1]: ttl"),
        (second_op(r#"{"op":"add","key":"a","by":1.5}"#), "ops[1].by"),
        (second_op(r#"{"op":"add","key":"a","by":1,"min":null}"#), "ops[1].min"),
        (second_op(&format!(r#"{{"op":"put","key":"a","value":{deep}"#)), "ops[1].value"),
        (second_op(&format!(r#"{{"op":{deep}"#)), "ops[1].op"),
        (format!(r#"{{"ops":{deep}"#), "ops[0]"),
    ] {
        let answer = server.request("POST /v1/txn").body(body).send();
        answer.meets(&format!("400 invalid-request | ~{place}"));
    }
    let answer = server.transact([json!({"op": "get", "x".repeat(100_000): 1})]);
    assert!(answer.is(400).body.len() < 2000, "an error does not echo a huge body");
    assert_eq!(server.version(), 0);
}

#[test]
fn a_transaction_saved_on_windows_reads_the_same() {
    let server = Server::start();
    let text = "\u{feff}{\"ops\":\r\n[{\"op\":\"put\",\"key\":\"a\",\"value\":\"é\"}]}\r\n";
    for body in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        server.request("POST /v1/txn").body(body).send().is(200);
        server.play("GET /v1/keys/a => 200 | =é\nDELETE /v1/keys/a => 204");
    }
}

#[test]
fn a_transaction_is_bounded() {
    let server = Server::start();
    let gets = |count| vec![json!({"op": "get", "key": "big"}); count];
    server.transact(gets(1000)).is(200);
    server.transact(gets(1001)).meets("413 too-large | ~ops");
    let checks = json!({"checks": vec![json!({"key": "a", "exists": false}); 1001]});
    server.play(&format!("POST /v1/txn | {checks} => 413 too-large | ~checks"));

    server.put_bytes("big", 1 << 20).is(201);
    server.transact(gets(17)).meets(r#"409 operation-failed | {"op":16}"#);

    server.fill("k", 10_001, "");
    server.play(
        r#"
        POST /v1/txn | {"ops":[{"op":"delete_prefix","prefix":"k"}]} => 409 operation-failed
        POST /v1/txn | {"ops":[{"op":"delete_prefix","prefix":"k00"},
            {"op":"delete_prefix","prefix":"k01"}]} => 409 operation-failed | {"op":1}
        POST /v1/txn | {"ops":[{"op":"delete_prefix","prefix":"k00"}]} => 200 | ~"deleted":10000
        "#,
    );
}
