//! The write queue: one channel to the committer, and admission control in front of it.
//!
//! A queue that grows without bound stores no more than a short one, and makes every write late.
//! So a write is refused (*shed*) when too many are waiting, or when it would wait too long.
//!
//! Jobs are numbered, and the queue counts how many it has sent and how many the engine has taken.
//! That is also how a shutdown answers writes while the committer is stuck in a sync: it stops the
//! engine from taking more, and each handler then tells its write's fate from its number.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use kv::{Committed, Write, WriteError};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::Charge;
use super::gate::{self, Gate};
use kv::wire::Outcome;

const MAX_WAIT: Duration = Duration::from_secs(2);
/// After the first refusal, only this many batches may wait until the queue has run empty. Otherwise
/// it would stay full, and every write slow, after the overload had ended.
const SHORT_QUEUE_BATCHES: usize = 8;

/// One write that is waiting for the committer.
#[derive(Debug)]
pub(crate) struct Job {
    pub(super) write: Write,
    pub(super) reply: Reply,
    number: u64,
    /// The size of the request's body.
    pub(super) size_bytes: u64,
    arrival: Arrival,
}

impl Job {
    /// When it joined the queue.
    pub(super) fn arrived_at(&self) -> Instant {
        self.arrival.at
    }
}

#[derive(Debug, Clone, Copy)]
struct Arrival {
    at: Instant,
    /// How many jobs were waiting then.
    ahead: usize,
}

/// The way back to a job's client.
#[derive(Debug)]
pub(super) struct Reply {
    sender: oneshot::Sender<Result<Committed, WriteError>>,
    body_charge: Option<Charge>,
}

impl Reply {
    pub(super) fn is_awaited(&self) -> bool {
        !self.sender.is_closed()
    }

    pub(super) fn send(self, result: Result<Committed, WriteError>) {
        // Release the memory before answering, or the client's next request could be refused for it.
        drop(self.body_charge);
        let _ = self.sender.send(result);
    }
}

/// Why a write has no answer from the store.
pub(crate) enum QueueError {
    Overloaded,
    Stopping(Outcome),
}

pub(crate) struct Queue {
    state: Mutex<State>,
    pub(super) gate: Gate,
    out_of_time: Notify,
    max_depth: usize,
    short_depth: usize,
}

struct State {
    /// `None` once the server is stopping, which ends the committer when it has caught up.
    channel: Option<Sender<Job>>,
    /// The jobs with numbers from `taken` up to `sent` are waiting.
    sent: u64,
    taken: u64,
    /// The oldest waiting job's arrival: exact if it found the queue empty, and else an estimate.
    oldest: Arrival,
    newest_at: Instant,
    shedding: bool,
    has_given_up: bool,
}

impl State {
    fn depth(&self) -> usize {
        (self.sent - self.taken) as usize
    }
}

impl Queue {
    pub(crate) fn new(max_depth: usize, batch: usize) -> (Self, Receiver<Job>) {
        let ((sender, receiver), now) = (mpsc::channel(), Instant::now());
        let state = Mutex::new(State {
            channel: Some(sender),
            sent: 0,
            taken: 0,
            oldest: Arrival { at: now, ahead: 0 },
            newest_at: now,
            shedding: false,
            has_given_up: false,
        });
        let short_depth = batch.saturating_mul(SHORT_QUEUE_BATCHES).min(max_depth);
        (
            Self {
                state,
                gate: Gate::new(batch),
                out_of_time: Notify::new(),
                max_depth,
                short_depth,
            },
            receiver,
        )
    }

    pub(crate) fn depth(&self) -> usize {
        self.state.lock().depth()
    }

    /// Queues a client's write, unless too many are waiting, and waits for its answer. `body_charge` is
    /// the memory that it holds until then.
    pub(crate) async fn submit(
        &self,
        write: Write,
        size_bytes: u64,
        body_charge: Option<Charge>,
    ) -> Result<Result<Committed, WriteError>, QueueError> {
        self.send_and_wait(write, size_bytes, body_charge, true).await
    }

    /// Queues a write that has waited for a lock or a job. It is never shed: the next waiter would be
    /// shed too, and a moment's overload would refuse them all.
    pub(crate) async fn submit_in_turn(
        &self,
        write: Write,
        size_bytes: u64,
    ) -> Result<Result<Committed, WriteError>, QueueError> {
        self.send_and_wait(write, size_bytes, None, false).await
    }

    /// Queues the sweeper's one write, which no overload may keep out.
    pub(super) async fn submit_sweep(&self) -> Option<Committed> {
        self.send_and_wait(Write::sweep(), 0, None, false).await.ok()?.ok()
    }

    async fn send_and_wait(
        &self,
        write: Write,
        size_bytes: u64,
        body_charge: Option<Charge>,
        may_shed: bool,
    ) -> Result<Result<Committed, WriteError>, QueueError> {
        // Made before the job is sent, so that it cannot miss the notification.
        let out_of_time = self.out_of_time.notified();
        let (sender, answer) = oneshot::channel();
        let number = {
            let mut state = self.state.lock();
            let (number, arrival) =
                (state.sent, Arrival { at: Instant::now(), ahead: state.depth() });
            if may_shed && state.channel.is_some() && self.is_overloaded(&state, arrival.at) {
                state.shedding = true;
                return Err(QueueError::Overloaded);
            }
            assert!(!may_shed || state.channel.is_none() || arrival.ahead < self.max_depth);
            let job =
                Job { write, reply: Reply { sender, body_charge }, number, size_bytes, arrival };
            if state.channel.as_ref().is_none_or(|channel| channel.send(job).is_err()) {
                return Err(QueueError::Stopping(Outcome::NotApplied));
            }
            if arrival.ahead == 0 {
                state.oldest = arrival;
            }
            (state.sent, state.newest_at) = (number + 1, arrival.at);
            number
        };
        self.gate.note_arrived(gate::units(size_bytes));
        tokio::select! {
            biased;
            answer = answer => if let Ok(result) = answer {
                return Ok(result);
            },
            () = out_of_time => {}
        }
        let was_taken = number < self.state.lock().taken;
        Err(QueueError::Stopping(if was_taken { Outcome::Unknown } else { Outcome::NotApplied }))
    }

    fn is_overloaded(&self, state: &State, now: Instant) -> bool {
        let (depth, Arrival { at, ahead }) = (state.depth(), state.oldest);
        let limit = if state.shedding { self.short_depth } else { self.max_depth };
        depth >= limit
            || (depth > 0 && expected_wait(now - at, ahead, depth, self.short_depth) >= MAX_WAIT)
    }

    /// Notes that the engine has taken every job up to `last`. Returns false if it must not commit
    /// them, because a shutdown has told their clients that they were not applied.
    pub(super) fn take_through(&self, last: &Job) -> bool {
        let mut state = self.state.lock();
        if state.has_given_up {
            return false;
        }
        assert!((state.taken..state.sent).contains(&last.number), "jobs are taken once, in order");
        state.taken = last.number + 1;
        match state.depth() as u32 {
            0 => state.shedding = false,
            // A channel cannot be peeked into, so assume that the rest came at an even pace.
            depth => {
                let Arrival { at, ahead } = last.arrival;
                state.oldest = Arrival { at: at + (state.newest_at - at) / depth, ahead };
            }
        }
        true
    }

    /// Admits no more writes.
    pub(crate) fn close(&self) {
        self.state.lock().channel = None;
        self.gate.close();
    }

    /// Answers every write that a closed queue has no more time for.
    pub(crate) fn give_up(&self) {
        let mut state = self.state.lock();
        assert!(state.channel.is_none(), "a write that came later would never be answered");
        state.has_given_up = true;
        drop(state);
        self.out_of_time.notify_waiters();
    }
}

/// Estimates how long a new write would wait behind `depth` others. The oldest job has `waited` behind
/// `ahead` jobs. That gives the queue's pace, unless `ahead` is too small to tell.
fn expected_wait(waited: Duration, ahead: usize, depth: usize, short_depth: usize) -> Duration {
    if ahead < short_depth {
        waited
    } else {
        waited.mul_f64((depth as f64 / ahead as f64).max(1.0))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_growing_queue_is_judged_by_the_wait_of_its_newest_write() {
        let second = Duration::from_secs(1);
        assert_eq!(expected_wait(second, 100, 300, 64), 3 * second);
        assert_eq!(expected_wait(second, 100, 50, 64), second);
        assert_eq!(expected_wait(second, 0, 4000, 64), second);
    }

    #[test]
    fn a_write_that_was_called_not_applied_is_never_committed() {
        let (queue, jobs) = Queue::new(8, 8);
        let mut clients = [(); 2].map(|()| Box::pin(queue.submit(Write::default(), 0, None)));
        assert!(clients.iter_mut().all(|client| client.now_or_never().is_none()));
        let (first, second) = (jobs.recv().unwrap(), jobs.recv().unwrap());
        assert!(queue.take_through(&first));
        queue.close();
        queue.give_up();
        assert!(!queue.take_through(&second));
        let outcomes = clients.map(|client| match client.now_or_never() {
            Some(Err(QueueError::Stopping(outcome))) => Some(outcome),
            _ => None,
        });
        assert_eq!(outcomes, [Some(Outcome::Unknown), Some(Outcome::NotApplied)]);
    }
}
