//! The comparison on a machine that has none of the peers.
#![cfg(all(test, target_os = "linux"))]

use std::fs;
use std::process::Command;

#[test]
fn a_missing_peer_is_named_with_how_to_get_it() {
    let directory = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_kvbench"))
        .args(["compare", "writes", "--entrants", "valkey,etcd,postgres", "--scratch", "."])
        .env("PATH", directory.path())
        .current_dir(&directory)
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(3), "{said}");
    for hint in ["conda-forge valkey-server", "apt install etcd-server", "apt install postgresql"] {
        assert!(said.contains(hint), "{said}");
    }
    let left: Vec<_> =
        fs::read_dir(&directory).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, ["kvbench-results"]);
}
