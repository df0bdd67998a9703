use crate::events::Events;
use crate::harness::Server;
use crate::transcript::both_servers;

#[test]
fn a_watch_tells_each_version_that_touches_its_keys() {
    for server in both_servers(&[]) {
        server.play("PUT /v1/keys/a/old => 201");
        let mut prefix = Events::open(server.request("GET /v1/watch?prefix=a/"));
        let mut key = Events::open(server.request("GET /v1/watch?key=b"));
        prefix.expect(r#"progress {"version":1}"#);
        key.expect(r#"progress {"version":1}"#);
        server.play(
            r#"
            PUT /v1/keys/bb          => 201
            PUT /v1/logs/b/entries/0 => 201
            POST /v1/txn | {"ops":[{"op":"put","key":"a/n","value":"1"},
                {"op":"add","key":"a/n","by":1}, {"op":"put","key":"b","value_base64":"AA=="}]} => 200
            DELETE /v1/keys/a/old    => 204
            POST /v1/txn | {"ops":[{"op":"touch","key":"a/n","ttl":"1ms"}]} => 200
            "#,
        );
        prefix.expect(
            r#"
            change {"version":4,"changes":[{"type":"put","key":"a/n","value":"2"}]}
            change {"version":5,"changes":[{"type":"delete","key":"a/old"}]}
            change {"version":6,"changes":[{"type":"put","key":"a/n","value":"2","expires_at":"*"}]}
            change {"version":7,"changes":[{"type":"expire","key":"a/n"}]}
            "#,
        );
        key.expect(
            r#"change {"version":4,"changes":[{"type":"put","key":"b","value_base64":"AA=="}]}"#,
        );
    }
}

#[test]
fn a_watch_resumes_after_a_version_and_the_header_wins() {
    let mut server = Server::start();
    server.play("PUT /v1/keys/a | =1 => 201\nPUT /v1/keys/a | =2 => 204\nPUT /v1/keys/b => 201");
    server.restart();
    for request in ["GET /v1/watch?key=a&after=1", "GET /v1/watch?key=a&after=0 | Last-Event-ID: 1"]
    {
        Events::open(server.ask(request)).expect(
            r#"change {"version":2,"changes":[{"type":"put","key":"a","value":"2"}]}
               progress {"version":3}"#,
        );
    }
    server.play(
        "GET /v1/watch?key=a&prefix=a        => 400 invalid-request
         GET /v1/watch | Last-Event-ID: soon => 400 invalid-header
         GET /v1/watch | Last-Event-ID: 4    => 410 history-gone",
    );
}

#[test]
fn a_value_cannot_forge_an_event() {
    let server = Server::start();
    server.request("PUT /v1/keys/a").body("\n\nevent: gone\rid: 9\n\n").send().is(201);
    Events::open(server.request("GET /v1/watch?after=0")).expect(
        r#"
        change {"version":1,"changes":[{"type":"put","key":"a","value":"\n\nevent: gone\rid: 9\n\n"}]}
        progress {"version":1}
        "#,
    );
}

#[test]
fn a_quiet_watcher_does_not_fall_out_of_the_history() {
    let server = Server::with(&["--history-memory", "4KiB", "--history-disk", "0"]);
    let mut events = Events::open(server.request("GET /v1/watch?key=quiet"));
    events.expect(r#"progress {"version":0}"#);
    for _ in 0..20 {
        server.put_bytes("loud", 2000);
    }
    server.play("PUT /v1/keys/quiet => 201");
    events.expect(r#"change {"version":21,"changes":[{"type":"put","key":"quiet","value":""}]}"#);
}

#[test]
fn watchers_that_stop_reading_get_gone_and_never_a_gap() {
    let server = Server::with(&[
        "--history-memory",
        "1MiB",
        "--history-disk",
        "0",
        "--queue-memory",
        "8MiB",
    ]);
    let watchers = [(); 3].map(|()| Events::open(server.request("GET /v1/watch")));
    for _ in 0..200 {
        server.put_bytes("a", 128 << 10);
    }
    assert!(server.metric("kv_in_flight_bytes") <= f64::from(8 << 20));
    for mut events in watchers {
        events.expect(r#"progress {"version":0}"#);
        let mut version = 0;
        let gone = loop {
            let event = events.try_next().unwrap().unwrap();
            if event.kind != "change" {
                break event;
            }
            version += 1;
            assert_eq!(event.id, Some(version));
        };
        assert_eq!((&*gone.kind, gone.id), ("gone", None));
        assert_eq!(gone.data["type"], "/problems/history-gone");
        events.expect_end();
    }
}

#[test]
fn a_watch_finds_its_event_behind_a_long_stretch_of_others() {
    let server = Server::start();
    server.fill("loud/", 5000, "");
    server.play("PUT /v1/keys/quiet => 201");
    Events::open(server.request("GET /v1/watch?key=quiet&after=0")).expect(
        r#"change {"version":6,"changes":[{"type":"put","key":"quiet","value":""}]}
           progress {"version":6}"#,
    );
}
