//! get, put, del, list, txn and status.

use std::fs;

use kvctl::wire::{Op, Txn};

use crate::rig::Rig;

#[test]
fn values_come_back_byte_for_byte() {
    let rig = Rig::start(&[]);
    let bytes: Vec<u8> = b"\xef\xbb\xbf\r\n".iter().copied().chain(0..=255).collect();
    fs::write(rig.path("value"), &bytes).unwrap();
    assert_eq!(rig.ok(&["put", "a+b %/?é", "--file", "value"]), "1\n");
    let from_input =
        rig.command(&["put", "/b/"]).stdin(fs::File::open(rig.path("value")).unwrap()).output();
    assert_eq!(from_input.unwrap().stdout, b"2\n");
    for key in ["a+b %/?é", "/b/"] {
        assert_eq!(rig.command(&["get", key]).output().unwrap().stdout, bytes);
    }
    for value in ["", "-5"] {
        rig.ok(&["put", "c", value]);
        assert_eq!(rig.ok(&["get", "c"]), value);
    }
    assert_eq!(rig.json(&["status"])["keys"], 3);
}

#[test]
fn conditions_absence_and_the_past() {
    let rig = Rig::start(&[]);
    rig.fails(1, &["get", "k"]);
    rig.ok(&["put", "k", "one", "--create"]);
    assert!(rig.fails(1, &["put", "k", "two", "--create"]).contains("\"k\" already exists"));
    rig.fails(1, &["put", "k", "two", "--if-match", "9"]);
    rig.ok(&["put", "k", "two", "--if-match", "\"1\"", "--ttl", "1h"]);
    assert!(rig.json(&["get", "k"])["expires_at"].is_string());
    assert_eq!(rig.ok(&["get", "k", "--at", "1"]), "one");
    rig.fails(1, &["del", "k", "--if-match", "1"]);
    assert_eq!(rig.ok(&["del", "k", "--if-match", "2"]), "1 deleted\n");
    rig.fails(1, &["del", "k"]);
    for (command, key) in [("get", "a/../b"), ("del", "a/../b"), ("get", "../b")] {
        assert!(rig.fails(2, &[command, key]).contains("use kvctl txn"));
    }
    let [_, note] = rig.run(0, &["rollback", "typo", "--to", "1"]);
    assert!(note.contains(r#"no key "typo", and was none at version 1"#), "{note}");
    rig.fails(2, &["get", ""]);
}

#[test]
fn a_value_over_the_limit_is_a_usage_error_not_a_lost_answer() {
    let rig = Rig::start(&["--max-value", "1KiB"]);
    for size in [1025, 60_000, 4 << 20] {
        fs::write(rig.path("value"), vec![0; size]).unwrap();
        rig.fails(2, &["put", "k", "--file", "value"]);
    }
    assert!(rig.fails(2, &["put", "k", "--file", "/dev/zero"]).contains("over the limit"));
}

#[test]
fn lists_fold_limit_and_escape() {
    let rig = Rig::start(&[]);
    for key in ["a", "b/1", "b/2", "c"] {
        rig.ok(&["put", key, "x\ty\n"]);
    }
    assert_eq!(rig.ok(&["list", "--delimiter", "/"]), "a\nb/\nc\n");
    assert_eq!(rig.ok(&["list", "b/", "--values", "--limit", "1"]), "b/1\tx\\ty\\n\n");
    assert_eq!(rig.ok(&["list", "--after", "a", "--at", "2"]), "b/1\n");
    assert_eq!(rig.ok(&["list", "--delimiter", "/", "--reverse"]), "c\nb/\na\n");
    assert_eq!(rig.ok(&["list", "--reverse", "--after", "b/2"]), "b/1\na\n");
}

#[test]
fn a_reverse_list_and_a_count_go_through_every_page() {
    let rig = Rig::start(&[]);
    let keys: Vec<_> = (0..2000).map(|n| format!("d/{n:04}/k")).collect();
    for batch in keys.chunks(1000) {
        let ops: Vec<_> = batch.iter().map(|key| Op::put(key, "vv")).collect();
        rig.client().txn(&Txn::new([], ops)).unwrap();
    }
    rig.ok(&["put", "top", "v"]);
    assert!(rig.ok(&["list", "d/", "--reverse"]).lines().eq(keys.iter().rev()));
    assert_eq!(rig.ok(&["du"]), "20000\t2000\td/\n20004\t2001\ttotal\n");
    assert_eq!(rig.ok(&["du", "d/", "--delimiter", ""]), "20000\t2000\ttotal\n");
    let usage = rig.json(&["du", "d/"]);
    assert_eq!((&usage["keys"], &usage["bytes"]), (&2000.into(), &20_000.into()));
    assert_eq!(usage["prefixes"][1999]["prefix"], "d/1999/");
}

#[test]
fn a_prefix_too_large_for_one_transaction_is_listed_and_deleted() {
    let rig = Rig::start(&[]);
    for batch in 0..11 {
        let ops: Vec<_> = (0..1000).map(|n| Op::put(format!("tmp/{batch}/{n}"), "")).collect();
        rig.client().txn(&Txn::new([], ops)).unwrap();
    }
    rig.ok(&["put", "tmp0", "stays"]);
    assert_eq!(rig.ok(&["list", "tmp/"]).lines().count(), 11_000);
    rig.fails(2, &["del", "--prefix", ""]);
    assert_eq!(rig.ok(&["del", "--prefix", "tmp/0/"]), "1000 deleted\n");
    rig.ok(&["put", "tmp/one-more", ""]);
    assert_eq!(rig.ok(&["del", "--prefix", "tmp/"]), "10001 deleted\n");
    assert_eq!(rig.ok(&["list"]), "tmp0\n");
}

#[test]
fn a_transaction_succeeds_fails_or_is_malformed() {
    let rig = Rig::start(&[]);
    let once = r#"{"checks":[{"key":"n","exists":false}],"ops":[{"op":"add","key":"n","by":2}]}"#;
    assert_eq!(rig.ok(&["txn", once]), "{\"version\":1,\"results\":[{\"value\":\"2\"}]}\n");
    rig.fails(1, &["txn", once]);
    assert!(rig.fails(2, &["txn", &once.replace("by", "bye")]).contains("ops[0]"));
    assert!(rig.fails(2, &["txn", "[{}]"]).contains("expected an object"));
}

#[test]
fn a_token_with_a_prefix_can_export_and_import_inside_it() {
    let tokens = tempfile::NamedTempFile::new().unwrap();
    fs::write(&tokens, "0123456789abcdef0123 write app/\n").unwrap();
    let rig = Rig::start(&["--tokens", tokens.path().to_str().unwrap()]);
    let token = "--token=0123456789abcdef0123";
    assert!(rig.fails(3, &["put", "app/k", "v"]).contains("KV_TOKEN"));
    rig.fails(3, &["put", "other", "v", token]);
    rig.ok(&["put", "app/k", "v", token]);
    fs::write(rig.path("export"), rig.ok(&["export", "--prefix", "app/", token])).unwrap();
    assert_eq!(rig.json(&["import", "export", token])["keys"], 1);
}

#[test]
fn https_to_a_plain_server_is_told_to_use_http() {
    let rig = Rig::start(&[]);
    let server = rig.client().server().replace("http:", "https:");
    let errors = rig.fails(3, &["get", "k", "--server", &server]);
    assert!(errors.contains("starts with http://"), "{errors}");
}

#[test]
fn status_says_why_writes_fail() {
    let rig = Rig::start(&[]);
    assert!(rig.ok(&["status"]).contains("\nhealth     ok\n"));
    std::fs::remove_dir_all(rig.path("data")).unwrap();
    rig.fails(3, &["put", "k", "v", "--no-retry"]);
    let status = rig.ok(&["status"]);
    assert!(status.contains("\nhealth     failed: "), "{status}");
}

#[test]
fn a_list_with_values_tells_an_escape_from_the_byte_that_it_spells() {
    use kvctl::wire::{Name, Op, Txn};

    let rig = Rig::start(&[]);
    let puts = [&b"\n"[..], br"\n", br"\xff", b"\xff"].map(|it| Op::put(Name::new(it), it));
    rig.client().txn(&Txn::new([], puts)).unwrap();
    let lines = [r"\n", r"\\n", r"\\xff", r"\xff"].map(|it| format!("{it}\t{it}\n"));
    assert_eq!(rig.ok(&["list", "--values"]), lines.concat());
}
