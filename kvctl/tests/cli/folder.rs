//! Folders, as they really are: `import DIR` and `export --format dir`.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use kvctl::wire::Op;
use serde_json::json;
use tempfile::tempdir;

use crate::import::{accept, ops};
use crate::mock::{Mock, ok};

fn write(folder: &Path, path: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
    fs::write(folder.join(path), bytes).unwrap();
}

/// Every file below `folder` as `PATH=TEXT`, without following links.
fn files(folder: &Path) -> Vec<String> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    let show = |path: &Path| {
        let name = path.strip_prefix(folder).unwrap().display();
        format!("{name}={}", fs::read_to_string(path).unwrap())
    };
    walk.filter(|entry| entry.file_type().is_file()).map(|entry| show(entry.path())).collect()
}

/// A server that has these keys, each with the value `new`.
fn holding(keys: &[&str]) -> Mock {
    let mut keys = keys.to_vec();
    keys.sort_unstable();
    let info = |key| json!({"key": key, "version": 1, "size": 3, "value": "new"});
    let keys: Vec<_> = keys.into_iter().map(info).collect();
    Mock::replying([ok(json!({"keys": keys, "logs": [], "next_after": null, "version": 1}))])
}

fn export(mock: &Mock, folder: &Path, flags: &[&str]) -> (i32, String, String) {
    mock.run(&[&["export", "--format", "dir", folder.to_str().unwrap()], flags].concat(), "")
}

#[test]
fn a_mounted_config_map_and_a_checkout_give_each_file_once_with_its_bytes() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let windows = b"\xef\xbb\xbfA=$B \r\n\r\n";
    write(folder, "..2030_01_31.1/.env", windows);
    write(folder, "..2030_01_31.1/tls/key", b"\xff\xfe\0");
    write(folder, ".git/config", "");
    write(folder, "module/.git", "gitdir: ..");
    write(folder, "module/.gitignore", "");
    symlink("..2030_01_31.1", folder.join("..data")).unwrap();
    symlink("..data/.env", folder.join(".env")).unwrap();
    symlink("..data/tls", folder.join("tls")).unwrap();
    symlink("tls", folder.join("tls2")).unwrap();
    let mock = Mock::new(|_, request| accept(request));
    let (code, _, errors) = mock.run(&["import", folder.to_str().unwrap(), "--prefix", "p/"], "");
    assert!(code == 0 && errors.contains("passed over \".git\""), "{errors}");
    let expected = [
        Op::put("p/.env", windows),
        Op::put("p/module/.gitignore", ""),
        Op::put("p/tls/key", b"\xff\xfe\0"),
        Op::put("p/tls2/key", b"\xff\xfe\0"),
    ];
    assert_eq!(ops(&mock), expected);
}

#[test]
fn what_editors_leave_behind_is_passed_over() {
    let scratch = tempdir().unwrap();
    for name in ["a.conf", "a.conf~", ".a.conf.swp", "#a.conf#", ".DS_Store", "b~/c.swp"] {
        write(scratch.path(), name, "");
    }
    symlink("ada@host.42", scratch.path().join(".#a.conf")).unwrap();
    let mock = Mock::new(|_, request| accept(request));
    let (code, _, notes) = mock.run(&["import", scratch.path().to_str().unwrap()], "");
    assert_eq!((code, notes.matches("passed over").count()), (0, 5), "{notes}");
    assert_eq!(ops(&mock), [Op::put("a.conf", ""), Op::put("b~/c.swp", "")]);
}

#[test]
fn a_config_map_that_is_updated_meanwhile_is_read_as_one_state() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path().to_owned();
    for name in ["a", "b", "c"] {
        write(&folder, &format!("..old/{name}"), "old");
        write(&folder, &format!("..new/{name}"), "new");
        symlink(format!("..data/{name}"), folder.join(name)).unwrap();
    }
    // The server is asked about a file of this size between the other two.
    File::create(folder.join("..old/b")).unwrap().set_len(9 << 20).unwrap();
    symlink("..old", folder.join("..data")).unwrap();
    symlink("..new", folder.join("..next")).unwrap();
    let mock = Mock::new(move |index, request| {
        if index == 0 {
            fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
        }
        accept(request)
    });
    assert_eq!(mock.run(&["import", scratch.path().to_str().unwrap()], "").0, 0);
    assert_eq!(ops(&mock), ["a", "b", "c"].map(|name| Op::put(name, "new")));
}

#[test]
fn all_that_cannot_be_a_key_is_listed() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path().join("in");
    write(scratch.path(), "other/private", "secret");
    write(&folder, "a/file", "1");
    write(&folder, "line\nbreak", "");
    fs::write(folder.join(OsStr::from_bytes(b"caf\xe9")), "").unwrap();
    File::create(folder.join("huge")).unwrap().set_len(1 << 36).unwrap();
    UnixListener::bind(folder.join("socket")).unwrap();
    fs::create_dir(folder.join("b")).unwrap();
    for (link, target) in [
        ("a/loop", ".."),
        ("b/a", "../a"),
        ("c", "b"),
        ("dangling", "gone"),
        ("out", "../other/private"),
        ("self", "self"),
        ("up", "../other"),
    ] {
        symlink(target, folder.join(link)).unwrap();
    }
    let mock = Mock::new(|_, request| accept(request));
    let (code, _, errors) = mock.run(&["import", folder.to_str().unwrap()], "");
    assert!(code == 2 && mock.requests().is_empty(), "{errors}");
    let faults = [
        r#""a/loop": it is a link to a folder that holds it"#,
        r#""b/a/loop": it is a link to a folder that holds it"#,
        r#""c/a": it is a link to a folder, inside another"#,
        r#""caf\xE9": its name is not UTF-8"#,
        r#""dangling": it is a link that cannot be followed"#,
        r#""huge": it has 68719476736 bytes"#,
        "cannot be stored: it has the control character",
        r#""out": it is a link out of the folder"#,
        r#""self": it is a link that cannot be followed"#,
        r#""socket": it is a pipe, a socket or a device"#,
        r#""up": it is a link out of the folder"#,
    ];
    assert_eq!(errors.lines().count(), faults.len() + 1, "{errors}");
    assert!(errors.lines().zip(faults).all(|(line, fault)| line.contains(fault)), "{errors}");
    assert_eq!(mock.run(&["import", folder.to_str().unwrap(), "--skip-invalid"], "").0, 0);
    assert_eq!(ops(&mock), [Op::put("a/file", "1"), Op::put("b/a/file", "1")]);
}

#[test]
fn keys_that_cannot_be_files_are_listed_before_anything_is_written() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path().join("deep/out");
    let (absolute, long) = (format!("p{}/x", scratch.path().display()), "p".repeat(257));
    // With the prefix `p` taken off, even valid keys spell `..` and absolute paths.
    let unfit =
        ["p", "p../x", "p./x", "p.git/config", &absolute, "pa", "pa/b", "pc//d", "pe/", &long];
    let mock = holding(&[&unfit[..], &["pa.txt", "pa/b/c", "pab", "pe"]].concat());
    let (code, _, errors) = export(&mock, &folder, &["--prefix", "p"]);
    assert!(code == 2 && !folder.exists(), "{errors}");
    let (code, _, skipped) = export(&mock, &folder, &["--prefix", "p", "--skip-invalid"]);
    assert_eq!(code, 0, "{skipped}");
    for key in unfit.map(|key| format!("key {key:?}: ")) {
        assert!(errors.contains(&key) && skipped.contains(&key), "{key}{errors}{skipped}");
    }
    let written = ["a/b/c", "a.txt", "ab", "e"].map(|path| format!("deep/out/{path}=new"));
    assert_eq!(files(scratch.path()), written);
}

#[test]
fn an_export_writes_through_no_link_and_keeps_permissions_and_other_files() {
    let scratch = tempdir().unwrap();
    let (folder, outside) = (scratch.path().join("in"), scratch.path().join("outside"));
    for path in ["in/file", "in/folder/other", "in/private", "outside/file"] {
        write(scratch.path(), path, "old");
    }
    fs::set_permissions(folder.join("private"), Permissions::from_mode(0o720)).unwrap();
    fs::hard_link(outside.join("file"), folder.join("hard")).unwrap();
    symlink(&outside, folder.join("folder/up")).unwrap();
    symlink(outside.join("file"), folder.join("soft")).unwrap();
    symlink(outside.join("absent"), folder.join("dangling")).unwrap();
    let blocked = ["dangling", "file/x", "folder", "folder/up/file", "folder/up/new/x", "soft"];
    let mock = holding(&[&blocked[..], &["hard", "private"]].concat());
    let (code, _, errors) = export(&mock, &folder, &["--skip-invalid"]);
    assert_eq!((code, errors.matches("is in the way").count()), (0, blocked.len()), "{errors}");
    assert_eq!(files(&outside), ["file=old"]);
    assert_eq!(files(&folder), ["file=old", "folder/other=old", "hard=new", "private=new"]);
    assert_eq!(folder.join("private").metadata().unwrap().permissions().mode() & 0o777, 0o720);
}

#[test]
fn a_folder_and_its_format_go_together() {
    let mock = holding(&[]);
    assert!(mock.run(&["export", "--format", "dir"], "").2.contains("<DIR>"));
    assert!(mock.run(&["export", "all.jsonl"], "").2.contains("add --format dir"));
    assert!(mock.requests().is_empty());
}
