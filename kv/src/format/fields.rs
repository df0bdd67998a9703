//! The fields that headers and records are made of.
//!
//! Reading checks each field's range as it goes, so no later code meets an invalid key or version, even
//! from a file whose checksums are right.

use crate::clock::Timestamp;
use crate::entry::{ATTRIBUTES, Attributes, HAS_AUTHOR};
use crate::key::MAX_BYTES;
use crate::{Entry, Key, Version};

/// In the first byte of an entry's flags: a second byte follows.
const MORE_FLAGS: u8 = 0x80;

/// Reads fields off the front of some bytes. Each gives `None` if it is cut short or invalid.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub(super) fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A seqno or a serial number, which like a version stays below 2^53.
    pub(super) fn counter(&mut self) -> Option<u64> {
        self.version().map(Version::get)
    }

    pub(super) fn version(&mut self) -> Option<Version> {
        Version::new(self.u64()?)
    }

    pub(super) fn timestamp(&mut self) -> Option<Timestamp> {
        Some(Timestamp(self.u64()?)).filter(|time| *time <= Timestamp::MAX)
    }

    pub(super) fn deadline(&mut self) -> Option<Option<Timestamp>> {
        self.timestamp().map(|time| (time.0 != 0).then_some(time))
    }

    pub(super) fn key(&mut self) -> Option<Key> {
        Key::from_bytes(self.key_bytes()?).ok()
    }

    pub(super) fn key_bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::from(self.u16()?);
        self.bytes(length).filter(|_| (1..=MAX_BYTES).contains(&length))
    }

    /// A key, or none if its length is 0.
    pub(super) fn name(&mut self) -> Option<Option<Key>> {
        match self.0.strip_prefix(&[0, 0]) {
            Some(rest) => {
                self.0 = rest;
                Some(None)
            }
            None => self.key().map(Some),
        }
    }

    pub(super) fn value(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.bytes(length as usize)
    }

    /// A count, and that many items.
    pub(super) fn list<T>(&mut self, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count = self.u32()? as usize;
        let mut items = Vec::with_capacity(count.min(self.0.len()));
        for _ in 0..count {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// An entry's flags, and the attributes and author that they name, still packed.
    pub(super) fn attributes(&mut self) -> Option<(u16, &'a [u8])> {
        let first = self.u8()?;
        let second = if first & MORE_FLAGS == 0 { 0 } else { self.u8()? };
        let flags = u16::from(first & !MORE_FLAGS) | u16::from(second) << 7;
        let packed = self.0;
        for index in (0..ATTRIBUTES).filter(|index| flags >> index & 1 == 1) {
            self.u64().filter(|number| Attributes::is_valid(index, *number))?;
        }
        if flags & HAS_AUTHOR != 0 {
            self.key_bytes()?;
        }
        (flags < 2 * HAS_AUTHOR).then_some((flags, &packed[..packed.len() - self.0.len()]))
    }

    pub(super) fn entry_without_value(&mut self) -> Option<Entry> {
        let (version, (flags, packed)) = (self.version()?, self.attributes()?);
        Some(Entry::from_parts(version, flags, &[packed]))
    }

    pub(super) fn entry(&mut self) -> Option<Entry> {
        let (version, (flags, packed)) = (self.version()?, self.attributes()?);
        Some(Entry::from_parts(version, flags, &[packed, self.value()?]))
    }

    /// An entry as format 1 has it, with room for a deadline and nothing else.
    pub(super) fn entry_of_format_1(&mut self) -> Option<Entry> {
        let (version, deadline) = (self.version()?, self.deadline()?);
        Some(Entry::new(
            version,
            Attributes { deadline, ..Attributes::default() },
            None,
            self.value()?,
        ))
    }
}

/// Appends fields to some bytes.
pub(super) struct Out<'a>(pub(super) &'a mut Vec<u8>);

impl Out<'_> {
    pub(super) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(super) fn u8(&mut self, number: u8) -> &mut Self {
        self.bytes(&[number])
    }

    pub(super) fn u32(&mut self, number: u32) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    pub(super) fn u64(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    pub(super) fn version(&mut self, version: Version) -> &mut Self {
        self.u64(version.get())
    }

    pub(super) fn deadline(&mut self, deadline: Option<Timestamp>) -> &mut Self {
        self.u64(deadline.map_or(0, |deadline| deadline.0))
    }

    pub(super) fn key(&mut self, key: &Key) -> &mut Self {
        let bytes = key.as_bytes();
        self.bytes(&(bytes.len() as u16).to_le_bytes()).bytes(bytes)
    }

    pub(super) fn name(&mut self, name: Option<&Key>) -> &mut Self {
        match name {
            Some(name) => self.key(name),
            None => self.bytes(&[0, 0]),
        }
    }

    pub(super) fn value(&mut self, value: &[u8]) -> &mut Self {
        self.u32(u32::try_from(value.len()).expect("a write stores at most 1 GiB")).bytes(value)
    }

    pub(super) fn entry_without_value(&mut self, entry: &Entry) -> &mut Self {
        let (flags, attributes) = entry.packed_attributes();
        self.version(entry.version());
        match (flags as u8, (flags >> 7) as u8) {
            (first, 0) => self.u8(first),
            (first, second) => self.u8(first | MORE_FLAGS).u8(second),
        }
        .bytes(attributes)
    }

    pub(super) fn entry(&mut self, entry: &Entry) -> &mut Self {
        self.entry_without_value(entry).value(entry.value())
    }
}
