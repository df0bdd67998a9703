//! The JSON that the server and its clients exchange, and the text formats inside it.
//!
//! This module is all that remains of the crate without its `server` feature.

mod duration;
mod keys;
mod logs;
mod payload;
mod problem;
mod status;
mod text;
mod txn;
mod watch;

#[cfg(feature = "server")]
pub(crate) use duration::MAX_TTL;
pub use duration::{InvalidDuration, Ttl, parse_duration};
pub use keys::{KeyInfo, KeyPage};
pub use logs::{Deleted, LogEntry, LogInfo, LogList, LogPage};
pub use payload::Payload;
pub use problem::{Outcome, Problem, ProblemKind};
pub use status::{Compacted, Health, Limits, Status};
pub use text::text_reader;
pub use txn::{Check, InvalidTxn, MAX_TXN_ITEMS, Op, OpKind, OpResult, Txn, TxnAnswer};
pub use watch::{Change, ChangeEvent, ChangeKind, Progress};

use serde::{Deserialize, Deserializer};

/// Tells a member that is `null` from one that is left out, which serde otherwise reads alike.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(json: D) -> Result<Option<T>, D::Error> {
    T::deserialize(json).map(Some)
}
