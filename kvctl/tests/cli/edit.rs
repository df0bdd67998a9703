//! What `kvctl edit` makes of the editor. Races are tested against a real server.

use std::fs;

use serde_json::json;

use crate::mock::{Mock, Request, ok, reply, stored};

/// Edits a key that holds `old`. It gives the exit code, the put if any, and the files kept.
fn edit(key: &str, old: &'static str, editor: &str) -> (i32, Option<Request>, usize) {
    let unclaimed = ok(json!({"keys": [], "next_after": null, "version": 7}));
    let mock = Mock::replying([reply(200, "etag: \"7\"\r\n", old), unclaimed, stored(8)]);
    let scratch = tempfile::Builder::new().prefix("a b'$c").tempdir().unwrap();
    let mut command = mock.command(&["edit", key]);
    command.env("EDITOR", format!("f() {{ {editor}; }}; f")).env("TMPDIR", scratch.path());
    let code = command.output().unwrap().status.code().unwrap();
    (code, mock.requests().into_iter().nth(2), fs::read_dir(scratch.path()).unwrap().count())
}

#[test]
fn a_value_gains_no_final_newline_and_loses_none() {
    for (old, saved, new) in
        [("1", r"2\n", "2"), ("1", r"2\r\n", "2"), ("1", r"2\n\n", "2\n"), ("1\n", r"2\n", "2\n")]
    {
        let (code, put, kept) = edit("k", old, &format!("printf '{saved}' > \"$1\""));
        let put = put.unwrap();
        assert_eq!((code, &put.body[..], kept), (0, new.as_bytes(), 0));
        assert_eq!(put.headers["if-match"], "\"7\"");
    }
}

#[test]
fn nothing_is_stored_without_a_change_or_after_a_failed_editor() {
    for (editor, expected) in [
        ("true", (0, 0)),
        ("echo >> \"$1\"", (0, 0)),
        ("false", (3, 0)),
        ("echo 2 > \"$1\"; false", (3, 1)),
    ] {
        let (code, put, kept) = edit("k", "1", editor);
        assert!((code, kept) == expected && put.is_none(), "{editor}: {code}, {kept}");
    }
}

#[test]
fn the_file_is_private_and_has_a_plain_name_with_the_extension() {
    let editor = r#"{ ls -ld "${1%/*}" | cut -c-10; echo "${1##*/}"; } > "$1""#;
    assert_eq!(edit("a/$(id) é.yaml", "", editor).1.unwrap().body, b"drwx------\n__id___.yaml\n");
    assert_eq!(edit("a/", "", editor).1.unwrap().body, b"drwx------\nvalue\n");
}

#[test]
fn ctrl_c_is_left_to_the_editor() {
    let (code, put, _) = edit("k", "1", "kill -INT $PPID $$; echo 2 > \"$1\"");
    assert_eq!((code, put.unwrap().body), (0, b"2".into()));
}
