//! Tokens and grants.

use super::*;
use crate::harness::Launch;

const TOKENS: &str = "ada: a-token write app/\nbob: b-token write app/\nr-token read app/";

#[track_caller]
fn assert_denied<T: std::fmt::Debug>(result: Result<T, Status>) {
    assert_fails(result, Code::PermissionDenied, "permission denied");
}

#[test]
fn the_password_is_a_token() {
    let log_in = |server: &Server, password: &str| {
        let request = AuthenticateRequest { name: "any".into(), password: password.into() };
        Etcd::of(server).0.call::<AuthenticateResponse>("etcdserverpb.Auth/Authenticate", &request)
    };
    assert_fails(
        log_in(&Server::start(), "a-token"),
        Code::FailedPrecondition,
        "authentication is not enabled",
    );
    let server = Launch::new("kvgroup").tokens(TOKENS).start();
    assert_fails(
        log_in(&server, "guess"),
        Code::InvalidArgument,
        "authentication failed, invalid user ID or password",
    );
    crate::harness::eventually("it is logged", || server.log().contains("token refused"));
    let etcd = Etcd::of(&server);
    for (stranger, code, message) in [
        (etcd.clone(), Code::InvalidArgument, "user name is empty"),
        (etcd.with_token("guess"), Code::Unauthenticated, "invalid auth token"),
    ] {
        assert_fails(stranger.range(range("app/a")), code, message);
        assert_fails(stranger.watches().0.receive::<Empty>(), code, message);
    }
    assert_eq!(server.version(), 0);
    etcd.with_token(&log_in(&server, "a-token").unwrap().token).put("app/a", "");
}

#[test]
fn a_grant_must_cover_the_whole_interval_in_both_branches() {
    let server = Launch::new("kvgroup").tokens(TOKENS).start();
    let ada = Etcd::of(&server).with_token("a-token");
    for keys in ["app/a", "app/..app0", "app/a..app/b", "app/a..app0"] {
        ada.range(range(keys)).unwrap();
        ada.delete(keys).unwrap();
    }
    let mut watches = ada.watches();
    for keys in ["app", "app/..", "app/..app00", "app..app0", "app/a..b"] {
        assert_denied(ada.range(range(keys)));
        assert_denied(ada.delete(keys));
        let (key, range_end) = bounds(keys);
        let compare = vec![Compare { key, range_end, ..Default::default() }];
        let past = RangeRequest { revision: 99, ..range(keys) };
        for op in [
            range(keys).op(),
            past.op(),
            delete(keys).op(),
            TxnRequest { compare, ..Default::default() }.op(),
        ] {
            assert_denied(
                ada.txn(TxnRequest { failure: vec![then([op]).op()], ..Default::default() }),
            );
        }
        watches.create(watch(keys, 0));
        watches.expect(&[
            "-1 rpc error: code = PermissionDenied desc = etcdserver: permission denied",
        ]);
    }
    assert_denied(ada.try_put(PutRequest { lease: 9, ..put("other", "") }));
    assert_denied(ada.compact(1));
    assert_denied(
        ada.0.call::<Empty>("v3lockpb.Lock/Lock", &LockRequest { name: bytes("job"), lease: 0 }),
    );
    let reader = ada.with_token("r-token");
    assert_denied(reader.try_put(put("app/a", "")));
    assert_denied(reader.delete("app/a"));
    assert_denied(reader.grant(0, 60));
    assert_eq!(server.version(), 1);
}

#[test]
fn a_lease_belongs_to_its_token() {
    let server = Launch::new("kvgroup").tokens(TOKENS).start();
    let bob = Etcd::of(&server).with_token("b-token");
    bob.with_token("a-token").grant(7, 600).unwrap();
    assert_denied(bob.try_put(PutRequest { lease: 7, ..put("app/a", "") }));
    assert_denied(bob.time_to_live(7));
    assert_denied(bob.revoke(7));
}
