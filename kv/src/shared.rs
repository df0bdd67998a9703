//! What the store, its readers and its housekeeper have in common.
//!
//! Locks are taken in this order: `chores.work`, `retention`, `log`, `state`, and then any one of
//! the small ones inside the other fields.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::{Mutex, RwLock};

use crate::Options;
use crate::clock::Clock;
use crate::disk::Directory;
use crate::housekeeper::Chores;
use crate::log::{Log, Spares};
use crate::read::Subscribers;
use crate::state::State;

pub(crate) struct Shared {
    pub(crate) options: Options,
    pub(crate) directory: Directory,
    pub(crate) clock: Clock,
    /// Write-locked only to apply a durable batch, never across the disk. This kind of lock holds
    /// off new readers while a writer waits, so a loop of short reads cannot starve the committer.
    pub(crate) state: RwLock<State>,
    pub(crate) subscribers: Subscribers,
    /// Held from deciding a batch until it is applied, so its holder sees a state that matches.
    pub(crate) log: Mutex<Log>,
    pub(crate) spares: Arc<Spares>,
    /// Held to drop the files that a snapshot stands for, or to keep that from happening.
    pub(crate) retention: Mutex<()>,
    pub(crate) chores: Chores,
    pub(crate) gauges: Gauges,
}

/// What readers may ask about the log without waiting for it.
#[derive(Default)]
pub(crate) struct Gauges {
    pub(crate) writes: AtomicU64,
    pub(crate) syncs: AtomicU64,
    pub(crate) snapshots: AtomicU64,
    pub(crate) failed: AtomicBool,
    /// Whether the last write that stored a value, or tried to, was refused for lack of room.
    pub(crate) out_of_room: AtomicBool,
}
