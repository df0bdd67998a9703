//! `.env` files.

use std::fs;

use kvctl::wire::Op;

use crate::import::{accept, assert_stores, ops};
use crate::mock::Mock;

#[test]
fn values_keep_their_text() {
    let lines: [(&str, &str, &[u8]); 21] = [
        ("# it's=\"a comment\nexport PORT = 0080", "PORT", b"0080"),
        ("BARE=pa$$w$KV_SERVER${HOME}$(id)`id`", "BARE", b"pa$$w$KV_SERVER${HOME}$(id)`id`"),
        (
            r#"DOUBLE="$HOME ${X:-y} \$PORT \"\t\d" # note"#,
            "DOUBLE",
            b"$HOME ${X:-y} $PORT \"\t\\d",
        ),
        (r"SINGLE=' $PORT \\n # '", "SINGLE", br" $PORT \\n # "),
        ("URL=http://h/?a=b#top # note", "URL", b"http://h/?a=b#top"),
        ("COLOUR=#fff", "COLOUR", b"#fff"),
        (r"SHARE=\\host\new\$", "SHARE", br"\\host\new\$"),
        ("WORDS=it's 1.10", "WORDS", b"it's 1.10"),
        (r#"JSON={"a": true}"#, "JSON", br#"{"a": true}"#),
        ("NODE=`flat #2, \"it's\"`", "NODE", b"flat #2, \"it's\""),
        (r#"GO="go\!\`""#, "GO", b"go!`"),
        (r"PYTHON='it\'s'", "PYTHON", b"it's"),
        (r"DRIVE='C:\' # note", "DRIVE", br"C:\"),
        (r#"DOUBLED="C:\\new""#, "DOUBLED", br"C:\new"),
        (r#"USERS="C:\Users""#, "USERS", br"C:\Users"),
        ("WORD=it's # isn't it", "WORD", b"it's"),
        (r#"OBJECT={"a": 1} # "b""#, "OBJECT", br#"{"a": 1}"#),
        ("EMPTY=", "EMPTY", b""),
        ("größe.max-1=é", "größe.max-1", "é".as_bytes()),
        ("\u{feff}JOINED=1", "JOINED", b"1"),
        ("TWICE=1\nTWICE=2", "TWICE", b"2"),
    ];
    let text: String = lines.iter().map(|(line, ..)| format!("{line}\n")).collect();
    assert_stores(&text, &lines.map(|(_, key, value)| (key, value)), "TWICE is replaced by line");
}

#[test]
fn a_value_of_several_lines_reads_the_same_with_any_line_end() {
    for end in ["\n", "\r\n", "\r"] {
        let mock = Mock::new(|_, request| accept(request));
        mock.run(&["import", "-"], "A=\"x\n\n y=\"\nB='x\n#y'\n".replace('\n', end));
        assert_eq!(ops(&mock), [Op::put("A", "x\n\n y="), Op::put("B", "x\n#y")]);
    }
}

#[test]
fn a_fault_names_its_line_and_never_shows_it() {
    for (rest, cause, skippable) in [
        (&b"secret\n"[..], "line 2: it has no =", true),
        (b"P=\"C:\\new\\secret\"\n", "line 2: it looks like a Windows path", true),
        (b"J={\"a\": \"secret #c\"}\n", "line 2: a # inside its quotes", true),
        (b"my name=secret\n", "line 2: it is not NAME=VALUE", true),
        (b"B=\"secret\"x\n", "line 2: unexpected text after the closing quote", true),
        (b"B=\"secret\nsecret==\n", "line 2: its quote is not closed", false),
        (b"B=\"secret\nC=\"x\"\n", "line 2: its quote is not closed", false),
        (b"B=\"secret\rC=\"x\"\r", "line 2: its quote is not closed", false),
        (b"B=secret\xe9\n", "line 2: it is not UTF-8", false),
        (&vec![b'#'; 2 << 20], "over the limit of 2", false),
    ] {
        let (mock, file) = (Mock::new(|_, request| accept(request)), [b"A=1\n", rest].concat());
        let (code, _, errors) = mock.run(&["import", "-"], &file);
        assert!(code == 2 && errors.contains(cause) && !errors.contains("secret"), "{errors}");
        assert!(mock.requests().is_empty());
        assert_eq!(mock.run(&["import", "-", "--skip-invalid"], file).0 == 0, skippable, "{cause}");
    }
}

#[test]
fn a_file_is_known_by_its_name_unless_it_holds_json() {
    let (mock, folder) = (Mock::new(|_, request| accept(request)), tempfile::tempdir().unwrap());
    for (name, text, said) in [
        (".env", "", "it is empty"),
        (".env.local", "# nothing yet\n", "0 keys"),
        ("app.env", "Settings\nA=1\n", "line 1: it has no ="),
        ("app.txt", "Settings\nA=1\n", "name its --format"),
        ("prod.env", r#"{"key":"a","value":"b=c"}"#, "1 keys"),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        let (_, out, errors) = mock.run(&["import", path.to_str().unwrap()], "");
        assert!(format!("{out}{errors}").contains(said), "{name}: {out}{errors}");
    }
}

/// Imports `text` with a flag, and gives the exit code, the errors and the ops.
fn import(text: &str, flag: &str) -> (i32, String, Vec<Op>) {
    let mock = Mock::new(|_, request| accept(request));
    let (code, _, errors) = mock.run(&["import", "-", flag], text);
    (code, errors, ops(&mock))
}

#[test]
fn a_reference_to_a_name_of_the_file_needs_a_choice() {
    for (written, expanded) in
        [("${A}/x", "1/x"), ("$A-$", "1-$"), ("${A:-2}${KV_SERVER:-3}", "13"), (r"\$A", "$A")]
    {
        let text = format!("A=1\nB={written}\n");
        let (code, errors, _) = import(&text, "--format=env");
        assert!(
            code == 2 && errors.contains("line 2") && errors.contains("--no-expand"),
            "{errors}"
        );
        assert_eq!(import(&text, "--expand").2[1], Op::put("B", expanded));
        assert_eq!(import(&text, "--no-expand").2[1], Op::put("B", written));
    }
    assert!(import("A=\"${HOME}\"\n", "--format=env").1.contains("stored as it is written"));
    let doubling = "A=0123456789abcdef\n".to_owned() + &"A=$A$A\n".repeat(40);
    for (text, cause) in [
        ("A=$KV_SERVER", "line 1: it refers to a name that no earlier line"),
        ("A=$B\nB=1", "line 1: it refers to a name that no earlier line"),
        ("A=1\nB=${A:+x}", "line 2: only $NAME"),
        (&doubling, "over 64 MiB"),
    ] {
        let (code, errors, _) = import(text, "--expand");
        assert!(code == 2 && errors.contains(cause), "{errors}");
    }
}

#[test]
fn no_part_of_a_value_that_lacks_its_quotes_is_stored_or_shown() {
    let pem = "-----BEGIN KEY-----\nsecret+/\nsecretA=\n-----END KEY-----";
    for block in [
        pem,
        &format!("\n{pem}"),
        &format!("{}\nsecretA=", "secret00".repeat(8)),
        "{\n\"secret\": \"a=b\"\n}",
        "secret \\\nsecret, and more",
    ] {
        let text = format!("A=1\nKEY={block}\nB=2\n");
        let (code, errors, ops) = import(&text, "--skip-invalid");
        assert_eq!((code, ops), (0, vec![Op::put("A", "1"), Op::put("B", "2")]), "{block}");
        assert!(
            errors.contains("line 2: its value seems") && !errors.contains("secret"),
            "{errors}"
        );
        assert_eq!(import(&text, "--format=env").0, 2);
    }
}
