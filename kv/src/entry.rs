//! A stored value.

use std::fmt;
use std::time::SystemTime;

use triomphe::ThinArc;

use crate::Version;
use crate::clock::Timestamp;

/// The counts, the header, and what the allocator adds.
const OVERHEAD_BYTES: u64 = 48;

/// A value with its version and its deadline. Clones share one allocation.
///
/// Inside the store an entry can also be a marker, which stands for a removal.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry(ThinArc<Header, u8>);

#[derive(PartialEq, Eq)]
struct Header {
    version: Version,
    /// A [`Life`] in eight bytes.
    life: u64,
}

/// How long an entry counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Life {
    Forever,
    Until(Timestamp),
    /// A marker: a write removed the key.
    Deleted,
    /// A marker: a sweep removed the key.
    Swept,
}

const FOREVER: u64 = u64::MAX;
const DELETED: u64 = u64::MAX - 1;
const SWEPT: u64 = u64::MAX - 2;

impl Entry {
    pub(crate) fn new(version: Version, deadline: Option<Timestamp>, value: &[u8]) -> Self {
        let life = deadline.map_or(FOREVER, |deadline| deadline.0);
        Self(ThinArc::from_header_and_slice(Header { version, life }, value))
    }

    pub(crate) fn deleted(version: Version) -> Self {
        Self(ThinArc::from_header_and_slice(Header { version, life: DELETED }, &[]))
    }

    pub(crate) fn swept(version: Version) -> Self {
        Self(ThinArc::from_header_and_slice(Header { version, life: SWEPT }, &[]))
    }

    /// The value.
    pub fn value(&self) -> &[u8] {
        &self.0.slice
    }

    /// The version of the write that stored it.
    pub fn version(&self) -> Version {
        self.0.header.header.version
    }

    /// When it expires, if it does.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.deadline().map(Timestamp::system_time)
    }

    pub(crate) fn life(&self) -> Life {
        match self.0.header.header.life {
            FOREVER => Life::Forever,
            DELETED => Life::Deleted,
            SWEPT => Life::Swept,
            deadline => Life::Until(Timestamp(deadline)),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        match self.life() {
            Life::Until(deadline) => Some(deadline),
            _ => None,
        }
    }

    pub(crate) fn is_marker(&self) -> bool {
        matches!(self.life(), Life::Deleted | Life::Swept)
    }

    /// Whether it is a value whose deadline has not come. Most need no look at the clock.
    pub(crate) fn is_live(&self, now: impl FnOnce() -> Timestamp) -> bool {
        match self.life() {
            Life::Forever => true,
            Life::Until(deadline) => now() < deadline,
            Life::Deleted | Life::Swept => false,
        }
    }

    pub(crate) fn heap_bytes(&self) -> u64 {
        self.value().len() as u64 + OVERHEAD_BYTES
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
            .field("life", &self.life())
            .field("value", &format_args!("\"{}\"", self.value().escape_ascii()))
            .finish()
    }
}
