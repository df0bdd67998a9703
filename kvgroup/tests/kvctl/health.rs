use crate::rig::Rig;

#[test]
fn health_exits_with_0_only_while_writes_can_be_stored() {
    let mut rig = Rig::start(&["--max-memory", "100kB"]);
    assert_eq!(rig.ok(&["health"]), "ok\n");
    assert_eq!(rig.json(&["health"])["status"], "ok");

    rig.client().put("a", [0; 60_000]).unwrap();
    rig.client().put("b", [0; 60_000]).unwrap_err();
    assert_eq!(rig.client().health().unwrap().status, "memory-full");
    assert!(rig.fails(1, &["health"]).contains("memory"));

    rig.kill();
    assert!(rig.fails(1, &["health"]).contains("is kvgroup running"));
    rig.fails(1, &["health", "--server", "ftp://127.0.0.1"]);
}
