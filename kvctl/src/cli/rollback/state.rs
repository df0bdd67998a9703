//! One key, or those under a prefix, at one version, as a stream in key order.
//!
//! It comes from the server or from its archive, and a plan does not know which.

use std::iter;
use std::time::SystemTime;

use jiff::Timestamp;
use kv::archive::Past;
use kvctl::wire::{KeyInfo, Payload};
use kvctl::{Client, ListQuery};

use crate::FULL_PAGE;
use crate::failure::{Failure, Result};

/// Which keys a rollback is about.
pub(crate) enum Scope {
    Key(String),
    Prefix(String),
}

impl Scope {
    /// What all of its keys start with.
    pub(super) fn prefix(&self) -> &str {
        let (Self::Key(start) | Self::Prefix(start)) = self;
        start
    }

    fn key(&self) -> Option<&str> {
        matches!(self, Self::Key(_)).then(|| self.prefix())
    }
}

/// One key in a state.
pub(super) struct Stored {
    pub(super) key: String,
    pub(super) version: u64,
    pub(super) value: Payload,
    pub(super) deadline: Option<Timestamp>,
    pub(super) leased: bool,
    pub(super) claimed_until: Option<Timestamp>,
}

pub(super) struct State<'a> {
    pub(super) version: u64,
    rest: Box<dyn Iterator<Item = Result<Stored>> + 'a>,
    first: Option<Stored>,
}

impl<'a> State<'a> {
    /// Reads the first of `keys` at once, so that a source that cannot be read fails here.
    fn new(version: u64, keys: impl Iterator<Item = Result<Stored>> + 'a) -> Result<Self> {
        let mut rest = Box::new(keys.fuse());
        Ok(Self { version, first: rest.next().transpose()?, rest })
    }

    /// From the server's history, a page at a time.
    pub(super) fn on_server(client: &'a Client, scope: &Scope, version: u64) -> Result<Self> {
        let only = scope.key().map(str::to_owned);
        let mut query = ListQuery::default();
        query.prefix = scope.prefix().to_owned();
        // A key sorts before all others that start with it.
        query.limit = Some(if only.is_some() { 1 } else { FULL_PAGE });
        query.values = true;
        query.at = Some(version);
        let mut more = true;
        let pages = iter::from_fn(move || {
            let page = more.then(|| client.list(&query))?;
            more = page
                .as_ref()
                .is_ok_and(|page| query.advance(page) && (only.is_none() || page.keys.is_empty()));
            Some(match page {
                Ok(page) => {
                    let is_in_scope = |it: &KeyInfo| only.as_ref().is_none_or(|key| *key == it.key);
                    page.keys.into_iter().filter(is_in_scope).map(stored).collect()
                }
                Err(error) => vec![Err(error.into())],
            })
        });
        Self::new(version, pages.flatten())
    }

    pub(super) fn archived(mut past: Past, scope: &Scope) -> Result<Self> {
        if let Some(only) = scope.key() {
            past.entries.retain(|(key, _)| key.as_bytes() == only.as_bytes());
        }
        let time =
            |time: Option<SystemTime>| time.map(|it| it.try_into().unwrap_or(Timestamp::MAX));
        let keys = past.entries.into_iter().map(move |(key, entry)| {
            Ok(Stored {
                key: key.to_string(),
                version: entry.version().get(),
                value: Payload::new(entry.value()),
                deadline: time(entry.expires_at()),
                leased: entry.lease().is_some(),
                claimed_until: time(entry.claimed_until()),
            })
        });
        Self::new(past.version.get(), keys)
    }

    /// The lowest key that has not been taken.
    pub(super) fn first_key(&self) -> Option<&str> {
        self.first.as_ref().map(|first| &*first.key)
    }

    /// Takes `key` if it is there. It must not be above [`State::first_key`].
    pub(super) fn take(&mut self, key: &str) -> Result<Option<Stored>> {
        let taken = self.first.take_if(|first| first.key == key);
        if taken.is_some() {
            self.first = self.rest.next().transpose()?;
        }
        Ok(taken)
    }
}

fn stored(info: KeyInfo) -> Result<Stored> {
    let time = |text: Option<String>| text.map(|it| it.parse().map_err(Failure::unfinished));
    Ok(Stored {
        key: info.key,
        version: info.version,
        value: info.value.ok_or_else(|| Failure::unfinished("the server sent no value"))?,
        deadline: time(info.expires_at).transpose()?,
        leased: info.lease.is_some(),
        claimed_until: time(info.claimed_until).transpose()?,
    })
}
