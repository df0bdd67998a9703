//! The store's one counter.
//!
//! Every change takes its next number, and that number serves as the key's ETag, the position of a
//! watch, the name of a past state, and a lock's fencing token.

use std::fmt;

/// The number of a write. Every write that changes something takes the next one, starting at 1;
/// an empty store is at 0. Versions stay below 2^53, so that JSON readers keep them exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(u64);

/// A lease is named by the version of the write that granted it.
pub type LeaseId = Version;

impl Version {
    /// The highest version there can be.
    pub const MAX: Self = Self((1 << 53) - 1);

    /// The version with this number, unless it is past [`Version::MAX`].
    pub fn new(number: u64) -> Option<Self> {
        (number <= Self::MAX.0).then_some(Self(number))
    }

    /// Its number.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// Unchecked: at a million writes a second, the numbers last for two centuries.
    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub(crate) fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
