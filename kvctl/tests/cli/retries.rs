//! What the client sends, when it sends it again, and what it then claims to know.

use std::net::TcpListener;
use std::sync::OnceLock;
use std::time::Duration;

use kvctl::wire::{Op, ProblemKind, Txn};
use kvctl::{Client, Condition, Error, PutOptions};
use serde_json::json;

use crate::mock::{Mock, Reply, Request, hang_up, ok, problem, reply, stored};

fn client(mock: &Mock) -> Client {
    Client::builder(&mock.url).build().unwrap()
}

/// The error of a put that gets these replies, the last one until its time is up.
fn failed_put(replies: &[Reply]) -> Error {
    client(&Mock::replying(replies)).with_timeout(Duration::from_secs(1)).put("k", "v").unwrap_err()
}

fn shed() -> Reply {
    problem(503, "overloaded", Some("not-applied"))
}

#[test]
fn retries_of_one_write_share_a_key_that_the_next_write_does_not() {
    let mock = Mock::replying([hang_up(), shed(), reply(502, "", "bad gateway"), stored(7)]);
    let client = client(&mock);
    assert_eq!(client.put("k", "v").unwrap(), 7);
    client.put("k", "v").unwrap();
    let keys: Vec<_> =
        mock.requests().iter().map(|r| r.headers["idempotency-key"].clone()).collect();
    assert_eq!(keys[..4], [keys[0].as_str(); 4]);
    assert_ne!(keys[4], keys[0]);
}

#[test]
fn an_answer_that_is_cut_short_is_asked_for_again() {
    let half =
        Reply::Partial("HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: 5\r\n\r\nwh".into());
    let mock = Mock::replying([half, reply(200, "etag: \"1\"\r\n", "whole")]);
    assert_eq!(client(&mock).get("k").unwrap().unwrap().value, b"whole");
}

#[test]
fn silence_leaves_time_for_another_attempt() {
    let mock = Mock::replying([Reply::Silence, stored(7)]);
    assert_eq!(client(&mock).with_timeout(Duration::from_secs(2)).put("k", "v").unwrap(), 7);
}

#[test]
fn a_write_that_was_always_shed_is_refused() {
    assert!(failed_put(&[shed()]).is(ProblemKind::Overloaded));
}

#[test]
fn a_doubt_outlasts_refusals_that_speak_only_of_their_own_attempt() {
    for replies in [
        [hang_up(), shed()],
        [hang_up(), problem(507, "store-full", Some("not-applied"))],
        [hang_up(), problem(401, "unauthorized", None)],
        [problem(503, "store-unavailable", Some("unknown")), shed()],
        [Reply::Silence, problem(412, "condition-failed", None)],
        [reply(504, "", "gateway timeout"), problem(412, "condition-failed", None)],
        [problem(502, "a-gateways-own", None), problem(412, "condition-failed", None)],
        [hang_up(), reply(403, "", "<html>")],
        [reply(504, "", "<html>"), reply(413, "", "<html>")],
    ] {
        let error = failed_put(&replies);
        assert!(matches!(error, Error::Unknown(_)), "{error}");
    }
}

#[test]
fn a_lost_answer_does_not_hide_a_request_that_a_proxy_gave_up_on() {
    let error =
        failed_put(&[reply(504, "", ""), hang_up(), problem(412, "condition-failed", None)]);
    assert!(matches!(error, Error::Unknown(_)) && error.to_string().contains("504"), "{error}");
}

#[test]
fn the_stores_own_refusal_settles_a_lost_answer() {
    let error = failed_put(&[hang_up(), problem(412, "condition-failed", None)]);
    assert!(error.is(ProblemKind::ConditionFailed), "{error}");
}

#[test]
fn a_request_that_the_server_cannot_take_was_not_stored_by_an_earlier_attempt_either() {
    let error = failed_put(&[hang_up(), problem(413, "too-large", None)]);
    assert!(error.is(ProblemKind::TooLarge), "{error}");
    let error = failed_put(&[Reply::Silence, problem(400, "invalid-key", None)]);
    assert!(error.is(ProblemKind::InvalidKey), "{error}");
}

#[test]
fn without_retries_a_write_is_one_plain_request() {
    let mock = Mock::replying([hang_up(), shed()]);
    let client = Client::builder(&mock.url).retries(false).build().unwrap();
    assert!(matches!(client.put("k", "v"), Err(Error::Unknown(_))));
    assert!(client.put("k", "v").unwrap_err().is(ProblemKind::Overloaded));
    let requests = mock.requests();
    assert_eq!(requests.len(), 2);
    assert!(requests.iter().all(|request| !request.headers.contains_key("idempotency-key")));
}

#[test]
fn a_write_that_found_no_server_was_not_sent() {
    // A connection's own end holds a port on which nobody can listen.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let held = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let client = Client::builder(held.local_addr().unwrap().to_string()).build().unwrap();
    assert!(matches!(client.put("k", "v"), Err(Error::NotSent(_))));
}

#[test]
fn a_transaction_that_only_reads_is_a_read() {
    let mock = Mock::replying([ok(json!({"version": 1, "results": [null]}))]);
    client(&mock).txn(&Txn::new([], [Op::get("k")])).unwrap();
    assert!(!mock.requests()[0].headers.contains_key("idempotency-key"));
}

#[test]
fn one_connection_carries_every_kind_of_answer_and_bodies_of_any_size() {
    let large: Vec<u8> = (0..11 << 20).map(|at: u32| (at % 251) as u8).collect();
    let found = reply(200, "etag: \"1\"\r\n", &large);
    let mock = Mock::replying([problem(404, "key-not-found", None), found, stored(1)]);
    let client = client(&mock);
    assert_eq!(client.get("k").unwrap(), None);
    assert!(client.get("k").unwrap().unwrap().value == large);
    for size in [0, 8_000, 8_193, 65_536, 65_537, 300_000] {
        client.put("k", &large[..size]).unwrap();
        assert!(mock.requests().last().unwrap().body == large[..size], "{size}");
    }
    assert!(mock.requests().iter().all(|request| request.connection == 0));
}

#[test]
fn a_key_cannot_become_a_query_or_another_path() {
    let mock = Mock::replying([stored(1)]);
    client(&mock).put("a/../b?ttl=1#é +%\r\n", "v").unwrap();
    let line = "PUT /v1/keys/a%2F..%2Fb%3Fttl%3D1%23%C3%A9%20%2B%25%0D%0A";
    assert_eq!(mock.requests()[0].line, line);
}

#[test]
fn another_servers_404_is_not_an_absent_key() {
    let mock = Mock::replying([reply(404, "", "<html>")]);
    assert!(matches!(client(&mock).get("k"), Err(Error::NoAnswer(_))));
}

#[test]
fn a_proxys_refusal_or_redirect_means_not_stored() {
    for status in [301, 307, 400, 401, 404, 413, 429] {
        let error = failed_put(&[reply(status, "location: https://kv/?secret\r\n", "<html>")]);
        assert_eq!(error.problem().map(|problem| problem.status), Some(status), "{error}");
        assert_eq!(error.is(ProblemKind::TooLarge), status == 413);
        assert!(!error.to_string().contains("secret"), "{error}");
    }
    assert!(failed_put(&[problem(413, "a-gateways-own", None)]).is(ProblemKind::TooLarge));
    assert!(client(&Mock::replying([reply(404, "", "<html>")])).delete("k").is_err());
    for status in [500, 502, 503, 504] {
        let mock = Mock::replying([reply(status, "", "<html>")]);
        let once = Client::builder(&mock.url).retries(false).build().unwrap();
        assert!(matches!(once.put("k", "v"), Err(Error::Unknown(_))), "{status}");
    }
}

#[test]
fn every_name_in_a_path_is_also_in_a_header() {
    let mock = Mock::replying([problem(400, "invalid-key", None)]);
    let (client, name) = (client(&mock), "/a b//é");
    let errors = [
        client.get(name).err(),
        client.get_at(name, 1).err(),
        client.wait_for_change(name, 1, Duration::from_secs(1)).err(),
        client.put(name, "v").err(),
        client.delete(name).err(),
        client.delete_if(name, 1).err(),
        client.log_head(name).err(),
        client.log_scan(name, &Default::default()).err(),
        client.log_append(name, 0, "v").err(),
        client.log_truncate(name, 0).err(),
    ];
    let sent = mock.requests().into_iter().map(|request| request.headers["expect-name"].clone());
    assert_eq!(sent.collect::<Vec<_>>(), errors.map(|_| "%2Fa%20b%2F%2F%C3%A9"));
}

#[test]
fn a_name_that_a_proxy_would_route_elsewhere_is_never_sent() {
    let mock = Mock::replying([stored(1)]);
    for name in ["..", "../../../admin", "a/./../../b"] {
        assert!(client(&mock).delete(name).unwrap_err().is(ProblemKind::InvalidKey), "{name}");
    }
    assert!(mock.requests().is_empty());
}

#[test]
fn a_retry_tells_the_age_of_the_first_attempt_in_doubt() {
    let mock = Mock::replying([shed(), hang_up(), hang_up(), shed(), stored(7)]);
    client(&mock).put("k", "v").unwrap();
    let age = |request: &Request| {
        let text = request.headers.get("idempotency-age")?;
        Some(text.strip_suffix("ms").unwrap().parse::<u64>().unwrap())
    };
    let ages: Vec<_> = mock.requests().iter().map(age).collect();
    assert_eq!(ages[..2], [None, None]);
    // The least pauses since the second attempt are 20, 40 and 80 ms.
    assert!(ages[2] >= Some(20) && ages[3] >= Some(60) && ages[4] >= Some(140), "{ages:?}");
}

#[test]
fn a_retry_that_the_server_may_have_forgotten_is_unknown_and_the_last() {
    let mock =
        Mock::replying([hang_up(), problem(409, "retry-too-old", Some("unknown")), stored(1)]);
    let (code, _, errors) = mock.run(&["put", "k", "v"], "");
    assert_eq!((code, mock.requests().len()), (3, 2));
    assert!(errors.contains("the outcome is unknown"), "{errors}");
}

#[test]
fn the_timeout_holds_for_requests_that_the_server_may_take_long_over() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("backup");
    for command in [&["compact"][..], &["backup", file.to_str().unwrap()], &["watch"]] {
        // Pauses of at least 10, 20, 40, 80 and 160 ms leave no time for a sixth attempt.
        let too_late = problem(401, "too-late", None);
        let mock = Mock::replying([vec![shed(); 8], vec![too_late]].concat());
        let (code, _, errors) = mock.run(&[command, &["--timeout", "300ms"]].concat(), "");
        assert_eq!((code, errors.as_str()), (3, "kvctl: overloaded\n"), "{command:?}");
    }
}

#[test]
fn a_retry_waits_only_for_what_is_left_and_the_wait_does_not_use_up_the_timeout() {
    let mock = Mock::new(|index, _| {
        if index > 0 {
            return stored(7);
        }
        std::thread::sleep(Duration::from_millis(1200));
        hang_up()
    });
    let options = PutOptions::default().condition(Condition::Absent).wait(Duration::from_secs(60));
    let client = client(&mock).with_timeout(Duration::from_secs(1));
    assert_eq!(client.put_with("k", "v", options.lease(3)).unwrap(), 7);
    let [first, retry] = <[Request; 2]>::try_from(mock.requests()).unwrap();
    assert_eq!(first.line, "PUT /v1/keys/k?lease=3&wait=60000ms");
    assert_eq!(first.headers["idempotency-key"], retry.headers["idempotency-key"]);
    let left = retry.line.strip_prefix("PUT /v1/keys/k?lease=3&wait=").unwrap();
    assert!(left.trim_end_matches("ms").parse::<u64>().unwrap() <= 58_800, "{left}");
}

#[test]
fn a_lock_whose_waiting_put_meets_silence_is_found_or_asked_for_again() {
    for stored_in_silence in [true, false] {
        let first_put = OnceLock::new();
        let mock = Mock::new(move |_, request| match request.line.split('?').next().unwrap() {
            "PUT /v1/keys/l" if first_put.set(request.body.clone()).is_ok() => Reply::Silence,
            "PUT /v1/keys/l" => stored(9),
            "GET /v1/keys/l" if request.line.contains("wait=") => reply(304, "", ""),
            "GET /v1/keys/l" => match first_put.get().filter(|_| stored_in_silence) {
                Some(holder) => reply(200, "etag: \"8\"\r\nlease: 7\r\n", holder),
                None => problem(404, "key-not-found", None),
            },
            _ => ok(json!({"id": 7, "ttl_ms": 2000, "version": 10, "results": []})),
        });
        let lock = "lock l --ttl 2s --wait 1m -- /usr/bin/printenv KV_FENCING_TOKEN";
        let (code, token, errors) = mock.run(&lock.split(' ').collect::<Vec<_>>(), "");
        assert_eq!((code, &*token), (0, if stored_in_silence { "8\n" } else { "9\n" }), "{errors}");
        assert!(mock.requests().iter().all(|request| request.line != "PUT /v1/keys/l?lease=7"));
    }
}
