//! Folders and `.env` files, `kvctl edit` and `kvctl env`.

use std::fs::{self, File};
use std::process::Output;

use kvctl::wire::{Op, Txn};
use serde_json::json;

use crate::harness;
use crate::rig::Rig;

/// Runs `kvctl edit k` with a shell script as the editor, in which `$KVCTL` is kvctl.
fn edit(rig: &Rig, script: &str) -> Output {
    let mut command = rig.command(&["edit", "k"]);
    command.env("EDITOR", format!("f() {{ {script}; }}; f")).env("TMPDIR", rig.path("."));
    command.env("KVCTL", harness::binary("kvctl")).output().unwrap()
}

#[test]
fn a_folder_makes_the_round_trip() {
    let rig = Rig::start(&[]);
    let files: [(_, &[u8]); 3] =
        [(".env", b"\xef\xbb\xbfA=$B\r\n"), ("d/grüße 100%?#", b"\xff\xfe\0"), ("d/empty", b"")];
    fs::create_dir_all(rig.path("in/d")).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(rig.path("in").join(name), bytes).unwrap());
    rig.ok(&["import", "in", "--prefix", "c/"]);
    rig.ok(&["put", "other", "x"]);
    let report = rig.json(&["export", "--prefix", "c/", "--format", "dir", "out"]);
    assert_eq!(report, json!({"files": 3, "version": 2, "leased": 0, "skipped": []}));
    for (name, bytes) in files {
        assert_eq!(fs::read(rig.path("out").join(name)).unwrap(), bytes);
    }
}

#[test]
fn exactly_the_files_over_the_limit_are_listed() {
    let rig = Rig::start(&["--max-value", "1KiB"]);
    fs::create_dir(rig.path("in")).unwrap();
    let create =
        |size: u64| File::create(rig.path(&format!("in/{size}"))).unwrap().set_len(size).unwrap();
    [0, 1023, 1024, 1025, 1026, 200_000].into_iter().for_each(create);
    assert_eq!(rig.fails(2, &["import", "in"]).matches("over the limit on values").count(), 3);
    assert_eq!(rig.ok(&["list"]), "");
    create(1 << 29);
    let report = rig.json(&["import", "in", "--skip-invalid"]);
    assert_eq!((&report["keys"], report["skipped"].as_array().unwrap().len()), (&json!(3), 4));
    assert_eq!(rig.ok(&["list"]), "0\n1023\n1024\n");

    fs::write(
        rig.path("log"),
        json!({"log": "l", "seqno": 0, "value": "x".repeat(1025)}).to_string(),
    )
    .unwrap();
    assert!(rig.fails(2, &["import", "log", "--skip-invalid"]).contains("nothing was imported"));
}

#[test]
fn an_edit_creates_a_key_and_keeps_a_deadline_or_a_lease() {
    let rig = Rig::start(&[]);
    assert_eq!(edit(&rig, r#"echo new > "$1""#).stdout, b"1\n");
    assert_eq!(rig.ok(&["get", "k"]), "new\n");
    rig.ok(&["put", "k", "1", "--ttl", "1h"]);
    assert_eq!(edit(&rig, r#"echo 2 >> "$1""#).stdout, b"3\n");
    let entry = rig.client().get("k").unwrap().unwrap();
    let deadline: jiff::Timestamp = entry.expires_at.unwrap().parse().unwrap();
    assert!((3300..=3660).contains(&deadline.duration_since(jiff::Timestamp::now()).as_secs()));
    assert_eq!(entry.value, b"12");
    let lease = rig.ok(&["lease", "grant", "--ttl", "1h"]);
    rig.ok(&["put", "k", "1", "--lease", lease.trim()]);
    assert_eq!(edit(&rig, r#"echo 2 >> "$1""#).stdout, b"6\n");
    assert_eq!(rig.client().get("k").unwrap().unwrap().lease, Some(4));
}

#[test]
fn an_edit_never_hands_a_claimed_job_to_a_second_worker() {
    let rig = Rig::start(&[]);
    rig.ok(&["put", "k", "job"]);
    for (hold, version, code) in [("1h", "1", 1), ("0", "2", 0)] {
        rig.ok(&["claim", "--key", "k", "--if-match", version, "--for", hold]);
        assert_eq!(edit(&rig, r#"echo new > "$1""#).status.code(), Some(code));
    }
}

#[test]
fn an_edit_that_loses_a_race_stores_nothing_and_keeps_its_file() {
    let rig = Rig::start(&[]);
    // The key is absent at first, so these race with a create, an overwrite and a delete.
    for (other, left) in [("put k a", Some("a")), ("put k b", Some("b")), ("del k", None)] {
        let output = edit(&rig, &format!(r#""$KVCTL" {other}; printf mine > "$1""#));
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && errors.contains("changed meanwhile"),
            "{errors}"
        );
        let kept = errors.split_once("your edit is in ").unwrap().1.split_once(": ").unwrap().0;
        assert_eq!(fs::read_to_string(kept).unwrap(), "mine");
        assert_eq!(rig.client().get("k").unwrap().map(|entry| entry.value), left.map(Vec::from));
    }
}

#[test]
fn a_command_gets_the_keys_as_variables_and_gives_its_exit_code() {
    let rig = Rig::start(&[]);
    fs::write(rig.path(".env"), "HOME=\"$(id) 'a'\\n\"\n").unwrap();
    rig.ok(&["import", ".env", "--prefix", "app/"]);
    let filler: Vec<_> = (0..1000).map(|n| Op::put(format!("app/N{n}"), "")).collect();
    rig.client().txn(&Txn::new([], filler)).unwrap();
    rig.client().put("app/db/host", b"\xff").unwrap();
    rig.client().put("app/", "").unwrap();
    let script = r#"printf '%s|' "$HOME" "$db_host" "$KV_SERVER"; exit 42"#;
    let output = rig.command(&["env", "app/", "--", "sh", "-c", script]).output().unwrap();
    assert_eq!(output.stdout, [b"$(id) 'a'\n|\xff|", rig.url.as_bytes(), b"|"].concat());
    assert_eq!(output.status.code(), Some(42));
    rig.fails(127, &["env", "app/", "--", "./absent"]);
}

#[test]
fn a_command_never_runs_with_part_of_its_variables() {
    let rig = Rig::start(&[]);
    let run = |code| rig.fails(code, &["env", "app/", "--", "touch", "ran"]);
    assert!(run(1).contains("no key starts with"));
    let large = "x".repeat(128 << 10);
    for (name, value) in [
        ("", "x"),
        ("/a", ""),
        ("a/b", ""),
        ("a_b", ""),
        ("c=d", ""),
        ("nul", "\0"),
        ("large", &large),
    ] {
        rig.client().put(&format!("app/{name}"), value).unwrap();
    }
    assert!(run(2).contains("keys that cannot be variables: 6"));
    assert!(!rig.path("ran").exists());
}
