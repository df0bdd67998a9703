//! Errors, as RFC 9457 problem details.

use serde::{Deserialize, Serialize};

use super::present;

/// The body of every error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[error("{detail}")]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Problem {
    /// What went wrong, for programs.
    #[serde(rename = "type")]
    pub kind: ProblemKind,
    /// The same in words.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// The cause and the cure.
    pub detail: String,
    /// For 503, 507 and `retry-too-old`: whether the write may have been stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// For 412: the key's version, or null if it is absent.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub current_version: Option<Option<u64>>,
    /// For 409 on a log: its head, or null if it is empty.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub head: Option<Option<u64>>,
    /// For 410: the lowest valid `at` or `after`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_version: Option<u64>,
    /// In a transaction: the index of the check that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<usize>,
    /// In a transaction: the index of the op that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub op: Option<usize>,
}

/// What became of a write that the server could not acknowledge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It is certainly not stored.
    NotApplied,
    /// It may be there after a restart.
    #[serde(other)]
    Unknown,
}

macro_rules! problem_kinds {
    ($($kind:ident $status:literal $name:literal $title:literal)*) => {
        /// The `type` of a problem.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
        #[non_exhaustive]
        pub enum ProblemKind {
            $(#[doc = $title] #[serde(rename = $name)] $kind,)*
            /// A type that this release does not know.
            #[serde(other, rename = "about:blank")]
            Other,
        }

        impl ProblemKind {
            /// The HTTP status and the title that go with this kind.
            pub fn status_and_title(self) -> (u16, &'static str) {
                match self {
                    $(Self::$kind => ($status, $title),)*
                    Self::Other => (500, "Internal Server Error"),
                }
            }
        }
    };
}

problem_kinds! {
    InvalidKey          400 "/problems/invalid-key"           "Invalid key"
    InvalidHeader       400 "/problems/invalid-header"        "Invalid header"
    InvalidRequest      400 "/problems/invalid-request"       "Invalid request"
    Unauthorized        401 "/problems/unauthorized"          "No valid token"
    Forbidden           403 "/problems/forbidden"             "Forbidden"
    KeyNotFound         404 "/problems/key-not-found"         "Key not found"
    LogNotFound         404 "/problems/log-not-found"         "Log not found"
    NoSuchRoute         404 "/problems/no-such-route"         "No such route"
    MethodNotAllowed    405 "/problems/method-not-allowed"    "Method not allowed"
    ExpectationMismatch 409 "/problems/expectation-mismatch"  "Not the log's next number"
    TruncatePastHead    409 "/problems/truncate-past-head"    "Truncation past the head"
    OperationFailed     409 "/problems/operation-failed"      "Operation failed"
    HistoryGone         410 "/problems/history-gone"          "History gone"
    ConditionFailed     412 "/problems/condition-failed"      "Condition failed"
    TooLarge            413 "/problems/too-large"             "Too large"
    RangeNotSatisfiable 416 "/problems/range-not-satisfiable" "Range not satisfiable"
    IdempotencyMismatch 422 "/problems/idempotency-mismatch"  "Idempotency key reused"
    Overloaded          503 "/problems/overloaded"            "Overloaded"
    StoreUnavailable    503 "/problems/store-unavailable"     "Store unavailable"
    StoreFull           507 "/problems/store-full"            "Store full"
    UnsupportedEncoding 415 "/problems/unsupported-encoding"  "Unsupported encoding"
    RetryTooOld         409 "/problems/retry-too-old"         "Retry too old"
    LeaseNotFound       404 "/problems/lease-not-found"       "Lease not found"
    LogClosed           410 "/problems/log-closed"            "Log closed"
    LockNotHeld         409 "/problems/lock-not-held"         "Lock not held"
    LogDeleted          410 "/problems/log-deleted"           "Log deleted"
}
