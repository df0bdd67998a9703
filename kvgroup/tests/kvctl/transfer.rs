//! `kvctl export` and `kvctl import`.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use kvctl::wire::{Name, Op, Txn};
use kvctl::{ClaimOptions, PutOptions};
use serde_json::{Value, json};

use crate::rig::Rig;

/// Appends these entries to `log`, each with its number as its value.
fn append(rig: &Rig, log: &str, seqnos: std::ops::Range<u64>) {
    let ops: Vec<_> = seqnos.map(|seqno| Op::append(log, seqno, seqno.to_string())).collect();
    for batch in ops.chunks(1000) {
        rig.client().txn(&Txn::new([], batch)).unwrap();
    }
}

fn records(export: &str) -> Vec<Value> {
    let lines = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .filter(|line| line.get("kvctl_export").or(line.get("kvctl_export_end")).is_none())
        .collect()
}

#[test]
fn keys_deadlines_and_truncated_logs_make_the_round_trip() {
    let (source, target) = (Rig::start(&[]), Rig::start(&[]));
    let client = source.client();
    client.put("binary", b"\0\xff").unwrap();
    client.put("empty", "").unwrap();
    client.put("grüße/\"a\"", "\u{feff}two\r\nlines\u{2028} ").unwrap();
    source.ok(&["put", "session", "s", "--ttl", "1h"]);
    append(&source, "whole/log", 0..1100);
    append(&source, "cut", 0..2105);
    client.log_truncate("cut", 2100).unwrap();
    let export = source.ok(&["export"]);
    fs::write(target.path("export"), &export).unwrap();

    // The second import finds the logs there, as after one that failed.
    for _ in 0..2 {
        let tally = target.json(&["import", "export"]);
        assert_eq!(tally, json!({"keys": 4, "log_entries": 1105, "expired": 0}));
        assert_eq!(target.ok(&["log", "list"]), "cut\t2100\t2104\nwhole/log\t0\t1099\n");
        let (mut before, mut after) = (records(&export), records(&target.ok(&["export"])));
        let [old, new] = [&mut before, &mut after].map(|records| {
            let deadline = records.last_mut().unwrap()["expires_at"].take();
            deadline.as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
        });
        assert!(new.duration_since(old).as_secs().abs() < 60);
        assert_eq!(before, after);
    }
}

#[test]
fn an_export_under_load_is_one_snapshot_of_keys_and_logs() {
    let rig = Rig::start(&[]);
    let between: Vec<_> = (0..1000).map(|n| Op::put(format!("m/{n}"), "")).collect();
    rig.client().txn(&Txn::new([], between)).unwrap();
    let step = |seqno| {
        let ops = [Op::add("a", 1), Op::add("z", 1), Op::append("l", seqno, "")];
        rig.client().txn(&Txn::new([], ops)).unwrap();
    };
    step(0);
    let done = AtomicBool::new(false);
    let export = thread::scope(|scope| {
        scope.spawn(|| (1..100_000).take_while(|_| !done.load(Ordering::Relaxed)).for_each(step));
        let export = rig.command(&["export"]).output();
        done.store(true, Ordering::Relaxed);
        records(str::from_utf8(&export.unwrap().stdout).unwrap())
    });
    let entries = export.iter().filter(|record| record["log"] == "l").count().to_string();
    for key in ["a", "z"] {
        assert_eq!(export.iter().find(|record| record["key"] == key).unwrap()["value"], entries);
    }
}

#[test]
fn an_import_goes_on_with_the_same_log_and_never_touches_another() {
    let rig = Rig::start(&[]);
    append(&rig, "l", 0..2);
    let write = |values: [&str; 3]| {
        let entry = |seqno: usize| json!({"log": "l", "seqno": seqno, "value": values[seqno]});
        let key = json!({"key": "k", "value": "v"});
        fs::write(rig.path("file"), format!("{key}\n{}\n{}\n{}", entry(0), entry(1), entry(2)))
    };
    write(["other", "1", "2"]).unwrap();
    assert!(rig.fails(1, &["import", "file"]).contains("nothing was imported"));
    rig.fails(1, &["get", "k"]);
    write(["0", "1", "2"]).unwrap();
    rig.ok(&["import", "file"]);
    assert_eq!(rig.ok(&["log", "scan", "l"]), "0\t0\n1\t1\n2\t2\n");
    append(&rig, "l", 3..4);
    assert!(rig.fails(1, &["import", "file"]).contains("longer than the file's: it ends at 3"));
}

#[test]
fn an_import_fits_itself_to_a_small_limit_or_stores_nothing() {
    let rig = Rig::start(&["--max-value", "1KiB"]);
    let line =
        |n, size| format!("{}\n", json!({"key": format!("k{n}"), "value": "\n".repeat(size)}));
    let fitting: String = (0..40).map(|n| line(n, 1024 >> (n % 8))).collect();
    fs::write(rig.path("file"), fitting.clone() + &line(40, 1025)).unwrap();
    assert!(rig.fails(2, &["import", "file"]).contains("nothing was imported: key \"k40\""));
    assert_eq!(rig.ok(&["list"]), "");
    fs::write(rig.path("file"), fitting).unwrap();
    rig.ok(&["import", "file"]);
    assert_eq!(rig.ok(&["list"]).lines().count(), 40);
}

#[test]
fn consuls_format_says_what_it_leaves_out() {
    let rig = Rig::start(&[]);
    rig.ok(&["put", "a", "hello", "--ttl", "1h"]);
    rig.ok(&["put", "/b", "x"]);
    rig.ok(&["put", "wide\u{3000}space", "x"]);
    append(&rig, "l", 0..1);
    let [out, faults] = rig.run(2, &["export", "--format", "consul"]);
    assert!(out.is_empty() && faults.contains("\"/b\": it starts with /"), "{faults}");
    let [out, notes] = rig.run(0, &["export", "--format", "consul", "--skip-invalid"]);
    let items: Value = serde_json::from_str(&out).unwrap();
    assert_eq!(items, json!([{"key": "a", "flags": 0, "value": "aGVsbG8="}]));
    let ends: Vec<_> = notes.lines().filter_map(|note| note.rsplit(' ').next()).collect();
    assert_eq!(ends, ["/", "printable", "1", "1"], "{notes}");
}

#[test]
fn an_export_of_the_first_release_still_imports() {
    let rig = Rig::start(&[]);
    let frozen = include_str!("../fixtures/export-1.0.0.jsonl");
    fs::write(rig.path("export"), frozen).unwrap();
    let tally = rig.json(&["import", "export"]);
    assert_eq!(tally, json!({"keys": 4, "log_entries": 3, "expired": 1}));
    let values = "binary\t\\x00\\xff\nempty\t\ngrüße/\"a\"\ttwo\\r\\nlines\nsession\ts\n";
    assert_eq!(rig.ok(&["list", "--values"]), values);
    assert!(rig.client().get("session").unwrap().unwrap().expires_at.is_some());
    assert_eq!(rig.ok(&["log", "scan", "cut"]), "2\tc\n3\td\n");
    assert_eq!(rig.ok(&["log", "scan", "whole"]), "0\ta\n");
}

#[test]
fn an_export_at_a_version_shows_the_store_as_it_was() {
    let rig = Rig::start(&[]);
    rig.ok(&["put", "changed", "old"]);
    rig.ok(&["put", "deleted", "old"]);
    append(&rig, "l", 0..2);
    let then = rig.ok(&["export"]);
    rig.ok(&["put", "changed", "new"]);
    rig.ok(&["del", "deleted"]);
    append(&rig, "l", 2..3);
    append(&rig, "later", 0..1);
    assert_eq!(rig.ok(&["export", "--at", "3"]), then);
    rig.ok(&["export", "--at", "3", "--format", "dir", "out"]);
    assert_eq!(fs::read_to_string(rig.path("out/deleted")).unwrap(), "old");
    rig.client().log_truncate("l", 1).unwrap();
    assert!(rig.fails(3, &["export", "--at", "3"]).contains("log \"l\""));
    for log in ["l", "later"] {
        rig.client().log_delete(log).unwrap();
    }
    let notes = rig.command(&["export", "--at", "3"]).output().unwrap().stderr;
    assert!(String::from_utf8(notes).unwrap().contains("a log has been deleted since"));
    assert_eq!(rig.command(&["export", "--at", "0s"]).output().unwrap().stderr, b"");
}

#[test]
fn a_copy_has_every_job_unclaimed_but_no_leased_key_and_no_deleted_log() {
    let (source, target) = (Rig::start(&[]), Rig::start(&[]));
    let client = source.client();
    let jobs = ["a", "b", "c"].map(|job| client.push("jobs/", job).unwrap().0);
    let hour = ClaimOptions::default().hold(std::time::Duration::from_secs(3600));
    assert_eq!(client.claim("jobs/", hour.limit(2)).unwrap().len(), 2);
    let lease = client.lease_grant("1h".parse().unwrap()).unwrap().id;
    for key in ["leader", "nodes/1"] {
        client.put_with(key, "leased", PutOptions::default().lease(lease)).unwrap();
    }
    append(&source, "deleted", 0..2);
    client.log_delete("deleted").unwrap();

    for format in [&["jsonl"][..], &["consul"], &["dir", "out"]] {
        let output = source.command(&[&["export", "--format"], format].concat()).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(notes.lines().count() == 1 && notes.ends_with("leased keys: 2\n"), "{notes}");
        fs::write(source.path(format[0]), output.stdout).unwrap();
    }
    let copied = format!("{}\ta\n{}\tb\n{}\tc\n", jobs[0], jobs[1], jobs[2]);
    let import = |rig: &Rig, name| {
        rig.ok(&["import", source.path(name).to_str().unwrap()]);
        assert_eq!(rig.ok(&["list", "--values"]), copied, "{name}");
    };
    ["consul", "out"].into_iter().for_each(|name| import(&Rig::start(&[]), name));
    import(&target, "jsonl");
    assert_eq!(target.ok(&["log", "list"]), "");

    // The import took version 1, which is below those in the names of the second and third job.
    let client = target.client();
    for job in ["d", "e", "f"] {
        client.push("jobs/", job).unwrap();
    }
    let claimed = client.claim("jobs/", hour.limit(10)).unwrap();
    assert!(claimed.iter().all(|job| job.attempts == Some(1)));
    let values: Vec<_> = claimed.iter().map(|job| job.value.as_ref().unwrap().as_bytes()).collect();
    assert_eq!(values.join(&b' '), b"a b c d e f");
}

#[test]
fn an_import_into_a_closed_log_stores_nothing() {
    let rig = Rig::start(&[]);
    append(&rig, "l", 0..1);
    rig.ok(&["put", "largest", "value"]);
    fs::write(rig.path("export"), rig.ok(&["export"])).unwrap();
    rig.client().log_delete("l").unwrap();
    assert!(rig.fails(1, &["import", "export"]).contains("nothing was imported: log \"l\""));
}

#[test]
fn keys_that_no_path_can_name_are_copied_rolled_back_and_worked_on_but_never_mangled() {
    let (source, target) = (Rig::start(&[]), Rig::start(&[]));
    // More than a page, so that one of them ends it.
    let names = (0..1001_u16).map(|n| [b"k/\xff".as_slice(), &n.to_be_bytes()].concat());
    let names = names.chain([b"k/../a".to_vec(), b"k/\n".to_vec(), b"k/plain".to_vec()]);
    let ops = Vec::from_iter(names.map(|name| Op::put(Name::new(&name), "v")));
    for batch in ops.chunks(1000) {
        source.client().txn(&Txn::new([], batch)).unwrap();
    }
    let (export, listed) = (source.ok(&["export"]), source.ok(&["list"]));
    assert!(export.contains(r#"{"key_base64":"ay8K","value":"v"}"#));
    fs::write(target.path("export"), export).unwrap();
    target.ok(&["import", "export"]);
    assert!(listed.lines().count() == 1004 && target.ok(&["list"]) == listed);

    let to = source.json(&["del", "--prefix", "k/"])["rollback_to"].to_string();
    let done = source.json(&["rollback", "--prefix", "k/", "--to", &to, "--yes"]);
    assert_eq!(done["keys"][0], json!({"action": "create", "key_base64": "ay8K"}));
    assert!(source.ok(&["list"]) == listed);

    for line in ["export --format consul", "export --format dir out", "env k/ -- true"] {
        let faults = source.fails(2, &Vec::from_iter(line.split(' ')));
        assert!(faults.contains("key \"k/../a\"") && faults.contains(": 1003"), "{line}");
    }
    source.client().txn(&Txn::new([], [Op::put(Name::new(b"q/\xff"), "")])).unwrap();
    let flags = ["work", "q/", "--backoff=0", "--idle=0", "--", "sh", "-c", "[ $KV_ATTEMPTS = 2 ]"];
    source.ok(&flags);
    assert_eq!(source.ok(&["list", "q/"]), "");
}
