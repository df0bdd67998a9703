//! backup, restore, check and repair, on stores that the `kv` library made.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use kv::{Key, Options, Store, Write};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::{Mock, reply};

/// A stopped store of three keys in `data`, and a server that gives out its backup.
struct Scene {
    folder: TempDir,
    mock: Mock,
}

impl Scene {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let mut store = Store::open(folder.path().join("data"), Options::default()).unwrap();
        for key in ["first", "second", "third"] {
            assert!(store.commit(&[Write::put(Key::new(key).unwrap(), "v")])[0].is_ok());
        }
        let mut backup = Vec::new();
        store.reader().backup().unwrap().read_to_end(&mut backup).unwrap();
        store.close().unwrap();
        Self { folder, mock: Mock::replying([reply(200, "", backup)]) }
    }

    /// Runs kvctl, which must exit with `code`, and gives its output, then its errors.
    fn run(&self, code: i32, arguments: &str) -> String {
        let mut command = self.mock.command(&arguments.split(' ').collect::<Vec<_>>());
        let output = command.current_dir(&self.folder).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "kvctl {arguments}: {said}");
        said
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn only_a_whole_backup_is_restored_and_only_where_there_is_no_data() {
    let scene = Scene::new();
    assert!(scene.run(0, "backup whole").starts_with("backed up 3 keys and 0 logs at version 3"));
    assert!(scene.run(2, "restore whole --data data").contains("holds data"));
    let backup = fs::read(scene.path("whole")).unwrap();
    fs::write(scene.path("short"), &backup[..backup.len() - 1]).unwrap();
    scene.run(1, "restore short --data new");
    scene.run(2, "restore misspelt --data new");
    assert!(!scene.path("new").exists());
    scene.run(0, "restore whole --data new");
    assert!(scene.run(0, "check --data new").starts_with("no damage: 3 keys"));
}

#[test]
fn a_backup_replaces_nothing_but_a_plain_file() {
    let scene = Scene::new();
    symlink("loop", scene.path("loop")).unwrap();
    for target in ["loop", "data"] {
        scene.run(2, &format!("backup {target} --force"));
    }
    assert!(scene.run(2, "backup no/such/file").ends_with("there is no directory no/such\n"));
    assert!(scene.mock.requests().is_empty());
}

#[test]
fn a_backup_replaces_a_file_only_by_force() {
    let scene = Scene::new();
    fs::write(scene.path("old"), "precious").unwrap();
    assert!(scene.run(2, "backup old").contains("--force"));
    assert!(scene.mock.requests().is_empty());
    assert_eq!(fs::read(scene.path("old")).unwrap(), b"precious");
    scene.run(0, "backup old --force");
    scene.run(0, "restore old --data new");
}

#[test]
fn a_backup_spares_a_file_that_appears_while_it_downloads() {
    let mut scene = Scene::new();
    scene.run(0, "backup first");
    let (backup, late) = (fs::read(scene.path("first")).unwrap(), scene.path("late"));
    scene.mock = Mock::new(move |_, _| {
        fs::write(&late, "precious").unwrap();
        reply(200, "", &backup)
    });
    assert!(scene.run(2, "backup late").contains("--force"));
    assert_eq!(fs::read(scene.path("late")).unwrap(), b"precious");
    assert_eq!(fs::read_dir(&scene.folder).unwrap().count(), 3, "a draft was left");
}

#[test]
fn damage_is_found_and_repaired_only_with_consent() {
    let scene = Scene::new();
    assert!(scene.run(0, "repair --data data --yes").contains("nothing to repair"));
    let (path, mut bytes, at) = (files(&scene.path("data")).into_iter())
        .find_map(|(path, bytes)| {
            let at = bytes.windows(6).position(|window| window == b"second")?;
            Some((path, bytes, at))
        })
        .unwrap();
    bytes[at] ^= 1;
    fs::write(path, &bytes).unwrap();
    let damaged = files(&scene.path("data"));

    assert!(scene.run(1, "check --data data").contains("kvctl repair"));
    assert!(scene.run(1, "repair --data data").contains("loses: versions 2 to 3"));
    assert!(files(&scene.path("data")) == damaged);

    let report: Value =
        serde_json::from_str(&scene.run(0, "repair --data data --yes --json")).unwrap();
    assert_eq!(report["lost_versions"], json!([2, 3]));
    assert!(files(&scene.path("data")).values().any(|kept| *kept == bytes));
    assert!(scene.run(0, "check --data data").starts_with("no damage: 1 keys"));
}

#[test]
fn a_directory_without_a_stopped_store_does_not_pass_the_check() {
    let scene = Scene::new();
    scene.run(2, "check --data .");
    scene.run(2, "check --data misspelt");
    assert!(!scene.path("misspelt").exists());
    let _running = Store::open(scene.path("data"), Options::default()).unwrap();
    assert!(scene.run(3, "check --data data").contains("in use"));
}

#[test]
fn the_loss_of_a_snapshot_is_told_as_certain() {
    let scene = Scene::new();
    let store = Store::open(scene.path("data"), Options::default()).unwrap();
    store.housekeeper().compact().unwrap();
    store.close().unwrap();
    let is_snapshot = |path: &Path| path.file_name().unwrap().to_str().unwrap().starts_with("snap");
    let (path, mut bytes) =
        files(&scene.path("data")).into_iter().find(|(path, _)| is_snapshot(path)).unwrap();
    let at = bytes.windows(6).position(|window| window == b"second").unwrap();
    bytes[at] ^= 1;
    fs::write(&path, bytes).unwrap();
    let said = scene.run(1, "repair --data data");
    assert!(said.contains("keeps: 0 keys") && said.contains("WILL LOSE: every key"), "{said}");
    assert!(!said.contains("any version") && !said.contains("may lose"), "{said}");

    fs::remove_file(path).unwrap();
    let said = scene.run(1, "repair --data data");
    assert!(said.contains("or else a snapshot") && said.contains("WILL LOSE: all"), "{said}");
}

#[test]
fn stray_bytes_after_a_clean_stop_are_not_called_a_write() {
    let scene = Scene::new();
    let path = scene.path("data/log-0000000001");
    let mut bytes = fs::read(&path).unwrap();
    *bytes.last_mut().unwrap() = 1;
    fs::write(path, bytes).unwrap();
    assert!(scene.run(0, "check --data data").contains("bytes that are no whole write"));
}

#[test]
fn a_backup_goes_where_a_symbolic_link_leads() {
    let scene = Scene::new();
    fs::create_dir(scene.path("links")).unwrap();
    symlink("../target", scene.path("links/second")).unwrap();
    symlink("links/second", scene.path("first")).unwrap();
    scene.run(0, "backup first");
    fs::write(scene.path("target"), "old").unwrap();
    assert!(scene.run(2, "backup first").contains("--force"));
    scene.run(0, "backup first --force");
    assert!(scene.path("first").is_symlink() && scene.path("links/second").is_symlink());
    scene.run(0, "restore target --data new");
}

#[test]
fn backups_go_through_pipes_both_ways() {
    for script in [
        "$0 backup - | $0 restore - --data new",
        "$0 backup /dev/stdout --json | $0 restore /dev/stdin --data new",
        "$0 backup /dev/stdout --force > file && $0 restore - --data new < file",
        "mkfifo pipe; $0 backup pipe & $0 restore pipe --data new && wait $!",
    ] {
        let scene = Scene::new();
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script.replace("$0", "\"$0\""), env!("CARGO_BIN_EXE_kvctl")]);
        let output = shell.current_dir(&scene.folder).env("KV_SERVER", &scene.mock.url).output();
        assert!(output.as_ref().unwrap().status.success(), "{script}: {output:?}");
        assert!(scene.run(0, "check --data new").starts_with("no damage: 3 keys"));
    }
}

#[test]
fn a_piped_backup_that_is_bad_or_unread_fails() {
    let scene = Scene::new();
    let mut backup = scene.mock.command(&["backup", "-"]).output().unwrap().stdout;
    let (_, unread) = std::io::pipe().unwrap();
    let output = scene.mock.command(&["backup", "-"]).stdout(unread).output().unwrap();
    assert_eq!(output.status.code(), Some(3));

    backup.pop();
    let output = Mock::replying([reply(200, "", &backup)]).command(&["backup", "-"]).output();
    assert_eq!(output.unwrap().status.code(), Some(3));
    let new = scene.path("new");
    assert_eq!(scene.mock.run(&["restore", "-", "--data", new.to_str().unwrap()], backup).0, 1);
    assert!(!new.exists());
}
