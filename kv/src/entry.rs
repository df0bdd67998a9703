//! A stored value.
//!
//! There is one for every key, so it is kept small: a single reference-counted allocation, with
//! eight bytes for the version and the entry's kind. The [`Attributes`], which few keys have, lie in
//! front of the value and cost the others nothing.
//!
//! Inside the store an entry can also be a tombstone, which stands for a removal.

use std::fmt;
use std::time::SystemTime;

use triomphe::ThinArc;

use crate::Version;
use crate::clock::Timestamp;

/// Each attribute that an entry has is one number of this size, in memory and on disk.
pub(crate) const ATTRIBUTE_BYTES: usize = size_of::<u64>();
pub(crate) const ATTRIBUTES: usize = 4;

// Their order, which is part of the format on disk.
const DEADLINE: usize = 0;
const LEASE: usize = 1;
const CLAIMED_UNTIL: usize = 2;
const ATTEMPTS: usize = 3;

// The header has the version's 53 bits, then a bit for each attribute, and these.
const VERSION_BITS: u32 = Version::MAX.get().count_ones();
const DELETED: u64 = 1 << 63;
const EXPIRED: u64 = 1 << 62;

/// A value with its version, and its deadline, lease and claim. Clones share one allocation.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry(ThinArc<u64, u8>);

/// What an entry may have besides its version and value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Attributes {
    pub(crate) deadline: Option<Timestamp>,
    pub(crate) lease: Option<Version>,
    pub(crate) claimed_until: Option<Timestamp>,
    pub(crate) attempts: u32,
}

impl Attributes {
    /// In their order, with 0 for one that is absent.
    pub(crate) fn to_numbers(self) -> [u64; ATTRIBUTES] {
        let mut numbers = [0; ATTRIBUTES];
        numbers[DEADLINE] = self.deadline.unwrap_or_default().0;
        numbers[LEASE] = self.lease.unwrap_or_default().get();
        numbers[CLAIMED_UNTIL] = self.claimed_until.unwrap_or_default().0;
        numbers[ATTEMPTS] = self.attempts.into();
        numbers
    }

    /// `None` if a number is out of its range.
    pub(crate) fn from_numbers(numbers: [u64; ATTRIBUTES]) -> Option<Self> {
        let present = |index: usize| Some(numbers[index]).filter(|number| *number != 0);
        let times = [DEADLINE, CLAIMED_UNTIL].map(|index| present(index).map(Timestamp));
        let [deadline, claimed_until] = times;
        let lease = Version::new(numbers[LEASE]).map(|id| present(LEASE).and(Some(id)))?;
        let attempts = numbers[ATTEMPTS].try_into().ok()?;
        (deadline.max(claimed_until) <= Some(Timestamp::MAX)).then_some(Self {
            deadline,
            lease,
            claimed_until,
            attempts,
        })
    }
}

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

    /// One with no attributes.
    pub(crate) fn plain(version: Version, value: &[u8]) -> Self {
        Self::with(version, 0, value)
    }

    pub(crate) fn new(version: Version, attributes: Attributes, value: &[u8]) -> Self {
        if attributes == Attributes::default() {
            return Self::plain(version, value);
        }
        let mut bytes = Vec::with_capacity(ATTRIBUTES * ATTRIBUTE_BYTES + value.len());
        let mut flags = 0;
        for (index, number) in attributes.to_numbers().into_iter().enumerate() {
            if number != 0 {
                flags |= 1 << index;
                bytes.extend(number.to_le_bytes());
            }
        }
        bytes.extend_from_slice(value);
        Self::with(version, flags << VERSION_BITS, &bytes)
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

    /// A bit for each attribute that it has, and their bytes.
    pub(crate) fn packed_attributes(&self) -> (u8, &[u8]) {
        let flags = (self.header() >> VERSION_BITS) as u8 & ((1 << ATTRIBUTES) - 1);
        (flags, &self.0.slice[..flags.count_ones() as usize * ATTRIBUTE_BYTES])
    }

    fn attribute(&self, index: usize) -> Option<u64> {
        let (flags, bytes) = self.packed_attributes();
        let before = (flags & ((1 << index) - 1)).count_ones() as usize;
        (flags >> index & 1 == 1).then(|| u64::from_le_bytes(bytes.as_chunks().0[before]))
    }

    pub(crate) fn attributes(&self) -> Attributes {
        Attributes {
            deadline: self.deadline(),
            lease: self.lease(),
            claimed_until: self.claim_end(),
            attempts: self.attempts(),
        }
    }

    /// The value.
    pub fn value(&self) -> &[u8] {
        &self.0.slice[self.packed_attributes().1.len()..]
    }

    /// The version of the write that stored it.
    pub fn version(&self) -> Version {
        Version::new(self.header() & Version::MAX.get()).expect("masked to a version's bits")
    }

    /// When it expires, if it does.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.deadline().map(Timestamp::system_time)
    }

    /// The id of the lease that it lives as long as, if it has one.
    pub fn lease(&self) -> Option<Version> {
        self.attribute(LEASE).and_then(Version::new)
    }

    /// When its last claim ends or ended, unless it has had none or was given back.
    pub fn claimed_until(&self) -> Option<SystemTime> {
        self.claim_end().map(Timestamp::system_time)
    }

    /// How often it has been claimed since its value was put.
    pub fn attempts(&self) -> u32 {
        self.attribute(ATTEMPTS).unwrap_or(0) as u32
    }

    pub(crate) fn expiry(&self) -> Expiry {
        match self.header() & (DELETED | EXPIRED) {
            DELETED => Expiry::Deleted,
            EXPIRED => Expiry::Expired,
            _ => self.deadline().map_or(Expiry::Never, Expiry::At),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.attribute(DEADLINE).map(Timestamp)
    }

    pub(crate) fn claim_end(&self) -> Option<Timestamp> {
        self.attribute(CLAIMED_UNTIL).map(Timestamp)
    }

    /// Whether it has a claim that has not lapsed.
    pub(crate) fn is_claimed(&self, now: Timestamp) -> bool {
        self.claim_end() > Some(now)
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
            .field("lease", &self.lease().map(Version::get))
            .field("claim", &(self.claim_end(), self.attempts()))
            .field("value", &format_args!("\"{}\"", self.value().escape_ascii()))
            .finish()
    }
}
