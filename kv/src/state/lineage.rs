//! Which frames a store has been through, as the last mark of each of its runs.
//!
//! A run is one opening of one directory, and writes one line of frames. So a store that has a run's
//! frame has all that came before it, and two directories that have gone separate ways are told apart
//! even after their logs have been compacted away.

use std::collections::VecDeque;

use crate::format::Mark;

/// Older runs are forgotten. One that wrote nothing is not counted.
const MAX_RUNS: usize = 1000;

/// Empty if the store has no identity.
#[derive(Default)]
pub(crate) struct Lineage(VecDeque<Mark>);

impl Lineage {
    pub(crate) fn last(&self) -> Option<Mark> {
        self.0.back().copied()
    }

    /// Oldest first.
    pub(crate) fn marks(&self) -> impl Iterator<Item = Mark> {
        self.0.iter().copied()
    }

    pub(crate) fn has_passed(&self, run: u64, serial: u64) -> bool {
        self.marks().any(|last| last.run == run && last.serial >= serial)
    }

    pub(crate) fn note(&mut self, mark: Mark) {
        match self.0.back_mut() {
            // The snapshot that is being replayed over has it already.
            Some(last) if mark.serial <= last.serial => {}
            Some(last) if mark.run == last.run => *last = mark,
            _ => self.0.push_back(mark),
        }
        if self.0.len() > MAX_RUNS {
            self.0.pop_front();
        }
    }

    pub(super) fn snapshot_bytes(&self) -> u64 {
        (self.0.len() * Mark::BYTES) as u64
    }
}
