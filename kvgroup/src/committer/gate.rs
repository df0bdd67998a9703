//! When the committer starts its next batch, without a timer.
//!
//! A sync costs processor time as well as the disk's, so a committer that starts on the first write
//! of a burst makes many small batches. And on a slow disk, clients that write again at once fall
//! into two groups that take turns, each coming back just too late for the other's sync.
//!
//! So the gate holds the committer back until the writers that it has just answered have returned,
//! or until the network has gone quiet: the answers are sent, and a poll of the sockets has brought
//! no new write. A lone writer is all that is expected, so it never waits. Two rules keep the wait
//! from costing more than it saves:
//!
//! - It waits for a few dozen writes at most, so that the network threads have work during the
//!   sync, unless the sync is slow enough to be worth waiting for all.
//! - If the writers do not return in time, as distant ones do not, it tries ever more rarely.
//!
//! Writes are counted in *units*: one for each, and more for a large body.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use tokio::task::yield_now;

const UNIT_BYTES: u64 = 1024;
/// Enough to make the processor's share of a sync small.
const ENOUGH_UNITS: u64 = 32;
/// Waiting for every writer pays if the sync took this long for each unit.
const SLOW_SYNC_MICROS_PER_UNIT: u64 = 40;
/// A write that one poll finds may be queued only after the watching task has run again.
const QUIET_POLLS: u32 = 2;
const MAX_BACKOFF_BATCHES: u32 = 64;

pub(super) struct Gate {
    state: Mutex<State>,
    opened: Condvar,
    /// Starts [`Gate::watch_forever`] on another look.
    watch: Notify,
    max_batch: u64,
}

#[derive(Default)]
struct State {
    /// Totals since the start. Their difference is the units that are waiting.
    arrived_units: u64,
    taken_units: u64,
    /// The gate opens once this many units are waiting, even if the network is still busy.
    expected_units: u64,
    /// Set while the gate holds writes back for others. The wait has paid if the batch reaches this.
    worthwhile_units: Option<u64>,
    /// After a wait that did not pay, this many batches start without one. The next field counts down.
    backoff_batches: u32,
    batches_to_skip: u32,
    network: Network,
    is_closing: bool,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Network {
    /// The last batch's answers have not been handed to their connections.
    Answering,
    /// The answers are handed over, and no write has had to wait since.
    #[default]
    Unwatched,
    Watched,
    Quiet,
}

pub(super) fn units(body_bytes: u64) -> u64 {
    1 + body_bytes / UNIT_BYTES
}

impl State {
    fn waiting_units(&self) -> u64 {
        self.arrived_units.saturating_sub(self.taken_units)
    }

    fn is_open(&self) -> bool {
        let needed = if self.network == Network::Quiet { 1 } else { self.expected_units.max(1) };
        self.is_closing || self.waiting_units() >= needed
    }
}

impl Gate {
    pub(super) fn new(max_batch: usize) -> Self {
        let (state, opened, watch) = Default::default();
        Self { state, opened, watch, max_batch: max_batch as u64 }
    }

    /// Blocks the committer until a batch should start, or the server is stopping.
    pub(super) fn wait(&self) {
        self.opened.wait_while(&mut self.state.lock(), |state| !state.is_open());
    }

    pub(super) fn note_arrived(&self, units: u64) {
        self.update(|state| state.arrived_units += units);
    }

    pub(super) fn note_taken(&self, units: u64) {
        let state = &mut *self.state.lock();
        if let Some(worthwhile_units) = state.worthwhile_units.take() {
            let longer = (2 * state.backoff_batches).clamp(1, MAX_BACKOFF_BATCHES);
            state.backoff_batches = if units >= worthwhile_units { 0 } else { longer };
            state.batches_to_skip = state.backoff_batches;
        }
        state.taken_units += units;
        // Nobody waits at the gate during a commit, so the network need not be watched.
        state.expected_units = 0;
    }

    /// Notes that a batch of this many units is about to be answered.
    pub(super) fn note_committed(&self, units: u64, sync_time: Duration) {
        let state = &mut *self.state.lock();
        let (waiting, all) = (state.waiting_units(), state.waiting_units() + units);
        let is_slow_disk = sync_time >= Duration::from_micros(all * SLOW_SYNC_MICROS_PER_UNIT);
        let expected = if is_slow_disk { all } else { all.min(ENOUGH_UNITS) }.min(self.max_batch);
        (state.expected_units, state.network) = (expected, Network::Answering);
        if !(1..expected).contains(&waiting) {
            return;
        }
        if state.batches_to_skip > 0 {
            state.batches_to_skip -= 1;
            state.expected_units = 1;
        } else {
            state.worthwhile_units = Some((waiting + expected).div_ceil(2));
        }
    }

    pub(super) fn note_answered(&self) {
        self.update(|state| state.network = Network::Unwatched);
    }

    pub(super) fn close(&self) {
        self.update(|state| state.is_closing = true);
    }

    /// Runs on a network thread, and finds out when the network is quiet. Each yield lets the other
    /// runnable tasks run and the sockets be polled once. Only writes make it yield again, so reads
    /// do not prolong the wait.
    pub(super) async fn watch_forever(&self) {
        loop {
            self.watch.notified().await;
            let (mut seen_units, mut quiet_polls) = (self.state.lock().arrived_units, 0);
            while quiet_polls < QUIET_POLLS {
                yield_now().await;
                let state = self.state.lock();
                if state.network != Network::Watched || state.expected_units == 0 || state.is_open()
                {
                    break;
                }
                quiet_polls = if state.arrived_units == seen_units { quiet_polls + 1 } else { 0 };
                seen_units = state.arrived_units;
            }
            self.update(|state| {
                if state.network == Network::Watched {
                    state.network = Network::Quiet;
                }
            });
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.is_open() {
            drop(state);
            self.opened.notify_one();
        } else if state.network == Network::Unwatched && state.waiting_units() > 0 {
            state.network = Network::Watched;
            drop(state);
            self.watch.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAST: Duration = Duration::from_micros(200);
    const SLOW: Duration = Duration::from_millis(5);

    fn is_open(gate: &Gate) -> bool {
        gate.state.lock().is_open()
    }

    /// Commits all that is waiting, while `meanwhile` more writes arrive.
    fn commit(gate: &Gate, meanwhile: u64, sync_time: Duration) {
        let units = gate.state.lock().waiting_units();
        gate.note_taken(units);
        gate.note_arrived(meanwhile);
        gate.note_committed(units, sync_time);
        gate.note_answered();
    }

    /// How many more writes it takes to open the gate, if the network never goes quiet.
    fn writes_to_open(gate: &Gate) -> usize {
        (0..).take_while(|_| !is_open(gate)).map(|_| gate.note_arrived(1)).count()
    }

    #[test]
    fn a_lone_writer_never_waits() {
        let gate = Gate::new(4096);
        for sync_time in [SLOW, FAST, SLOW] {
            assert_eq!(writes_to_open(&gate), 1);
            commit(&gate, 0, sync_time);
        }
    }

    #[test]
    fn it_waits_for_all_writers_only_if_the_sync_is_slow_for_their_number() {
        for (answered, max_batch, sync_time, expected) in
            [(40, 4096, SLOW, 40), (40, 4096, FAST, 22), (400, 4096, SLOW, 22), (40, 16, SLOW, 6)]
        {
            let gate = Gate::new(max_batch);
            gate.note_arrived(answered);
            commit(&gate, 10, sync_time);
            assert_eq!(writes_to_open(&gate), expected);
        }
    }

    #[test]
    fn waits_that_do_not_pay_become_rare_and_one_that_does_ends_that() {
        let gate = Gate::new(4096);
        gate.note_arrived(4);
        let batches_before_a_wait = || {
            let commits = std::iter::repeat_with(|| commit(&gate, 4, SLOW));
            commits.take_while(|()| is_open(&gate)).count()
        };
        assert_eq!([(); 9].map(|()| batches_before_a_wait()), [0, 1, 2, 4, 8, 16, 32, 64, 64]);
        gate.note_arrived(4);
        assert_eq!(batches_before_a_wait(), 0);
    }

    #[tokio::test]
    async fn a_quiet_network_opens_it_for_whoever_is_there() {
        let gate = &*Box::leak(Box::new(Gate::new(4096)));
        tokio::spawn(gate.watch_forever());
        gate.note_arrived(8);
        commit(gate, 1, SLOW);
        assert!(!is_open(gate));
        for _ in 0..2 * QUIET_POLLS + 2 {
            yield_now().await;
        }
        assert!(is_open(gate));
    }
}
