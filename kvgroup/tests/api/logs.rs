use crate::harness::Server;
use crate::transcript::transcript;

#[test]
fn a_log_takes_only_its_next_number() {
    transcript(
        r#"
        GET /v1/logs/a%2Fb/head        => 404 log-not-found
        GET /v1/logs/a%2Fb/entries     => 200 | {"entries":[],"next_from":null,"first":0}
        PUT /v1/logs/a%2Fb/entries/1   => 409 expectation-mismatch | {"head":null}
        PUT /v1/logs/a%2Fb/entries/0 | =zero => 201
        PUT /v1/logs/a%2Fb/entries/0   => 409 expectation-mismatch | {"head":0}
        PUT /v1/logs/a%2Fb/entries/2   => 409 expectation-mismatch | {"head":0}
        PUT /v1/logs/a%2Fb/entries/1   => 201
        GET /v1/logs/a%2Fb/head        => 200 | {"seqno":1,"value":""}
        GET /v1/logs/a%2Fb/entries?limit=1
            => 200 | {"entries":[{"seqno":0,"value":"zero"}],"next_from":1,"first":0,"seen":1}
        GET /v1/logs/a%2Fb/entries?from=1&limit=1
            => 200 | {"entries":[{"seqno":1,"value":""}],"next_from":null,"first":0,"seen":2}
        GET /v1/keys/a/b               => 404 key-not-found
        PUT /v1/logs/l/entries/9007199254740991  => 409 expectation-mismatch
        PUT /v1/logs/l/entries/9007199254740992  => 400 invalid-request
        PUT /v1/logs/l/entries/-1                => 400 invalid-request
        PUT /v1/logs/l/entries/next              => 400 invalid-request
        "#,
    );
}

#[test]
fn truncation_keeps_the_head_and_frees_no_number() {
    let mut server = Server::start();
    server.play("DELETE /v1/logs/l/entries?below=0 => 404 log-not-found");
    for seqno in 0..8 {
        server.play(&format!("PUT /v1/logs/l/entries/{seqno} => 201"));
    }
    server.play(
        r#"
        GET /v1/logs/l/entries?at=1
            => 200 | {"entries":[{"seqno":0,"value":""}],"next_from":null,"first":0,"seen":1}
        DELETE /v1/logs/l/entries           => 400 invalid-request | ~below
        DELETE /v1/logs/l/entries?below=8   => 409 truncate-past-head | {"head":7}
        DELETE /v1/logs/l/entries?below=7   => 200 | {"deleted":7}
        DELETE /v1/logs/l/entries?below=3   => 200 | {"deleted":0}
        GET /v1/logs/l/entries?at=8         => 410 history-gone
        GET /v1/logs/l/entries?at=9&wait=1s => 400 invalid-request
        POST /v1/compact                    => 200
        "#,
    );
    server.restart();
    server.play(
        r#"
        PUT /v1/logs/l/entries/5  => 409 expectation-mismatch | {"head":7}
        PUT /v1/logs/l/entries/0  => 409 expectation-mismatch
        GET /v1/logs/l/entries?from=2
            => 200 | {"entries":[{"seqno":7,"value":""}],"next_from":null,"first":7,"seen":8}
        "#,
    );
}

#[test]
fn logs_are_listed_in_pages() {
    transcript(
        r#"
        PUT /v1/logs/b/entries/0   => 201
        PUT /v1/logs/ab/entries/0  => 201
        PUT /v1/logs/a/entries/0   => 201
        PUT /v1/logs/a/entries/1   => 201
        GET /v1/logs?limit=1 => 200 | {"logs":[{"name":"a","first":0,"head":1}],"next_after":"a"}
        GET /v1/logs?prefix=a&after=a&limit=1
            => 200 | {"logs":[{"name":"ab","first":0,"head":0}],"next_after":null}
        "#,
    );
}

#[test]
fn exactly_one_writer_wins_each_number() {
    let server = Server::start();
    for seqno in 0..10 {
        let append = server.request(&format!("PUT /v1/logs/l/entries/{seqno}"));
        let writers = [(); 8].map(|()| append.begin());
        let mut statuses = writers.map(|mut writer| writer.answer().unwrap().status);
        statuses.sort();
        assert_eq!(statuses, [201, 409, 409, 409, 409, 409, 409, 409]);
    }
}

#[test]
fn a_deleted_log_stays_closed_until_it_is_forgotten() {
    transcript(
        r#"
        DELETE /v1/logs/l                 => 404 log-not-found
        POST /v1/logs/l/entries | =a      => 201 | {"seqno":0}
        POST /v1/logs/l/entries | Idempotency-Key: k => 201 | {"seqno":1}
        POST /v1/logs/l/entries | Idempotency-Key: k => 201 | {"seqno":1} | Idempotency-Replayed: true
        DELETE /v1/logs/l                 => 204
        DELETE /v1/logs/l                 => 204
        GET /v1/logs/l/head               => 404 log-not-found
        GET /v1/logs                      => 200 | {"logs":[],"next_after":null}
        POST /v1/logs/l/entries           => 410 log-closed | ~forget=true
        PUT /v1/logs/l/entries/0          => 410 log-closed
        POST /v1/txn | {"ops":[{"op":"append","log":"l","seqno":2,"value":""}]}
            => 410 log-closed | {"op":0}
        DELETE /v1/logs/l?forget=true     => 204
        POST /v1/logs/l/entries           => 201 | {"seqno":0}
        "#,
    );
}

#[test]
fn a_follower_is_told_that_its_log_was_deleted_whatever_has_taken_the_name() {
    let mut server = Server::start();
    server.play(
        r#"
        POST /v1/logs/l/entries               => 201
        POST /v1/logs/l/entries               => 201
        GET /v1/logs/l/entries?from=2&seen=2  => 200 | {"entries":[],"next_from":null,"first":0,"seen":2}
        GET /v1/logs/l/entries?from=3         => 200 | {"entries":[],"next_from":null,"first":0}
        GET /v1/logs/l/entries?seen=2         => 400 invalid-request | ~from
        "#,
    );
    let mut follower = server.ask("GET /v1/logs/l/entries?from=2&seen=2&wait=10m").begin();
    server.await_metric("kv_watchers", 1);
    server.play("DELETE /v1/logs/l?forget=true => 204");
    follower.answer().unwrap().meets("410 log-deleted");
    let stale = "GET /v1/logs/l/entries?from=2&seen=2 => 410 log-deleted";
    for _ in 0..3 {
        server.play(&format!("POST /v1/logs/l/entries => 201\n{stale}"));
    }
    server.play("POST /v1/compact => 200");
    server.restart();
    let current = "GET /v1/logs/l/entries?from=2&seen=5 => 200 | ~\"seen\":6";
    server.play(&format!("{stale}\n{current}"));
    server.play(&format!("DELETE /v1/logs/l/entries?below=2 => 200\n{stale}\n{current}"));
}
