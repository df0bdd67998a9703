//! Transactions and their answers.

mod answer;
mod parse;

use serde::{Deserialize, Serialize};

use super::{Delay, Name, Payload, Ttl, present};

pub use answer::{OpResult, TxnAnswer, UnknownResult};
pub use parse::InvalidTxn;

/// The most checks, and the most ops, in one transaction.
pub const MAX_TXN_ITEMS: usize = 1000;

/// The body of `POST /v1/txn`. [`Txn::parse`] reads one with errors that name the place.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Txn {
    /// What must hold for the ops to run.
    #[serde(deserialize_with = "parse::objects")]
    pub checks: Vec<Check>,
    /// What to do, in order.
    #[serde(deserialize_with = "parse::objects")]
    pub ops: Vec<Op>,
}

impl Txn {
    /// A transaction of these checks and ops.
    pub fn new(checks: impl Into<Vec<Check>>, ops: impl Into<Vec<Op>>) -> Self {
        Self { checks: checks.into(), ops: ops.into() }
    }
}

/// Declares a struct whose optional members may be left out but not be `null`: a `null` where a
/// script meant a limit must not pass for no limit.
macro_rules! request_object {
    ($(#[$about:meta])* $name:ident { $(#[$doc:meta])* $first:ident: $first_type:ty,
        $($(#[$docs:meta])* $member:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[cfg_attr(not(feature = "server"), non_exhaustive)]
        pub struct $name {
            $(#[$doc])*
            pub $first: $first_type,
            $(
                $(#[$docs])*
                #[serde(default, deserialize_with = "present")]
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $member: Option<$type>,
            )*
        }

        impl $name {
            fn bare($first: $first_type) -> Self {
                Self { $first, $($member: None,)* }
            }

            /// The names of the optional members that it has.
            pub fn members(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
                [$(self.$member.as_ref().map(|_| stringify!($member)),)*].into_iter().flatten()
            }
        }
    };
}

request_object! {
    /// A condition on one key, with exactly one of the members after the key.
    Check {
        /// The key, unless it needs `key_base64`.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        key: String,
        /// The key in base64.
        key_base64: String,
        /// The version that it must have.
        version: u64,
        /// Whether it must exist.
        exists: bool,
        /// The text that it must hold.
        value: String,
        /// The bytes that it must hold.
        value_base64: String,
    }
}

impl Check {
    fn on_key(key: impl Into<Name>) -> Self {
        let (key, key_base64) = key.into().into_members();
        Self { key_base64, ..Self::bare(key) }
    }

    /// The key has this version.
    pub fn version(key: impl Into<Name>, version: u64) -> Self {
        Self { version: Some(version), ..Self::on_key(key) }
    }

    /// The key exists, or does not.
    pub fn exists(key: impl Into<Name>, exists: bool) -> Self {
        Self { exists: Some(exists), ..Self::on_key(key) }
    }

    /// The key holds this value.
    pub fn value(key: impl Into<Name>, value: impl AsRef<[u8]>) -> Self {
        let (value, value_base64) = Payload::members(value.as_ref());
        Self { value, value_base64, ..Self::on_key(key) }
    }
}

/// What an op does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub enum OpKind {
    /// Stores a value.
    Put,
    /// Removes a key.
    Delete,
    /// Removes every key under a prefix.
    DeletePrefix,
    /// Reads a key.
    Get,
    /// Adds to a decimal counter.
    Add,
    /// Changes a key's deadline.
    Touch,
    /// Extends a log.
    Append,
    /// Stores a value under a new key that sorts after those pushed before.
    Push,
}

request_object! {
    /// One step of a transaction. Which members it takes depends on `op`.
    Op {
        /// What it does.
        op: OpKind,
        /// The key that it works on.
        key: String,
        /// The same in base64, for a key that no path can name.
        key_base64: String,
        /// The prefix of `delete_prefix` and `push`.
        prefix: String,
        /// The log of `append`.
        log: String,
        /// The number that `append` must win.
        seqno: u64,
        /// The text to store.
        value: String,
        /// The bytes to store.
        value_base64: String,
        /// The time to live; `Some(None)` is `null`, for no expiry.
        ttl: Option<Ttl>,
        /// What `add` adds.
        by: i64,
        /// The lowest result that `add` accepts.
        min: i64,
        /// The highest result that `add` accepts.
        max: i64,
        /// The lease that the key of a `put` or a `push` ends with.
        lease: u64,
        /// For how long claims pass over the key of a `push`.
        delay: Delay,
    }
}

impl Op {
    fn on_key(op: OpKind, key: impl Into<Name>) -> Self {
        let (key, key_base64) = key.into().into_members();
        Self { key: key_base64.is_none().then_some(key), key_base64, ..Self::bare(op) }
    }

    fn with_value(self, value: &[u8]) -> Self {
        let (value, value_base64) = Payload::members(value);
        Self { value, value_base64, ..self }
    }

    /// Stores `value` under `key`.
    pub fn put(key: impl Into<Name>, value: impl AsRef<[u8]>) -> Self {
        Self::on_key(OpKind::Put, key).with_value(value.as_ref())
    }

    /// Removes `key`.
    pub fn delete(key: impl Into<Name>) -> Self {
        Self::on_key(OpKind::Delete, key)
    }

    /// Removes every key that starts with `prefix`.
    pub fn delete_prefix(prefix: impl Into<String>) -> Self {
        Self { prefix: Some(prefix.into()), ..Self::bare(OpKind::DeletePrefix) }
    }

    /// Reads `key`.
    pub fn get(key: impl Into<Name>) -> Self {
        Self::on_key(OpKind::Get, key)
    }

    /// Adds `by` to the counter in `key`.
    pub fn add(key: impl Into<Name>, by: i64) -> Self {
        Self { by: Some(by), ..Self::on_key(OpKind::Add, key) }
    }

    /// Gives `key` a new time to live, or none.
    pub fn touch(key: impl Into<Name>, ttl: Option<Ttl>) -> Self {
        Self { ttl: Some(ttl), ..Self::on_key(OpKind::Touch, key) }
    }

    /// Stores `value` as entry `seqno` of `log`, if that is its next number.
    pub fn append(log: impl Into<String>, seqno: u64, value: impl AsRef<[u8]>) -> Self {
        Self { log: Some(log.into()), seqno: Some(seqno), ..Self::bare(OpKind::Append) }
            .with_value(value.as_ref())
    }

    /// Stores `value` under a new key that starts with `prefix`.
    pub fn push(prefix: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        Self { prefix: Some(prefix.into()), ..Self::bare(OpKind::Push) }.with_value(value.as_ref())
    }

    /// Makes the key of a `put` or a `push` end with a lease.
    #[must_use]
    pub fn with_lease(self, lease: u64) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// Makes claims pass over the key of a `push` for this long.
    #[must_use]
    pub fn with_delay(self, delay: Delay) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// Sets the time to live of a `put`, a `push` or an `add`.
    #[must_use]
    pub fn with_ttl(self, ttl: Ttl) -> Self {
        Self { ttl: Some(Some(ttl)), ..self }
    }
}
