//! Comparing what readers see with the model.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::picture::Picture;
use super::workload::{LOGS, PREFIXES, any_key, pick};
use super::{Model, intervals, key};
use crate::clock::Timestamp;
use crate::{
    Entry, Event, History, Key, List, PrefixUsage, Range, Ranged, ReadError, Reader, Scan, Topic,
    Totals, Version, Watcher,
};

/// Every key, lease and log, as they are now.
pub(super) fn present(reader: &Reader, model: &Model) {
    let (stats, expected) = (reader.stats(), model.present());
    assert_eq!(stats.version, expected.version);
    assert_eq!((stats.keys, stats.logs), (expected.keys.len() as u64, expected.logs.len() as u64));
    assert_eq!(stats.memory_bytes, expected.memory_bytes());
    for (key, entry) in &expected.keys {
        assert_eq!(reader.get(key).as_ref(), expected.get(key, model.now), "{key}");
        assert_eq!(reader.get_at(key, stats.version), Ok(Some(entry.clone())), "{key}");
    }
    let (lapsed, claim_ends): (Vec<_>, Vec<_>) =
        expected.keys.values().filter_map(Entry::claim_end).partition(|end| end.0 <= model.now);
    let times = expected.keys.values().filter_map(Entry::deadline).chain(claim_ends);
    let waits = times.map(|time| time.0.saturating_sub(model.now));
    let waits = waits.chain(model.is_ahead().then_some(0));
    let soonest = waits.chain(model.remaining.values().map(|left| *left.max(&0) as u64)).min();
    // A lapse is work for a sweep until any commit has dealt with it.
    if lapsed.is_empty() || reader.next_expiry() != Some(Duration::ZERO) {
        assert_eq!(reader.next_expiry(), soonest.map(Duration::from_millis));
    }
    for prefix in PREFIXES {
        let (jobs, (peeked, _)) = (expected.jobs(prefix, model.now), reader.peek_jobs(prefix, 2));
        let is_exact = peeked == jobs.len().min(2);
        assert!(is_exact || (peeked == 1 && !lapsed.is_empty()), "{prefix}: {peeked} of {jobs:?}");
    }

    let (mut leases, mut after) = (Vec::new(), Some(Version::default()));
    while let Some((page, next)) = after.map(|after| reader.list_leases(after, 2)) {
        leases.extend(page);
        after = next;
    }
    assert_eq!(leases, Vec::from_iter(expected.leases.keys().filter_map(|id| model.lease(*id))));
    assert_eq!(stats.leases, expected.leases.len() as u64);
    expected.leases.keys().for_each(|id| assert_eq!(reader.lease(*id), model.lease(*id)));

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
        after: rng.bool().then(|| any_key(rng).as_bytes().into()),
        limit: pick(rng, &[1, 2, 3, 100]),
        max_value_bytes: pick(rng, &[0, 30, usize::MAX]),
        delimiter: pick(rng, &[None, None, Some("/"), Some("/b"), Some("é")]).map(Into::into),
        reverse: rng.bool(),
        claimed: rng.u8(..4) == 0,
        ..List::new(pick(rng, &PREFIXES))
    };
    usage(reader, model, List { reverse: false, claimed: false, ..list.clone() });
    history(reader, model, rng);
    version_at(reader, model, rng);
    assert_eq!(
        pages(reader, list.clone()),
        Ok(listing(model.present(), &list, model.now)),
        "{list:?}"
    );

    let range = intervals::range(rng, model.present());
    assert_eq!(reader.range(&range, None), Ok(model.present().range(&range)), "{range:?}");
    assert!(reader.try_range(&range).is_none_or(|found| found == model.present().range(&range)));

    let reach = pick(rng, &[3, 20, usize::MAX]).min(model.pictures.len());
    let later = &model.pictures[model.pictures.len() - rng.usize(1..=reach)..];
    let (past, oldest) = (&later[0], reader.stats().oldest_version);
    let (log, at) = (key(pick(rng, &LOGS)), past.version);
    let wanted = Scan { limit: rng.usize(1..5), at: Some(at), ..Scan::new(rng.u64(..6)) };
    list.at = Some(at);
    if at < oldest {
        assert_eq!(reader.get_at(&log, at), Err(ReadError::Gone(oldest)));
        assert_eq!(reader.list(&list), Err(ReadError::Gone(oldest)));
    }
    if let Err(error) = keys_of_the_past(reader, model, past, &list, &range, rng) {
        assert_is_gone(reader, error, at);
    }
    if later.get(1).is_some_and(|next| next.version > at.next()) {
        let inside_a_jump = reader.get_at(&log, at.next());
        assert!(matches!(inside_a_jump, Err(ReadError::Gone(_))), "{inside_a_jump:?}");
    }
    let in_memory = reader.oldest_in_memory();
    if at < in_memory {
        return assert_eq!(reader.scan_log(&log, &wanted), Err(ReadError::Gone(in_memory)));
    }
    let entries = past.logs.get(&log).cloned().unwrap_or_default().split_off(&wanted.from);
    let last = |did: &dyn Fn(&Picture) -> bool| later[1..].iter().rfind(|it| did(it));
    let truncated = last(&|it| it.truncated.contains(&log)).map(|it| it.version);
    let deleted = last(&|it| it.deleted_a_log).map(|it| it.version);
    match scan(reader, &log, wanted) {
        Ok(found) => assert!(found == entries && truncated.is_none(), "{log} at {at}"),
        Err(ReadError::Gone(since)) => assert!([truncated, deleted].contains(&Some(since))),
        Err(error) => panic!("{error}"),
    }
}

/// A read may find a damaged file, and so end the history later than it seemed to.
fn assert_is_gone(reader: &Reader, error: ReadError, version: Version) {
    let oldest = reader.stats().oldest_version;
    assert!(error == ReadError::Gone(oldest) && version < oldest, "{error}, for {version}");
}

fn keys_of_the_past(
    reader: &Reader,
    model: &Model,
    past: &Picture,
    list: &List,
    range: &Range,
    rng: &mut Rng,
) -> Result<(), ReadError> {
    let at = past.version;
    let recorded = |key: &Key, entry: Option<Entry>| Some(model.as_recorded(key, entry?));
    let [found, expected] = [pages(reader, list.clone())?, listing(past, list, 0)].map(|all| {
        Vec::from_iter(all.into_iter().map(|(name, entry)| (recorded(&name, entry), name)))
    });
    assert_eq!(found, expected, "{list:?}");
    let [found, expected] = [reader.range(range, Some(at))?, past.range(range)].map(|found| {
        let Ranged { entries, count, more, .. } = found;
        (
            Vec::from_iter(entries.into_iter().map(|(key, it)| (recorded(&key, Some(it)), key))),
            count,
            more,
        )
    });
    assert_eq!(found, expected, "{range:?} at {at}");
    for key in (0..6).map(|_| any_key(rng)) {
        let found = recorded(&key, reader.get_at(&key, at)?);
        assert_eq!(found, recorded(&key, past.keys.get(&key).cloned()), "{key} at {at}");
    }
    Ok(())
}

fn usage(reader: &Reader, model: &Model, mut list: List) {
    let (present, shown) = (model.present(), listing(model.present(), &list, model.now));
    let (mut keys, mut bytes, mut prefixes) = (0, 0, Vec::new());
    for (name, entry) in shown {
        let under = present.keys.keys().filter(|key| match entry {
            Some(_) => **key == name,
            None => {
                key.as_bytes().starts_with(name.as_bytes())
                    && Some(key.as_bytes()) > list.after.as_deref()
            }
        });
        let live =
            under.filter_map(|key| Some((key.clone(), present.get(key, model.now)?.clone())));
        let live = Vec::from_iter(live);
        let held = live.iter().filter(|(_, entry)| entry.is_claimed(Timestamp(model.now)));
        let totals = Totals {
            keys: live.len() as u64,
            bytes: live
                .iter()
                .map(|(key, it)| (key.as_bytes().len() + it.value().len()) as u64)
                .sum(),
            claimed: held.clone().filter(|(_, entry)| entry.attempts() > 0).count() as u64,
            delayed: held.filter(|(_, entry)| entry.attempts() == 0).count() as u64,
            oldest: live.iter().min_by_key(|(_, entry)| entry.version()).cloned(),
            newest: live.iter().max_by_key(|(_, entry)| entry.version()).cloned(),
        };
        (keys, bytes) = (keys + totals.keys, bytes + totals.bytes);
        prefixes
            .extend(entry.is_none().then(|| PrefixUsage { prefix: name.as_str().into(), totals }));
    }
    loop {
        let page = reader.usage(&list);
        assert!(page.prefixes.len() <= list.limit);
        assert!(prefixes.drain(..page.prefixes.len()).eq(page.prefixes), "{list:?}");
        (keys, bytes) = (keys - page.totals.keys, bytes - page.totals.bytes);
        list.after = page.next_after.map(String::into_bytes);
        if list.after.is_none() {
            return assert_eq!((keys, bytes, prefixes), (0, 0, Vec::new()));
        }
    }
}

fn history(reader: &Reader, model: &Model, rng: &mut Rng) {
    let mut query = History { limit: pick(rng, &[1, 3, 100]), ..History::new(topic(rng)) };
    let oldest = reader.stats().oldest_version;
    let pictures = model.pictures.iter().rev().take_while(|picture| picture.version > oldest);
    let mut expected = Vec::from_iter(pictures.filter_map(|picture| event(picture, &query.topic)));
    loop {
        let page = reader.history(&query).unwrap();
        let but_last = page.events.iter().rev().skip(1).map(|event| event.changes.len());
        assert!(but_last.sum::<usize>() < query.limit);
        assert_eq!(page.oldest_version, reader.stats().oldest_version);
        assert_eq!(page.events, Vec::from_iter(expected.drain(..page.events.len())));
        assert!(query.before.is_none_or(|before| page.next_before < Some(before)));
        query.before = page.next_before;
        if query.before.is_none() {
            return assert!(expected.iter().all(|event| event.version <= page.oldest_version));
        }
    }
}

fn version_at(reader: &Reader, model: &Model, rng: &mut Rng) {
    let near = rng.choice(&model.pictures).unwrap().time.unwrap_or(model.now);
    let time = near + rng.u64(..3) - 1;
    let found = reader.version_at(Timestamp(time).system_time());
    let oldest = reader.stats().oldest_version;
    let is_before = |it: &Picture| {
        it.time.map_or_else(|| model.before_jumps(it.version).get() == 0, |made| made <= time)
    };
    let expected = match model.pictures.iter().rfind(|picture| is_before(picture)) {
        _ if time > model.now => Err(ReadError::FutureTime),
        _ if model.present().time > Some(model.now) && time >= model.right_since => {
            Ok(model.present().version)
        }
        Some(picture) if picture.version >= oldest => Ok(picture.version),
        _ => Err(ReadError::Gone(oldest)),
    };
    // Both ends of a jump have the same data and the same time.
    let [found, expected] =
        [found, expected].map(|it| it.map(|it| model.before_jumps(it).max(oldest.min(it))));
    if expected == Ok(oldest) && oldest.get() > 0 && model.before_jumps(oldest).get() == 0 {
        // A jump from the empty store has no time, so the store may not know when it was there.
        assert!(found == expected || found == Err(ReadError::Gone(oldest)), "{found:?}");
    } else if oldest < reader.oldest_in_memory() && [found, expected].contains(&Ok(oldest)) {
        // The time of the oldest version on the disk is known only from its snapshot's.
        let is_bound = expected == Err(ReadError::Gone(oldest)) && model.has_had_a_wrong_clock;
        assert!(
            found == expected || found == Err(ReadError::Gone(oldest)) || is_bound,
            "{found:?} {expected:?}"
        );
    } else if let (Ok(found), Ok(expected), true) = (found, expected, model.has_small_history()) {
        // Of a small history, it may be an earlier version with the same keys.
        let mut between =
            model.pictures.iter().filter(|it| found < it.version && it.version <= expected);
        assert!((oldest..=expected).contains(&found) && between.all(|it| it.changes.is_empty()));
    } else {
        assert_eq!(found, expected, "at {time}");
    }
}

/// Keys with their entries, and folded prefixes with none.
type Listing = BTreeMap<Key, Option<Entry>>;

fn listing(picture: &Picture, list: &List, now: u64) -> Listing {
    let item = |key: &Key| {
        let (name, entry) = (key.as_bytes(), picture.get(key, now)?);
        if list.claimed && entry.claim_end().is_none_or(|end| end.0 <= now) {
            return None;
        }
        let rest = name.strip_prefix(list.prefix.as_bytes())?;
        let folded = list.delimiter.as_ref().and_then(|delimiter| {
            let end = (0..=rest.len()).find(|end| rest[..*end].ends_with(delimiter.as_bytes()))?;
            Key::new(&name[..list.prefix.len() + end]).ok()
        });
        let is_after = list.after.as_deref().is_none_or(|after| match list.reverse {
            true => name < after,
            false => name > after && folded.as_ref().map(Key::as_bytes) != Some(after),
        });
        is_after.then(|| folded.map_or((key.clone(), Some(entry.clone())), |it| (it, None)))
    };
    picture.keys.keys().filter_map(item).collect()
}

fn pages(reader: &Reader, mut list: List) -> Result<Listing, ReadError> {
    let mut all = Listing::new();
    loop {
        let mut page = reader.list(&list)?;
        if list.reverse {
            page.entries.reverse();
            page.prefixes.reverse();
        }
        assert_eq!(page.version, list.at.unwrap_or(reader.version()));
        assert!(page.entries.is_sorted_by_key(|(key, _)| key) && page.prefixes.is_sorted());
        let count = page.entries.len() + page.prefixes.len();
        let bytes: usize = page.entries.iter().map(|(_, entry)| entry.value().len()).sum();
        assert!(count <= list.limit);
        assert!(page.next_after.is_none() || count == list.limit || bytes >= list.max_value_bytes);
        let entries = page.entries.into_iter().map(|(key, entry)| (key, Some(entry)));
        for (name, entry) in entries.chain(page.prefixes.iter().map(|prefix| (key(prefix), None))) {
            assert_eq!(all.insert(name, entry), None, "a name came twice");
        }
        list.after = page.next_after;
        if list.after.is_none() {
            return Ok(all);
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
        let topic = topic(rng);
        let after = model.pictures[rng.usize(..model.pictures.len())].version;
        Self { topic, after, watcher: None }
    }

    /// Takes up to `count` events: each must be the next, unless the history has passed it by.
    pub(super) fn follow(&mut self, reader: &Reader, model: &Model, count: usize) {
        if let Err(error) = self.try_follow(reader, model, count) {
            assert_is_gone(reader, error, self.after);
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
            None => watcher.insert(reader.watch(topic.clone(), Some(*after))?.with_previous()),
        };
        for _ in 0..count {
            let mut later = model.pictures.windows(2).filter(|pair| pair[1].version > *after);
            let mut expected = later.find_map(|pair| {
                let event = event(&pair[1], topic)?;
                let previous = event.changes.iter().map(|(key, _)| pair[0].keys.get(key).cloned());
                Some(Event { previous: previous.collect(), ..event })
            });
            assert!(expected.is_none() || watcher.wait(Duration::ZERO), "it was not woken");
            let mut found = watcher.next_event()?;
            for event in found.iter_mut().chain(&mut expected) {
                for ((key, _), previous) in event.changes.iter().zip(&mut event.previous) {
                    *previous = previous.take().map(|entry| model.as_recorded(key, entry));
                }
            }
            assert_eq!(found, expected);
            *after = expected.map_or(model.present().version, |event| event.version);
            assert_eq!(watcher.version(), *after);
        }
        Ok(())
    }
}

fn topic(rng: &mut Rng) -> Topic {
    match rng.u8(..3) {
        0 => Topic::Key(any_key(rng)),
        1 => Topic::Interval(intervals::interval(rng)),
        _ => Topic::Prefix(pick(rng, &PREFIXES).into()),
    }
}

fn event(picture: &Picture, topic: &Topic) -> Option<Event> {
    let mut changes = Vec::from_iter(picture.changes.clone());
    changes.retain(|(key, _)| match topic {
        Topic::Prefix(prefix) => key.as_bytes().starts_with(prefix.as_bytes()),
        Topic::Interval(interval) => interval.contains(key.as_bytes()),
        _ => *topic == Topic::Key(key.clone()),
    });
    let (time, by) = (picture.time.map(|time| Timestamp(time).system_time()), picture.by.clone());
    (!changes.is_empty()).then_some(Event {
        version: picture.version,
        changes,
        previous: Vec::new(),
        time,
        by,
    })
}
