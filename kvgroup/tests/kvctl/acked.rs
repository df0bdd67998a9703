//! `kvctl load` and `kvctl verify`.

use std::fs;

use crate::harness::eventually;
use crate::rig::Rig;

#[test]
fn every_write_that_was_acknowledged_before_a_crash_is_found() {
    let mut rig = Rig::start(&[]);
    let load = rig.spawn(&["load", "--count", "1000000", "--acked", "acked"]);
    let acked = rig.path("acked");
    let lines = || fs::read_to_string(&acked).unwrap_or_default().lines().count();
    eventually("some writes are acknowledged", || lines() >= 50);
    rig.kill();
    assert_eq!(load.finish().0, 3);
    rig.restart();
    let verdict = format!("{0} acknowledged, {0} found, 0 missing\n", lines());
    assert_eq!(rig.ok(&["verify", "--acked", "acked"]), verdict);
}

#[test]
fn a_deleted_or_altered_key_is_missing() {
    let rig = Rig::start(&[]);
    rig.ok(&["load", "--count", "20", "--acked", "acked"]);
    rig.ok(&["del", "key-000003"]);
    rig.ok(&["put", "key-000019", "altered"]);
    let errors = rig.fails(1, &["verify", "--acked", "acked"]);
    assert!(errors.contains("\"key-000003\": it is absent"), "{errors}");
    assert!(errors.contains("\"key-000019\": it holds another value"), "{errors}");
    assert!(errors.contains("2 of the acknowledged"), "{errors}");
}

#[test]
fn an_earlier_list_stays_until_a_write_is_acknowledged() {
    let mut rig = Rig::start(&[]);
    rig.ok(&["load", "--count", "3", "--acked", "acked"]);
    let earlier = fs::read(rig.path("acked")).unwrap();
    rig.kill();
    rig.fails(3, &["load", "--acked", "acked"]);
    assert_eq!(fs::read(rig.path("acked")).unwrap(), earlier);
    rig.restart();
    rig.ok(&["load", "--count", "2", "--acked", "acked"]);
    assert_eq!(fs::read_to_string(rig.path("acked")).unwrap(), "key-000000\t4\nkey-000001\t5\n");
    rig.ok(&["load", "--count", "1"]);
}
