//! Who changed what, read from the archive.
//!
//! The log is read forwards from the oldest snapshot. That snapshot is needed too, since the record of
//! a claim or a touch does not repeat its key's value.

use std::collections::{BTreeMap, VecDeque};
use std::time::UNIX_EPOCH;

use crate::format::{Record, Stamp, decode_records};
use crate::read::describe;
use crate::shipping::Keep;
use crate::{Entry, Event, History, Interval, Key, Topic};

use super::chain::Chain;
use super::error::{Error, Result};
use super::object::{self, Kind, Snapshot};
use super::restore::check_link;
use super::snapshot;

pub(super) fn read(chain: &Chain, query: &History) -> Result<Vec<Event>> {
    chain.beside_retention(|head| {
        let mut scan = Scan {
            query,
            interval: query.topic.interval(),
            keys: BTreeMap::new(),
            stamp: None,
            events: VecDeque::new(),
            changes: 0,
        };
        let (mut serial, mut last) = (scan.load(chain, &head.oldest)?, None);
        for object in chain.objects(head.oldest.after + 1..head.number + 1) {
            let object = object?;
            let header = &object.header;
            check_link(last.as_ref(), header, head)?;
            if query.before.is_some_and(|before| before.get() <= header.from.version) {
                break;
            }
            if header.kind == Kind::Gap && header.to.serial > serial {
                serial = scan.load(chain, &header.snapshot)?;
            }
            for frame in object.frames()?.into_iter().filter(|it| it.mark().serial > serial) {
                let mut records = Vec::new();
                decode_records(frame.records(), &mut records).ok_or_else(|| {
                    Error::damaged(&object::name(header.number), "a frame cannot be read")
                })?;
                records.into_iter().for_each(|record| scan.apply(record));
            }
            last = Some(object.header);
        }
        Ok(scan.events.into_iter().rev().collect())
    })
}

struct Scan<'a> {
    query: &'a History,
    interval: Interval,
    /// The keys of the query's topic, as they are so far.
    keys: BTreeMap<Key, Entry>,
    stamp: Option<Stamp>,
    /// The newest that the query's limit needs, oldest first.
    events: VecDeque<Event>,
    changes: usize,
}

impl Scan<'_> {
    /// Goes on from `start`, and gives the serial of the last frame that it holds.
    fn load(&mut self, chain: &Chain, start: &Snapshot) -> Result<u64> {
        let prefix = match &self.query.topic {
            Topic::Key(key) => key.as_plain().unwrap_or_default(),
            Topic::Prefix(prefix) => prefix,
            _ => "",
        };
        let rebuild = snapshot::load(&*chain.bucket, start, &Keep::Prefix(prefix.to_owned()))?;
        let serial = rebuild.mark().serial;
        // At that time no key had expired, so all are kept.
        self.keys = rebuild.into_entries(Some(UNIX_EPOCH)).into_iter().collect();
        Ok(serial)
    }

    fn apply(&mut self, record: Record) {
        let (key, entry) = match record {
            Record::Stamp(stamp) => return self.stamp = Some(stamp),
            Record::Key(key, entry) if self.interval.contains(key.as_bytes()) => (key, entry),
            Record::Amend(key, new) if self.interval.contains(key.as_bytes()) => {
                let entry = new.with_value(self.keys.get(&key).map_or(&[], Entry::value));
                (key, entry)
            }
            _ => return,
        };
        if self.query.before.is_none_or(|before| entry.version() < before) {
            self.note(key.clone(), &entry);
        }
        match entry.is_tombstone() {
            true => self.keys.remove(&key),
            false => self.keys.insert(key, entry),
        };
    }

    fn note(&mut self, key: Key, entry: &Entry) {
        let (version, change) = (entry.version(), (key, describe(entry)));
        match self.events.back_mut().filter(|event| event.version == version) {
            Some(event) => event.changes.push(change),
            None => self.events.push_back(Event {
                version,
                changes: vec![change],
                previous: Vec::new(),
                time: self.stamp.as_ref().map(|stamp| stamp.time.system_time()),
                by: self.stamp.as_ref().and_then(|stamp| stamp.author.clone()),
            }),
        }
        self.changes += 1;
        while let Some(oldest) = self.events.front().map(|event| event.changes.len())
            && self.changes - oldest >= self.query.limit.max(1)
        {
            self.changes -= oldest;
            self.events.pop_front();
        }
    }
}
