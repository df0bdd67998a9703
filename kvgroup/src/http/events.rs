//! The text of server-sent events.
//!
//! Many watchers usually want the same few events at about the same time, so the newest small ones
//! are kept once encoded.

use std::io::Write;

use kv::{Entry, Event, Key, LeaseId, Version};
use parking_lot::Mutex;
use serde::Serialize;

use super::answer;
use super::json::{Size, Values, attempts, key_members};
use kv::wire::{Change, ChangeEvent, ChangeKind};

const SMALL_EVENT_BYTES: usize = 2 << 10;
const CACHED_VERSIONS: usize = 256;

/// A slot for each of the newest versions, which holds the last event of it that was asked for.
pub(super) struct EventCache([Slot; CACHED_VERSIONS]);

type Slot = Mutex<Option<(EventId, Vec<u8>)>>;

/// A watcher sees a run of a version's changes in key order, so the first key and the count say
/// which.
type EventId = (Version, Option<Key>, usize);

impl EventCache {
    pub(super) fn new() -> Self {
        Self([const { Mutex::new(None) }; CACHED_VERSIONS])
    }

    /// Appends `event` to `chunk`. It is no larger than a free answer, so no value is deferred.
    pub(super) fn write(&self, chunk: &mut Vec<u8>, event: &Event) {
        let Event { version, changes, .. } = event;
        let encode = || change(event, &mut Values::default());
        if size(event).whole_bytes > SMALL_EVENT_BYTES {
            return chunk.extend(encode());
        }
        let id = (*version, changes.first().map(|(key, _)| key.clone()), changes.len());
        let mut slot = self.0[version.get() as usize % CACHED_VERSIONS].lock();
        slot.take_if(|(cached, _)| *cached != id);
        chunk.extend_from_slice(&slot.get_or_insert_with(|| (id, encode())).1);
    }
}

pub(super) fn size(event: &Event) -> Size {
    Size::of(event.changes.iter().map(|change| lengths(change, true)))
}

/// The lengths of the change's key and of its value.
pub(super) fn lengths((key, change): &(Key, kv::Change), with_value: bool) -> (usize, usize) {
    match change {
        kv::Change::Put(entry) if with_value => (key.as_bytes().len(), entry.value().len()),
        _ => (key.as_bytes().len(), 0),
    }
}

/// The skeleton of a `change` event.
pub(super) fn change(event: &Event, values: &mut Values) -> Vec<u8> {
    let data = ChangeEvent {
        version: event.version.get(),
        changes: event.changes.iter().map(|change| describe(change, Some(values))).collect(),
        time: event.time.map(answer::timestamp),
        by: event.by.as_ref().map(Key::to_string),
    };
    let mut text = Vec::new();
    write(&mut text, "change", Some(event.version), &data);
    text
}

/// Without `values`, it leaves the value out.
pub(super) fn describe((key, change): &(Key, kv::Change), values: Option<&mut Values>) -> Change {
    let (kind, entry) = match change {
        kv::Change::Put(entry) => (ChangeKind::Put, Some(entry)),
        kv::Change::Expire => (ChangeKind::Expire, None),
        _ => (ChangeKind::Delete, None),
    };
    let (key, key_base64) = key_members(key);
    Change {
        kind,
        key,
        key_base64,
        value: entry.zip(values).map(|(entry, values)| values.payload(entry)),
        expires_at: entry.and_then(Entry::expires_at).map(answer::timestamp),
        lease: entry.and_then(Entry::lease).map(LeaseId::get),
        attempts: entry.and_then(attempts),
        claimed_until: entry.and_then(Entry::claimed_until).map(answer::timestamp),
    }
}

/// JSON escapes every line end, so no key or value can forge a field or an event.
pub(super) fn write(chunk: &mut Vec<u8>, name: &str, id: Option<Version>, data: &impl Serialize) {
    let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
    write!(chunk, "event: {name}\n{id}data: ").expect("a vector takes any bytes");
    serde_json::to_writer(&mut *chunk, data).expect("the wire types are plain data");
    chunk.extend_from_slice(b"\n\n");
}
