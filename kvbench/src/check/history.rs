//! What clients asked and what they were told.
//!
//! Every request stays inside one *group*: three keys and a log, or a lock, or a queue.
//! Linearizability holds for the whole if it holds for each group, so they are checked one by one.

use std::time::Duration;

use serde::Serialize;

use super::deadline::Span;

/// The shortest that the server grants.
pub(super) const LEASE_TTL: Duration = Duration::from_secs(1);
pub(super) const KEYS_PER_GROUP: usize = 3;

/// Values are decimal numbers, so that `add` works on any of them.
pub(super) type Value = i64;

#[derive(Debug, Clone, Serialize)]
pub(super) struct Event {
    pub(super) client: u32,
    pub(super) group: u64,
    #[serde(flatten)]
    pub(super) span: Span,
    pub(super) request: Request,
    pub(super) answer: Answer,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Get { key: usize },
    Put { key: usize, value: Value, only_if: Option<Condition> },
    Delete { key: usize, if_version: Option<u64> },
    Txn { checks: Vec<(usize, Condition)>, steps: Vec<Step> },
    Head,
    Scan,
    Append { seqno: u64, value: Value },
    Truncate { below: u64 },
    Lock(LockRequest),
    Queue(QueueRequest),
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LockRequest {
    Grant,
    Renew { lease: u64 },
    Revoke { lease: u64 },
    Acquire { lease: u64, wait: bool },
    Release { version: u64 },
    Holder,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum QueueRequest {
    Push { job: Value, delay_ms: u64 },
    Claim { hold_ms: u64, max_attempts: Option<u32> },
    Extend { job: Value, version: u64, hold_ms: u64 },
    Finish { job: Value, version: u64 },
    List,
    ListDead,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Condition {
    Absent,
    Version(u64),
}

/// An op of a transaction.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Get { key: usize },
    Put { key: usize, value: Value },
    Delete { key: usize },
    DeleteAll,
    Increment { key: usize },
    Append { seqno: u64, value: Value },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    /// None came: the write may or may not have happened.
    Unknown,
    /// There is no such key or log, or no job to claim.
    Absent,
    Found {
        value: Value,
        version: u64,
    },
    Stored {
        version: u64,
    },
    Deleted(u64),
    ConditionFailed {
        version: Option<u64>,
    },
    Committed {
        version: u64,
        results: Vec<StepResult>,
    },
    CheckFailed {
        check: usize,
    },
    Head {
        seqno: u64,
        value: Value,
    },
    Entries {
        first: u64,
        entries: Vec<(u64, Value)>,
    },
    Appended,
    /// An append that is not next, or a truncation past the head.
    Conflict {
        head: Option<u64>,
    },
    /// A renewal, a revocation, a release or the end of a job.
    Done,
    /// The lock is taken, or the version of a lock or a job is not the current one.
    Refused,
    NoLease,
    Held {
        lease: u64,
    },
    Claimed {
        job: Value,
        version: u64,
        attempts: u32,
        dead: u32,
    },
    /// A claim that took no job, but made this many dead letters.
    OnlyDead(u32),
    Jobs(Vec<Value>),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StepResult {
    Value(Option<Value>),
    Created(bool),
    Deleted(u64),
    Appended,
}

impl LockRequest {
    pub(super) fn lease(self) -> Option<u64> {
        match self {
            Self::Renew { lease } | Self::Revoke { lease } | Self::Acquire { lease, .. } => {
                Some(lease)
            }
            _ => None,
        }
    }
}

impl Request {
    /// The key that a request on a single key names.
    pub(super) fn key(&self) -> Option<usize> {
        match *self {
            Self::Get { key } | Self::Put { key, .. } | Self::Delete { key, .. } => Some(key),
            _ => None,
        }
    }
}
