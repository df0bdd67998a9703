use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::process::Command;

use crate::harness::{Server, binary};
use crate::tls;

#[test]
fn status_and_metrics_count_what_happened() {
    let server = Server::start();
    server.play(
        "PUT /v1/keys/private      => 201
         PUT /v1/logs/l/entries/0  => 201
         GET /v1/keys/absent       => 404 key-not-found
         GET /private              => 404 no-such-route
         POST /v1/compact          => 200",
    );
    let status = server.status();
    assert_eq!(
        ["version", "keys", "logs", "writes", "syncs"].map(|it| &status[it]),
        [2, 1, 1, 2, 2]
    );
    for (name, value) in [
        (r#"kv_requests_total{route="/v1/keys/{key}",method="PUT",status="201"}"#, 1),
        (r#"kv_requests_total{route="/v1/keys/{key}",method="GET",status="404"}"#, 1),
        (r#"kv_request_seconds_count{route="/v1/keys/{key}",method="PUT"}"#, 1),
        ("kv_sync_seconds_count", 2),
        ("kv_batch_writes_sum", 2),
        ("kv_queue_wait_seconds_count", 2),
        ("kv_snapshots_total", 1),
        ("kv_keys", 1),
        ("kv_healthy", 1),
    ] {
        assert_eq!(server.metric(name), f64::from(value), "{name}");
    }
    assert!(server.metric("kv_memory_bytes") > 0.0 && server.metric("kv_disk_bytes") > 0.0);
    assert!(server.metric("kv_disk_capacity_bytes") > server.metric("kv_disk_bytes"));
    assert!(!server.request("GET /metrics").send().text().contains("private"));
}

#[test]
fn every_metric_that_an_alert_names_exists() {
    let words = |text: &str| -> BTreeSet<String> {
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        words.filter(|word| word.starts_with("kv_")).map(str::to_owned).collect()
    };
    let named = words(include_str!("../../packaging/alerts.yml"));
    let archive = crate::harness::Archive::new().marked();
    let server = tls::launch(tls::FIRST).flags(&["--archive", &archive.url, "--standby"]).start();
    let metrics = tls::https(&server, tls::FIRST[0], "GET /metrics").unwrap();
    // A comment names a counter without its `_total`, and no rule could use that.
    let samples: Vec<_> = metrics.lines().filter(|line| !line.starts_with('#')).collect();
    let missing = &named - &words(&samples.join("\n"));
    assert!(!named.is_empty() && missing.is_empty(), "{missing:?}");
}

#[test]
fn compaction_drops_the_log_and_keeps_the_data() {
    let mut server = Server::start();
    server.play(
        r#"PUT /v1/keys/a | =OLD VALUE => 201
           PUT /v1/keys/a | =new       => 204
           POST /v1/compact            => 200 | {"version":2,"disk_bytes":"*"}"#,
    );
    assert!(!server.files().values().any(|file| file.windows(9).any(|it| it == b"OLD VALUE")));
    server.restart();
    server.play(r#"GET /v1/keys/a => 200 | =new | ETag: "2""#);
}

#[test]
fn a_backup_holds_one_version_and_its_restore_reuses_none() {
    let mut server = Server::start();
    server.play("PUT /v1/keys/a | =kept => 201");
    let mut download = server.request("GET /v1/backup").begin();
    let head = download.head().unwrap();
    head.meets("200 | Content-Type: application/octet-stream");
    server.play("PUT /v1/keys/a | =lost => 204\nPOST /v1/compact => 200");
    let mut backup = vec![0; head.header("content-length").unwrap().parse().unwrap()];
    download.stream.read_exact(&mut backup).unwrap();
    fs::write(server.launch.path("backup"), backup).unwrap();

    server.kill();
    fs::remove_dir_all(server.data()).unwrap();
    let mut restore = Command::new(binary("kvctl"));
    restore.args(["restore", "backup", "--data", "data"]).current_dir(server.launch.path(""));
    assert!(restore.output().unwrap().status.success());
    server.restart();
    server.play(
        r#"GET /v1/keys/a                  => 200 | =kept
           PUT /v1/keys/a                  => 204
           PUT /v1/keys/a | If-Match: "2"  => 412 condition-failed
           GET /v1/watch?after=2           => 410 history-gone"#,
    );
    assert!((1 << 50..1 << 53).contains(&server.version()));
}

#[cfg(target_os = "linux")]
#[test]
fn kills_during_snapshots_lose_nothing_and_leave_nothing() {
    let mut server = crate::batches::faulty("kvgroup", &[]);
    let drafts = |server: &Server| {
        server
            .files()
            .keys()
            .filter(|it| it.starts_with("snapshot-") && it.ends_with(".tmp"))
            .count()
    };
    for round in 0..5 {
        server.play(&format!("PUT /v1/keys/before{round} => 201"));
        server.disk().hold_snapshots(true);
        let _compacting = server.request("POST /v1/compact").begin();
        server.disk().wait_until_held();
        server.play(&format!("PUT /v1/keys/during{round} => 201"));
        assert_eq!(drafts(&server), 1);
        server.kill();
        server.disk().hold_snapshots(false);
        server.restart();
        assert_eq!(drafts(&server), 0);
    }
    server.play("POST /v1/compact => 200\nGET /healthz => 200 | ~\"keys\":10");
    assert!(server.files().len() <= 4, "{:?}", server.files().keys());
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_takes_reads_and_deletes_and_then_writes_again() {
    let mut server = crate::batches::faulty("kvgroup", &[]);
    server.disk().fill(true);
    let stored = (0..100).take_while(|n| server.put_bytes(&n.to_string(), 20_000).status == 201);
    let stored = stored.count();
    for round in 0..2 {
        server.put_bytes("a", 20_000).meets(r#"507 store-full | {"outcome":"not-applied"}"#);
        server.play(&format!(
            r#"GET /healthz            => 503 | ~"status":"disk-full"
               POST /v1/compact        => 507 store-full
               GET /v1/keys/{round}    => 200
               DELETE /v1/keys/{round} => 204"#
        ));
        crate::harness::eventually("it is logged", || {
            server.log().contains("compaction on request failed")
        });
        server.restart();
    }
    server.disk().fill(false);
    crate::harness::eventually("it is healthy", || server.metric("kv_healthy") == 1.0);
    server.put_bytes("a", 20_000).is(201);
    assert_eq!(server.status()["keys"], stored - 1);
}
