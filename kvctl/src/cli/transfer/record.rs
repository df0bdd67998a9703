//! What is exported and imported, whatever the format, and the checks on its parts.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use kvctl::wire::Payload;
use serde::{Deserialize, Serialize};

use crate::failure::Result;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Record {
    Key { key: String, value: Payload, deadline: Option<Timestamp> },
    Entry { log: String, seqno: u64, value: Payload },
}

impl Record {
    pub(super) fn value(&self) -> &[u8] {
        let (Self::Key { value, .. } | Self::Entry { value, .. }) = self;
        value.as_bytes()
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key { key, .. } => write!(f, "key {key:?}"),
            Self::Entry { log, seqno, .. } => write!(f, "entry {seqno} of log {log:?}"),
        }
    }
}

/// Where a record stands in its file, counted from 1.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Line(u64),
    /// Of an array, which may all be on one line.
    Item(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Item(number) => write!(f, "item {number}"),
        }
    }
}

/// Why a key or a log's name cannot be stored. Unlike other faults it does not stop the reading,
/// so that one run lists all the names that need changing.
#[derive(Clone, PartialEq)]
pub(super) struct InvalidName(pub(super) String);

/// Where a format's reader puts each record.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Place, Result<Record, InvalidName>) -> Result;

/// Checks a key or a log's name by the server's rules.
pub(super) fn name(name: String) -> Result<String, InvalidName> {
    match kv::Key::new(&name) {
        Ok(_) => Ok(name),
        Err(error) => {
            let start: String = name.chars().take(80).collect();
            Err(InvalidName(format!("{start:?} cannot be stored: {error}")))
        }
    }
}

pub(super) fn base64(text: &str) -> Result<Vec<u8>, String> {
    BASE64_STANDARD.decode(text).map_err(|error| format!("not base64 ({error})"))
}

pub(super) fn deadline(text: &str) -> Result<Timestamp, String> {
    text.parse().map_err(|_| {
        format!("expires_at {text:?} is not a time with an offset, like 2030-01-31T12:00:00Z")
    })
}
