//! `kvctl push` and `kvctl claim`.

use kvctl::ClaimOptions;
use kvctl::wire::{Op, Txn};

use crate::rig::Rig;

const FIRST: &str = "jobs/0000000000000001-000";

#[test]
fn a_job_is_claimed_extended_given_back_and_finished() {
    let rig = Rig::start(&[]);
    assert_eq!(rig.ok(&["push", "jobs/", "a\tb"]), format!("{FIRST}\n"));
    assert_eq!(rig.json(&["push", "jobs/", "second"])["version"], 2);
    assert_eq!(rig.ok(&["claim", "jobs/", "--for", "1h"]), format!("{FIRST}\t3\t1\ta\\tb\n"));
    assert_eq!(rig.ok(&["list", "--claimed"]), format!("{FIRST}\n"));

    let change = |version, hold| ["claim", "--key", FIRST, "--if-match", version, "--for", hold];
    assert_eq!(rig.ok(&change("3", "2h")), "4\n");
    assert!(rig.fails(1, &change("3", "0")).contains("claimed or changed since"));
    assert_eq!(rig.ok(&change("4", "0")), "given back\n");
    let both = rig.json(&["claim", "jobs/", "--limit", "5"]);
    assert_eq!([&both["keys"][0]["attempts"], &both["keys"][1]["attempts"]], [2, 1]);
    assert!(rig.fails(1, &["claim", "jobs/"]).contains("no job"));
    rig.fails(1, &["claim", "jobs/", "--wait", "50ms"]);
    rig.fails(1, &["del", FIRST, "--if-match", "4"]);
    rig.ok(&["del", FIRST, "--if-match", "6"]);
}

#[test]
fn wrong_usage_takes_and_stores_nothing() {
    let rig = Rig::start(&[]);
    rig.ok(&["push", "jobs/", "v"]);
    assert!(rig.fails(2, &["push", "jobs", "v"]).contains("ends in /"));
    rig.fails(2, &["claim", ""]);
    assert!(rig.fails(2, &["claim", "jobs", "--wait"]).contains("such as jobs/"));
    rig.fails(2, &["claim", "jobs/", "--if-match", "1"]);
    rig.fails(2, &["claim", "--key", FIRST, "--for", "1m"]);
    rig.fails(2, &["claim", "--key", FIRST, "--if-match", "1"]);
    assert_eq!(rig.json(&["status"])["version"], 1);
}

#[test]
fn a_queues_name_stays_as_it_is_written() {
    let rig = Rig::start(&[]);
    let key = rig.ok(&["push", "/a b//é?%2F+/", "v"]);
    assert_eq!(key, "/a b//é?%2F+/0000000000000001-000\n");
    assert!(rig.ok(&["claim", "/a b//é?%2F+/"]).starts_with(key.trim_end()));
}

#[test]
fn a_worker_waits_through_an_outage_that_is_longer_than_its_timeout() {
    let mut rig = Rig::start(&[]);
    rig.kill();
    let mut worker = rig.spawn(&["claim", "jobs/", "--wait", "--timeout", "500ms"]);
    worker.await_note("trying until it is back");
    rig.restart();
    rig.ok(&["push", "jobs/", "v"]);
    assert!(worker.line().starts_with(FIRST));
    assert_eq!(worker.finish().0, 0);
}

#[test]
fn a_list_of_claimed_jobs_goes_through_every_page() {
    let rig = Rig::start(&[]);
    let client = rig.client();
    for limit in [1000, 1] {
        client.txn(&Txn::new([], vec![Op::push("jobs/", ""); 1000])).unwrap();
        assert_eq!(
            client.claim("jobs/", ClaimOptions::default().limit(limit)).unwrap().len() as u64,
            limit
        );
    }
    assert_eq!(rig.ok(&["list", "--claimed"]).lines().count(), 1001);
}
