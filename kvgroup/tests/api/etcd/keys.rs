//! Ranges, puts, deletes, transactions and compaction.

use super::*;

#[test]
fn both_protocols_see_one_store_whose_first_write_is_at_revision_2() {
    let mut server = Server::start();
    assert_eq!(Etcd::of(&server).put("a", "1"), 2);
    server.play("GET /v1/keys/a => 200 | etag: \"2\" | =1\nPUT /v1/keys/a | =2 => 204");
    server.restart();
    let found = Etcd::of(&server).range(range("a")).unwrap().kvs;
    let expected = KeyValue {
        key: bytes("a"),
        create_revision: 2,
        mod_revision: 3,
        version: 2,
        value: bytes("2"),
        lease: 0,
    };
    assert_eq!(found, [expected]);
    assert_eq!(server.metric("kv_leases"), 0.0);
}

#[test]
fn a_range_counts_before_it_filters_sorts_and_cuts() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    for (key, value) in [("a", "3"), ("b", "1"), ("c", "2"), ("a", "4"), ("d\0", "")] {
        etcd.put(key, value);
    }
    let all = range("a..");
    for (request, expected, more) in [
        (RangeRequest { limit: 2, ..all.clone() }, "a=4@5 b=1@3", true),
        (
            RangeRequest { limit: 1, sort_order: sort_order::DESCEND, ..all.clone() },
            "d\\x00=@6",
            true,
        ),
        (
            RangeRequest {
                limit: 2,
                sort_target: sort_target::VALUE,
                keys_only: true,
                ..all.clone()
            },
            "d\\x00=@6 b=@3",
            true,
        ),
        (
            RangeRequest { min_mod_revision: 4, max_create_revision: 4, ..all.clone() },
            "a=4@5 c=2@4",
            false,
        ),
        (RangeRequest { count_only: true, limit: 1, ..all.clone() }, "", false),
    ] {
        let found = etcd.range(request).unwrap();
        assert_eq!((&*show(&found.kvs), found.more, found.count), (expected, more, 4));
    }
    assert_eq!(etcd.show("c..a"), "");

    let past = etcd.range(RangeRequest { revision: 3, ..all.clone() }).unwrap();
    assert_eq!((&*show(&past.kvs), past.header.unwrap().revision), ("a=3@2 b=1@3", 6));
    assert_fails(etcd.range(RangeRequest { revision: 7, ..all.clone() }), Code::OutOfRange, FUTURE);
    assert_fails(
        etcd.range(RangeRequest { sort_order: 3, ..all }),
        Code::InvalidArgument,
        "invalid sort option",
    );

    let deleted = etcd.delete("b..d").unwrap();
    assert_eq!((&*show(&deleted.prev_kvs), deleted.header.unwrap().revision), ("b=1@3 c=2@4", 7));
    assert_eq!(etcd.delete("b..d").unwrap().header.unwrap().revision, 7);
}

#[test]
fn a_wrong_put_gets_etcds_words_and_stores_nothing() {
    let server = Server::with(&["--max-value", "100"]);
    let etcd = Etcd::of(&server);
    for (request, text) in [
        (put("", "1"), "key is not provided"),
        (put(&"k".repeat(1025), ""), "request is too large"),
        (put("a", &"v".repeat(101)), "request is too large"),
        (PutRequest { ignore_value: true, ..put("a", "") }, "key not found"),
        (PutRequest { ignore_lease: true, ..put("a", "") }, "key not found"),
        (PutRequest { ignore_value: true, ..put("a", "1") }, "value is provided"),
        (PutRequest { ignore_lease: true, lease: 1, ..put("a", "") }, "lease is provided"),
    ] {
        assert_fails(etcd.try_put(request), Code::InvalidArgument, text);
    }
    assert_fails(etcd.try_put(PutRequest { lease: 9, ..put("a", "") }), Code::NotFound, NO_LEASE);
    assert_eq!(etcd.revision(), 1);
}

#[test]
fn a_transaction_takes_one_branch_and_each_op_sees_those_before() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    etcd.put("a", "1");
    etcd.put("a", "2");
    let exists =
        |key| Compare { key: bytes(key), result: compare_result::GREATER, ..Default::default() };
    let at = |revision| RangeRequest { revision, ..range("a") }.op();
    let nested =
        TxnRequest { compare: vec![exists("b")], success: vec![at(3)], failure: vec![at(2)] };
    let answer = etcd.txn(TxnRequest {
        compare: vec![exists("a"), exists("b")],
        success: vec![at(99), PutRequest { lease: 9, ..put("c", "") }.op()],
        failure: vec![range("a..").op(), put("b", "3").op(), range("a..").op(), nested.op()],
    });
    let answer = answer.unwrap();
    let read = |op: &ResponseOp| {
        let found = op.response_range.clone().unwrap();
        format!("{} at {}", show(&found.kvs), found.header.unwrap().revision)
    };
    assert!(!answer.succeeded);
    assert_eq!(read(&answer.responses[0]), "a=2@3 at 3");
    assert_eq!(read(&answer.responses[2]), "a=2@3 b=3@4 at 4");
    assert_eq!(
        read(&answer.responses[3].response_txn.as_ref().unwrap().responses[0]),
        "a=1@2 at 4"
    );

    assert_fails(etcd.txn(then([put("c", "").op(), at(99)])), Code::OutOfRange, FUTURE);
    for other in [put("c", "").op(), delete("a..z").op(), then([put("c", "").op()]).op()] {
        let txn = TxnRequest { failure: vec![put("c", "").op(), other], ..Default::default() };
        assert_fails(etcd.txn(txn), Code::InvalidArgument, "duplicate key given in txn request");
    }
    assert_eq!(etcd.revision(), 4);
}

#[test]
fn compaction_binds_only_etcds_protocol() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    etcd.put("a", "1");
    etcd.put("a", "2");
    assert_fails(etcd.compact(4), Code::OutOfRange, FUTURE);
    etcd.compact(3).unwrap();
    assert_fails(etcd.compact(3), Code::OutOfRange, COMPACTED);
    assert_fails(
        etcd.range(RangeRequest { revision: 2, ..range("a") }),
        Code::OutOfRange,
        COMPACTED,
    );
    etcd.range(RangeRequest { revision: 3, ..range("a") }).unwrap();
    server.play("GET /v1/keys/a?at=2 => 200 | =1");
}

#[test]
fn the_cluster_has_one_member_at_the_address_that_was_called() {
    let server = Server::start();
    let etcd = Etcd::of(&server);
    let list: MemberListResponse =
        etcd.0.call("etcdserverpb.Cluster/MemberList", &Empty {}).unwrap();
    let status: StatusResponse = etcd.0.call("etcdserverpb.Maintenance/Status", &Empty {}).unwrap();
    assert_eq!(
        (list.members[0].id, &list.members[0].client_urls),
        (status.leader, &vec![server.url()])
    );
    let defragmented = etcd.0.call("etcdserverpb.Maintenance/Defragment", &Empty {});
    assert_eq!(HeaderResponse { header: None }, defragmented.unwrap());
    for method in ["etcdserverpb.KV/RangeStream", "etcdserverpb.Maintenance/Snapshot"] {
        let refusal = etcd.0.call::<Empty>(method, &Empty {}).unwrap_err();
        assert_eq!(refusal.code(), Code::Unimplemented);
        assert_eq!(refusal.message().contains("kvctl backup"), method.ends_with("Snapshot"));
    }
}
