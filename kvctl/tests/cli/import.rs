//! The formats that `import` reads. The fixtures are the output of Consul 1.7 and etcd 3.4, except
//! `consul-api.json`, which is written in the shape of Consul's HTTP answer.

use kvctl::wire::{Name, Op, Txn};
use serde_json::json;

use crate::mock::{Mock, Reply, Request, as_people_save, ok, problem, reply, stored};

const CONSUL: &str = include_str!("../fixtures/consul.json");
const ETCD: &str = include_str!("../fixtures/etcd.json");
const EXPORT: &str = r#"{"kvctl_export":1,"prefix":"","version":9}
{"key":"grüße","value":"two\nlines"}
{"key":"old","value":"x","expires_at":"2020-01-01T00:00:00.000Z"}
{"key":"binary","value_base64":"AP8="}
{"kvctl_export_end":3}
"#;

pub(crate) fn accept(request: &Request) -> Reply {
    match request.line.split(' ').next() {
        Some("GET") => problem(404, "log-not-found", None),
        Some("PUT") if !request.headers.contains_key("if-match") => stored(1),
        Some("PUT") => problem(412, "condition-failed", None),
        _ => ok(json!({"version": 1, "results": []})),
    }
}

/// The ops of all transactions that `mock` has had.
pub(crate) fn ops(mock: &Mock) -> Vec<Op> {
    let txns = mock.requests().into_iter().filter(|request| request.line == "POST /v1/txn");
    txns.flat_map(|txn| Txn::parse(&txn.body).unwrap().ops).collect()
}

/// Imports `text` in every saved form, and checks that each stores `expected` and tells of `note`.
pub(crate) fn assert_stores(text: &str, expected: &[(&str, &[u8])], note: &str) {
    let expected: Vec<_> = expected.iter().map(|(key, value)| Op::put(*key, value)).collect();
    for file in as_people_save(text) {
        let mock = Mock::new(|_, request| accept(request));
        let (code, out, errors) = mock.run(&["import", "-"], file);
        assert_eq!(code, 0, "{errors}");
        assert!(format!("{errors}{out}").contains(note), "{errors}{out}");
        assert_eq!(ops(&mock), expected);
    }
}

#[test]
fn our_own_export_is_read() {
    let expected: [(_, &[u8]); 2] = [("grüße", b"two\nlines"), ("binary", b"\0\xff")];
    assert_stores(EXPORT, &expected, "1 expired keys skipped");
}

#[test]
fn a_deadline_may_have_any_offset() {
    for past in ["2020-01-01 05:30:00+05:30", "1969-12-31T19:00:00.5-0500"] {
        let line = json!({"key": "k", "value": "", "expires_at": past}).to_string();
        assert_stores(&line, &[], "1 expired keys skipped");
    }
}

#[test]
fn consuls_export_is_read() {
    let expected: [(_, &[u8]); 5] = [
        ("app/binary", b"\0\xff\x1b[2J"),
        ("app/empty", b""),
        ("app/folder/", b""),
        ("app/grüße a+b%", b"two\nlines"),
        ("app/name", b"kv store"),
    ];
    assert_stores(CONSUL, &expected, "flags are not kept; keys that had some: 1");
    assert_stores("[]\n", &[], "0 keys");
}

#[test]
fn etcds_answer_is_read() {
    let expected: [(_, &[u8]); 4] = [
        ("/app/binary", b"\0\xff\x1b[2J"),
        ("/app/empty", b""),
        ("/app/grüße a+b%", b"two\nlines"),
        ("/app/name", b"kv store"),
    ];
    assert_stores(ETCD, &expected, "a lease ends with its holder: /app/leased");
    let from_gateway = r#"{"header":{"revision":"9"}, "count":"3", "kvs":[
        {"key":"YQ==", "version":"1", "value":"MQ=="}, {"key":"Yg==", "value":"Mg==", "lease":"0"},
        {"key":"Yw==", "value":"Mw==", "lease":"-7587"}]}"#;
    assert_stores(from_gateway, &[("a", b"1"), ("b", b"2")], "its holder: c");
    assert_stores(include_str!("../fixtures/etcd-empty.json"), &[], "0 keys");
}

#[test]
fn etcds_keys_keep_their_bytes() {
    let mock = Mock::new(|_, request| accept(request));
    mock.run(&["import", "-", "--prefix", "p/"], r#"{"kvs":[{"key":"/w==","value":"MQ=="}]}"#);
    assert_eq!(ops(&mock).pop(), Some(Op::put(Name::new(b"p/\xff"), "1")));
}

#[test]
fn a_fault_anywhere_is_named_before_anything_is_sent() {
    let entry = |seqno: u64| format!("{}\n", json!({"log": "l", "seqno": seqno, "value": ""}));
    for (file, cause) in [
        (String::new(), "it is empty"),
        ("key,value\n".into(), "not the output of"),
        ("hunter2\n".into(), "not the output of"),
        (EXPORT.replace("{\"kvctl_export_end\":3}\n", ""), "cut short after 3 records"),
        (EXPORT[..70].into(), "line 2: it is cut short"),
        (EXPORT.replace("end\":3", "end\":4"), "line 5: the export had 4 records"),
        (EXPORT.replace("export\":1", "export\":2"), "line 1: format 2 needs a newer kvctl"),
        (EXPORT.replace("binary", "a/../b"), "line 4: \"a/../b\" cannot be stored"),
        (EXPORT.replace("AP8=", "A!"), "line 4: not base64"),
        (EXPORT.replace("expires_at", "expires"), "line 3: column 34: unknown field"),
        (EXPORT.replace(".000Z", ""), "line 3: expires_at"),
        (entry(4) + &entry(6), "line 2: entry 6 of log \"l\" follows 4"),
        (entry(1 << 40), "kvctl backup"),
        (CONSUL.replace("a3Ygc3RvcmU=", "kv store"), "line 25, column"),
        (CONSUL.replace("app/empty", ""), "item 2: \"\" cannot be stored"),
        (CONSUL[..200].into(), "cut short"),
        (r#"[{"key": "a", "value": "text"}]"#.into(), "may be plain text or base64"),
        (r#"[{"key": "a", "flags": 0}]"#.into(), "missing field `value`"),
        (
            CONSUL.replacen("\"flags", "\"namespace\": \"b\", \"flags", 1),
            "\"default/b\", \"default/default\"",
        ),
        (CONSUL.replacen("\"flags", "\"partition\": \"p\", \"flags", 1), "would be merged"),
        (ETCD.replace("L2FwcC9uYW1l", &"/".repeat(1400)), "the limit is 1024"),
        (include_str!("../fixtures/etcd-limit.json").into(), "without --limit"),
        (include_str!("../fixtures/etcd-keys-only.json").into(), "without --keys-only"),
    ] {
        let mock = Mock::new(|_, request| accept(request));
        let (code, _, errors) = mock.run(&["import", "-"], file);
        assert!(code == 2 && errors.contains(cause), "expected {cause:?}, got {code}: {errors}");
        assert!(mock.requests().is_empty() && !errors.contains("hunter2"));
    }
}

#[test]
fn a_server_that_fails_midway_is_told_with_how_far_it_got() {
    let file: String = (0..2500).map(|n| format!("{{\"key\":\"{n}\",\"value\":\"\"}}\n")).collect();
    let mock = Mock::new(|index, request| match index {
        ..3 => accept(request),
        _ => problem(507, "store-full", Some("not-applied")),
    });
    let (code, _, errors) = mock.run(&["import", "-"], file);
    assert_eq!(code, 3);
    assert!(errors.contains("the first 2000 of 2500 records are in"), "{errors}");
}

#[test]
fn consuls_other_shapes_are_read() {
    let expected: [(_, &[u8]); 2] = [("app/", b""), ("app/leader", b"node-1")];
    assert_stores(include_str!("../fixtures/consul-api.json"), &expected, "keys that had one: 1");
    let items = r#"[{"key": "app/", "value": ""}, {"key": "app/leader", "value": "bm9kZS0x"}]"#;
    assert_stores(items, &expected, "read as base64");
    let items = items.replace("\"value", "\"namespace\": \"shop\", \"value");
    assert_stores(&items, &expected, "namespace \"default/shop\" is not kept");
}

#[test]
fn every_name_that_cannot_be_stored_is_listed() {
    let jsonl = EXPORT.replace("grüße", "a/./b").replace("binary", "");
    let consul = CONSUL.replace("app/empty", "..").replace("app/name", "a\\tb");
    let etcd = ETCD.replace("L2FwcC9lbXB0eQ==", "").replace("L2FwcC9uYW1l", &"/".repeat(1400));
    for (file, places) in [
        (jsonl, ["line 2", "line 4"]),
        (consul, ["item 2", "item 5"]),
        (etcd, ["item 2", "item 5"]),
    ] {
        let mock = Mock::new(|_, request| accept(request));
        let (code, _, errors) = mock.run(&["import", "-"], &file);
        let listed: Vec<_> = errors.lines().filter_map(|line| line.split(": ").nth(1)).collect();
        assert_eq!((code, listed), (2, [&places[..], &["nothing was imported"]].concat()));
        let report = mock.run(&["import", "-", "--json"], &file).2;
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["faults"].as_array().unwrap().len(), 2);
        assert!(mock.requests().is_empty());
    }
}

#[test]
fn batches_shrink_to_what_a_proxy_lets_through() {
    let file: String = (0..2500).map(|n| format!("{{\"key\":\"{n}\",\"value\":\"\"}}\n")).collect();
    let mock = Mock::new(|_, request| match request.body.len() {
        ..5000 => accept(request),
        _ => reply(413, "", "<html>"),
    });
    assert_eq!(mock.run(&["import", "-"], file).0, 0);
    let txns = mock.requests().into_iter().filter(|request| request.line == "POST /v1/txn");
    let (passed, refused): (Vec<_>, Vec<_>) = txns.partition(|txn| txn.body.len() < 5000);
    assert_eq!(passed.iter().flat_map(|txn| Txn::parse(&txn.body).unwrap().ops).count(), 2500);
    assert!(refused.len() < 10, "it did not learn the size: {} refusals", refused.len());
}

#[test]
fn every_format_takes_a_prefix_and_skips_what_is_invalid() {
    let entries = r#"{"log":"l\t","seqno":0,"value":""}
{"log":"l\t","seqno":1,"value":""}"#;
    for (file, keys, place) in [
        (EXPORT.replace("old", "../x"), 2, "line 3"),
        (EXPORT.replace("\"old\"", "\"held\",\"lease\":4"), 2, "line 3"),
        (format!("{EXPORT}{entries}"), 2, "line 6"),
        (CONSUL.replace("app/empty", ".."), 4, "item 2"),
        (ETCD.replace("L2FwcC9uYW1l", &"/".repeat(1400)), 3, "item 5"),
        ("A=1\nB\nC=3\n".into(), 2, "line 2"),
    ] {
        let mock = Mock::new(|_, request| accept(request));
        let arguments = ["import", "-", "--prefix", "p/", "--skip-invalid", "--json"];
        let (code, out, errors) = mock.run(&arguments, &file);
        assert_eq!(code, 0, "{errors}");
        let report: serde_json::Value = serde_json::from_str(&out).unwrap();
        let [skipped] = &report["skipped"].as_array().unwrap()[..] else { panic!("{out}") };
        assert!(skipped.as_str().unwrap().starts_with(place), "{out}");
        let under_prefix = |op: &Op| json!(op)["key"].as_str().unwrap().starts_with("p/");
        assert_eq!(ops(&mock).iter().map(under_prefix).collect::<Vec<_>>(), vec![true; keys]);
        assert!(mock.run(&arguments[..5], file).2.contains(&format!("left out: {place}")));
    }
}

#[test]
fn a_format_overrides_the_guess_and_damage_is_never_skipped() {
    for (flags, file, cause) in [
        ("--format jsonl", "A=1", "line 1: it is not a JSON object"),
        ("--format etcd", EXPORT, "read as etcdctl's JSON"),
        ("--format consul", "A=1", "read as a Consul export"),
        ("--format env", EXPORT, "line 1: it is not NAME=VALUE"),
        ("--format dir", EXPORT, "not a folder"),
        ("--format jsonl", "\n", "it is empty"),
        ("--skip-invalid", &EXPORT[..70], "cut short"),
        ("--skip-invalid --prefix ../", EXPORT, "with this --prefix"),
    ] {
        let mock = Mock::new(|_, request| accept(request));
        let arguments: Vec<_> = ["import", "-"].into_iter().chain(flags.split(' ')).collect();
        let (code, _, errors) = mock.run(&arguments, file);
        assert!(code == 2 && errors.contains(cause), "{flags}: {code}: {errors}");
        assert!(mock.requests().is_empty());
    }
}
