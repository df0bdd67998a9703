//! Commands that read many pages or events, when the server fails in the middle.

use serde_json::{Value, json};

use crate::mock::{Mock, Reply, ok, problem, problem_json, reply};

fn page(key: &str, version: u64, more: bool) -> Reply {
    let keys = [json!({"key": key, "version": 1, "size": 1, "value": "v"})];
    ok(json!({"keys": keys, "next_after": more.then_some(key), "version": version}))
}

fn gone() -> Reply {
    problem(410, "history-gone", None)
}

fn no_logs() -> Reply {
    ok(json!({"logs": [], "next_after": null}))
}

#[test]
fn later_pages_of_a_list_are_read_at_the_first_ones_version() {
    let mock = Mock::replying([page("a", 5, true), page("b", 5, false)]);
    let (code, out, _) = mock.run(&["list", "--json"], "");
    let list: Value = serde_json::from_str(&out).unwrap();
    assert_eq!((code, &list["version"], &list["keys"][1]["key"]), (0, &json!(5), &json!("b")));
    assert_eq!(mock.requests()[1].line, "GET /v1/keys?after=a&limit=1000&at=5");
}

#[test]
fn a_list_that_loses_its_version_does_not_look_complete() {
    let (code, out, errors) =
        Mock::replying([page("a", 5, true), gone()]).run(&["list", "--json"], "");
    assert_eq!(code, 3);
    assert!(errors.contains("incomplete"), "{errors}");
    assert!(serde_json::from_str::<Value>(&out).is_err());
}

#[test]
fn an_export_that_loses_its_version_starts_again() {
    let replies = [page("old", 5, true), no_logs(), gone(), page("new", 9, false), no_logs()];
    let (code, out, _) = Mock::replying(replies).run(&["export"], "");
    let expected = r#"{"kvctl_export":1,"prefix":"","version":9}
{"key":"new","value":"v"}
{"kvctl_export_end":1}
"#;
    assert_eq!((code, out.as_str()), (0, expected));
}

#[test]
fn an_export_that_never_gets_one_picture_writes_nothing() {
    let logs = ok(json!({"logs": [{"name": "l", "first": 0, "head": 0}], "next_after": null}));
    let mock =
        Mock::new(move |index, _| [page("a", 5, false), logs.clone(), gone()][index % 3].clone());
    let (code, out, errors) = mock.run(&["export"], "");
    assert_eq!((code, out.as_str()), (3, ""));
    assert!(errors.contains("kvctl backup"), "{errors}");
    assert_eq!(mock.requests()[2].line, "GET /v1/logs/l/entries?from=0&limit=1000&at=5");
}

#[test]
fn a_watch_resumes_after_its_last_whole_event_and_is_loud_about_a_gap() {
    let stream = |events: &str| {
        Reply::Partial(format!(
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{events}"
        ))
    };
    let change = |version: u64| {
        let changes = [json!({"type": "put", "key": "k", "value": "a\nb"})];
        format!("event: change\ndata: {}\n", json!({"version": version, "changes": changes}))
    };
    let progress = "event: progress\ndata: {\"version\":6}\n\n";
    let gone = format!("event: gone\ndata: {}\n\n", problem_json(410, "history-gone", None));
    let mock = Mock::replying([
        stream(&format!("{}\n: comment\n\n{progress}{}", change(4), change(7))),
        stream(&format!("{}\n{gone}", change(7))),
    ]);
    let (code, out, errors) = mock.run(&["watch", "k"], "");
    assert_eq!((code, out.as_str()), (3, "4\tput\tk\ta\\nb\n7\tput\tk\ta\\nb\n"));
    assert!(errors.contains("CHANGES WERE MISSED"), "{errors}");
    assert_eq!(mock.requests()[1].line, "GET /v1/watch?key=k&after=6");
}

#[test]
fn a_follower_that_a_truncation_passes_says_so() {
    let from = |seqno: u64| {
        ok(json!({"entries": [{"seqno": seqno, "value": "v"}], "next_from": null, "first": seqno}))
    };
    let (code, out, errors) =
        Mock::replying([from(3), from(9)]).run(&["log", "scan", "l", "-f"], "");
    assert_eq!((code, out.as_str()), (3, "3\tv\n"));
    assert!(errors.contains("4 to 8 have been truncated"), "{errors}");
}

#[test]
fn a_bad_backup_leaves_the_old_one_and_nothing_else() {
    let cut = Reply::Partial("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nhalf".into());
    for answer in [cut, reply(200, "", [7; 4096])] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("store.backup");
        std::fs::write(&file, "old").unwrap();
        let (code, _, errors) =
            Mock::replying([answer]).run(&["backup", "--force", file.to_str().unwrap()], "");
        assert_eq!(code, 3);
        assert!(errors.contains("was not kept"), "{errors}");
        assert_eq!(std::fs::read(&file).unwrap(), b"old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
