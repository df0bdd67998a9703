//! `kvctl watch`.

use crate::rig::Rig;

#[test]
fn a_watch_resumes_across_a_crash_with_no_gap_and_no_repeat() {
    let mut rig = Rig::start(&[]);
    let mut watch = rig.spawn(&["watch", "--prefix", "a/", "--after", "0"]);
    rig.ok(&["put", "a/1", "one"]);
    assert_eq!(watch.line(), "1\tput\ta/1\tone");
    rig.kill();
    rig.restart();
    rig.ok(&["put", "other", "x"]);
    rig.ok(&["del", "a/1"]);
    rig.ok(&["put", "a/2", "two", "--ttl", "50ms"]);
    for line in ["3\tdelete\ta/1", "4\tput\ta/2\ttwo", "5\texpire\ta/2"] {
        assert_eq!(watch.line(), line);
    }
}

#[test]
fn a_watch_whose_place_is_gone_ends_loudly() {
    let mut rig = Rig::start(&[]);
    let mut watch = rig.spawn(&["watch", "k", "--after", "0"]);
    rig.ok(&["put", "k", "v"]);
    assert_eq!(watch.line(), "1\tput\tk\tv");
    rig.ok(&["backup", "store.backup"]);
    rig.kill();
    std::fs::remove_dir_all(rig.path("data")).unwrap();
    rig.ok(&["restore", "store.backup", "--data", "data"]);
    rig.restart();
    let (code, errors) = watch.finish();
    assert_eq!(code, 3);
    assert!(errors.contains("CHANGES WERE MISSED"), "{errors}");
}
