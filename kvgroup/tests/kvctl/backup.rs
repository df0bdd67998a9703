//! A backup of a running server, and a server on what was restored from it.

use std::fs;

use crate::rig::Rig;

#[test]
fn a_backup_restores_and_no_version_is_used_again() {
    let mut rig = Rig::start(&[]);
    rig.ok(&["put", "k", "saved"]);
    rig.ok(&["log", "append", "l", "entry"]);
    assert_eq!(rig.json(&["backup", "store.backup"])["version"], 2);
    rig.ok(&["put", "k", "later"]);
    assert!(rig.fails(3, &["check", "--data", "data"]).contains("in use"));
    rig.kill();
    assert!(rig.fails(2, &["restore", "store.backup", "--data", "data"]).contains("holds data"));
    fs::remove_dir_all(rig.path("data")).unwrap();

    rig.ok(&["restore", "store.backup", "--data", "data"]);
    assert_eq!(rig.json(&["check", "--data", "data"])["keys"], 1);
    rig.restart();
    assert_eq!(rig.ok(&["get", "k"]), "saved");
    assert_eq!(rig.ok(&["log", "head", "l"]), "0\tentry\n");
    assert!(rig.client().put("k", "new").unwrap() > 3);
}

#[test]
fn compact_leaves_a_snapshot_of_all_that_was_written() {
    let rig = Rig::start(&[]);
    rig.ok(&["put", "k", "v"]);
    assert!(rig.ok(&["compact"]).starts_with("compacted up to version 1;"));
    assert!(rig.path("data/snapshot-0000000002").exists());
    assert_eq!(rig.json(&["compact"])["version"], 1);
}
