//! A stored value.
//!
//! There is one for every key, so it is kept small: a single reference-counted allocation, with
//! eight bytes for the version and the entry's kind. A field that few keys have, such as a
//! deadline, lies in front of the value and costs the others nothing.
//!
//! Inside the store an entry can also be a tombstone, which stands for a removal.

use std::fmt;
use std::time::SystemTime;

use triomphe::ThinArc;

use crate::Version;
use crate::clock::Timestamp;

const DEADLINE_BYTES: usize = size_of::<u64>();

// Flags in the header, above the version's 53 bits.
const HAS_DEADLINE: u64 = 1 << 63;
const DELETED: u64 = 1 << 62;
const EXPIRED: u64 = 1 << 61;

/// A value with its version and its deadline. Clones share one allocation.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry(ThinArc<u64, u8>);

/// When an entry stops counting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expiry {
    Never,
    At(Timestamp),
    /// A tombstone: a write removed the key.
    Deleted,
    /// A tombstone: a sweep removed the key.
    Expired,
}

impl Entry {
    /// The counts, the header, and what the allocator adds.
    pub(crate) const OVERHEAD_BYTES: u64 = 48;

    pub(crate) fn new(version: Version, deadline: Option<Timestamp>, value: &[u8]) -> Self {
        match deadline {
            None => Self::with(version, 0, value),
            Some(it) => Self::with(version, HAS_DEADLINE, &[&it.0.to_le_bytes(), value].concat()),
        }
    }

    pub(crate) fn deleted(version: Version) -> Self {
        Self::with(version, DELETED, &[])
    }

    pub(crate) fn expired(version: Version) -> Self {
        Self::with(version, EXPIRED, &[])
    }

    fn with(version: Version, flags: u64, bytes: &[u8]) -> Self {
        Self(ThinArc::from_header_and_slice(version.get() | flags, bytes))
    }

    fn header(&self) -> u64 {
        self.0.header.header
    }

    /// The value.
    pub fn value(&self) -> &[u8] {
        &self.0.slice[if self.header() & HAS_DEADLINE == 0 { 0 } else { DEADLINE_BYTES }..]
    }

    /// The version of the write that stored it.
    pub fn version(&self) -> Version {
        Version::new(self.header() & Version::MAX.get()).expect("masked to a version's bits")
    }

    /// When it expires, if it does.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.deadline().map(Timestamp::system_time)
    }

    pub(crate) fn expiry(&self) -> Expiry {
        match self.header() & !Version::MAX.get() {
            DELETED => Expiry::Deleted,
            EXPIRED => Expiry::Expired,
            _ => self.deadline().map_or(Expiry::Never, Expiry::At),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        let bytes = (self.header() & HAS_DEADLINE != 0).then(|| self.0.slice.first_chunk())??;
        Some(Timestamp(u64::from_le_bytes(*bytes)))
    }

    pub(crate) fn is_tombstone(&self) -> bool {
        self.header() & (DELETED | EXPIRED) != 0
    }

    /// Whether it is a value whose deadline has not come. Most need no look at the clock.
    pub(crate) fn is_live(&self, now: impl FnOnce() -> Timestamp) -> bool {
        !self.is_tombstone() && self.deadline().is_none_or(|deadline| now() < deadline)
    }

    pub(crate) fn heap_bytes(&self) -> u64 {
        self.value().len() as u64 + Self::OVERHEAD_BYTES
    }

    /// Moves the entry to a new allocation and returns the old one, unless that is shared and so
    /// would not be freed.
    pub(crate) fn reallocate(&mut self) -> Option<Self> {
        (ThinArc::strong_count(&self.0) == 1).then(|| {
            let copy = Self(ThinArc::from_header_and_slice(self.header(), &self.0.slice));
            std::mem::replace(self, copy)
        })
    }
}

impl AsRef<[u8]> for Entry {
    fn as_ref(&self) -> &[u8] {
        self.value()
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("version", &self.version().get())
            .field("expiry", &self.expiry())
            .field("value", &format_args!("\"{}\"", self.value().escape_ascii()))
            .finish()
    }
}
