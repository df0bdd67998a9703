//! Why a session could not do what it was asked.

use kv::wire::Outcome;
use kv::{ReadError, Version, WriteError};

use super::{Denied, Exhausted, LeaseError, NotOwner};
use crate::committer::QueueError;

pub(crate) enum Error {
    Denied(Denied),
    /// Nothing was done, for this cause, and trying again later may work.
    Overloaded(&'static str),
    Stopping(Outcome),
    /// The archive does not let this server answer.
    NotOwner(NotOwner, Outcome),
    Read(ReadError),
    Write(WriteError),
    /// The caller may not use a lease. In a write, `op` is the index of the op that names it.
    Lease {
        op: Option<usize>,
        error: LeaseError,
    },
    /// The ops up to this one would copy more than `max_bytes` of stored values.
    TouchesTooMuch {
        op: usize,
        max_bytes: u64,
    },
    /// A write that may wait for a lock is larger than 64 KiB.
    TooLargeToWait,
    /// The history reaches back past the version that was asked for, but a takeover left that out.
    Skipped {
        next: kv::Version,
        oldest: kv::Version,
    },
    /// A log's past starts at this version, which may be later than that of the keys.
    LogPastGone(kv::Version),
    /// The wait for a lock has ended. This is the version of its key, if that exists.
    LockHeld(Option<Version>),
    /// A backup or a compaction failed.
    Maintenance(kv::Error),
}

impl From<Denied> for Error {
    fn from(denied: Denied) -> Self {
        Self::Denied(denied)
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        Self::Read(error)
    }
}

impl From<WriteError> for Error {
    fn from(error: WriteError) -> Self {
        Self::Write(error)
    }
}

impl From<LeaseError> for Error {
    fn from(error: LeaseError) -> Self {
        Self::Lease { op: None, error }
    }
}

impl From<Exhausted> for Error {
    fn from(_: Exhausted) -> Self {
        Self::Overloaded("bodies and answers in flight fill --queue-memory")
    }
}

impl From<QueueError> for Error {
    fn from(error: QueueError) -> Self {
        match error {
            QueueError::Overloaded => {
                Self::Overloaded("writes are arriving faster than they are stored")
            }
            QueueError::Stopping(outcome) => Self::Stopping(outcome),
        }
    }
}
