//! An answer with any number of keys.
//!
//! It is one message, but a large one is encoded a piece at a time, as the client reads it. Until then
//! its keys and values are only references into the store. That works in gRPC because protobuf
//! messages merge when they are joined, and in JSON because the list is the last member.

use std::iter::once;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use kv::wire::etcd::{DeleteRangeResponse, KeyValue, RangeResponse};
use kv::{Entry, Key};
use tonic::Status;

use super::Format;
use super::call::{Call, revision};
use super::send::{Answer, Reply, check_length, json};
use crate::service::{FREE_ANSWER_BYTES, answer_bytes};

/// A message that has a list of keys.
pub(super) trait WithPairs: Reply + Default {
    /// The list's name in JSON.
    const NAME: &'static str;

    fn with_pairs(self, pairs: Vec<KeyValue>) -> Self;
}

impl WithPairs for RangeResponse {
    const NAME: &'static str = "kvs";

    fn with_pairs(self, kvs: Vec<KeyValue>) -> Self {
        Self { kvs, ..self }
    }
}

impl WithPairs for DeleteRangeResponse {
    const NAME: &'static str = "prev_kvs";

    fn with_pairs(self, prev_kvs: Vec<KeyValue>) -> Self {
        Self { prev_kvs, ..self }
    }
}

pub(super) struct Listing<M> {
    /// The message without its list.
    pub(super) head: M,
    pub(super) entries: Vec<(Key, Entry)>,
    pub(super) keys_only: bool,
}

pub(super) fn pair(key: &Key, entry: &Entry) -> KeyValue {
    KeyValue { value: Bytes::from_owner(entry.clone()), ..pair_without_value(key, entry) }
}

fn pair_without_value(key: &Key, entry: &Entry) -> KeyValue {
    KeyValue {
        key: Bytes::copy_from_slice(key.as_bytes()),
        create_revision: revision(entry.created()),
        mod_revision: revision(entry.version()),
        version: entry.puts().cast_signed(),
        value: Bytes::new(),
        lease: entry.lease_alias(),
    }
}

fn pairs(entries: &[(Key, Entry)], keys_only: bool) -> Vec<KeyValue> {
    let pair = if keys_only { pair_without_value } else { pair };
    entries.iter().map(|(key, entry)| pair(key, entry)).collect()
}

impl<M: WithPairs> Listing<M> {
    /// As one message, for a part of a transaction's answer.
    pub(super) fn into_message(self) -> M {
        self.head.with_pairs(pairs(&self.entries, self.keys_only))
    }

    /// Where the piece ends that begins at `start`.
    fn end_of_piece(&self, start: usize) -> usize {
        let mut bytes = 0;
        let count = self.entries[start..].iter().take_while(|(key, entry)| {
            let had_room = bytes < FREE_ANSWER_BYTES;
            let value_bytes = if self.keys_only { 0 } else { entry.value().len() };
            bytes += answer_bytes(1, key.as_bytes().len() + value_bytes);
            had_room
        });
        start + count.count()
    }

    /// The length of the whole message in protobuf.
    fn encoded_len(&self) -> usize {
        let pieces = self.entries.chunks(100).map(|entries| pairs(entries, self.keys_only));
        let lengths = pieces.map(|pairs| M::default().with_pairs(pairs).encoded_len());
        self.head.encoded_len() + lengths.sum::<usize>()
    }

    fn encode_head(&self, format: Format, length: u32) -> Vec<u8> {
        if format == Format::Grpc {
            return [&kv::wire::etcd::prefix(length)[..], &self.head.encode_to_vec()].concat();
        }
        let mut head = json(&self.head);
        head.pop();
        [head, format!(",\"{}\":", M::NAME).into()].concat()
    }

    fn encode_piece(&self, format: Format, start: usize, end: usize) -> Vec<u8> {
        let pairs = pairs(&self.entries[start..end], self.keys_only);
        if format == Format::Grpc {
            return M::default().with_pairs(pairs).encode_to_vec();
        }
        let mut list = json(&pairs);
        if start > 0 {
            list[0] = b',';
        }
        match end == self.entries.len() {
            true => list.push(b'}'),
            false => list.truncate(list.len() - 1),
        }
        list
    }
}

impl<M: WithPairs> Answer for Listing<M> {
    async fn send(self, mut call: Call) -> Result<Body, Status> {
        if self.end_of_piece(0) == self.entries.len() {
            return self.into_message().send(call).await;
        }
        let (service, format, room) = (call.session.service, call.format, call.room.take());
        let work_bytes = answer_bytes(self.entries.len(), 0);
        let (length, listing) =
            service.pacer.offload(work_bytes, || (self.encoded_len(), self)).await;
        let head = listing.encode_head(format, check_length(length)?);
        let pieces = stream::unfold((listing, 0, room), move |(listing, start, room)| async move {
            let end = Some(listing.end_of_piece(start)).filter(|end| *end > start)?;
            service.pacer.turn(FREE_ANSWER_BYTES).await;
            let last_bytes =
                if listing.keys_only { 0 } else { listing.entries[end - 1].1.value().len() };
            let encode = move || (listing.encode_piece(format, start, end), listing);
            let (piece, listing) = service.pacer.offload(last_bytes, encode).await;
            Some((service.budget.hold(piece), (listing, end, room)))
        });
        Ok(format.body(stream::iter(once(head.into())).chain(pieces)))
    }
}
