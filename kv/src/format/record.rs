//! Records: the effects of writes, once decided.
//!
//! A record sets or removes, and carries no condition, no increment and no time to live. So replaying
//! it needs neither the state that it was decided against nor a clock, and replaying it twice is
//! harmless. Snapshots depend on that.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use super::fields::{Fields, Out};
use crate::clock::{Now, Timestamp};
use crate::entry::Expiry;
use crate::write::Idempotency;
use crate::{Committed, Entry, Key, OpResult, Version};

const SET: u8 = 1;
const DELETE: u8 = 2;
const EXPIRE: u8 = 3;
const APPEND: u8 = 4;
const TRUNCATE: u8 = 5;
const RECEIPT: u8 = 6;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Record {
    /// A key's new entry, which is a tombstone if it was removed.
    Key(Key, Entry),
    Append {
        log: Key,
        seqno: u64,
        entry: Entry,
    },
    Truncate {
        log: Key,
        below: u64,
        version: Version,
    },
    Receipt(Arc<Receipt>),
}

/// The remembered answer of an idempotent write.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    /// Rises with each receipt, so that replay can tell which ones a snapshot already holds.
    pub(crate) serial: u64,
    /// Only its time of day is written to the disk.
    pub(crate) stored_at: Now,
    pub(crate) idempotency: Idempotency,
    pub(crate) answer: Committed,
}

impl Record {
    /// The version of the write that it is an effect of. A receipt takes none.
    pub(crate) fn version(&self) -> Option<Version> {
        (!matches!(self, Self::Receipt(_))).then(|| self.seen_at())
    }

    pub(crate) fn key(&self) -> Option<&Key> {
        if let Self::Key(key, _) = self { Some(key) } else { None }
    }

    /// The store's version once its write was done.
    pub(crate) fn seen_at(&self) -> Version {
        match self {
            Self::Key(_, entry) | Self::Append { entry, .. } => entry.version(),
            Self::Truncate { version, .. } => *version,
            Self::Receipt(receipt) => receipt.answer.version,
        }
    }

    /// Whether it adds a value to the store, and so must stay out of the margin kept for deletes.
    pub(crate) fn stores_a_value(&self) -> bool {
        match self {
            Self::Key(_, entry) => !entry.is_tombstone(),
            Self::Append { .. } => true,
            Self::Truncate { .. } | Self::Receipt(_) => false,
        }
    }

    pub(super) fn encode(&self, out: &mut Out) {
        match self {
            Self::Key(key, entry) => match entry.expiry() {
                Expiry::Never | Expiry::At(_) => out.u8(SET).key(key).entry(entry),
                Expiry::Deleted => out.u8(DELETE).key(key).version(entry.version()),
                Expiry::Expired => out.u8(EXPIRE).key(key).version(entry.version()),
            },
            Self::Append { log, seqno, entry } => {
                out.u8(APPEND).key(log).u64(*seqno).version(entry.version()).value(entry.value())
            }
            Self::Truncate { log, below, version } => {
                out.u8(TRUNCATE).key(log).u64(*below).version(*version)
            }
            Self::Receipt(receipt) => encode_receipt(receipt, out.u8(RECEIPT)),
        };
    }

    fn decode(fields: &mut Fields) -> Option<Self> {
        Some(match fields.u8()? {
            SET => Self::Key(fields.key()?, fields.entry()?),
            DELETE => Self::Key(fields.key()?, Entry::deleted(fields.version()?)),
            EXPIRE => Self::Key(fields.key()?, Entry::expired(fields.version()?)),
            APPEND => Self::Append {
                log: fields.key()?,
                seqno: fields.counter()?,
                entry: Entry::new(fields.version()?, None, fields.value()?),
            },
            TRUNCATE => Self::Truncate {
                log: fields.key()?,
                below: fields.counter()?,
                version: fields.version()?,
            },
            RECEIPT => Self::Receipt(Arc::new(decode_receipt(fields)?)),
            _ => return None,
        })
    }
}

/// Appends the records of a frame's payload to `records`, or gives `None` if one is invalid.
pub(crate) fn decode_records(payload: &[u8], records: &mut Vec<Record>) -> Option<()> {
    let mut fields = Fields(payload);
    while !fields.0.is_empty() {
        records.push(Record::decode(&mut fields)?);
    }
    Some(())
}

/// Reads the payload of a frame that ends a file.
pub(crate) fn decode_versions<const N: usize>(payload: &[u8]) -> Option<[Version; N]> {
    let mut fields = Fields(payload);
    let mut versions = [Version::default(); N];
    for version in &mut versions {
        *version = fields.version()?;
    }
    fields.0.is_empty().then_some(versions)
}

fn encode_receipt<'a, 'b>(receipt: &Receipt, out: &'a mut Out<'b>) -> &'a mut Out<'b> {
    let Receipt { serial, stored_at, idempotency, answer } = receipt;
    out.u64(*serial).u64(stored_at.time.0).bytes(&idempotency.id).bytes(&idempotency.request);
    out.version(answer.version).u32(answer.results.len() as u32);
    for result in &answer.results {
        match result {
            OpResult::Created => out.u8(1),
            OpResult::Replaced => out.u8(2),
            OpResult::Deleted(count) => out.u8(3).u64(*count),
            OpResult::Found(key, entry) => out.u8(4).key(key).entry(entry),
            OpResult::NotFound => out.u8(5),
            OpResult::Added(sum) => out.u8(6).bytes(&sum.to_le_bytes()),
            OpResult::Touched(deadline) => {
                let since_1970 = deadline.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
                out.u8(7).deadline(since_1970.map(|time| Timestamp(time.as_millis() as u64)))
            }
            OpResult::Appended => out.u8(8),
        };
    }
    out
}

fn decode_receipt(fields: &mut Fields) -> Option<Receipt> {
    let serial = fields.counter()?;
    let stored_at = Now { time: fields.timestamp()?, skipped_millis: 0 };
    let idempotency = Idempotency { id: fields.array()?, request: fields.array()? };
    let (version, count) = (fields.version()?, fields.u32()?);
    let mut results = Vec::with_capacity(fields.0.len().min(count as usize));
    for _ in 0..count {
        results.push(match fields.u8()? {
            1 => OpResult::Created,
            2 => OpResult::Replaced,
            3 => OpResult::Deleted(fields.u64()?),
            4 => OpResult::Found(fields.key()?, fields.entry()?),
            5 => OpResult::NotFound,
            6 => OpResult::Added(i64::from_le_bytes(fields.array()?)),
            7 => OpResult::Touched(fields.deadline()?.map(Timestamp::system_time)),
            8 => OpResult::Appended,
            _ => return None,
        });
    }
    let answer = Committed { version, results, replayed: true };
    Some(Receipt { serial, stored_at, idempotency, answer })
}
