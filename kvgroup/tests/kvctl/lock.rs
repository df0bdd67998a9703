//! `kvctl lock`.
//!
//! A command's children share its standard error, so `Running::finish`, which reads that to its
//! end, returns only once they are all gone.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use crate::harness::{Signal, binary, eventually};
use crate::rig::{Rig, Running};

/// Runs `script` under the lock, and waits until it has printed its first line.
fn hold(rig: &Rig, ttl: &str, script: &str) -> (Running, String) {
    let mut holder = rig.spawn(&["lock", "l", "--ttl", ttl, "--", "sh", "-c", script]);
    let line = holder.line();
    (holder, line)
}

#[test]
fn the_commands_exit_code_is_passed_on_and_the_lock_released() {
    let rig = Rig::start(&[]);
    rig.fails(42, &["lock", "l", "--", "sh", "-c", "exit 42"]);
    rig.fails(137, &["lock", "l", "--", "sh", "-c", "kill -9 $$"]);
    rig.fails(162, &["lock", "l", "--", "sh", "-c", "kill -34 $$"]);
    rig.fails(126, &["lock", "l", "--", "./data"]);
    rig.fails(127, &["lock", "l", "--", "./no-such-program"]);
    rig.fails(1, &["get", "l"]);
}

#[test]
fn renewals_keep_others_out_past_the_time_to_live() {
    let rig = Rig::start(&[]);
    let (mut holder, token) = hold(&rig, "2s", "echo $KV_FENCING_TOKEN; read -r _");
    assert_eq!(token, "1");
    let waiter =
        rig.spawn(&["lock", "l", "--wait", "--", "sh", "-c", "echo $KV_FENCING_TOKEN >&2"]);
    // Five renewals take more than one time to live.
    eventually("the lock is renewed", || rig.client().get("l").unwrap().unwrap().version > 5);
    assert!(rig.fails(1, &["lock", "l", "--", "true"]).contains("is held by"));
    assert!(rig.fails(1, &["lock", "l", "--wait", "50ms", "--", "true"]).contains("wait is over"));
    holder.type_line();
    assert_eq!(holder.finish(), (0, String::new()));
    let (code, errors) = waiter.finish();
    assert_eq!(code, 0);
    assert!(errors.lines().last().unwrap().parse::<u64>().unwrap() > 6, "{errors}");
}

#[test]
fn rivals_take_turns_with_rising_tokens() {
    let rig = Rig::start(&[]);
    let script = "mkdir inside && echo $KV_FENCING_TOKEN >> tokens && sleep 0.05 && rmdir inside";
    for rival in [(); 6].map(|()| rig.spawn(&["lock", "l", "--wait", "--", "sh", "-c", script])) {
        assert_eq!(rival.finish().0, 0);
    }
    let tokens = fs::read_to_string(rig.path("tokens")).unwrap();
    assert_eq!(tokens, "1\n3\n5\n7\n9\n11\n");
}

#[test]
fn signals_are_forwarded_and_the_lock_is_held_until_the_command_has_cleaned_up() {
    let rig = Rig::start(&[]);
    let script = "trap 'echo usr1' USR1; trap 'echo term; read -r _; exit 7' TERM; echo up
        while :; do sleep 0.05; done";
    let (mut holder, _) = hold(&rig, "30s", script);
    holder.signal(Signal::USR1);
    assert_eq!(holder.line(), "usr1");
    holder.signal(Signal::TERM);
    assert_eq!(holder.line(), "term");
    rig.ok(&["get", "l"]);
    holder.type_line();
    assert_eq!(holder.finish().0, 7);
    rig.fails(1, &["get", "l"]);
}

#[test]
fn without_a_server_even_a_stubborn_command_is_gone_before_the_lock_lapses() {
    let mut rig = Rig::start(&[]);
    let script = "trap '' TERM; (while :; do echo >> alive; sleep 0.02; done) & echo up; wait";
    let (holder, _) = hold(&rig, "3s", script);
    let version = rig.client().status().unwrap().version;
    rig.kill();
    let (code, errors) = holder.finish();
    assert_eq!(code, 3);
    assert!(errors.contains("could not be renewed"), "{errors}");

    let last_alive = fs::metadata(rig.path("alive")).unwrap().modified().unwrap();
    let last_alive = jiff::Timestamp::try_from(last_alive).unwrap();
    rig.restart();
    let newest = (version..version + 3).rev().find_map(|at| rig.client().get_at("l", at).ok()?);
    let deadline = newest.unwrap().expires_at.unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(last_alive < deadline, "{last_alive:?} is after {deadline:?}");
}

#[test]
fn a_short_outage_does_not_cost_the_lock() {
    let mut rig = Rig::start(&[]);
    let (mut holder, _) = hold(&rig, "6s", "echo up; read -r _");
    rig.kill();
    rig.restart();
    rig.lose_answers(3);
    eventually("the lock is renewed", || rig.client().get("l").unwrap().unwrap().version > 1);
    holder.type_line();
    assert_eq!(holder.finish(), (0, String::new()));
}

#[test]
fn a_lock_that_was_taken_over_stops_the_command_and_is_left_to_its_new_holder() {
    let rig = Rig::start(&[]);
    let (holder, _) = hold(&rig, "2s", "echo up; sleep 600; true");
    rig.ok(&["put", "l", "usurper"]);
    let (code, errors) = holder.finish();
    assert_eq!(code, 3);
    assert!(errors.contains("taken over"), "{errors}");
    assert_eq!(rig.ok(&["get", "l"]), "usurper");
}

/// Starts a process in another group, and an orphan in another session that ignores SIGTERM.
const ESCAPING: &str = r#"mkfifo ready
    (setsid sh -c 'trap "" TERM; echo > ready; exec sleep 100' &)
    read -r _ < ready
    export WATCHDOG=$PPID
    timeout 100 sh -c 'trap "echo term >&2; exit" TERM; echo $WATCHDOG; sleep 100 & wait'; true"#;

#[test]
fn a_lost_lock_stops_descendants_in_other_groups_and_sessions() {
    let rig = Rig::start(&[]);
    let (holder, _) = hold(&rig, "4s", ESCAPING);
    rig.ok(&["del", "l"]);
    let (code, errors) = holder.finish();
    assert_eq!(code, 3);
    assert!(errors.contains("term\n") && errors.ends_with("the command was stopped\n"), "{errors}");
}

#[test]
fn no_descendant_outlives_a_kvctl_that_is_killed() {
    let rig = Rig::start(&[]);
    let (holder, _) = hold(&rig, "30s", ESCAPING);
    holder.signal(Signal::KILL);
    assert_eq!(holder.finish().0, 137);
}

#[test]
fn no_descendant_outlives_a_watchdog_that_is_killed() {
    let rig = Rig::start(&[]);
    let (holder, watchdog) = hold(&rig, "30s", ESCAPING);
    let watchdog = rustix::process::Pid::from_raw(watchdog.parse().unwrap()).unwrap();
    rustix::process::kill_process(watchdog, Signal::KILL).unwrap();
    let (code, errors) = holder.finish();
    assert!(code == 3 && errors.contains("the watchdog was killed"), "{code}: {errors}");
}

#[test]
fn a_signal_that_ends_the_command_also_ends_what_left_its_group() {
    let rig = Rig::start(&[]);
    let (holder, _) = hold(&rig, "30s", "timeout 100 sh -c 'echo up; exec sleep 100'; true");
    holder.signal(Signal::HUP);
    assert_eq!(holder.finish().0, 129);
}

#[test]
fn a_script_needs_no_first_line() {
    let rig = Rig::start(&[]);
    fs::write(rig.path("script"), "echo \"$1\"\n").unwrap();
    fs::set_permissions(rig.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(rig.ok(&["lock", "l", "--", "./script", "a  $b"]), "a  $b\n");
}

#[test]
fn a_waiter_outlasts_an_outage_that_is_longer_than_its_timeout() {
    let mut rig = Rig::start(&[]);
    rig.ok(&["put", "l", "another", "--ttl", "1h"]);
    let mut waiter = rig.spawn(&["lock", "l", "--wait", "10m", "--timeout", "1s", "--", "true"]);
    waiter.await_note("waiting");
    rig.kill();
    waiter.await_note("trying until it is back");
    rig.restart();
    rig.ok(&["del", "l"]);
    assert_eq!(waiter.finish().0, 0);
}

#[test]
fn a_waiter_does_not_wait_for_a_lock_that_it_took_without_hearing_so() {
    let rig = Rig::start(&[]);
    rig.lose_answers(usize::MAX);
    let mut waiter =
        rig.spawn(&["lock", "l", "--ttl", "1h", "--wait", "--timeout", "1s", "--", "true"]);
    waiter.await_note("trying until it is back");
    rig.lose_answers(0);
    assert_eq!(waiter.finish().0, 0);
}

#[test]
fn the_command_borrows_the_terminal_and_gives_it_back() {
    let rig = Rig::start(&[]);
    let session =
        r#""$KVCTL" lock l -- sh -c 'read -r a; echo "job $a"'; read -r b; echo "shell $b""#;
    let mut terminal = Command::new("script")
        .args(["-qec", session, "/dev/null"])
        .envs([("SHELL", "/bin/sh"), ("KV_SERVER", rig.client().server())])
        .env("KVCTL", binary("kvctl"))
        .stdin(Stdio::piped())
        .stdout(fs::File::create(rig.path("screen")).unwrap())
        .spawn()
        .unwrap();
    terminal.stdin.as_ref().unwrap().write_all(b"one\ntwo\n").unwrap();
    eventually("the session ends", || terminal.try_wait().unwrap().is_some());
    let screen = fs::read_to_string(rig.path("screen")).unwrap();
    assert!(screen.ends_with("job one\r\nshell two\r\n"), "{screen:?}");
}
