//! What servers tell each other through the bucket, beside the chain.
//!
//! These objects are overwritten, by anyone at any time. They decide only *when* a server tries a
//! fence, so one that is stale, lost or unreadable costs time and never a write.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::archive::bucket::{Bucket, Pending};
use crate::archive::error::Result;
use crate::archive::object::MAX_HEADER_BYTES;
use crate::wire::StandbyStatus;

pub(super) const BEAT_EVERY: Duration = Duration::from_secs(1);
pub(super) const REPORT_EVERY: Duration = Duration::from_secs(5);

const HEARTBEAT: &str = "heartbeat";
const REQUEST: &str = "takeover-request";
const REPORTS: &str = "standbys";

/// The owner's sign that it is alive and can store writes.
#[derive(Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub(super) owner: String,
    /// One more each time.
    pub(super) count: u64,
    pub(super) machine: String,
    /// That of the chain's head.
    pub(super) number: u64,
    /// What a standby needs to hold the store, and to serve it as the owner does.
    pub(super) memory_bytes: u64,
    pub(super) is_disk_full: bool,
    pub(super) flags: BTreeMap<String, String>,
}

/// What a starting server wants of the owner.
#[derive(PartialEq, Eq)]
pub(super) struct Request {
    pub(super) owner: String,
    pub(super) want: Want,
    /// Random, so that each request is news.
    pub(super) nonce: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Want {
    /// A heartbeat.
    Answer,
    /// That, and the archive.
    Handover,
}

/// What a standby tells the owner, for operators to see.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Report {
    #[serde(flatten)]
    pub(super) status: StandbyStatus,
    /// One more each time.
    pub(super) count: u64,
}

impl Heartbeat {
    pub(super) fn read(bucket: &dyn Bucket) -> Pending<Option<Self>> {
        read(bucket, HEARTBEAT)
    }

    pub(super) fn write(&self, bucket: &dyn Bucket) -> Result<()> {
        write(bucket, HEARTBEAT, self)
    }
}

/// It is text that begins with the owner's name, at which a busy owner of release 1.1.0 pauses.
impl Request {
    pub(super) fn read(bucket: &dyn Bucket) -> Result<Option<Self>> {
        let bytes = bucket.get(REQUEST, 0..MAX_HEADER_BYTES)()?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let (owner, want, nonce) = match Vec::from_iter(text.split(' '))[..] {
            [owner, "answer", nonce] => (owner, Want::Answer, nonce),
            [owner, "handover", nonce] => (owner, Want::Handover, nonce),
            _ => return Ok(None),
        };
        Ok(nonce.parse().ok().map(|nonce| Self { owner: owner.to_owned(), want, nonce }))
    }

    pub(super) fn write(&self, bucket: &dyn Bucket) -> Result<()> {
        let want = if self.want == Want::Answer { "answer" } else { "handover" };
        bucket.put(REQUEST, vec![format!("{} {want} {}", self.owner, self.nonce).into()])()
    }
}

/// Each has the name of its process.
impl Report {
    pub(super) fn names(bucket: &dyn Bucket) -> Result<Vec<String>> {
        let mut names = bucket.list(REPORTS, "0".to_owned().."g".to_owned())?;
        names.retain(|name| {
            u64::from_str_radix(name, 16).is_ok_and(|it| format!("{it:016x}") == *name)
        });
        Ok(names)
    }

    pub(super) fn read(bucket: &dyn Bucket, name: &str) -> Result<Option<Self>> {
        read(bucket, &format!("{REPORTS}/{name}"))()
    }

    pub(super) fn write(&self, bucket: &dyn Bucket, name: &str) -> Result<()> {
        write(bucket, &format!("{REPORTS}/{name}"), self)
    }

    pub(super) fn delete(bucket: &dyn Bucket, name: &str) -> Result<()> {
        bucket.delete(&format!("{REPORTS}/{name}"))()
    }
}

pub(super) fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn read<T: DeserializeOwned>(bucket: &dyn Bucket, name: &str) -> Pending<Option<T>> {
    let answer = bucket.get(name, 0..MAX_HEADER_BYTES);
    Box::new(|| Ok(answer()?.and_then(|bytes| serde_json::from_slice(&bytes).ok())))
}

fn write(bucket: &dyn Bucket, name: &str, message: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(message).expect("a message is plain data");
    bucket.put(name, vec![Bytes::from(json)])()
}
