//! Reading an archive, and giving what it holds in the shapes that the server would.

use std::time::SystemTime;

use crate::wire::{HistoryChange, KeyPage, Name, Payload};
use crate::{Client, HistoryQuery, ListQuery, Watched};
use jiff::Timestamp;
use kv::archive::{Archive, At, Past, Status};
use kv::{Change, Entry, Event, History, Key, Version};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cli::failure::{Failure, Result};
use crate::cli::when::When;
use crate::cli::{FULL_PAGE, progress};

pub(crate) struct Archived {
    archive: Archive,
    pub(crate) status: Status,
}

impl Archived {
    pub(crate) fn open(url: &str) -> Result<Self> {
        let archive = crate::cli::offline::open_archive(url)?;
        Ok(Self { status: archive.status()?, archive })
    }

    pub(super) fn end(&self) -> String {
        format!("the archive ends with {}", self.status.newest)
    }

    /// Whether it has every write up to `when`.
    pub(super) fn reaches(&self, when: When) -> bool {
        match when {
            When::Version(version) => version <= self.status.newest.version,
            When::Time(time) => time < self.status.newest.time,
        }
    }

    /// Refuses a server whose archive this is not. The token must be allowed to read `prefix`.
    pub(crate) fn require_store_of(&self, client: &Client, prefix: &str) -> Result {
        let nothing = HistoryQuery { before: Some(1), ..HistoryQuery::default() };
        let served = client.history(&Watched::Prefix(prefix.to_owned()), &nothing)?.store;
        match served.as_ref() == Some(&self.status.store) {
            true => Ok(()),
            false => Err(Failure::usage(
                "that is the archive of another store than this server's; `kvctl export --archive` \
                 reads it without a server",
            )),
        }
    }

    pub(super) fn read_prefix(&self, at: At, prefix: &str) -> Result<Past> {
        Ok(progress::during("reading the archive", || self.archive.read_prefix(at, prefix))?)
    }

    /// The changes that `query` asks for, newest first.
    pub(crate) fn history(
        &self,
        query: &History,
        with_values: bool,
    ) -> Result<impl Iterator<Item = Result<HistoryChange>> + use<>> {
        let events = progress::during("reading the archive", || self.archive.history(query))?;
        Ok(events.into_iter().flat_map(move |Event { version, time, by, changes, .. }| {
            changes.into_iter().map(move |(key, change)| {
                let (kind, mut members) = match change {
                    Change::Put(entry) => ("put", describe(&key, &entry, with_values)),
                    Change::Expire => ("expire", json!(Name::new(key.as_bytes()))),
                    _ => ("delete", json!(Name::new(key.as_bytes()))),
                };
                (members["type"], members["version"]) = (kind.into(), version.get().into());
                members["time"] = json!(time.map(timestamp));
                members["by"] = json!(by.as_ref().map(Key::to_string));
                typed(members)
            })
        }))
    }
}

/// One page of `past`, which holds only keys with the query's prefix.
pub(super) fn page(past: &Past, query: &ListQuery) -> Result<KeyPage> {
    let after = query.after.as_deref().map(str::as_bytes);
    let split = |after: &[u8]| past.entries.partition_point(|(key, _)| key.as_bytes() < after);
    let entries: Box<dyn Iterator<Item = _>> = match query.reverse {
        true => Box::new(past.entries[..after.map_or(past.entries.len(), split)].iter().rev()),
        false => Box::new(past.entries[after.map_or(0, split)..].iter()),
    };
    let (mut keys, mut prefixes, mut next_after) = (Vec::new(), Vec::new(), None);
    let mut last = query.after.as_deref();
    for (key, entry) in entries {
        let folder = folder_of(key, query);
        let name = folder.or(key.as_plain());
        if name.is_some() && name == last {
            continue;
        }
        // A page ends only after a name that `after` can hold.
        if (keys.len() + prefixes.len()) as u64 >= query.limit.unwrap_or(FULL_PAGE)
            && last.is_some()
        {
            next_after = last;
            break;
        }
        last = name;
        match folder {
            Some(folder) => prefixes.push(folder),
            None => keys.push(describe(key, entry, query.values)),
        }
    }
    let version = past.version.get();
    typed(json!({"keys": keys, "prefixes": prefixes, "next_after": next_after, "version": version}))
}

/// The prefix that the query's delimiter folds `key` into, if any.
fn folder_of<'a>(key: &'a Key, query: &ListQuery) -> Option<&'a str> {
    let delimiter = query.delimiter.as_deref().filter(|it| !it.is_empty())?;
    let text = key.as_bytes().utf8_chunks().next()?.valid();
    let at = text.get(query.prefix.len()..)?.find(delimiter)?;
    Some(&text[..query.prefix.len() + at + delimiter.len()])
}

fn describe(key: &Key, entry: &Entry, with_value: bool) -> Value {
    #[derive(serde::Serialize)]
    struct Named {
        #[serde(flatten)]
        key: Name,
        #[serde(flatten)]
        value: Option<Payload>,
        #[serde(flatten)]
        rest: Value,
    }
    let rest = json!({
        "version": entry.version().get(),
        "size": entry.value().len(),
        "expires_at": entry.expires_at().map(timestamp),
        "lease": entry.lease().map(Version::get),
        "attempts": Some(entry.attempts()).filter(|attempts| *attempts > 0),
        "claimed_until": entry.claimed_until().map(timestamp),
        "time": entry.written_at().map(timestamp),
        "by": entry.written_by().map(|name| name.to_string()),
    });
    let value = with_value.then(|| Payload::new(entry.value()));
    json!(Named { key: Name::new(key.as_bytes()), value, rest })
}

fn timestamp(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

/// Outside the server, its answers can be made only from their JSON.
fn typed<T: DeserializeOwned>(json: Value) -> Result<T> {
    serde_json::from_value(json).map_err(Failure::unfinished)
}
