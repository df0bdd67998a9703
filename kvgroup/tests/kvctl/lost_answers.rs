//! Writes that the server stored, but whose answers never came.

use crate::harness::eventually;
use crate::rig::Rig;

const ADD: &str = r#"{"ops":[{"op":"add","key":"n","by":1}]}"#;

#[test]
fn each_kind_of_write_happens_once_and_reports_its_own_result() {
    let rig = Rig::start(&[]);
    for (write, result) in [
        (&["put", "k", "v", "--create"][..], "1\n"),
        (&["txn", ADD], "{\"version\":2,\"results\":[{\"value\":\"1\"}]}\n"),
        (&["del", "k"], "1 deleted\n"),
        (&["log", "append", "l", "v", "--seqno", "0"], "0\n"),
        (&["log", "append", "l", "v"], "1\n"),
        (&["log", "delete", "l", "--forget"], "deleted, and the name is free\n"),
        (&["lease", "grant", "--ttl", "1h"], "7\n"),
        (&["put", "k", "v", "--lease", "7"], "8\n"),
        (&["lease", "revoke", "7"], "revoked\n"),
        (&["push", "q/", "v"], "q/0000000000000010-000\n"),
        (&["claim", "q/", "--wait", "1m"], "q/0000000000000010-000\t11\t1\tv\n"),
        (&["claim", "--key", "q/0000000000000010-000", "--if-match", "11", "--for", "1m"], "12\n"),
    ] {
        rig.lose_answers(2);
        assert_eq!(rig.ok(write), result);
    }
    assert_eq!(rig.json(&["status"])["version"], 12);
}

#[test]
fn a_retry_that_spans_a_crash_is_not_stored_again() {
    let mut rig = Rig::start(&[]);
    rig.lose_answers(usize::MAX);
    let writer = rig.spawn(&["txn", ADD]);
    eventually("an answer is lost", || rig.answers_to_lose() < usize::MAX);
    rig.kill();
    rig.lose_answers(0);
    rig.restart();
    assert_eq!(writer.finish().0, 0);
    assert_eq!(rig.ok(&["get", "n"]), "1");
}

#[test]
fn when_no_answer_ever_comes_the_outcome_is_called_unknown() {
    let rig = Rig::start(&[]);
    rig.lose_answers(usize::MAX);
    assert!(rig.fails(3, &["txn", ADD, "--timeout", "1s"]).contains("the outcome is unknown"));
}

#[test]
fn a_retry_whose_answer_the_server_has_forgotten_is_unknown_and_not_stored_again() {
    let rig = Rig::start(&["--idempotency-memory", "4KiB"]);
    rig.lose_answers(usize::MAX);
    let writer = rig.spawn(&["txn", ADD, "--timeout", "60s"]);
    let client = rig.client();
    eventually("the write is stored", || client.get("n").unwrap().is_some());
    for _ in 0..100 {
        client.put("other", "v").unwrap();
    }
    // A retry that is on its way now may have been answered from memory.
    let unlost = rig.answers_to_lose();
    eventually("it is retried", || rig.answers_to_lose() < unlost);
    rig.lose_answers(0);
    let (code, errors) = writer.finish();
    assert!(code == 3 && errors.contains("the outcome is unknown"), "{code}: {errors}");
    assert_eq!(rig.ok(&["get", "n"]), "1");
    assert!(rig.ok(&["status"]).contains("\nretries    the oldest remembered answer is "));
}
