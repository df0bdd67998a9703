//! Short ways to say what tests say often.

use std::ops::Range;
use std::time::Duration;

use super::Files;
use crate::format::HEADER_BYTES;
use crate::{Key, Op, OpFailure, Version, Write, WriteError};

pub(crate) const FIRST_SEGMENT: &str = "log-0000000001";

pub(crate) fn key(name: &str) -> Key {
    Key::new(name).unwrap()
}

pub(crate) fn version(number: u64) -> Version {
    Version::new(number).unwrap()
}

pub(crate) fn put(name: &str, value: impl AsRef<[u8]>) -> Write {
    Write::put(key(name), value.as_ref().to_vec())
}

pub(crate) fn put_for(name: &str, millis: u64) -> Write {
    let ttl = Some(Duration::from_millis(millis));
    Write::new([Op::Put { key: key(name), value: "brief".into(), ttl }])
}

pub(crate) fn append(log: &str, seqnos: Range<u64>) -> Write {
    let op = |seqno: u64| Op::Append { log: key(log), seqno, value: seqno.to_string().into() };
    Write::new(Vec::from_iter(seqnos.map(op)))
}

pub(crate) fn truncate(log: &str, below: u64) -> Write {
    Write::new([Op::Truncate { log: key(log), below }])
}

pub(crate) fn grant(millis: u64) -> Write {
    Write::new([Op::GrantLease { ttl: Duration::from_millis(millis), owner: None }])
}

pub(crate) fn put_leased(name: &str, lease: Version) -> Op {
    Op::PutLeased { key: key(name), value: "held".into(), lease }
}

pub(crate) fn claim(prefix: &str, limit: usize, millis: u64) -> Write {
    let hold = Duration::from_millis(millis);
    Write::new([Op::Claim { prefix: prefix.into(), limit, hold, dead_letters: None }])
}

/// Why an op failed, if one did.
pub(crate) fn op_failure<T>(answer: &Result<T, WriteError>) -> Option<OpFailure> {
    match answer {
        Err(WriteError::OpFailed { failure, .. }) => Some(*failure),
        _ => None,
    }
}

/// Where the frames of an undamaged file lie.
pub(crate) fn frames(file: &[u8]) -> Vec<Range<usize>> {
    let starts = memchr::memmem::find_iter(file, &file[20..28]);
    let length = |at: usize| u32::from_le_bytes(file[at + 12..at + 16].try_into().unwrap());
    let starts = starts.filter(|&start| start >= HEADER_BYTES as usize);
    starts.map(|start| start..start + 24 + length(start) as usize).collect()
}

/// A copy of `files` with one bit of one of them flipped.
pub(crate) fn flipped(files: &Files, name: &str, offset: usize, bit: usize) -> Files {
    let mut files = files.clone();
    files.get_mut(name).unwrap()[offset] ^= 1 << bit;
    files
}
