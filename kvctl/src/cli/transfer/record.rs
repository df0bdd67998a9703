//! What is exported and imported, whatever the format, and the checks on its parts.

use std::fmt;
use std::path::Path;

use crate::wire::{Name, Payload};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cli::failure::Result;
use crate::cli::output;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Record {
    Key { key: Name, value: Payload, deadline: Option<Timestamp> },
    Entry { log: String, seqno: u64, value: Payload },
}

impl Record {
    /// A key that never expires.
    pub(super) fn key(key: impl Into<Name>, value: &[u8]) -> Self {
        Self::Key { key: key.into(), value: Payload::new(value), deadline: None }
    }

    /// The same record with `prefix` before its name, if the server takes that name.
    pub(super) fn under(mut self, prefix: &str) -> Result<Self, Invalid> {
        match &mut self {
            Self::Key { key, .. } => {
                *key = match key.as_plain() {
                    Some(text) => format!("{prefix}{text}").into(),
                    None => Name::new(&[prefix.as_bytes(), key.as_bytes()].concat()),
                };
                check_key(key)?;
            }
            Self::Entry { log, .. } => {
                log.insert_str(0, prefix);
                check_name(log)?;
            }
        }
        Ok(self)
    }

    pub(super) fn value(&self) -> &[u8] {
        let (Self::Key { value, .. } | Self::Entry { value, .. }) = self;
        value.as_bytes()
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key { key, .. } => write!(f, "key {}", output::quoted(key)),
            Self::Entry { log, seqno, .. } => write!(f, "entry {seqno} of log {log:?}"),
        }
    }
}

/// Where a record stands in its source. Numbers count from 1.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Line(u64),
    /// Of an array, which may all be on one line.
    Item(u64),
    File(&'a Path),
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Item(number) => write!(f, "item {number}"),
            Self::File(path) => write!(f, "{path:?}"),
        }
    }
}

/// Why one record cannot be stored. Unlike a fault in the source as a whole it does not stop the
/// reading, so that one run lists all that needs changing, or skips it.
pub(super) struct Invalid(pub(super) String);

/// Where a format's reader puts each record.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Origin, Result<Record, Invalid>) -> Result;

/// Checks a key or a log's name by the server's rules.
pub(super) fn check_name(name: &str) -> Result<(), Invalid> {
    kv::Key::new(name).map(drop).map_err(|error| {
        let start: String = name.chars().take(80).collect();
        Invalid(format!("{start:?} cannot be stored: {error}"))
    })
}

fn check_key(key: &Name) -> Result<(), Invalid> {
    let unfit = |error| Invalid(format!("{:.80} cannot be stored: {error}", output::quoted(key)));
    key.as_plain()
        .map_or_else(|| kv::Key::from_bytes(key.as_bytes()).map(drop).map_err(unfit), check_name)
}

pub(super) fn base64(text: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(text).map_err(|error| format!("not base64 ({error})"))
}

pub(super) fn deadline(text: &str) -> Result<Timestamp, String> {
    text.parse().map_err(|_| {
        format!("expires_at {text:?} is not a time with an offset, like 2030-01-31T12:00:00Z")
    })
}
