//! Records: the effects of writes, once decided.
//!
//! A record sets or removes, and carries no condition, no increment and no time to live. So replaying
//! it needs no clock, and replaying a run of them over a state that holds some already ends in the
//! same state. Snapshots depend on that.
//!
//! Each format only adds kinds, so one decoder reads them all.

use std::sync::Arc;

use super::Receipt;
use super::fields::{Fields, Out};
use crate::clock::Timestamp;
use crate::entry::Expiry;
use crate::{Entry, Key, Version};

const SET_OF_FORMAT_1: u8 = 1;
const DELETE: u8 = 2;
const EXPIRE: u8 = 3;
const APPEND: u8 = 4;
const TRUNCATE: u8 = 5;
const RECEIPT: u8 = 6;
// Since format 2.
const STAMP: u8 = 7;
const PUT: u8 = 8;
const AMEND: u8 = 9;
const GRANT: u8 = 10;
const END_LEASE: u8 = 11;
const CLOSE_LOG: u8 = 12;
const FORGET_LOG: u8 = 13;
// Since format 3.
const GRANT_WITH_ALIAS: u8 = 14;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Record {
    Stamp(Stamp),
    /// A key's new entry, which is a tombstone if it was removed.
    Key(Key, Entry),
    /// A key's new entry, with the value that it had. That is not written again, and so is empty
    /// once the record has been read back.
    Amend(Key, Entry),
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
    DeleteLog {
        log: Key,
        forget: bool,
        version: Version,
    },
    Grant(Grant),
    /// The lease's keys have tombstones of their own, in the same write.
    EndLease {
        id: Version,
        version: Version,
    },
    Receipt(Arc<Receipt>),
}

/// When and by whom `version` was made, and each later one up to the next stamp.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) version: Version,
    pub(crate) time: Timestamp,
    pub(crate) author: Option<Key>,
}

/// All that is durable of a lease. Its deadline is not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Grant {
    pub(crate) id: Version,
    pub(crate) ttl_millis: u64,
    pub(crate) owner: Option<Key>,
    /// The client's own name for it, or 0.
    pub(crate) alias: i64,
}

impl Record {
    /// The version of the write that it is an effect of. A receipt takes none.
    pub(crate) fn version(&self) -> Option<Version> {
        (!matches!(self, Self::Receipt(_))).then(|| self.seen_at())
    }

    pub(crate) fn key(&self) -> Option<&Key> {
        if let Self::Key(key, _) | Self::Amend(key, _) = self { Some(key) } else { None }
    }

    /// The compare-and-set log that it changes.
    pub(crate) fn log(&self) -> Option<&Key> {
        match self {
            Self::Append { log, .. } | Self::Truncate { log, .. } | Self::DeleteLog { log, .. } => {
                Some(log)
            }
            _ => None,
        }
    }

    /// The store's version once its write was done.
    pub(crate) fn seen_at(&self) -> Version {
        match self {
            Self::Key(_, entry) | Self::Amend(_, entry) | Self::Append { entry, .. } => {
                entry.version()
            }
            Self::Stamp(Stamp { version, .. })
            | Self::Truncate { version, .. }
            | Self::DeleteLog { version, .. }
            | Self::Grant(Grant { id: version, .. })
            | Self::EndLease { version, .. } => *version,
            Self::Receipt(receipt) => receipt.answer.version,
        }
    }

    /// Whether it may use the margin that a segment of `format` keeps for deletes: it adds no data,
    /// and that format has its kind.
    pub(crate) fn is_removal_in(&self, format: u32) -> bool {
        match self {
            Self::Key(_, entry) => entry.is_tombstone(),
            Self::Amend(..) | Self::Append { .. } | Self::Grant(_) => false,
            Self::Truncate { .. } => true,
            Self::Stamp(_) | Self::DeleteLog { .. } | Self::EndLease { .. } => format > 1,
            Self::Receipt(receipt) => receipt.is_of_deletes(),
        }
    }

    pub(super) fn encode(&self, out: &mut Out) {
        match self {
            Self::Stamp(Stamp { version, time, author }) => {
                out.u8(STAMP).version(*version).u64(time.0).name(author.as_ref())
            }
            Self::Key(key, entry) => match entry.expiry() {
                Expiry::Never | Expiry::At(_) => out.u8(PUT).key(key).entry(entry),
                Expiry::Deleted => out.u8(DELETE).key(key).version(entry.version()),
                Expiry::Expired => out.u8(EXPIRE).key(key).version(entry.version()),
            },
            Self::Amend(key, entry) => out.u8(AMEND).key(key).entry_without_value(entry),
            Self::Append { log, seqno, entry } => {
                out.u8(APPEND).key(log).u64(*seqno).version(entry.version()).value(entry.value())
            }
            Self::Truncate { log, below, version } => {
                out.u8(TRUNCATE).key(log).u64(*below).version(*version)
            }
            Self::DeleteLog { log, forget, version } => {
                out.u8(if *forget { FORGET_LOG } else { CLOSE_LOG }).key(log).version(*version)
            }
            Self::Grant(Grant { id, ttl_millis, owner, alias }) => {
                match alias {
                    0 => out.u8(GRANT),
                    _ => out.u8(GRANT_WITH_ALIAS).u64(alias.cast_unsigned()),
                };
                out.version(*id).u64(*ttl_millis).name(owner.as_ref())
            }
            Self::EndLease { id, version } => out.u8(END_LEASE).version(*id).version(*version),
            Self::Receipt(receipt) => receipt.encode(out.u8(RECEIPT)),
        };
    }

    fn decode(fields: &mut Fields) -> Option<Self> {
        Some(match fields.u8()? {
            STAMP => Self::Stamp(Stamp {
                version: fields.version()?,
                time: fields.timestamp()?,
                author: fields.name()?,
            }),
            PUT => Self::Key(fields.key()?, fields.entry()?),
            SET_OF_FORMAT_1 => Self::Key(fields.key()?, fields.entry_of_format_1()?),
            DELETE => Self::Key(fields.key()?, Entry::deleted(fields.version()?)),
            EXPIRE => Self::Key(fields.key()?, Entry::expired(fields.version()?)),
            AMEND => Self::Amend(fields.key()?, fields.entry_without_value()?),
            APPEND => Self::Append {
                log: fields.key()?,
                seqno: fields.counter()?,
                entry: Entry::plain(fields.version()?, fields.value()?),
            },
            TRUNCATE => Self::Truncate {
                log: fields.key()?,
                below: fields.counter()?,
                version: fields.version()?,
            },
            kind @ (CLOSE_LOG | FORGET_LOG) => Self::DeleteLog {
                log: fields.key()?,
                forget: kind == FORGET_LOG,
                version: fields.version()?,
            },
            kind @ (GRANT | GRANT_WITH_ALIAS) => Self::Grant(Grant {
                alias: if kind == GRANT { 0 } else { fields.u64()?.cast_signed() },
                id: fields.version()?,
                ttl_millis: fields.counter()?,
                owner: fields.name()?,
            }),
            END_LEASE => Self::EndLease { id: fields.version()?, version: fields.version()? },
            RECEIPT => Self::Receipt(Arc::new(Receipt::decode(fields)?)),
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

/// A record that [`skim_record`] has read.
pub(crate) enum Skimmed {
    Record(Record),
    /// An entry of a log, or of a key that is not wanted, with this version.
    Passed(Version),
}

impl Skimmed {
    pub(crate) fn version(&self) -> Option<Version> {
        match self {
            Self::Record(record) => record.version(),
            Self::Passed(version) => Some(*version),
        }
    }
}

/// Takes one record off the front of `payload`, or gives `None` if it is invalid. It passes over most
/// without allocating, and so is several times as fast as decoding.
pub(crate) fn skim_record(
    payload: &mut &[u8],
    wanted: impl FnOnce(&[u8]) -> bool,
) -> Option<Skimmed> {
    let mut fields = Fields(payload);
    let kind = fields.u8()?;
    let is_passed = match kind {
        PUT | SET_OF_FORMAT_1 | AMEND | DELETE | EXPIRE => !wanted(fields.key_bytes()?),
        APPEND => fields.key_bytes().and(fields.counter()).is_some(),
        _ => false,
    };
    let skimmed = if is_passed {
        let version = fields.version()?;
        match kind {
            PUT => drop((fields.attributes()?, fields.value()?)),
            SET_OF_FORMAT_1 => drop((fields.deadline()?, fields.value()?)),
            AMEND => drop(fields.attributes()?),
            APPEND => drop(fields.value()?),
            _ => {}
        }
        Skimmed::Passed(version)
    } else {
        fields = Fields(payload);
        Skimmed::Record(Record::decode(&mut fields)?)
    };
    *payload = fields.0;
    Some(skimmed)
}
