//! What a write is answered with.
//!
//! A client must be able to tell from an error whether its write happened. So every error means "not
//! stored" but the two that say otherwise.

use std::sync::Arc;
use std::time::SystemTime;

use crate::{Entry, Error, InvalidKey, Key, TxnResult, Version};

/// A write that succeeded, and is durable.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed {
    /// The version that it took, or the one that it read at if it changed nothing.
    pub version: Version,
    /// A result for each op.
    pub results: Vec<OpResult>,
    /// Whether this is the remembered answer of an earlier write with the same idempotency id.
    pub replayed: bool,
}

/// The result of one [`Op`](crate::Op).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpResult {
    /// A put of a key that was absent.
    Created,
    /// A put of a key that existed.
    Replaced,
    /// How many keys or log entries a delete, a sweep, a truncation or a revocation removed.
    Deleted(u64),
    /// A get of a key that exists.
    Found(Key, Entry),
    /// A get of a key that is absent.
    NotFound,
    /// The counter after an add.
    Added(i64),
    /// The deadline after a touch.
    Touched(Option<SystemTime>),
    /// An append.
    Appended,
    /// The number that an [`Op::AppendNext`](crate::Op::AppendNext) took.
    AppendedAt(u64),
    /// The grant of a lease.
    Granted,
    /// What a transaction with branches did.
    Txn(TxnResult),
    /// The key that a push made.
    Pushed(Key),
    /// A claim, or the extension of one.
    Claimed {
        /// The keys that it took, in order. A replayed answer leaves out those that have changed since.
        jobs: Vec<(Key, Entry)>,
        /// How many keys it moved to the [dead letters](crate::DeadLetters).
        dead: u32,
    },
}

impl OpResult {
    /// About what it takes to keep, in memory or as text.
    pub(crate) fn size_bytes(&self) -> u64 {
        const BARE_BYTES: u64 = 24;
        let size = |key: &Key, entry: &Entry| {
            (key.as_bytes().len() + entry.value().len()) as u64 + 2 * BARE_BYTES
        };
        BARE_BYTES
            + match self {
                Self::Found(key, entry) => size(key, entry),
                Self::Pushed(key) => key.as_bytes().len() as u64,
                Self::Claimed { jobs, .. } => {
                    jobs.iter().map(|(key, entry)| size(key, entry)).sum()
                }
                _ => 0,
            }
    }
}

/// Why a write did not succeed. Only after [`WriteError::OutcomeUnknown`] may this attempt be stored.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// A check did not hold.
    #[error("check {check} does not hold")]
    #[non_exhaustive]
    ConditionFailed {
        /// Its index.
        check: usize,
        /// The version of its key, if that exists.
        current: Option<Version>,
    },
    /// An op could not run.
    #[error("op {op} failed: {failure}")]
    #[non_exhaustive]
    OpFailed {
        /// Its index.
        op: usize,
        /// Why.
        failure: OpFailure,
    },
    /// The idempotency id was used for another request.
    #[error("the idempotency key was already used for a different request")]
    IdempotencyMismatch,
    /// The write would grow the store past its memory budget.
    #[error("the store has reached its memory budget")]
    MemoryFull,
    /// The disk has no room for the write beside the snapshot that frees the log.
    #[error("the disk is full, but for the room that compaction needs")]
    DiskFull,
    /// The store could not try: it has no file to write to, or an earlier write failed.
    #[error("the write was not stored: {0}")]
    Unavailable(#[source] Arc<Error>),
    /// Writing or syncing the log failed. The write may be there after the store is opened
    /// again, and until then it takes no more.
    #[error("the write may or may not be stored: {0}")]
    OutcomeUnknown(#[source] Arc<Error>),
    /// The store no longer remembers the answers from when this write was
    /// [first sent](crate::Write::first_sent). This attempt was not stored; that one may have been.
    #[error(
        "the retry is older than the oldest remembered answer, so the first attempt may or may not be stored"
    )]
    Forgotten,
}

impl WriteError {
    /// For a failure before anything of the write reached the log.
    pub(crate) fn no_room(error: Error) -> Self {
        if error.is_disk_full() { Self::DiskFull } else { Self::Unavailable(Arc::new(error)) }
    }
}

/// Why an [`Op`](crate::Op) could not run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OpFailure {
    /// An add found something else than a number.
    #[error("the value is not a decimal 64-bit integer")]
    NotANumber,
    /// An add left the range of an `i64`.
    #[error("the sum does not fit in a 64-bit integer")]
    Overflow,
    /// An add would give this sum, which is outside its bounds.
    #[error("the sum would be {0}, which is outside min and max")]
    OutOfBounds(i64),
    /// A touch, or the extension of a claim, found no key.
    #[error("the key does not exist")]
    KeyNotFound,
    /// A delete by prefix matches too much, or it or a claim passes over too much.
    #[error(
        "one transaction may delete at most 10,000 keys by prefix, and pass over at most 100,000 that have expired or were just deleted"
    )]
    TooManyKeys,
    /// The gets read too much.
    #[error("one transaction may get at most 16 MiB of values")]
    AnswerTooLarge,
    /// The answer of an idempotent write is too large to remember.
    #[error("the answer of a write with an idempotency key may be at most 64 KiB")]
    AnswerTooLargeToRemember,
    /// The write stores too much.
    #[error("one transaction may touch at most 64 MiB of values, and store at most 1 GiB")]
    WriteTooLarge,
    /// An append did not name the log's next number. This is its head, if it has one.
    #[error("the log's next number is {}", .0.map_or(0, |head| head + 1))]
    NotNext(Option<u64>),
    /// A truncation would remove the log's head, which is this.
    #[error("a truncation must keep the head, which is {0}")]
    PastHead(u64),
    /// A truncation or a deletion found no log.
    #[error("the log does not exist")]
    LogNotFound,
    /// A [`Reader`](crate::Reader) was asked to change something.
    #[error("a reader can only check and get")]
    ReadOnly,
    /// An append found the log deleted, and its name closed.
    #[error("the log was deleted, and its name is closed")]
    LogClosed,
    /// The lease with this id is unknown, or past its deadline.
    #[error("lease {0} does not exist, or has expired")]
    LeaseNotFound(Version),
    /// The lease holds as many keys as it may.
    #[error("a lease holds at most 10,000 keys")]
    LeaseFull,
    /// The lease to revoke has this many keys, which is more than the op allows.
    #[error("the lease's number of keys is {0}, which is more than max_keys")]
    LeaseHasMoreKeys(u64),
    /// Another lease goes by the alias that a grant asked for.
    #[error("a lease with that id exists already")]
    LeaseExists,
    /// The intervals of a transaction hold too many keys.
    #[error(
        "one transaction may look at a million keys, and delete as many as half the memory budget can keep track of"
    )]
    RangeTooLarge,
    /// A transaction ran into a [`Step::Abort`](crate::Step::Abort) with this number.
    #[error("the transaction was aborted")]
    Aborted(u32),
    /// The prefix of a push, or of a claim's dead letters, does not make a key.
    #[error("the prefix does not make a valid key: {0}")]
    InvalidKey(InvalidKey),
}
