//! Whether the store can take writes, judged by what writers were last told.
//!
//! A store with a little room left refuses large writes and takes small ones, so no threshold can
//! say when it is full. The last refusal is kept instead, until a write of its kind is accepted or
//! there is room for the one that was refused.

use std::sync::Arc;

use crate::space::{Effect, Need, Space};
use crate::{Error, WriteError};

/// With less room left than this, hardly any new key fits, whether or not one has been tried.
const MIN_FREE_BYTES: u64 = 1024;

/// Whether a store can take writes. Reads work in every case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// It can.
    Ok,
    /// The data has reached a third of the disk, or the log has no room to grow into. This ends
    /// when keys are deleted or the disk has more room.
    DiskFull,
    /// The memory budget is used up. This ends when keys are deleted.
    MemoryFull,
    /// A write or a sync of the log failed, or its file was deleted. This ends when the store is
    /// opened again.
    Failed,
    /// The log's next file cannot be made, for another reason than space. This ends with its cause.
    Unavailable,
}

/// The refusals that still stand.
#[derive(Default, Clone)]
pub(crate) struct Refusals {
    /// How much memory the last write that grew the store asked for, if it was refused.
    pub(crate) memory_bytes: u64,
    pub(crate) disk: Option<(Need, WriteError)>,
}

impl Refusals {
    pub(crate) fn note_accepted(&mut self, effect: Effect) {
        if effect == Effect::Growth {
            self.memory_bytes = 0;
        }
        // A write that fits in the present segment says nothing of whether the next can be made.
        self.disk.take_if(|(refused, refusal)| {
            matches!(refusal, WriteError::DiskFull)
                && effect >= refused.effect.max(Effect::Overwrite)
        });
    }

    /// Takes over what a batch made of a copy. Meanwhile, the housekeeper may have lifted a refusal.
    pub(crate) fn merge(&mut self, copy: Self) {
        self.memory_bytes = copy.memory_bytes;
        self.disk = self.disk.take().and(copy.disk);
    }

    /// The store's health, and the cause if that is not [`Health::Ok`].
    pub(crate) fn health(
        &self,
        failure: Option<&Arc<Error>>,
        space: &Space,
        free_memory_bytes: u64,
    ) -> (Health, Option<String>) {
        let (health, cause) = match (failure, &self.disk) {
            (Some(failure), _) => (Health::Failed, failure.to_string()),
            (_, Some((_, WriteError::Unavailable(cause)))) => {
                (Health::Unavailable, cause.to_string())
            }
            (_, Some((_, refusal))) => (Health::DiskFull, refusal.to_string()),
            _ if !space.admits_growth(MIN_FREE_BYTES) => {
                (Health::DiskFull, WriteError::DiskFull.to_string())
            }
            _ if free_memory_bytes < self.memory_bytes.max(MIN_FREE_BYTES) => {
                (Health::MemoryFull, WriteError::MemoryFull.to_string())
            }
            _ => return (Health::Ok, None),
        };
        (health, Some(cause))
    }
}
