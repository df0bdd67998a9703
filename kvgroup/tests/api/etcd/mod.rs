//! etcd's protocol. The tests that need etcd or one of its programs are ignored; `.ci/etcd` runs them.

mod access;
mod differential;
mod gateway;
mod keys;
mod leases;
mod locks;
mod programs;
mod random;
mod rude;
mod watch;

use kv::wire::etcd::client::{Client, Code, Status, Stream};
use kv::wire::etcd::*;

use crate::harness::{PATIENCE, Server};

/// A connection, with the calls that many tests make.
#[derive(Clone)]
struct Etcd(Client);

impl Etcd {
    fn of(server: &Server) -> Self {
        Self(Client::connect(&server.address, PATIENCE).unwrap())
    }

    fn with_token(&self, token: &str) -> Self {
        let mut etcd = self.clone();
        etcd.0.token = token.to_owned();
        etcd
    }

    fn range(&self, request: RangeRequest) -> Result<RangeResponse, Status> {
        self.0.call("etcdserverpb.KV/Range", &request)
    }

    fn try_put(&self, request: PutRequest) -> Result<PutResponse, Status> {
        self.0.call("etcdserverpb.KV/Put", &request)
    }

    /// Returns the revision.
    fn put(&self, key: &str, value: &str) -> i64 {
        self.try_put(put(key, value)).unwrap().header.unwrap().revision
    }

    fn delete(&self, keys: &str) -> Result<DeleteRangeResponse, Status> {
        self.0.call("etcdserverpb.KV/DeleteRange", &delete(keys))
    }

    fn txn(&self, request: TxnRequest) -> Result<TxnResponse, Status> {
        self.0.call("etcdserverpb.KV/Txn", &request)
    }

    fn compact(&self, revision: i64) -> Result<HeaderResponse, Status> {
        self.0.call("etcdserverpb.KV/Compact", &CompactionRequest { revision, physical: true })
    }

    fn grant(&self, id: i64, ttl: i64) -> Result<LeaseGrantResponse, Status> {
        self.0.call("etcdserverpb.Lease/LeaseGrant", &LeaseGrantRequest { id, ttl })
    }

    fn revoke(&self, id: i64) -> Result<HeaderResponse, Status> {
        self.0.call("etcdserverpb.Lease/LeaseRevoke", &LeaseRevokeRequest { id })
    }

    fn time_to_live(&self, id: i64) -> Result<LeaseTimeToLiveResponse, Status> {
        self.0
            .call("etcdserverpb.Lease/LeaseTimeToLive", &LeaseTimeToLiveRequest { id, keys: true })
    }

    fn watches(&self) -> Watches {
        Watches(self.0.open("etcdserverpb.Watch/Watch").unwrap())
    }

    fn show(&self, keys: &str) -> String {
        show(&self.range(range(keys)).unwrap().kvs)
    }

    fn revision(&self) -> i64 {
        self.range(range("any")).unwrap().header.unwrap().revision
    }
}

struct Watches(Stream);

impl Watches {
    fn create(&mut self, request: WatchCreateRequest) {
        self.0.send(&WatchRequest { create_request: Some(request), ..Default::default() });
    }

    fn ask_for_progress(&mut self) {
        self.0.send(&WatchRequest { progress_request: Some(Empty {}), ..Default::default() });
    }

    fn next(&mut self) -> WatchResponse {
        self.0.receive().unwrap().unwrap()
    }
}

fn bytes(text: &str) -> Bytes {
    text.to_owned().into()
}

/// `a` is one key, `a..b` an interval, and `a..` every key from `a` on.
fn bounds(keys: &str) -> (Bytes, Bytes) {
    match keys.split_once("..") {
        Some((start, end)) => (bytes(start), bytes(if end.is_empty() { "\0" } else { end })),
        None => (bytes(keys), Bytes::new()),
    }
}

fn range(keys: &str) -> RangeRequest {
    let (key, range_end) = bounds(keys);
    RangeRequest { key, range_end, ..Default::default() }
}

fn put(key: &str, value: &str) -> PutRequest {
    PutRequest { key: bytes(key), value: bytes(value), ..Default::default() }
}

fn delete(keys: &str) -> DeleteRangeRequest {
    let (key, range_end) = bounds(keys);
    DeleteRangeRequest { key, range_end, prev_kv: true }
}

fn watch(keys: &str, start_revision: i64) -> WatchCreateRequest {
    let (key, range_end) = bounds(keys);
    WatchCreateRequest { key, range_end, start_revision, ..Default::default() }
}

/// A request as an op of a transaction.
trait Op {
    fn op(self) -> RequestOp;
}

macro_rules! ops {
    ($($field:ident: $request:ty),*) => {$(
        impl Op for $request {
            fn op(self) -> RequestOp {
                RequestOp { $field: Some(self), ..Default::default() }
            }
        }
    )*};
}

ops!(request_range: RangeRequest, request_put: PutRequest, request_delete_range: DeleteRangeRequest, request_txn: TxnRequest);

fn then(success: impl IntoIterator<Item = RequestOp>) -> TxnRequest {
    TxnRequest { success: Vec::from_iter(success), ..Default::default() }
}

/// Such as `a=1@2 b=@3`, with the revision of each key's last change.
fn show<'a>(pairs: impl IntoIterator<Item = &'a KeyValue>) -> String {
    let show = |it: &KeyValue| {
        format!("{}={}@{}", it.key.escape_ascii(), it.value.escape_ascii(), it.mod_revision)
    };
    Vec::from_iter(pairs.into_iter().map(show)).join(" ")
}

/// `text` is etcd's, without its `etcdserver: `.
#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Status>, code: Code, text: &str) {
    let status = result.unwrap_err();
    assert_eq!((status.code(), status.message().trim_start_matches("etcdserver: ")), (code, text));
}

const COMPACTED: &str = "mvcc: required revision has been compacted";
const FUTURE: &str = "mvcc: required revision is a future revision";
const NO_LEASE: &str = "requested lease not found";
