//! What every command has in common: exit codes, pipes, terminals and secrets.

use std::fs::File;
use std::io::{self, Read};

use rustix::fs::{Mode, OFlags, open};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::mock::{Mock, Reply, as_people_save, hang_up, ok, problem, reply, stored};

fn found(value: impl AsRef<[u8]>) -> Reply {
    reply(200, "etag: \"7\"\r\n", value)
}

#[test]
fn each_kind_of_refusal_has_its_exit_code() {
    for (status, name, code) in [
        (412, "condition-failed", 1),
        (400, "invalid-key", 2),
        (413, "too-large", 2),
        (401, "unauthorized", 3),
        (507, "store-full", 3),
    ] {
        let mock = Mock::replying([problem(status, name, Some("not-applied"))]);
        let (exit, out, errors) = mock.run(&["put", "k", "v"], "");
        assert_eq!((exit, out.as_str()), (code, ""), "{name}");
        assert!(errors.starts_with(&format!("kvctl: {name}\n")), "{errors}");
    }
}

#[test]
fn a_script_can_tell_that_the_outcome_is_unknown() {
    let mock = Mock::replying([hang_up()]);
    let (code, _, errors) = mock.run(&["put", "k", "v", "--json", "--no-retry"], "");
    assert_eq!(code, 3);
    assert_eq!(serde_json::from_str::<Value>(&errors).unwrap()["outcome"], "unknown");
}

#[test]
fn a_terminal_gets_no_control_byte_and_a_pipe_gets_them_all() {
    let value = b"\x1b]0;title\x07\r\xc2\x9b\xff\n\tend";
    let mock = Mock::replying([found(value)]);
    assert_eq!(mock.command(&["get", "k"]).output().unwrap().stdout, value);

    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let name = ptsname(&terminal, []).unwrap();
    let held_open = open(name, OFlags::RDWR | OFlags::NOCTTY, Mode::empty()).unwrap();
    let screen = held_open.try_clone().unwrap();
    assert!(mock.command(&["get", "k"]).stdout(screen).status().unwrap().success());
    let expected = b"\\x1b]0;title\\x07\\r\\xc2\\x9b\\xff\r\n\tend\r\n";
    let mut shown = [0; 38];
    File::from(terminal).read_exact(&mut shown).unwrap();
    assert_eq!(&shown, expected);
}

#[test]
fn a_servers_words_hold_no_control_byte() {
    let (_, _, errors) = Mock::replying([problem(400, "\x1b[2J", None)]).run(&["get", "k"], "");
    assert_eq!(errors, "kvctl: \\x1b[2J\n");
}

#[test]
fn a_closed_pipe_ends_quietly_but_hides_no_loss() {
    let run = |arguments: &[&str], answer: Reply| {
        let (_, unread) = io::pipe().unwrap();
        let output = Mock::replying([answer]).command(arguments).stdout(unread).output().unwrap();
        (output.status.code().unwrap(), output.stderr.is_empty())
    };
    assert_eq!(run(&["get", "k"], found(vec![b'v'; 1 << 20])), (0, true));
    assert_eq!(run(&["completions", "bash"], Reply::Silence), (0, true));
    assert_eq!(run(&["watch"], Reply::Silence), (0, true));

    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, "k\n").unwrap();
    assert_eq!(run(&["verify", "--acked", list.path().to_str().unwrap()], found("x")), (1, false));
}

#[test]
fn the_token_goes_to_the_server_and_nowhere_else() {
    let (mock, proxy) = (Mock::replying([stored(1)]), Mock::replying([hang_up()]));
    let run = |arguments: &[&str]| {
        let mut command = mock.command(arguments);
        command.env("KV_TOKEN", "secret").env("ALL_PROXY", &proxy.url).output().unwrap()
    };
    assert!(run(&["put", "k", "v"]).status.success());
    assert_eq!(mock.requests()[0].headers["authorization"], "Bearer secret");
    assert!(proxy.requests().is_empty());
    let help = String::from_utf8(run(&["put", "--help"]).stdout).unwrap();
    assert!(help.contains("KV_TOKEN") && !help.contains("secret"));
}

#[test]
fn an_acked_list_reads_the_same_however_it_was_saved() {
    let mock = Mock::new(|_, request| found(request.line.replace("GET /v1/keys/", "value of ")));
    for list in as_people_save("a\t7\nb\nc\t8\n") {
        let (code, out, errors) = mock.run(&["verify", "--acked", "-"], list);
        assert_eq!((code, out.as_str()), (1, "3 acknowledged, 2 found, 1 missing\n"));
        assert!(errors.contains("\"c\": it has version 7, but 8 was acknowledged"), "{errors}");
    }
}

#[test]
fn an_acked_list_that_lost_its_tabs_is_pointed_out() {
    let mock = Mock::replying([problem(404, "key-not-found", None)]);
    let (code, _, errors) = mock.run(&["verify", "--acked", "-"], "a,7\nb    8\nc\n");
    assert_eq!((code, errors.matches("only a tab").count()), (1, 2), "{errors}");
}

#[test]
fn an_empty_or_garbled_acked_list_never_passes() {
    let mock = Mock::replying([found("value of a")]);
    for (list, cause) in
        [(&b"\r\n"[..], "no write"), (b"a\n\na\tx", "line 3"), (b"a\0\n\0", "UTF-8")]
    {
        let (code, _, errors) = mock.run(&["verify", "--acked", "-"], list);
        assert_eq!(code, 2);
        assert!(errors.contains(cause), "{errors}");
    }
}

#[test]
fn a_transaction_reads_the_same_however_it_was_saved() {
    let mock = Mock::replying([ok(json!({"version": 1, "results": [null]}))]);
    for file in as_people_save("{\"ops\": [\n{\"op\": \"get\", \"key\": \"é\"}\n]}\n") {
        assert_eq!(mock.run(&["txn"], file).1, "{\"version\":1,\"results\":[null]}\n");
        let sent = mock.requests().pop().unwrap().body;
        assert_eq!(sent, r#"{"checks":[],"ops":[{"op":"get","key":"é"}]}"#.as_bytes());
    }
}

#[test]
fn likely_slips_get_a_hint() {
    let mock = Mock::replying([problem(403, "forbidden", None)]);
    let errors = |arguments: &str| mock.run(&arguments.split(' ').collect::<Vec<_>>(), "").2;
    for command in ["list", "log list", "del --prefix", "watch --prefix", "export --prefix"] {
        assert!(errors(&format!("{command} a/*")).contains("not a pattern"), "{command}");
        assert_eq!(errors(&format!("{command} a/")), "kvctl: forbidden\n");
    }
    assert!(errors("list a/* --json").starts_with('{'));
    assert!(errors("watch a/").contains("use --prefix"));
    assert!(errors("lock --wait l -- true").contains("if this is the key, put it first"));
}

#[test]
fn an_empty_variable_is_unset_but_an_empty_flag_is_an_error() {
    let mock = Mock::replying([stored(1)]);
    let run = |arguments: &[&str]| {
        let mut command = mock.command(arguments);
        command.envs(["KV_SERVER", "KV_TOKEN", "KV_CA_CERT"].map(|name| (name, "")));
        let output = command.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(run(&["put", "k", "v", "--server", &mock.url]), "1\n");
    // The file is opened once the address has been accepted, and nothing is sent to the default.
    assert!(run(&["import", "/no/such/file"]).contains("cannot read /no/such/file"));
    assert!(run(&["import", "/no/such/file", "--server", ""]).contains("the server's address"));
}

#[test]
fn the_history_goes_on_past_an_empty_page() {
    let page = |changes: Value, next: Option<u64>| {
        ok(json!({"changes": changes, "next_before": next, "oldest_version": 2}))
    };
    let change = json!([{"version": 3, "type": "delete", "key": "k"}]);
    let mock =
        Mock::replying([page(json!([]), Some(9)), page(change, Some(3)), page(json!([]), None)]);
    let (code, out, notes) = mock.run(&["history", "k"], "");
    assert_eq!((code, out.as_str(), mock.requests().len()), (0, "3\t-\t-\tdelete\tk\n", 3));
    assert!(notes.contains("up to version 2 are no longer kept"), "{notes}");
}
