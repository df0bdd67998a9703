//! A durable key-value store: an append-only log on disk, and a sorted map in memory.
//!
//! [`Store::commit`] takes a batch of [`Write`]s, stores them all with one sync, and answers each
//! as if they had run one after another. A [`Reader`] sees only what is durable, and never waits
//! for the disk.
//!
//! ```
//! use kv::{Condition, Key, Options, Store, Write, WriteError};
//!
//! # let directory = tempfile::tempdir()?;
//! let mut store = Store::open(&directory, Options::default())?;
//! let leader = Key::new("leader")?;
//! let claim = |name| Write::put(leader.clone(), name).check(leader.clone(), Condition::Absent);
//!
//! let results = store.commit(&[claim("ada"), claim("bob")]);
//! assert!(results[0].is_ok());
//! assert!(matches!(results[1], Err(WriteError::ConditionFailed { .. })));
//! assert_eq!(store.reader().get(&leader).unwrap().value(), b"ada");
//! store.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The store runs no thread of its own. A program that runs for long gives one to [`Housekeeper::run`],
//! which compacts the log, and commits [`Write::sweep`] when [`Reader::next_expiry`] says so.

// What callers hand in and get back.
mod entry;
mod error;
mod interval;
mod key;
mod options;
mod outcome;
mod range;
mod txn;
mod version;
mod write;

// The commit path: `store` runs `decide`, appends to the `wal`, and applies the result to `state`.
mod decide;
mod state;
mod store;
mod wal;

// The read path.
mod past;
mod read;

// What the committer, readers and the housekeeper share.
mod allocation;
mod clock;
mod health;
mod mailbox;
mod shared;
mod space;
mod subscribers;

// Files: access, bytes, and the work on them that is not a commit.
mod backup;
mod disk;
mod format;
mod housekeeper;
mod offline;
mod recovery;
#[doc(hidden)]
pub mod shipping;
mod snapshot;

// What the server and its tools share. A plain build has neither.
#[cfg(feature = "archive")]
pub mod archive;
#[cfg(feature = "wire")]
pub mod wire;

// A simulated disk and a model of the store, and the tests that need them.
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

/// The version of the format on disk that this release writes. It reads all up to this one.
const FORMAT: u32 = 3;

pub use backup::Backup;
pub use bytes::Bytes;
pub use clock::ClockSteps;
pub use entry::Entry;
pub use error::{Damage, Error, Fault};
pub use health::Health;
pub use housekeeper::Housekeeper;
pub use interval::Interval;
pub use key::{InvalidKey, Key};
pub use offline::{
    Repair, Repaired, check, restore, restore_stream, verify_backup, verify_backup_stream,
};
pub use options::Options;
pub use outcome::{Committed, OpFailure, OpResult, WriteError};
pub use range::{Field, Range, Ranged};
pub use read::{
    Change, Event, History, HistoryPage, Lease, List, LogInfo, LogPage, Page, PrefixUsage,
    ReadError, Reader, Scan, Stats, Subscription, Totals, Usage, UsageWalk, Watcher,
};
pub use recovery::Summary;
pub use store::Store;
pub use subscribers::Topic;
pub use txn::{Attach, Compare, Operand, Relation, Step, StepResult, Txn, TxnResult};
pub use version::{LeaseId, Version};
pub use write::{Condition, DeadLetters, Lifetime, MAX_GET_BYTES, Op, Write};

/// Runs the manual's Rust recipe.
#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
struct Recipes;
