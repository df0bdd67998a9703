//! Marks: which store a batch belongs to, and where in its life it stands.
//!
//! Once a store has an identity, each batch frame begins with one mark. A snapshot begins with the
//! last mark of each run. A mark has a fixed length, so that its room in a frame can be set aside
//! before the batch is decided.

use std::fmt;

use super::fields::{Fields, Out};
use crate::Version;

const KIND: u8 = 20;

/// A store's identity: random, shown as 32 hexadecimal digits, and new after a restore or a repair.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StoreId(pub(crate) [u8; 16]);

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Where a store is after a frame. Two copies of a directory can reach one version by different
/// writes, but not one `run` and `serial`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// Whose frame it is.
    pub store: StoreId,
    /// A random number below 2^53, drawn anew each time that the store is opened.
    pub run: u64,
    /// One more than that of the frame before.
    pub serial: u64,
    /// The store's version after the frame.
    pub version: Version,
    /// When it was decided, in milliseconds since 1970, as the clock gave it. It may go back.
    pub time_ms: u64,
}

impl Mark {
    pub(crate) const BYTES: usize = 49;

    pub(crate) fn encode(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(Self::BYTES);
        let mut out = Out(&mut bytes);
        out.u8(KIND).bytes(&self.store.0).u64(self.run).u64(self.serial);
        out.version(self.version).u64(self.time_ms);
        bytes
    }

    /// Takes a mark off the front of `payload`, if a valid one is there.
    pub(crate) fn take(payload: &mut &[u8]) -> Option<Self> {
        let mut fields = Fields(payload.strip_prefix(&[KIND])?);
        let mark = Self {
            store: StoreId(fields.array()?),
            run: fields.counter()?,
            serial: fields.counter()?,
            version: fields.version()?,
            time_ms: fields.timestamp()?.0,
        };
        *payload = fields.0;
        Some(mark)
    }

    pub(crate) fn follows(self, last: Self) -> bool {
        self.store == last.store && self.serial == last.serial + 1
    }
}

/// The payload of a batch frame that begins with a mark.
#[derive(Debug, Clone, Copy)]
pub struct MarkedFrame<'a> {
    mark: Mark,
    bytes: &'a [u8],
}

impl<'a> MarkedFrame<'a> {
    /// Reads the mark. The records are checked when the frame is applied.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        Some(Self { mark: Mark::take(&mut &*bytes)?, bytes })
    }

    /// Its mark.
    pub fn mark(self) -> Mark {
        self.mark
    }

    /// All of it, mark included.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub(crate) fn records(self) -> &'a [u8] {
        &self.bytes[Mark::BYTES..]
    }
}
