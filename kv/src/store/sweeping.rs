//! Sweeping along with the writes, so that expired keys never pile up or stand in a write's way.

use super::{Results, Store};
use crate::shared::Shared;
use crate::{Committed, OpFailure, OpResult, Write, WriteError};

/// A batch brings one more sweep for this many ops, and so removes twice the keys that it can make.
const OPS_PER_SWEEP: usize = 500;
/// How many sweeps share a frame when nothing else can go on.
const SWEEPS_TO_CATCH_UP: usize = 16;

impl Store {
    /// [`Store::commit`] for a server. It first sweeps expired keys, faster than `writes` can make them.
    /// A write that was refused while some were left is tried again once they are gone, so it may take
    /// effect after the writes behind it. `writes` is left as it was.
    pub fn commit_and_sweep(&mut self, writes: &mut Vec<Write>) -> Results {
        let shared = self.shared.clone();
        if shared.clock.is_ahead() {
            // Or more keys would expire during each sync.
            let _frozen = shared.clock.freeze();
            while self.sweep_much() {}
            follow_clock_back(&shared);
        }
        if !shared.state.read().keys.has_expired(shared.clock.now().time) {
            return self.commit(writes);
        }
        let ops: usize = writes.iter().map(|write| write.ops.len()).sum();
        let sweeps = 1 + ops / OPS_PER_SWEEP;
        writes.insert(0, Write { sweeps, ..Write::default() });
        let mut results = self.commit(writes);
        writes.remove(0);
        let mut has_more = self.reached_limit(&results.remove(0), sweeps);
        let sync_time = self.sync_time;
        while has_more && results.iter().any(may_be_due_to_expired_keys) {
            has_more = self.sweep_much();
            let (refused, results): (Vec<_>, Vec<_>) = (writes.iter().zip(&mut results))
                .filter(|(_, result)| may_be_due_to_expired_keys(result))
                .map(|(write, result)| (write.clone(), result))
                .unzip();
            results.into_iter().zip(self.commit(&refused)).for_each(|(old, new)| *old = new);
        }
        self.sync_time = sync_time.or(self.sync_time);
        results
    }

    /// Says whether there may be more to sweep.
    fn sweep_much(&mut self) -> bool {
        let results = self.commit(&[Write { sweeps: SWEEPS_TO_CATCH_UP, ..Write::default() }]);
        self.reached_limit(&results[0], SWEEPS_TO_CATCH_UP)
    }

    fn reached_limit(&self, swept: &Result<Committed, WriteError>, sweeps: usize) -> bool {
        let limit = (sweeps * self.shared.options.sizes.sweep_keys) as u64;
        let results = swept.as_ref().map(|committed| &committed.results[..]);
        matches!(results, Ok([OpResult::Deleted(count)]) if *count >= limit)
    }
}

fn may_be_due_to_expired_keys(result: &Result<Committed, WriteError>) -> bool {
    matches!(
        result,
        Err(WriteError::MemoryFull
            | WriteError::DiskFull
            | WriteError::OpFailed { failure: OpFailure::TooManyKeys, .. })
    )
}

/// After a step back of the wall clock, sets the store's back too, unless an expired key would return.
pub(super) fn follow_clock_back(shared: &Shared) {
    if shared.clock.is_ahead() {
        let mut state = shared.state.write();
        if !state.keys.has_expired(shared.clock.now().time) {
            state.keys.set_clock_back(shared.clock.set_back());
            drop(state);
            shared.subscribers.notify_sweeper();
        }
    }
}
