//! The one kind of request that changes the store.
//!
//! A put, a compare-and-set, a transaction, a claim, the grant of a lease and a sweep of expired keys
//! are all a [`Write`], so there is one commit path to get right.

use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::{Entry, Key, Step, Txn, Version};

/// The most bytes of values that the gets of one [`Write`] may read.
pub const MAX_GET_BYTES: usize = 16 << 20;

/// Checks, then ops: all or nothing, under one version. A plain put is the one-op case.
///
/// ```
/// use kv::{Condition, Key, Op, OpResult, Options, Store, Write};
///
/// # let directory = tempfile::tempdir()?;
/// # let mut store = Store::open(&directory, Options::default())?;
/// let sell = Write::new([
///     Op::Add { key: Key::new("sold")?, by: 1, min: 0, max: 100, ttl: None },
///     Op::Put { key: Key::new("orders/17")?, value: "one hat".into(), ttl: None },
/// ]);
/// let sell = sell.check(Key::new("closed")?, Condition::Absent);
///
/// let committed = store.commit(&[sell]).remove(0)?;
/// assert_eq!(committed.results, [OpResult::Added(1), OpResult::Created]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Write {
    pub(crate) checks: Vec<(Key, Condition)>,
    pub(crate) ops: Vec<Op>,
    pub(crate) idempotency: Option<Idempotency>,
    /// How long before the instant beside it the first attempt was sent.
    pub(crate) first_sent: Option<(Duration, Instant)>,
    /// How many sweeps' worth of expired keys it removes.
    pub(crate) sweeps: usize,
    pub(crate) only_recalls: bool,
    pub(crate) author: Option<Key>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Idempotency {
    pub(crate) id: [u8; 16],
    pub(crate) request: [u8; 16],
}

/// What must be true of a key. An expired key is absent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// It exists.
    Exists,
    /// It does not exist.
    Absent,
    /// It has this version.
    Version(Version),
    /// It has one of these versions.
    VersionIn(Vec<Version>),
    /// It is absent, or has none of these versions.
    VersionNotIn(Vec<Version>),
    /// It holds these bytes.
    Value(Bytes),
}

impl Condition {
    /// Whether it is true of a key with this entry, or with none.
    pub fn holds(&self, entry: Option<&Entry>) -> bool {
        let version_in = |list: &[Version]| entry.is_some_and(|it| list.contains(&it.version()));
        match self {
            Self::Exists => entry.is_some(),
            Self::Absent => entry.is_none(),
            Self::Version(version) => version_in(&[*version]),
            Self::VersionIn(versions) => version_in(versions),
            Self::VersionNotIn(versions) => !version_in(versions),
            Self::Value(value) => entry.is_some_and(|entry| entry.value() == value),
        }
    }
}

/// How long a key lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lifetime {
    /// Until it is deleted.
    Forever,
    /// For this long.
    For(Duration),
    /// As long as the lease with this id.
    Lease(Version),
}

impl Lifetime {
    pub(crate) fn of(ttl: Option<Duration>) -> Self {
        ttl.map_or(Self::Forever, Self::For)
    }
}

/// The limit on a job's attempts, and what an [`Op::Claim`] does with a job that has reached it.
///
/// The claim moves the job, and takes the next. It ends once it has moved 1,000.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeadLetters {
    /// How many claims may take one job.
    pub max_attempts: u32,
    /// What replaces the queue's prefix in the job's key. If that key exists, the new one is longer.
    pub prefix: String,
}

/// One step of a [`Write`]. It sees the steps before it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// Stores a value, which ends any lease's or claim's hold on the key.
    Put {
        /// Where.
        key: Key,
        /// What.
        value: Bytes,
        /// For how long; `None` clears any expiry.
        ttl: Option<Duration>,
    },
    /// Removes a key, if it exists.
    Delete(Key),
    /// Removes every key that starts with this text, up to 10,000 in one write.
    DeletePrefix(String),
    /// Reads a key, up to 16 MiB of values in one write.
    Get(Key),
    /// Adds to a value that is a decimal `i64`. An absent key is 0.
    Add {
        /// The counter.
        key: Key,
        /// What to add.
        by: i64,
        /// The lowest result to accept.
        min: i64,
        /// The highest result to accept.
        max: i64,
        /// The time to live, if this creates the key.
        ttl: Option<Duration>,
    },
    /// Gives an existing key a new version and deadline, and detaches it from its lease. It keeps
    /// its value and its claim.
    Touch {
        /// The key.
        key: Key,
        /// For how long; `None` clears any expiry.
        ttl: Option<Duration>,
    },
    /// Extends a log, if `seqno` is its head plus one, or 0 and the log has never had an entry.
    Append {
        /// The log.
        log: Key,
        /// The number to win.
        seqno: u64,
        /// The entry.
        value: Bytes,
    },
    /// Removes a log's oldest entries, but never its head.
    Truncate {
        /// The log.
        log: Key,
        /// The lowest number to keep.
        below: u64,
    },
    /// Extends a log, at whichever number is next.
    AppendNext {
        /// The log.
        log: Key,
        /// The entry.
        value: Bytes,
    },
    /// Removes a log's entries and closes its name, so that a stale writer cannot start it again.
    DeleteLog {
        /// The log.
        log: Key,
        /// Whether to free the name too.
        forget: bool,
    },
    /// Starts a lease: one deadline for many keys, which
    /// [`Reader::renew_lease`](crate::Reader::renew_lease) moves without a write. Its id is the
    /// write's version.
    GrantLease {
        /// How long it lives after its grant, each renewal, and each opening of the store.
        ttl: Duration,
        /// A name that is stored with it, for the caller to judge who may use it.
        owner: Option<Key>,
    },
    /// Starts a lease that also has an [alias](crate::Lease::alias), unless another goes by that.
    GrantLeaseAs {
        /// The client's own name for it. It is not 0.
        alias: i64,
        /// As for [`Op::GrantLease`].
        ttl: Duration,
        /// As for [`Op::GrantLease`].
        owner: Option<Key>,
    },
    /// Takes version 1 if the store has taken none, and otherwise does nothing. It is for clients to
    /// whom version 0 means something else.
    SpendFirstVersion,
    /// A transaction with branches. A write that has one cannot be [idempotent](Write::idempotent).
    Txn(Txn),
    /// Ends the lease with this id, and removes its keys.
    RevokeLease(Version),
    /// Ends a lease and removes its keys, unless it has more of them than the caller expects.
    RevokeLeaseUpTo {
        /// The lease's id.
        lease: Version,
        /// The most keys to remove.
        max_keys: u64,
    },
    /// Stores a value that lives as long as a lease, which holds up to 10,000.
    PutLeased {
        /// Where.
        key: Key,
        /// What.
        value: Bytes,
        /// The lease's id.
        lease: Version,
    },
    /// Stores a value under a new key, named by the write's version and the op's index, so that keys
    /// sort in order of arrival. It never overwrites.
    Push {
        /// What the key starts with.
        prefix: String,
        /// The value.
        value: Bytes,
        /// For how long.
        lifetime: Lifetime,
        /// For how long claims pass it over.
        delay: Duration,
    },
    /// Takes the first keys under a prefix that have no running claim, up to 4 MiB of values, and
    /// gives each a new version and one more attempt.
    Claim {
        /// The queue.
        prefix: String,
        /// The most keys to take; from 1 to 1,000.
        limit: usize,
        /// For how long other claims pass them over.
        hold: Duration,
        /// Where jobs go that have been tried too often.
        dead_letters: Option<DeadLetters>,
    },
    /// Gives an existing key a new version and a new end of its claim, and keeps its attempts.
    ExtendClaim {
        /// The key.
        key: Key,
        /// For how long from now. Zero gives the key back.
        hold: Duration,
    },
}

impl Op {
    /// The one key that it is about, if there is one.
    pub(crate) fn key(&self) -> Option<&Key> {
        match self {
            Self::Put { key, .. } | Self::Add { key, .. } | Self::Touch { key, .. } => Some(key),
            Self::PutLeased { key, .. } | Self::ExtendClaim { key, .. } => Some(key),
            Self::Delete(key) | Self::Get(key) => Some(key),
            Self::Txn(txn) => match txn.success.first() {
                Some(Step::Put { key, .. }) => Some(key),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether it needs the keys of the batch in order.
    pub(crate) fn walks_keys(&self) -> bool {
        match self {
            Self::Txn(txn) => !txn.has_only_single_keys(),
            _ => matches!(self, Self::DeletePrefix(_) | Self::Push { .. } | Self::Claim { .. }),
        }
    }

    /// Whether it only reads keys that it names.
    pub(crate) fn is_query(&self) -> bool {
        match self {
            Self::Txn(txn) => txn.is_read_only() && txn.has_only_single_keys(),
            _ => matches!(self, Self::Get(_)),
        }
    }
}

impl Write {
    /// A write of these ops.
    pub fn new(ops: impl Into<Vec<Op>>) -> Self {
        Self { ops: ops.into(), ..Self::default() }
    }

    /// Stores `value` under `key`, with no expiry.
    pub fn put(key: Key, value: impl Into<Bytes>) -> Self {
        Self::new([Op::Put { key, value: value.into(), ttl: None }])
    }

    /// Removes `key`, if it exists.
    pub fn delete(key: Key) -> Self {
        Self::new([Op::Delete(key)])
    }

    /// Removes about 1,000 expired keys, which frees their memory and tells their watchers, and ends
    /// expired leases, each with all of its keys. Its one result says how many keys.
    pub fn sweep() -> Self {
        Self { sweeps: 1, ..Self::default() }
    }

    /// Changes nothing. Made [idempotent](Write::idempotent), it gets the remembered answer of an
    /// earlier write if there is one, and is not remembered itself.
    pub fn recall() -> Self {
        Self { only_recalls: true, ..Self::default() }
    }

    /// Its checks.
    pub fn checks(&self) -> &[(Key, Condition)] {
        &self.checks
    }

    /// Its ops.
    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    /// Adds a check. All checks are judged before the first op runs.
    #[must_use]
    pub fn check(mut self, key: Key, condition: Condition) -> Self {
        self.checks.push((key, condition));
        self
    }

    /// Makes the write safe to repeat. If it succeeds, its answer is stored with it, and for 24
    /// hours a write with the same `id` gets that answer and changes nothing. `request` is a hash
    /// of what was asked: the same `id` with another `request` is refused.
    #[must_use]
    pub fn idempotent(mut self, id: [u8; 16], request: [u8; 16]) -> Self {
        self.idempotency = Some(Idempotency { id, request });
        self
    }

    /// Says that this idempotent write is a retry, whose first attempt was sent `ago`. If the store
    /// may have forgotten an answer from then, it fails with
    /// [`WriteError::Forgotten`](crate::WriteError::Forgotten) and does not risk running twice.
    #[must_use]
    pub fn first_sent(mut self, ago: Duration) -> Self {
        self.first_sent = Some((ago, Instant::now()));
        self
    }

    /// Names who made the write, for its [`Event`](crate::Event) and its entries.
    #[must_use]
    pub fn by(mut self, author: Key) -> Self {
        self.author = Some(author);
        self
    }

    /// Whether it does nothing but claim keys and extend claims.
    pub(crate) fn only_claims(&self) -> bool {
        let claims = |op: &Op| matches!(op, Op::Claim { .. } | Op::ExtendClaim { .. });
        !self.ops.is_empty() && self.ops.iter().all(claims)
    }

    /// The size of the values that it brings.
    pub(crate) fn value_bytes(&self) -> u64 {
        let bytes = |op: &Op| match op {
            Op::Put { value, .. }
            | Op::PutLeased { value, .. }
            | Op::Push { value, .. }
            | Op::Append { value, .. }
            | Op::AppendNext { value, .. } => value.len() as u64,
            Op::Txn(txn) => txn.value_bytes(),
            _ => 0,
        };
        self.ops.iter().map(bytes).sum()
    }

    /// Whether it only checks and reads keys that it names, so that [`Reader::query`](crate::Reader::query) can
    /// answer it.
    pub fn is_read_only(&self) -> bool {
        self.sweeps == 0 && self.ops.iter().all(Op::is_query)
    }
}
