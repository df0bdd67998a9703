//! `kvctl lock`.
//!
//! A command's children share its standard error, so `Running::finish`, which reads that to its
//! end, returns only once they are all gone.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime};
use std::{fs, mem};

use crate::harness::{Signal, binary, eventually};
use crate::rig::{Rig, Running};

/// Runs `script` under the lock, and waits until it has printed its first line.
pub(crate) fn hold(rig: &Rig, ttl: &str, script: &str) -> (Running, String) {
    let mut holder = rig.spawn(&["lock", "l", "--ttl", ttl, "--", "sh", "-c", script]);
    let line = holder.line();
    (holder, line)
}

/// Runs the shell commands of `session` at a terminal, whose output goes to the file `screen`.
fn at_terminal(rig: &Rig, session: &str) -> Child {
    Command::new("script")
        .args(["-qec", session, "/dev/null"])
        .envs([("SHELL", "/bin/sh"), ("KV_SERVER", rig.client().server())])
        .env("KVCTL", binary("kvctl"))
        .stdin(Stdio::piped())
        .stdout(fs::File::create(rig.path("screen")).unwrap())
        .spawn()
        .unwrap()
}

/// Waits until the first lease is renewed, and gives the time at which it would then end.
fn await_renewal(rig: &Rig) -> SystemTime {
    let (client, mut left) = (rig.client(), u64::MAX);
    eventually("the lease is renewed", || {
        let before = mem::replace(&mut left, client.lease_get(1).unwrap().unwrap().remaining_ms);
        left > before
    });
    SystemTime::now() + Duration::from_millis(left)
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
fn renewals_keep_a_holder_and_a_waiter_past_the_time_to_live_and_write_nothing() {
    let rig = Rig::start(&[]);
    let (mut holder, token) = hold(&rig, "2s", "echo $KV_FENCING_TOKEN; read -r _");
    let script = "echo $KV_FENCING_TOKEN";
    let mut waiter = rig.spawn(&["lock", "l", "--ttl", "2s", "--wait", "--", "sh", "-c", script]);
    rig.await_line_of(1);
    let client = rig.client();
    let clock = client.lease_grant("3s".parse().unwrap()).unwrap().id;
    eventually("more than one time to live is over", || client.status().unwrap().version > clock);
    // Only the clock has ended, and nothing else was written.
    assert_eq!(client.lease_list(None).unwrap().leases.len(), 2);
    assert_eq!(client.status().unwrap().version, clock + 1);
    assert_eq!(client.get("l").unwrap().unwrap().version.to_string(), token);

    assert!(rig.fails(1, &["lock", "l", "--", "true"]).contains("is held by"));
    assert!(rig.fails(1, &["lock", "l", "--wait", "50ms", "--", "true"]).contains("wait is over"));
    holder.type_line();
    assert_eq!(holder.finish(), (0, String::new()));
    assert!(waiter.line().parse::<u64>().unwrap() > clock);
    assert_eq!(waiter.finish().0, 0);
    assert_eq!(rig.ok(&["lease", "list"]), "");
}

#[test]
fn waiters_are_served_in_order_of_arrival_and_one_that_is_killed_passes_its_turn_on() {
    let rig = Rig::start(&[]);
    let (mut holder, _) = hold(&rig, "30s", "echo up; read -r _");
    let mut waiters = Vec::from_iter((1..=6).map(|place| {
        let script = format!("mkdir inside && echo {place} >> order && sleep 0.02 && rmdir inside");
        let waiter = rig.spawn(&["lock", "l", "--wait", "--", "sh", "-c", &script]);
        rig.await_line_of(place);
        waiter
    }));
    drop(waiters.remove(1));
    rig.await_line_of(5);
    holder.type_line();
    waiters.into_iter().for_each(|waiter| assert_eq!(waiter.finish().0, 0));
    assert_eq!(fs::read_to_string(rig.path("order")).unwrap(), "1\n3\n4\n5\n6\n");
}

#[test]
fn a_hand_over_costs_four_requests() {
    let rig = Rig::start(&[]);
    let client = rig.client();
    client.put("l", "another").unwrap();
    let mut waiter = rig.spawn(&["lock", "l", "--wait", "--", "sh", "-c", "read -r _"]);
    rig.await_line_of(1);
    client.wait_for_change("l", 1, Duration::from_millis(300)).unwrap();
    client.delete("l").unwrap();
    eventually("it watches its key", || rig.requests().len() >= 3);
    waiter.type_line();
    assert_eq!(waiter.finish(), (0, String::new()));
    let requests = rig.requests();
    assert_eq!(
        Vec::from_iter(requests.iter().filter_map(|it| it.split('?').next())),
        ["POST /v1/leases", "PUT /v1/keys/l", "GET /v1/keys/l", "DELETE /v1/leases/2"]
    );
    assert!(client.get("l").unwrap().is_none());
}

#[test]
fn a_key_that_was_detached_from_its_lease_is_released_too() {
    let rig = Rig::start(&[]);
    let (holder, _) = hold(&rig, "1h", "echo up; sleep 600; true");
    rig.ok(&["txn", r#"{"ops":[{"op":"touch","key":"l","ttl":null}]}"#]);
    assert_eq!(holder.finish().0, 3);
    rig.fails(1, &["get", "l"]);
}

const LOOK: &str = "GET /v1/keys/l";

#[test]
fn a_waiter_whose_put_has_vanished_finds_that_out_with_few_looks() {
    let rig = Rig::start(&[]);
    rig.swallow_a_put();
    rig.ok(&["lock", "l", "--ttl", "2s", "--wait", "--", "true"]);
    let requests = rig.requests();
    assert!(requests.iter().filter(|it| *it == LOOK).count() < 10, "{requests:?}");
}

#[test]
fn a_waiter_whose_looks_fail_does_not_look_more_often() {
    let rig = Rig::start(&[]);
    rig.ok(&["put", "l", "another"]);
    let _waiter = rig.spawn(&["lock", "l", "--ttl", "2s", "--wait", "--", "true"]);
    rig.await_line_of(1);
    rig.lose_answers(usize::MAX);
    eventually("it looks twice", || rig.requests().iter().filter(|it| *it == LOOK).count() >= 2);
    let requests = rig.requests();
    let renewals_between = requests.split(|it| it == LOOK).nth(1).unwrap();
    assert!(renewals_between.len() >= 2, "{requests:?}");
}

#[test]
fn a_waiter_at_a_terminal_is_told_at_once_what_it_waits_for() {
    let rig = Rig::start(&[]);
    rig.ok(&["put", "l", "another"]);
    let mut terminal = at_terminal(&rig, r#""$KVCTL" lock l --ttl 1h --wait 10m -- true"#);
    let screen = || fs::read_to_string(rig.path("screen")).unwrap();
    eventually("it is told", || screen().contains("never expires as a lock would; waiting"));
    rig.ok(&["del", "l"]);
    assert!(terminal.wait().unwrap().success());
}

#[test]
fn a_waiter_that_loses_its_lease_gets_another() {
    let rig = Rig::start(&[]);
    rig.ok(&["put", "l", "another"]);
    let waiter = rig.spawn(&["lock", "l", "--wait", "--", "true"]);
    rig.await_line_of(1);
    rig.ok(&["lease", "revoke", "2"]);
    rig.ok(&["del", "l"]);
    assert_eq!(waiter.finish().0, 0);
}

#[test]
fn the_loss_of_the_key_or_the_lease_is_noticed_long_before_a_renewal() {
    let rig = Rig::start(&[]);
    for loss in [&["lease", "revoke", "1"][..], &["del", "l"], &["put", "l", "usurper"]] {
        let (holder, _) = hold(&rig, "1h", "echo up; sleep 600; true");
        rig.ok(loss);
        let (code, errors) = holder.finish();
        assert!(code == 3 && errors.contains("taken over"), "{loss:?}: {code}: {errors}");
    }
    assert_eq!(rig.ok(&["get", "l"]), "usurper");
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
    let deadline = await_renewal(&rig);
    rig.kill();
    let (code, errors) = holder.finish();
    assert_eq!(code, 3);
    assert!(errors.contains("could not be renewed"), "{errors}");

    let last_alive = fs::metadata(rig.path("alive")).unwrap().modified().unwrap();
    assert!(last_alive < deadline, "{last_alive:?} is after {deadline:?}");
}

#[test]
fn a_short_outage_does_not_cost_the_lock() {
    let mut rig = Rig::start(&[]);
    let (mut holder, _) = hold(&rig, "6s", "echo up; read -r _");
    rig.kill();
    rig.restart();
    rig.lose_answers(3);
    await_renewal(&rig);
    holder.type_line();
    assert_eq!(holder.finish(), (0, String::new()));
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
    let script = "timeout 100 sh -c 'echo up; exec sleep 100'; true";
    let holder = hold_after_hang_up(&rig, "--default-signal=HUP", script);
    assert_eq!(holder.finish().0, 129);
}

#[test]
fn under_nohup_a_hang_up_ends_nothing() {
    let rig = Rig::start(&[]);
    let holder = hold_after_hang_up(&rig, "--ignore-signal=HUP", "echo up; exec sleep 100");
    holder.signal(Signal::TERM);
    assert_eq!(holder.finish().0, 143);
}

/// Has `env` set SIGHUP up, since the tests may have inherited it as ignored.
fn hold_after_hang_up(rig: &Rig, disposition: &str, script: &str) -> Running {
    let mut command = Command::new("env");
    command.arg(disposition).arg(binary("kvctl")).env("KV_SERVER", &rig.url);
    command.args(["lock", "l", "--", "sh", "-c", script]);
    let mut holder = Running::start(command);
    holder.line();
    holder.signal(Signal::HUP);
    holder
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
    rig.await_line_of(1);
    rig.kill();
    waiter.await_note("trying until it is back");
    rig.restart();
    rig.ok(&["del", "l"]);
    assert_eq!(waiter.finish().0, 0);
}

#[test]
fn a_waiter_does_not_wait_for_a_lock_that_it_took_without_hearing_so() {
    let rig = Rig::start(&[]);
    rig.ok(&["put", "l", "another"]);
    let mut waiter =
        rig.spawn(&["lock", "l", "--ttl", "1h", "--wait", "--timeout", "1s", "--", "true"]);
    rig.await_line_of(1);
    rig.lose_answers(usize::MAX);
    rig.client().delete("l").unwrap();
    waiter.await_note("trying until it is back");
    assert_eq!(rig.client().get("l").unwrap().unwrap().lease, Some(2));
    rig.lose_answers(0);
    assert_eq!(waiter.finish().0, 0);
}

#[test]
fn the_command_borrows_the_terminal_and_gives_it_back() {
    let rig = Rig::start(&[]);
    let session =
        r#""$KVCTL" lock l -- sh -c 'read -r a; echo "job $a"'; read -r b; echo "shell $b""#;
    let mut terminal = at_terminal(&rig, session);
    terminal.stdin.as_ref().unwrap().write_all(b"one\ntwo\n").unwrap();
    eventually("the session ends", || terminal.try_wait().unwrap().is_some());
    let screen = fs::read_to_string(rig.path("screen")).unwrap();
    assert!(screen.ends_with("job one\r\nshell two\r\n"), "{screen:?}");
}
