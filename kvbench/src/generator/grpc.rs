//! etcd's messages: those that the generator sends, and what it reads in their answers.

use anyhow::{Context, Result};
use bytes::Bytes;
use kv::wire::etcd::{
    Compare, PutRequest, RangeRequest, RequestOp, TxnRequest, WatchCreateRequest, WatchRequest,
    compare_target, frame,
};
pub(super) use kv::wire::etcd::{Message, PREFIX_BYTES, TxnResponse, WatchResponse};

/// A method's path, and the message for it with its prefix.
pub(super) type Call = (&'static str, Vec<u8>);

const TXN: &str = "/etcdserverpb.KV/Txn";

pub(super) fn put(key: &str, value: &Bytes) -> Call {
    ("/etcdserverpb.KV/Put", frame(&put_request(key, value)))
}

pub(super) fn get(key: &str, serializable: bool) -> Call {
    let range = RangeRequest { key: bytes(key), serializable, ..Default::default() };
    ("/etcdserverpb.KV/Range", frame(&range))
}

pub(super) fn txn(keys: &[String], value: &Bytes) -> Call {
    let success = keys.iter().map(|key| put_op(key, value)).collect();
    (TXN, frame(&TxnRequest { success, ..Default::default() }))
}

/// As Kubernetes updates an object: a put if the key is at this revision, and else a get.
pub(super) fn update(key: &str, revision: i64, value: &Bytes) -> Call {
    let (target, mod_revision) = (compare_target::MOD, Some(revision));
    let range = RangeRequest { key: bytes(key), ..Default::default() };
    let txn = TxnRequest {
        compare: vec![Compare { target, key: bytes(key), mod_revision, ..Default::default() }],
        success: vec![put_op(key, value)],
        failure: vec![RequestOp { request_range: Some(range), ..Default::default() }],
    };
    (TXN, frame(&txn))
}

/// The revision of the key after an [`update`], whether that succeeded or not.
pub(super) fn revision_after(update: &TxnResponse) -> Option<i64> {
    if update.succeeded {
        return Some(update.header.as_ref()?.revision);
    }
    let range = update.responses.first()?.response_range.as_ref()?;
    Some(range.kvs.first().map_or(0, |found| found.mod_revision))
}

/// As Kubernetes watches a kind of object: with the values before each change.
pub(super) fn watch(folder: &str) -> Call {
    // `0` is the character after `/`.
    let [key, range_end] = ['/', '0'].map(|last| format!("{folder}{last}").into());
    let create = WatchCreateRequest { key, range_end, prev_kv: true, ..Default::default() };
    let request = WatchRequest { create_request: Some(create), ..Default::default() };
    ("/etcdserverpb.Watch/Watch", frame(&request))
}

/// Decodes the body of a unary call's answer.
pub(super) fn decode<M: Message + Default>(body: &[u8]) -> Result<M> {
    Ok(M::decode(body.get(PREFIX_BYTES..).context("the answer has no message")?)?)
}

fn put_op(key: &str, value: &Bytes) -> RequestOp {
    RequestOp { request_put: Some(put_request(key, value)), ..Default::default() }
}

fn put_request(key: &str, value: &Bytes) -> PutRequest {
    PutRequest { key: bytes(key), value: value.clone(), ..Default::default() }
}

fn bytes(key: &str) -> Bytes {
    Bytes::copy_from_slice(key.as_bytes())
}
