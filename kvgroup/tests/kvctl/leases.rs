//! `kvctl lease`, and keys on leases.

use serde_json::json;

use crate::harness::eventually;
use crate::rig::Rig;

#[test]
fn a_lease_is_granted_shown_and_revoked_with_its_keys() {
    let rig = Rig::start(&[]);
    assert_eq!(rig.ok(&["lease", "grant", "--ttl", "1h"]), "1\n");
    assert_eq!(rig.json(&["lease", "grant", "--ttl", "2h"]), json!({"id": 2, "ttl_ms": 7_200_000}));
    rig.ok(&["put", "a", "v", "--lease", "1"]);
    rig.ok(&["push", "q/", "v", "--lease", "1"]);
    rig.ok(&["put", "b", "v", "--lease", "2"]);
    assert_eq!(rig.json(&["get", "a"])["lease"], 1);
    assert_eq!(rig.ok(&["lease", "renew", "1"]), "renewed for 3600000ms\n");
    let shown = rig.ok(&["lease", "show", "1"]);
    assert!(shown.starts_with("1\t3600000ms\t") && shown.ends_with("ms\t2\t-\n"), "{shown}");
    assert_eq!(rig.ok(&["lease", "list"]).lines().count(), 2);
    assert!(rig.ok(&["status"]).contains("\nleases     2\n"));

    rig.ok(&["lease", "revoke", "1"]);
    assert_eq!(rig.ok(&["list"]), "b\n");
    for command in ["show", "renew", "revoke"] {
        assert!(rig.fails(1, &["lease", command, "1"]).contains("lease 1"), "{command}");
    }
    rig.fails(1, &["put", "b", "other", "--lease", "1"]);
    rig.fails(2, &["put", "b", "other", "--lease", "2", "--ttl", "1m"]);
    rig.fails(2, &["lease", "grant", "--ttl", "10ms"]);
    assert_eq!(rig.ok(&["get", "b"]), "v");
}

#[test]
fn a_lease_is_kept_alive_through_a_restart_until_it_is_revoked() {
    let mut rig = Rig::start(&[]);
    rig.ok(&["lease", "grant", "--ttl", "3s"]);
    let mut heartbeat = rig.spawn(&["lease", "renew", "1", "--keep-alive"]);
    let client = rig.client();
    let clock = client.lease_grant("3s".parse().unwrap()).unwrap().id;
    eventually("a younger lease ends", || client.lease_get(clock).unwrap().is_none());
    rig.kill();
    heartbeat.await_note("trying until it is back");
    rig.restart();
    heartbeat.await_note("the server is back");
    rig.ok(&["lease", "revoke", "1"]);
    assert_eq!(heartbeat.finish().0, 1);
}
