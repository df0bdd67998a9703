use crate::harness::Server;
use crate::transcript::{both_servers, transcript};

#[test]
fn each_change_takes_the_next_number_and_a_refusal_takes_none() {
    transcript(
        r#"
        GET /healthz => 200 | {"status":"ok","keys":0,"last_sequence":0}
        PUT /v1/keys/a                       => 201 | ETag: "1"
        PUT /v1/keys/a | If-None-Match: *    => 412 condition-failed
        DELETE /v1/keys/b                    => 404 key-not-found
        DELETE /v1/keys/a                    => 204
        PUT /v1/logs/l/entries/0             => 201
        PUT /v1/logs/l/entries/0             => 409 expectation-mismatch
        PUT /v1/logs/l/entries/1             => 201
        DELETE /v1/logs/l/entries?below=1    => 200
        POST /v1/txn | {"ops":[{"op":"add","key":"m","by":1},{"op":"add","key":"n","by":1}]}
            => 200 | ~"version":6
        PUT /v1/keys/a                       => 201 | ETag: "7"
        GET /healthz => 200 | {"status":"ok","keys":3,"last_sequence":7}
        "#,
    );
}

#[test]
fn a_delete_that_compaction_dropped_still_counts() {
    for mut server in both_servers(&[]) {
        server.play("PUT /v1/keys/a => 201\nDELETE /v1/keys/a => 204\nPOST /v1/compact => 200");
        server.restart();
        server.play(r#"PUT /v1/keys/a => 201 | ETag: "3""#);
    }
}

#[test]
fn either_server_opens_what_the_other_stored() {
    let mut server = Server::start();
    server.play("PUT /v1/keys/a | =one => 201");
    server.launch.program = "kvd";
    server.restart();
    assert_eq!(
        server.recovered,
        "recovered 1 keys from 1 records, cut 0 bytes from the end of the log"
    );
    server.play(r#"PUT /v1/keys/a | If-Match: "1" | =two => 204"#);
    assert!(server.stop().success());
    server.launch.program = "kvgroup";
    server.restart();
    server.play("GET /v1/keys/a => 200 | =two");
}
