//! `kvctl work`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;

use kvctl::wire::{Op, Txn};
use kvctl::{HistoryQuery, Watched};

use crate::harness::{Signal, eventually, seeded};
use crate::rig::{Rig, Running};

fn work(rig: &Rig, flags: &str, script: &str) -> Running {
    let arguments = ["work", "q/"].into_iter().chain(flags.split_whitespace());
    rig.spawn(&Vec::from_iter(arguments.chain(["--", "sh", "-c", script])))
}

fn push(rig: &Rig, values: &[&str]) {
    let ops = Vec::from_iter(values.iter().map(|value| Op::push("q/", value)));
    rig.client().txn(&Txn::new([], ops)).unwrap();
}

#[test]
fn a_job_is_deleted_when_it_succeeds_and_dead_when_it_has_failed_too_often() {
    let rig = Rig::start(&[]);
    push(&rig, &["poison", "$(false) 'fine'\n"]);
    rig.ok(&["push", "q/", "later", "--delay", "1h"]);
    let script = r#"value=$(cat); echo "$KV_JOB $KV_ATTEMPTS $value"; [ "$value" != poison ]"#;
    let mut worker = work(&rig, "--max-attempts 2 --dead dead/ --backoff 0 --idle 0", script);
    assert_eq!(worker.line(), "q/0000000000000001-000 1 poison");
    assert_eq!(worker.line(), "q/0000000000000001-000 2 poison");
    assert_eq!(worker.line(), "q/0000000000000001-001 1 $(false) 'fine'");
    let (code, notes) = worker.finish();
    assert!(code == 0 && notes.contains("attempt 2: exit code 1; that was its last"), "{notes}");
    let left = "dead/0000000000000001-000\tpoison\nq/0000000000000002-000\tlater\n";
    assert_eq!(rig.ok(&["list", "--values"]), left);
}

#[test]
fn a_failed_job_waits_and_a_command_that_cannot_run_takes_no_job() {
    let rig = Rig::start(&[]);
    push(&rig, &["v"]);
    rig.fails(127, &["work", "q/", "--", "no-such-command"]);
    rig.fails(126, &["work", "q/", "--", "/"]);
    rig.fails(2, &["work", "q", "--", "true"]);
    rig.fails(2, &["work", "q/", "--max-attempts", "3", "--", "true"]);
    assert_eq!(rig.json(&["status"])["version"], 1);
    let (code, notes) = work(&rig, "--backoff 1h --idle 0", "exit 7").finish();
    assert!(code == 0 && notes.contains("exit code 7; again in 3600s"), "{notes}");
    assert_eq!(rig.json(&["list", "--claimed"])["keys"][0]["attempts"], 1);
}

#[test]
fn a_script_that_cannot_start_stops_the_worker_and_leaves_the_job() {
    let rig = Rig::start(&[]);
    push(&rig, &["a", "b"]);
    let run = |script| {
        fs::write(rig.path("job"), script).unwrap();
        fs::set_permissions(rig.path("job"), fs::Permissions::from_mode(0o755)).unwrap();
        rig.fails(127, &["work", "q/", "--idle", "0", "--", "./job"])
    };
    assert!(run("#!/bin/sh\r\ntrue\r\n").contains("CRLF"));
    assert!(run("#!/usr/bin/env sh\r\ntrue\r\n").contains("CRLF"));
    assert!(run("#!/no/such/shell\n").contains("interpreter /no/such/shell"));
    assert_eq!(rig.json(&["status"])["version"], 1);
    // This one does the first job, and is gone for the second.
    run("#!/bin/sh\nrm job\n");
    assert_eq!(rig.ok(&["list", "--values"]), "q/0000000000000001-001\tb\n");
    assert_eq!(rig.ok(&["work", "q/", "--idle", "0", "--", "cat"]), "b");
}

#[test]
fn jobs_run_side_by_side_and_are_finished_at_sigterm() {
    let rig = Rig::start(&[]);
    push(&rig, &["a", "b", "c"]);
    let mut worker = work(&rig, "--jobs 2", "echo up; until [ -e go ]; do sleep 0.01; done");
    assert_eq!([worker.line(), worker.line()], ["up", "up"]);
    worker.signal(Signal::TERM);
    worker.await_note("finishing the jobs");
    fs::write(rig.path("go"), "").unwrap();
    assert_eq!(worker.finish(), (0, String::new()));
    assert_eq!(rig.ok(&["list", "--values"]), "q/0000000000000001-002\tc\n");

    let mut worker = work(&rig, "", "echo up; sleep 600");
    worker.line();
    worker.signal(Signal::TERM);
    worker.await_note("signal again");
    worker.signal(Signal::TERM);
    assert!(worker.finish().1.contains("exit code 143"));
}

#[test]
fn a_claim_is_extended_and_only_the_command_that_loses_it_is_stopped() {
    let rig = Rig::start(&[]);
    push(&rig, &["kept", "lost"]);
    let script = "echo up; until [ -e go ]; do sleep 0.01; done; cat; echo";
    let mut worker = work(&rig, "--jobs 2 --for 4s --idle 0", script);
    assert_eq!([worker.line(), worker.line()], ["up", "up"]);
    rig.client().delete("q/0000000000000001-001").unwrap();
    worker.await_note("the claim has been deleted or taken over, so the command was stopped");
    rig.lose_answers(2);
    eventually("two answers are lost", || rig.answers_to_lose() == 0);
    let after_losses = rig.client().status().unwrap().version;
    let version = || rig.client().get("q/0000000000000001-000").unwrap().unwrap().version;
    eventually("the claim is extended", || version() > after_losses);
    fs::write(rig.path("go"), "").unwrap();
    assert_eq!(worker.line(), "kept");
    assert_eq!((worker.finish().0, rig.ok(&["list"])), (0, String::new()));
}

#[test]
fn a_job_that_ends_during_an_outage_is_deleted_after_it() {
    let mut rig = Rig::start(&[]);
    push(&rig, &["v"]);
    let script = "echo $KV_ATTEMPTS; until [ -e go ]; do sleep 0.01; done";
    let mut worker = work(&rig, "--for 1h --timeout 200ms --idle 0", script);
    assert_eq!(worker.line(), "1");
    rig.kill();
    fs::write(rig.path("go"), "").unwrap();
    worker.await_note("trying until it is back");
    rig.restart();
    assert_eq!((worker.finish().0, rig.ok(&["list"])), (0, String::new()));
}

/// Each run notes its start and its end, and meanwhile holds a lock that a second run would not get.
#[test]
fn every_job_ends_done_or_dead_while_workers_and_the_server_are_killed() {
    const SCRIPT: &str = r#"
        value=$(cat); exec 9> "lock-$value"
        flock -n 9 || echo "$value overlap" >> runs
        echo "$value start" >> runs; sleep 0.05
        case $value in poison*) exit 1;; flaky*) [ "$KV_ATTEMPTS" -gt 1 ] || exit 1;; esac
        echo "$value done" >> runs"#;
    let (mut rig, mut random) = (Rig::start(&[]), seeded());
    let values =
        Vec::from_iter((0..60).map(|n| format!("{}{n}", ["fine", "flaky", "poison"][n % 3])));
    for value in &values {
        let delay = format!("{}ms", random.u32(..500)).parse().unwrap();
        rig.client().txn(&Txn::new([], [Op::push("q/", value).with_delay(delay)])).unwrap();
    }
    let flags = "--jobs 3 --for 2s --backoff 20ms --max-attempts 3 --dead dead/";
    let mut workers = [(); 3].map(|()| work(&rig, flags, SCRIPT));
    let runs = |rig: &Rig| fs::read_to_string(rig.path("runs")).unwrap_or_default();
    for round in 1..=8 {
        let is_empty = |rig: &Rig| rig.ok(&["list", "q/"]).is_empty();
        eventually("work goes on", || runs(&rig).lines().count() > round * 12 || is_empty(&rig));
        if round % 3 == 0 {
            rig.kill();
            rig.restart();
        }
        // The worker that is replaced gets SIGKILL.
        workers[random.usize(..3)] = work(&rig, flags, SCRIPT);
    }
    eventually("the queue is empty", || rig.ok(&["list", "q/"]).is_empty());

    let runs = runs(&rig);
    assert!(!runs.contains("overlap"), "{runs}");
    let dead = rig.ok(&["list", "dead/", "--values"]);
    let dead = BTreeMap::from_iter(dead.lines().map(|line| line.split_once('\t').unwrap()));
    let dead_values = BTreeSet::from_iter(dead.values().copied());
    assert_eq!(dead.len(), dead_values.len(), "{dead:?}");
    for value in &values {
        let count = |what| runs.lines().filter(|line| *line == format!("{value} {what}")).count();
        assert!(count("start") <= 3, "{value}: {runs}");
        assert!(count("done") > 0 || dead_values.contains(&**value), "{value} is lost: {runs}");
    }
    // A job is dead only after its last attempt, and leaves the queue in the same write.
    for key in dead.keys() {
        let history = |key| {
            rig.client().history(&Watched::Key(key), &HistoryQuery::default()).unwrap().changes
        };
        let (born, job) = (history(key.to_string()), history(key.replace("dead/", "q/")));
        assert_eq!((job[0].version, job[1].attempts), (born[0].version, Some(3)), "{key}");
    }
}
