//! A stored value.
//!
//! There is one for every key, so it is kept small: a single reference-counted allocation, with
//! eight bytes for the version and the entry's kind. The [`Attributes`] that it has and its author lie
//! in front of the value, packed as they are on disk. Those that it lacks cost nothing.
//!
//! Inside the store an entry can also be a tombstone, which stands for a removal.

use std::fmt;
use std::time::SystemTime;

use triomphe::ThinArc;

use crate::allocation::allocated;
use crate::clock::Timestamp;
use crate::{Key, Version};

/// Each attribute that an entry has is one number of this size, in memory and on disk.
pub(crate) const ATTRIBUTE_BYTES: usize = size_of::<u64>();
pub(crate) const ATTRIBUTES: usize = 8;

// Their order, which is part of the format on disk.
const DEADLINE: usize = 0;
const LEASE: usize = 1;
const CLAIMED_UNTIL: usize = 2;
const ATTEMPTS: usize = 3;
const WRITTEN_AT: usize = 4;
const CREATED: usize = 5;
const LATER_PUTS: usize = 6;
const LEASE_ALIAS: usize = 7;
/// The flag of the author, whose length and name follow the attributes.
pub(crate) const HAS_AUTHOR: u16 = 1 << ATTRIBUTES;

// The header has the version's 53 bits, then those nine flags, and these.
const VERSION_BITS: u32 = Version::MAX.get().count_ones();
const DELETED: u64 = 1 << 63;
const EXPIRED: u64 = 1 << 62;

/// An entry up to this size is put together on the stack.
const STACK_BYTES: usize = 256;
/// The budgets of memory and disk reserve this for a key's time, creation, count of puts and author. So
/// writing a key again takes no more of them, and works in a full store.
const ORIGIN_BYTES: usize = 40;

/// A value with its version, origin, deadline, lease and claim. Clones share one allocation.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry(ThinArc<u64, u8>);

/// What an entry may have besides its version, author and value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Attributes {
    pub(crate) deadline: Option<Timestamp>,
    pub(crate) lease: Option<Version>,
    pub(crate) claimed_until: Option<Timestamp>,
    pub(crate) attempts: u32,
    pub(crate) written_at: Option<Timestamp>,
    /// The version that made the key, if that is not the entry's own.
    pub(crate) created: Option<Version>,
    /// How many puts have followed the one that made the key.
    pub(crate) later_puts: u64,
    /// That of `lease`, or 0. The entry keeps it, since the past outlives the lease.
    pub(crate) lease_alias: i64,
}

impl Attributes {
    /// In their order, with 0 for one that is absent.
    fn to_numbers(self) -> [u64; ATTRIBUTES] {
        let mut numbers = [0; ATTRIBUTES];
        numbers[DEADLINE] = self.deadline.unwrap_or_default().0;
        numbers[LEASE] = self.lease.unwrap_or_default().get();
        numbers[CLAIMED_UNTIL] = self.claimed_until.unwrap_or_default().0;
        numbers[ATTEMPTS] = self.attempts.into();
        numbers[WRITTEN_AT] = self.written_at.unwrap_or_default().0;
        numbers[CREATED] = self.created.unwrap_or_default().get();
        numbers[LATER_PUTS] = self.later_puts;
        numbers[LEASE_ALIAS] = self.lease_alias.cast_unsigned();
        numbers
    }

    /// Whether the attribute at `index` can have this number.
    pub(crate) fn is_valid(index: usize, number: u64) -> bool {
        let max = match index {
            DEADLINE | CLAIMED_UNTIL | WRITTEN_AT => Timestamp::MAX.0,
            ATTEMPTS => u32::MAX.into(),
            LEASE_ALIAS => u64::MAX,
            _ => Version::MAX.get(),
        };
        (1..=max).contains(&number)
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
    /// The reference count, the header and the length.
    pub(crate) const OVERHEAD_BYTES: u64 = 24;

    /// One with no attributes.
    pub(crate) fn plain(version: Version, value: &[u8]) -> Self {
        Self::with(version, 0, value)
    }

    pub(crate) fn new(
        version: Version,
        attributes: Attributes,
        author: Option<&Key>,
        value: &[u8],
    ) -> Self {
        let (mut numbers, mut count, mut flags) = ([[0; ATTRIBUTE_BYTES]; ATTRIBUTES], 0, 0);
        for (index, number) in attributes.to_numbers().into_iter().enumerate() {
            if number != 0 {
                numbers[count] = number.to_le_bytes();
                (count, flags) = (count + 1, flags | 1 << index);
            }
        }
        let numbers = numbers[..count].as_flattened();
        let Some(author) = author.map(Key::as_bytes) else {
            return Self::from_parts(version, flags, &[numbers, value]);
        };
        let length = (author.len() as u16).to_le_bytes();
        Self::from_parts(version, flags | HAS_AUTHOR, &[numbers, &length, author, value])
    }

    /// Joins `parts`, which hold what `flags` names, [packed](Self::packed_attributes), and the value.
    pub(crate) fn from_parts(version: Version, flags: u16, parts: &[&[u8]]) -> Self {
        let flags = u64::from(flags) << VERSION_BITS;
        let length = parts.iter().map(|part| part.len()).sum();
        if length > STACK_BYTES {
            return Self::with(version, flags, &parts.concat());
        }
        let (mut bytes, mut end) = ([0; STACK_BYTES], 0);
        for part in parts {
            bytes[end..][..part.len()].copy_from_slice(part);
            end += part.len();
        }
        Self::with(version, flags, &bytes[..length])
    }

    /// The same entry with another value.
    pub(crate) fn with_value(&self, value: &[u8]) -> Self {
        let (flags, packed) = self.packed_attributes();
        Self::from_parts(self.version(), flags, &[packed, value])
    }

    /// The entry as if it had been written `now`, if it was written later and has a deadline or a claim.
    /// Those then last as long as was asked, and do not wait for a wrong clock's date.
    pub(crate) fn written_no_later_than(&self, now: Timestamp) -> Option<Self> {
        let mut attributes = self.attributes();
        let excess = attributes.written_at.filter(|time| *time > now)?.0 - now.0;
        attributes.deadline.or(attributes.claimed_until)?;
        let Attributes { deadline, claimed_until, written_at, .. } = &mut attributes;
        for time in [deadline, claimed_until, written_at].into_iter().flatten() {
            time.0 = time.0.saturating_sub(excess).max(1);
        }
        Some(Self::new(self.version(), attributes, self.written_by().as_ref(), self.value()))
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

    fn flags(&self) -> u16 {
        (self.header() >> VERSION_BITS) as u16 & (2 * HAS_AUTHOR - 1)
    }

    /// Where the attribute at `index` lies, or would.
    fn offset(&self, index: usize) -> usize {
        (self.flags() & ((1 << index) - 1)).count_ones() as usize * ATTRIBUTE_BYTES
    }

    /// A bit for each attribute that it has and for its author, and their bytes.
    pub(crate) fn packed_attributes(&self) -> (u16, &[u8]) {
        let (flags, bytes, mut end) = (self.flags(), &self.0.slice, self.offset(ATTRIBUTES));
        if flags & HAS_AUTHOR != 0 {
            end += 2 + usize::from(u16::from_le_bytes([bytes[end], bytes[end + 1]]));
        }
        (flags, &bytes[..end])
    }

    fn attribute(&self, index: usize) -> Option<u64> {
        let read = || u64::from_le_bytes(self.0.slice[self.offset(index)..].as_chunks().0[0]);
        (self.flags() >> index & 1 == 1).then(read)
    }

    pub(crate) fn attributes(&self) -> Attributes {
        Attributes {
            deadline: self.deadline(),
            lease: self.lease(),
            claimed_until: self.claim_end(),
            attempts: self.attempts(),
            written_at: self.write_time(),
            created: self.attribute(CREATED).and_then(Version::new),
            later_puts: self.puts() - 1,
            lease_alias: self.attribute(LEASE_ALIAS).unwrap_or(0).cast_signed(),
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

    /// When it was written. Formats 1 and 2 did not keep that, and nor do the entries of logs.
    pub fn written_at(&self) -> Option<SystemTime> {
        self.write_time().map(Timestamp::system_time)
    }

    /// The [author](crate::Write::by) of its write, if that is known.
    pub fn written_by(&self) -> Option<Key> {
        Key::from_bytes(self.packed_attributes().1.get(self.offset(ATTRIBUTES) + 2..)?).ok()
    }

    /// The version of the write that made the key, after it was last removed.
    pub fn created(&self) -> Version {
        self.attribute(CREATED).and_then(Version::new).unwrap_or_else(|| self.version())
    }

    /// How many values the key has been given since then, starting at 1.
    pub fn puts(&self) -> u64 {
        self.attribute(LATER_PUTS).unwrap_or(0) + 1
    }

    /// Its lease's [alias](crate::Lease::alias), or 0 if it has no lease.
    pub fn lease_alias(&self) -> i64 {
        self.attribute(LEASE_ALIAS).or_else(|| self.attribute(LEASE)).unwrap_or(0).cast_signed()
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

    pub(crate) fn write_time(&self) -> Option<Timestamp> {
        self.attribute(WRITTEN_AT).map(Timestamp)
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
        allocated(Self::OVERHEAD_BYTES as usize + self.0.slice.len())
    }

    /// The length of its attributes, author and value, with what is reserved for its origin.
    pub(crate) fn budgeted_length(&self) -> usize {
        let alias = self.offset(ATTRIBUTES) - self.offset(LEASE_ALIAS);
        let origin = self.packed_attributes().1.len() - self.offset(WRITTEN_AT) - alias;
        self.0.slice.len() + ORIGIN_BYTES.saturating_sub(origin)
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
            .field(
                "origin",
                &(self.created().get(), self.puts(), self.write_time(), self.written_by()),
            )
            .field("value", &format_args!("\"{}\"", self.value().escape_ascii()))
            .finish()
    }
}
