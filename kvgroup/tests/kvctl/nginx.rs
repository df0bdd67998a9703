//! kvctl and curl behind a real nginx, set up as the guide says and as people first try.
//!
//! `.ci/nginx` runs these.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use kvctl::wire::{Op, Txn};
use serde_json::json;

use crate::harness::Nginx;
use crate::rig::Rig;

const GUIDE: &str = include_str!("../../../docs/run-behind-a-proxy.md");

/// It decodes paths, merges slashes, speaks HTTP/1.0 and takes bodies of 1 MiB.
const NAIVE: &str =
    "server { listen 127.0.0.1:8080; location /kv/ { proxy_pass http://127.0.0.1:7001/; } }";

/// Names that a proxy is apt to change.
const AWKWARD: [&str; 7] = ["/app/x", "app//x", "app/x/", "app%2Fx", "app/x?y#z", "app/x +é", "/"];

fn block(language: &str) -> &'static str {
    GUIDE.split("```").find_map(|block| block.strip_prefix(language)).unwrap()
}

/// Starts a server behind `site`, in which only the two addresses are changed.
fn behind(site: &str) -> (Rig, Nginx) {
    let mut rig = Rig::start(&[]);
    let upstream = rig.client().server().replace("http://", "");
    let nginx = Nginx::start(&rig.path(""), &site.replace("127.0.0.1:7001", &upstream));
    rig.url = format!("http://{}/kv", nginx.address);
    (rig, nginx)
}

/// Whether the guide's commands succeed.
fn passes_the_guides_check(rig: &Rig) -> bool {
    let script = block("sh\n").replace("http://127.0.0.1:8080/kv", &rig.url);
    let programs = crate::harness::binary("kvctl").with_file_name("");
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", &script]).env_clear().env("PATH", programs);
    shell.output().unwrap().status.success()
}

#[test]
#[ignore = "needs nginx"]
fn the_guides_set_up_passes_every_name_untouched() {
    let (rig, _nginx) = behind(block("nginx\n"));
    assert!(passes_the_guides_check(&rig));
    let longest = "é".repeat(512);
    for name in AWKWARD.into_iter().chain([longest.as_str()]) {
        rig.ok(&["put", name, "v"]);
        assert_eq!(rig.client().get(name).unwrap().unwrap().value, b"v");
        assert_eq!(rig.ok(&["list", name]), format!("{name}\n"));
        rig.ok(&["log", "append", name, "v"]);
        assert!(rig.client().log_head(name).unwrap().is_some());
        rig.ok(&["del", name]);
    }
}

#[test]
#[ignore = "needs nginx"]
fn the_guides_set_up_takes_full_size_values() {
    let (rig, _nginx) = behind(block("nginx\n"));
    let value = "v".repeat(8 << 20);
    fs::write(rig.path("value"), &value).unwrap();
    rig.ok(&["put", "k", "--file", "value"]);
    assert!(rig.ok(&["get", "k"]) == value);
    let txn = Txn::new([], [Op::put("a", &value), Op::put("b", &value[1000..])]);
    fs::write(rig.path("txn"), json!(txn).to_string()).unwrap();
    rig.ok(&["txn", "txn"]);
    assert_eq!(rig.json(&["backup", "store.backup"])["keys"], 3);
}

#[test]
#[ignore = "needs nginx"]
fn the_guides_set_up_streams_watches_and_holds_waits() {
    let (rig, _nginx) = behind(block("nginx\n"));
    let mut watch = rig.spawn(&["watch", "/k", "--after", "0"]);
    let mut follower = rig.spawn(&["log", "scan", "/l", "--follow"]);
    for round in 0..3 {
        let version = rig.client().put("/k", "v").unwrap();
        assert_eq!(watch.line(), format!("{version}\tput\t/k\tv"));
        rig.client().log_append("/l", round, "v").unwrap();
        assert_eq!(follower.line(), format!("{round}\tv"));
    }
    let mut waiter = rig.spawn(&["lock", "/k", "--ttl", "2s", "--wait", "--", "true"]);
    waiter.await_note("waiting");
    rig.client().delete("/k").unwrap();
    assert_eq!(waiter.finish().0, 0);
}

#[test]
#[ignore = "needs nginx"]
fn a_rewritten_path_never_reaches_another_key_or_log() {
    let (rig, _nginx) = behind(NAIVE);
    let client = rig.client();
    for name in ["app/x", "/app/x"] {
        client.put(name, name).unwrap();
    }
    for name in ["l", "/l"] {
        client.txn(&Txn::new([], [Op::append(name, 0, name), Op::append(name, 1, name)])).unwrap();
    }
    for command in [
        "del /app/x",
        "get /app/x",
        "put app//x v",
        "put y/../app/x v",
        "lock /new -- true",
        "log append /l v --seqno 2",
        "log append /l v",
        "log delete /l",
        "push /q/ v",
        "log head /l",
        "log scan /l",
        "log truncate /l --below 1",
    ] {
        let errors = rig.fails(2, &command.split(' ').collect::<Vec<_>>());
        assert!(errors.contains("rewr"), "{command}: {errors}");
    }
    assert!(!passes_the_guides_check(&rig));
    // The only new versions are the grant and the revocation of the lease for `lock`.
    let status = client.status().unwrap();
    assert_eq!((status.version, status.leases), (4 + 2, 0));

    for name in AWKWARD {
        let stored = rig.command(&["put", name, "new"]).output().unwrap().status.success();
        let entry = client.get(name).unwrap();
        assert_eq!(stored, entry.is_some_and(|entry| entry.value == b"new"), "{name}");
    }
    assert_eq!(rig.ok(&["get", "app/x"]), "app/x");
}

#[test]
#[ignore = "needs nginx"]
fn an_import_fits_itself_to_the_proxys_limit_and_a_larger_value_is_not_stored() {
    let (rig, _nginx) = behind(NAIVE);
    let line = |n| format!("{}\n", json!({"key": format!("k{n}"), "value": "v".repeat(1100)}));
    fs::write(rig.path("file"), (0..1500).map(line).collect::<String>()).unwrap();
    assert_eq!(rig.json(&["import", "file"])["keys"], 1500);

    let errors = rig.fails(2, &["put", "large", "--file", "file", "--json"]);
    assert!(errors.contains("client_max_body_size") && errors.contains("not-applied"), "{errors}");
    assert_eq!(rig.client().status().unwrap().keys, 1500);
}

#[test]
#[ignore = "needs nginx"]
fn a_gateway_error_is_unknown_and_the_proxys_own_4xx_is_not_an_absent_key() {
    let (mut rig, _nginx) = behind(NAIVE);
    let elsewhere = rig.url.replace("/kv", "/other");
    for command in ["get", "del"] {
        let errors = rig.fails(3, &[command, "k", "--server", &elsewhere]);
        assert!(errors.contains("answered HTTP 40") && !errors.contains("unknown"), "{errors}");
    }
    rig.kill();
    let errors = rig.fails(3, &["put", "k", "v", "--no-retry"]);
    assert!(errors.contains("the outcome is unknown") && errors.contains("502"), "{errors}");
}

#[test]
#[ignore = "needs nginx"]
fn a_backup_that_breaks_off_fails_in_curl_and_in_kvctl() {
    for site in [NAIVE, block("nginx\n")] {
        let (rig, _nginx) = behind(site);
        rig.client().put("large", vec![b'v'; 2 << 20]).unwrap();
        rig.client().put("last", "to be damaged").unwrap();
        let url = format!("{}/v1/backup", rig.url);
        let curl = || {
            let mut curl = Command::new("curl");
            curl.args(["-qsf", "--noproxy", "*", "-o"]).arg(rig.path("by-curl")).arg(&url);
            curl.status().unwrap().code()
        };
        assert_eq!(curl(), Some(0));

        for file in fs::read_dir(rig.path("data")).unwrap().map(|file| file.unwrap().path()) {
            let bytes = fs::read(&file).unwrap_or_default();
            if let Some(at) = bytes.windows(7).position(|window| window == b"damaged") {
                let file = File::options().write(true).open(file).unwrap();
                file.write_all_at(b"D", at as u64).unwrap();
            }
        }
        assert_eq!(curl(), Some(18), "curl's code for a partial file");
        assert!(rig.fails(3, &["backup", "store.backup"]).contains("broke off"));
        assert!(!rig.path("store.backup").exists());
    }
}
