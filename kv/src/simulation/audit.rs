//! Comparing what readers see with the model.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::model::Picture;
use super::workload::{KEYS, LOGS, PREFIXES, pick};
use super::{Model, key};
use crate::{Entry, Event, Key, List, ReadError, Reader, Scan, Topic, Version, Watcher};

/// Every key and every log, as they are now.
pub(super) fn present(reader: &Reader, model: &Model) {
    let (stats, expected) = (reader.stats(), model.present());
    assert_eq!(stats.version, expected.version);
    assert_eq!((stats.keys, stats.logs), (expected.keys.len() as u64, expected.logs.len() as u64));
    assert_eq!(stats.memory_bytes, expected.memory_bytes());
    for (key, entry) in &expected.keys {
        assert_eq!(reader.get(key).as_ref(), expected.get(key, model.now), "{key}");
        assert_eq!(reader.get_at(key, stats.version), Ok(Some(entry.clone())), "{key}");
    }
    let soonest = expected.keys.values().filter_map(Entry::deadline).min();
    let left = soonest.map(|deadline| Duration::from_millis(deadline.0.saturating_sub(model.now)));
    assert_eq!(reader.next_expiry(), left);

    let (infos, _) = reader.list_logs("", "", 1000);
    for (info, (log, entries)) in infos.iter().zip(&expected.logs) {
        let (head, entry) = entries.last_key_value().unwrap();
        assert_eq!((&info.name, Some(&info.first), &info.head), (log, entries.keys().next(), head));
        assert_eq!(reader.log_head(log), Some((*head, entry.clone())));
        assert_eq!(scan(reader, log, Scan::new(0)).as_ref(), Ok(entries), "{log}");
    }
}

/// A random list of the present, and a random get, list and scan of a random version.
pub(super) fn sample(reader: &Reader, model: &Model, rng: &mut Rng) {
    let mut list = List {
        after: rng.bool().then(|| pick(rng, &KEYS).into()),
        limit: pick(rng, &[1, 2, 3, 100]),
        max_value_bytes: pick(rng, &[0, 30, usize::MAX]),
        delimiter: pick(rng, &[None, None, Some("/"), Some("/b"), Some("é")]).map(Into::into),
        ..List::new(pick(rng, &PREFIXES))
    };
    assert_eq!(pages(reader, list.clone()), listing(model.present(), &list, model.now), "{list:?}");

    let reach = pick(rng, &[3, 20, usize::MAX]).min(model.pictures.len());
    let later = &model.pictures[model.pictures.len() - rng.usize(1..=reach)..];
    let (past, oldest) = (&later[0], reader.stats().oldest_version);
    let (log, at) = (key(pick(rng, &LOGS)), past.version);
    let wanted = Scan { limit: rng.usize(1..5), at: Some(at), ..Scan::new(rng.u64(..6)) };
    list.at = Some(at);
    if at < oldest {
        assert_eq!(reader.get_at(&log, at), Err(ReadError::Gone(oldest)));
        assert_eq!(reader.list(&list), Err(ReadError::Gone(oldest)));
        assert_eq!(reader.scan_log(&log, &wanted), Err(ReadError::Gone(oldest)));
        return;
    }
    for key in KEYS.map(key) {
        assert_eq!(reader.get_at(&key, at), Ok(past.keys.get(&key).cloned()), "{key} at {at}");
    }
    assert_eq!(pages(reader, list.clone()), listing(past, &list, 0), "{list:?}");
    let expected = match later[1..].iter().rfind(|it| it.truncated.contains(&log)) {
        Some(truncation) => Err(ReadError::Gone(truncation.version)),
        None => Ok(past.logs.get(&log).cloned().unwrap_or_default().split_off(&wanted.from)),
    };
    assert_eq!(scan(reader, &log, wanted), expected, "{log} at {at}");
}

/// Keys with their entries, and folded prefixes with none.
type Listing = BTreeMap<String, Option<Entry>>;

fn listing(picture: &Picture, list: &List, now: u64) -> Listing {
    let item = |key: &Key| {
        let entry = picture.get(key, now)?;
        let rest = key.as_str().strip_prefix(&list.prefix)?;
        let folded = list.delimiter.as_ref().and_then(|delimiter| {
            Some(format!("{}{}{delimiter}", list.prefix, rest.split_once(delimiter)?.0))
        });
        let is_after =
            Some(key.to_string()) > list.after && (folded.is_none() || folded != list.after);
        is_after.then(|| folded.map_or((key.to_string(), Some(entry.clone())), |it| (it, None)))
    };
    picture.keys.keys().filter_map(item).collect()
}

fn pages(reader: &Reader, mut list: List) -> Listing {
    let mut all = Listing::new();
    loop {
        let page = reader.list(&list).unwrap();
        assert_eq!(page.version, list.at.unwrap_or(reader.version()));
        assert!(page.entries.is_sorted_by_key(|(key, _)| key) && page.prefixes.is_sorted());
        let count = page.entries.len() + page.prefixes.len();
        let bytes: usize = page.entries.iter().map(|(_, entry)| entry.value().len()).sum();
        assert!(count <= list.limit);
        assert!(page.next_after.is_none() || count == list.limit || bytes >= list.max_value_bytes);
        let entries = page.entries.into_iter().map(|(key, entry)| (key.to_string(), Some(entry)));
        for (name, entry) in entries.chain(page.prefixes.into_iter().map(|prefix| (prefix, None))) {
            assert_eq!(all.insert(name, entry), None, "a name came twice");
        }
        list.after = page.next_after;
        if list.after.is_none() {
            return all;
        }
    }
}

fn scan(reader: &Reader, log: &Key, mut scan: Scan) -> Result<BTreeMap<u64, Entry>, ReadError> {
    let mut all = BTreeMap::new();
    loop {
        let page = reader.scan_log(log, &scan)?;
        assert!(page.entries.len() <= scan.limit && page.entries.is_sorted_by_key(|it| it.0));
        all.extend(page.entries);
        let Some(from) = page.next_from else { return Ok(all) };
        scan.from = from;
    }
}

/// A client that watches, and resumes where it was after a restart.
pub(super) struct Follower {
    topic: Topic,
    after: Version,
    pub(super) watcher: Option<Watcher>,
}

impl Follower {
    pub(super) fn new(model: &Model, rng: &mut Rng) -> Self {
        let topic = match rng.bool() {
            true => Topic::Key(key(pick(rng, &KEYS))),
            false => Topic::Prefix(pick(rng, &PREFIXES).into()),
        };
        let after = model.pictures[rng.usize(..model.pictures.len())].version;
        Self { topic, after, watcher: None }
    }

    /// Takes up to `count` events: each must be the next, unless the history has passed it by.
    pub(super) fn follow(&mut self, reader: &Reader, model: &Model, count: usize) {
        if let Err(error) = self.try_follow(reader, model, count) {
            let oldest = reader.stats().oldest_version;
            assert!(error == ReadError::Gone(oldest) && self.after < oldest, "{error}");
            (self.after, self.watcher) = (reader.version(), None);
        }
    }

    fn try_follow(
        &mut self,
        reader: &Reader,
        model: &Model,
        count: usize,
    ) -> Result<(), ReadError> {
        let Self { topic, after, watcher } = self;
        let watcher = match watcher {
            Some(watcher) => watcher,
            None => watcher.insert(reader.watch(topic.clone(), Some(*after))?),
        };
        for _ in 0..count {
            let mut later = model.pictures.iter().filter(|picture| picture.version > *after);
            let expected = later.find_map(|picture| event(picture, topic));
            assert!(expected.is_none() || watcher.wait(Duration::ZERO), "it was not woken");
            assert_eq!(watcher.next_event()?, expected);
            *after = expected.map_or(model.present().version, |event| event.version);
            assert_eq!(watcher.version(), *after);
        }
        Ok(())
    }
}

fn event(picture: &Picture, topic: &Topic) -> Option<Event> {
    let mut changes = Vec::from_iter(picture.changes.clone());
    changes.retain(|(key, _)| match topic {
        Topic::Prefix(prefix) => key.as_str().starts_with(prefix),
        _ => *topic == Topic::Key(key.clone()),
    });
    (!changes.is_empty()).then_some(Event { version: picture.version, changes })
}
