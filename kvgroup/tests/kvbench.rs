//! `kvbench` against the real servers.
#![cfg(test)]

mod harness;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output, Stdio};

use harness::{Launch, Server, binary, eventually, seeded};
use serde_json::Value;

fn command(program: &str, flags: &str) -> Command {
    let mut command = Command::new(binary(program));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).args(flags.split(' '));
    command
}

#[track_caller]
fn stdout(output: Output, code: i32) -> String {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn load(server: &Server, flags: &str, code: i32) -> String {
    stdout(command("kvbench", flags).args(["--server", &server.url()]).output().unwrap(), code)
}

#[test]
fn both_servers_are_linearizable_across_kills() {
    for (program, operations) in [("kvgroup", 6000), ("kvd", 1500)] {
        let (scratch, seed) = (tempfile::tempdir().unwrap(), seeded().u64(..));
        let flags =
            format!("check --program {program} --operations {operations} --kills 4 --seed {seed}");
        let said = stdout(command("kvbench", &flags).current_dir(&scratch).output().unwrap(), 0);
        assert!(said.contains(" and 4 kills in ") && said.ends_with("\nlinearizable\n"), "{said}");
        assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
    }
}

#[test]
fn a_lost_disk_and_a_paused_server_are_linearizable_only_with_archive_wait() {
    let (scratch, seed) = (tempfile::tempdir().unwrap(), seeded().u64(..));
    let cases = [
        ("lose-disk", "--archive-wait", 0, "\nlinearizable\n"),
        ("pause", "--archive-wait", 0, "\nlinearizable\n"),
        ("lose-disk", "--archive-every 1m", 1, "violation: "),
        ("pause", "--archive-every 1m", 1, "violation: "),
    ];
    // All at once, since a takeover is mostly waiting.
    let checks = cases.map(|(fault, server_flags, ..)| {
        let flags = format!(
            "check --fault {fault} --operations 400 --kills 1 --seed {seed} -- {server_flags}"
        );
        let mut check = command("kvbench", &flags);
        check.current_dir(&scratch).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    });
    let outputs = checks.map(|check| check.wait_with_output().unwrap());
    for (output, (fault, _, code, verdict)) in outputs.into_iter().zip(cases) {
        assert!(stdout(output, code).contains(verdict), "{fault}");
    }
}

#[test]
fn a_server_that_forgets_at_a_restart_is_a_violation_with_evidence() {
    let scratch = tempfile::tempdir().unwrap();
    let script = scratch.path().join("forgetful");
    let forget = "#!/bin/sh\nrm -rf kvbench-check-*/data\nexec \"$REAL\" \"$@\"\n";
    fs::write(&script, forget).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();

    let mut check =
        command("kvbench", "check --program ./forgetful --operations 200 --kills 0 --clients 2");
    let said =
        stdout(check.env("REAL", binary("kvgroup")).current_dir(&scratch).output().unwrap(), 1);
    let page = scratch.path().join(said.split_once("; see ").unwrap().1.trim_end());
    assert!(fs::read_to_string(&page).unwrap().contains("→ Stored"));
    assert!(
        fs::read_to_string(page.with_file_name("history.jsonl")).unwrap().lines().count() > 200
    );
}

#[test]
fn what_was_acknowledged_before_a_kill_verifies_under_the_other_server() {
    let mut server = Server::start();
    let acked = server.launch.path("acked");
    let mut load = command("kvbench", "--clients 64 --duration 60s --acked");
    let load =
        load.arg(&acked).args(["--server", &server.url()]).stdout(Stdio::piped()).spawn().unwrap();
    eventually("some writes are listed", || fs::metadata(&acked).is_ok_and(|file| file.len() > 0));
    server.kill();
    let said = stdout(load.wait_with_output().unwrap(), 3);
    let count = said.strip_prefix("64 clients: ").unwrap().split(' ').next().unwrap();

    server.launch.program = "kvd";
    server.restart();
    let verify =
        command("kvctl", "verify --acked").arg(&acked).args(["--server", &server.url()]).output();
    assert_eq!(
        stdout(verify.unwrap(), 0),
        format!("{count} acknowledged, {count} found, 0 missing\n")
    );
}

#[test]
fn every_workload_counts_what_the_server_stored() {
    let server = Server::start();
    let version = || server.request("GET /v1/status").send().json()["version"].as_u64().unwrap();
    // Four clients do five operations each; storing the keys to read takes one version.
    for (workload, writes, reads, versions) in [
        ("put", 20, 0, 20),
        ("put --rate 200", 20, 0, 20),
        ("get --keys 10", 0, 20, 1),
        ("write-read --keys 3 --value-size 1KiB", 20, 20, 20),
        ("txn", 2000, 0, 20),
    ] {
        let before = version();
        let said =
            load(&server, &format!("--json --clients 4 --writes 5 --workload {workload}"), 0);
        let report: Value = serde_json::from_str(&said).unwrap();
        assert_eq!([&report["writes"], &report["reads"]], [writes, reads], "{workload}");
        assert_eq!(version() - before, versions, "{workload}");
    }

    let sweep = load(&server, "--json --clients 1,3 --writes 60 --workload cas --keys 6", 0);
    let writes = |line| serde_json::from_str::<Value>(line).unwrap()["writes"].clone();
    assert_eq!(sweep.lines().map(writes).collect::<Vec<_>>(), [60, 180]);
    assert_eq!(server.request("GET /v1/status").send().json()["logs"], 12);
}

#[test]
fn writes_per_sync_are_shown_only_to_an_admin() {
    let grants = "writer-0123456789abcdef write\nadmin-0123456789abcdef admin\n";
    let server = Launch::new("kvd").tokens(grants).start();
    assert!(load(&server, "--writes 2", 1).contains("16 failed, status 401"));
    assert!(!load(&server, "--writes 2 --token writer-0123456789abcdef", 0).contains("per sync"));
    let said = load(&server, "--writes 2 --token admin-0123456789abcdef", 0);
    assert!(said.contains("\n  1.0 writes per sync"), "{said}");
}

/// Runs a scenario with tiny sizes, and gives its cases.
#[cfg(target_os = "linux")]
fn compare(scenario: &str, entrants: &str) -> Value {
    let scratch = tempfile::tempdir().unwrap();
    let flags = "--rounds 1 --seconds 0.1 --keys 50 --clients 2 --key-bytes 60 --scratch .";
    let mut compare = command("kvbench", &format!("compare {scenario} {flags} --entrants"));
    stdout(compare.arg(entrants).current_dir(&scratch).output().unwrap(), 0);
    let json = scratch.path().join(format!("kvbench-results/{scenario}.json"));
    serde_json::from_slice(&fs::read(json).unwrap()).unwrap()
}

#[cfg(target_os = "linux")]
#[track_caller]
fn sample(row: &Value, metric: &str) -> f64 {
    row["samples"][metric][0].as_f64().unwrap_or_else(|| panic!("no {metric} in {row}"))
}

#[test]
#[cfg(target_os = "linux")]
fn two_builds_race_on_full_stores() {
    let entrants = format!("old={0},new={0}", binary("kvgroup").display());
    for (scenario, metric) in
        [("reads", "per_second"), ("txn", "per_second"), ("mixed", "reads_per_second")]
    {
        let case = &compare(scenario, &entrants)[0];
        assert_eq!(case["name"], "60-byte keys, 2 clients");
        assert_eq!([&case["comparisons"][0]["of"], &case["comparisons"][0]["to"]], ["new", "old"]);
        let [old, new] = &case["rows"].as_array().unwrap()[..] else { panic!("{case}") };
        for row in [old, new] {
            // A read of a key that the fill left out would fail.
            assert_eq!(sample(row, "failed"), 0.0, "{row}");
            assert!(sample(row, metric).is_finite());
        }
    }
}
