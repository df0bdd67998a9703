//! What kvctl does with the first release's server, and beside the first release's kvctl.
//!
//! The relay hides the newer routes. kvctl then takes a lock just as the first release does, so it
//! also stands in for that.

use std::fs;

use crate::harness::eventually;
use crate::lock::hold;
use crate::rig::Rig;

fn old_server() -> Rig {
    let rig = Rig::start(&[]);
    rig.pass_for_first_release(true);
    rig
}

#[test]
fn rivals_take_turns_with_rising_tokens() {
    let rig = old_server();
    let script = "mkdir inside && echo $KV_FENCING_TOKEN >> tokens && sleep 0.05 && rmdir inside";
    for rival in [(); 6].map(|()| rig.spawn(&["lock", "l", "--wait", "--", "sh", "-c", script])) {
        assert_eq!(rival.finish().0, 0);
    }
    assert_eq!(fs::read_to_string(rig.path("tokens")).unwrap(), "1\n3\n5\n7\n9\n11\n");
}

#[test]
fn a_holder_with_a_time_to_live_and_one_with_a_lease_exclude_each_other() {
    let rig = old_server();
    let (mut old, _) = hold(&rig, "2s", "echo up; read -r _");
    rig.pass_for_first_release(false);
    let script = "echo up; read -r _";
    let mut new = rig.spawn(&["lock", "l", "--ttl", "2s", "--wait", "--", "sh", "-c", script]);
    new.await_note("is held by");
    // Five renewals take more than one time to live.
    let entry = || rig.client().get("l").unwrap().unwrap();
    eventually("the lock is renewed", || entry().version > 6);
    assert_eq!(entry().lease, None);
    old.type_line();
    assert_eq!(old.finish(), (0, String::new()));
    new.line();

    rig.pass_for_first_release(true);
    let mut old = rig.spawn(&["lock", "l", "--wait", "--", "true"]);
    old.await_note("is held by");
    new.type_line();
    assert_eq!((new.finish().0, old.finish().0), (0, 0));
}

#[test]
fn a_lock_that_was_taken_over_stops_the_command_and_is_left_to_its_new_holder() {
    let rig = old_server();
    let (holder, _) = hold(&rig, "2s", "echo up; sleep 600; true");
    rig.ok(&["put", "l", "usurper"]);
    let (code, errors) = holder.finish();
    assert!(code == 3 && errors.contains("taken over"), "{code}: {errors}");
    assert_eq!(rig.ok(&["get", "l"]), "usurper");
}

#[test]
fn an_append_finds_the_next_number_by_itself_and_a_new_command_names_the_cause() {
    let rig = old_server();
    assert_eq!(rig.ok(&["log", "append", "l", "a"]), "0\n");
    assert_eq!(rig.ok(&["log", "append", "l", "b"]), "1\n");
    assert!(rig.fails(3, &["lease", "grant", "--ttl", "1m"]).contains("too old"));
}
