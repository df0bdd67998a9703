//! Leases, under ids that clients choose.

use super::*;

#[test]
fn a_lease_keeps_its_id_through_a_restart_and_frees_it_when_it_ends() {
    let mut server = Server::start();
    let etcd = Etcd::of(&server);
    assert_eq!(etcd.grant(-7, 600).unwrap().id, -7);
    assert_fails(etcd.grant(-7, 600), Code::FailedPrecondition, "lease already exists");
    assert_fails(etcd.grant(0, 9_000_000_001), Code::OutOfRange, "too large lease TTL");
    for key in ["b", "a", "detached"] {
        etcd.try_put(PutRequest { lease: -7, ..put(key, "") }).unwrap();
    }
    etcd.put("detached", "");
    etcd.try_put(PutRequest { ignore_lease: true, ..put("a", "new") }).unwrap();

    server.restart();
    let etcd = Etcd::of(&server);
    let lease = etcd.time_to_live(-7).unwrap();
    assert_eq!((lease.granted_ttl, lease.keys), (600, vec![bytes("a"), bytes("b")]));
    let list: LeaseLeasesResponse =
        etcd.0.call("etcdserverpb.Lease/LeaseLeases", &Empty {}).unwrap();
    assert_eq!(list.leases, [LeaseStatus { id: -7 }]);
    let mut renewals = etcd.0.open("etcdserverpb.Lease/LeaseKeepAlive").unwrap();
    for (id, ttl) in [(99, 0), (-7, 600)] {
        renewals.send(&LeaseKeepAliveRequest { id });
        assert_eq!(renewals.receive::<LeaseKeepAliveResponse>().unwrap().unwrap().ttl, ttl);
    }

    etcd.revoke(-7).unwrap();
    assert_eq!((&*etcd.show("a.."), etcd.time_to_live(-7).unwrap().ttl), ("detached=@6", -1));
    assert_fails(etcd.revoke(-7), Code::NotFound, NO_LEASE);
    etcd.grant(-7, 600).unwrap();
}

#[test]
fn the_keys_of_a_lease_expire_in_one_revision() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    let LeaseGrantResponse { id: lease, ttl, .. } = etcd.grant(0, 1).unwrap();
    assert!(lease > 0 && ttl == 2);
    etcd.txn(then(["b", "a"].map(|key| PutRequest { lease, ..put(key, "") }.op()))).unwrap();
    let mut watches = etcd.watches();
    watches.create(watch("a..", 4));
    watches.expect(&["0 created", "0 a=@4 b=@4"]);
}
