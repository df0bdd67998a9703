//! Admission: which writes may wait for the committer, and who is waiting for their answers.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use kv::{Committed, Write, WriteError};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::budget::Charge;
use crate::refusal::Refusal;
use crate::wire::Outcome;

const MAX_WAIT: Duration = Duration::from_secs(2);
/// Once a limit has been hit, only this many batches may wait until the queue has run empty. A
/// full queue would store no more than a short one, and would outlast the overload.
const SHORT_QUEUE_BATCHES: usize = 8;

/// One write that is waiting for the committer.
#[derive(Debug)]
pub struct Job {
    pub(super) number: u64,
    pub(super) write: Write,
    size_bytes: u64,
    arrived_at: Instant,
}

impl Job {
    /// The size of the request's body.
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// When it joined the queue.
    pub fn arrived_at(&self) -> Instant {
        self.arrived_at
    }
}

/// The client of a job. It stays here and not in the channel, so that a shutdown can answer it
/// even while the committer is stuck in a sync.
pub(super) struct Waiter {
    number: u64,
    pub(super) since: Instant,
    /// How many were waiting when it came.
    ahead: usize,
    reply: oneshot::Sender<Reply>,
    body: Option<Charge>,
}

/// The store's answer, or what a shutdown made of the write.
type Reply = Result<Result<Committed, WriteError>, Outcome>;

impl Waiter {
    pub(super) fn answer(self, result: Result<Committed, WriteError>) {
        // First, or the client's next request could be refused for the room that this one held.
        drop(self.body);
        let _ = self.reply.send(Ok(result));
    }
}

pub(crate) struct Queue {
    line: Mutex<Line>,
    max_depth: usize,
    short_depth: usize,
}

struct Line {
    /// `None` once the server is stopping, which ends the committer when it has caught up.
    channel: Option<SyncSender<Job>>,
    /// The clients of the jobs that the engine has not taken, in the channel's order.
    waiting: VecDeque<Waiter>,
    /// The clients of the batch that is being committed.
    committing: Vec<Waiter>,
    next_number: u64,
    shedding: bool,
}

impl Queue {
    pub(crate) fn new(max_depth: usize, batch: usize) -> (Self, Receiver<Job>) {
        // One more place is the sweeper's.
        let (sender, receiver) = mpsc::sync_channel(max_depth + 1);
        let (waiting, committing) = Default::default();
        let line =
            Line { channel: Some(sender), waiting, committing, next_number: 0, shedding: false };
        let short_depth = batch.saturating_mul(SHORT_QUEUE_BATCHES).min(max_depth);
        (Self { line: Mutex::new(line), max_depth, short_depth }, receiver)
    }

    pub(crate) fn depth(&self) -> usize {
        self.line.lock().waiting.len()
    }

    /// Queues a client's write, unless too many are waiting, and waits for its answer. `body` is
    /// the memory that it holds until then.
    pub(crate) async fn submit(
        &self,
        write: Write,
        size_bytes: u64,
        body: Option<Charge>,
    ) -> Result<Result<Committed, WriteError>, Refusal> {
        let answer = {
            let (now, mut line) = (Instant::now(), self.line.lock());
            let limit = if line.shedding { self.short_depth } else { self.max_depth };
            let late = line.waiting.front().is_some_and(|oldest| {
                expected_wait(
                    now - oldest.since,
                    oldest.ahead,
                    line.waiting.len(),
                    self.short_depth,
                ) >= MAX_WAIT
            });
            if line.channel.is_some() && (late || line.waiting.len() >= limit) {
                line.shedding = true;
                return Err(Refusal::overloaded("writes are arriving faster than they are stored"));
            }
            line.push(write, size_bytes, body, now)
        };
        answer.await.unwrap_or(Err(Outcome::Unknown)).map_err(Refusal::stopping)
    }

    /// Queues the sweeper's one write, which no overload may keep out.
    pub(super) async fn submit_sweep(&self) -> Option<Committed> {
        let answer = self.line.lock().push(Write::sweep(), 0, None, Instant::now());
        answer.await.ok()?.ok()?.ok()
    }

    /// Takes the clients of `jobs`, which are the oldest in line, and moves the writes of those
    /// who are still there to `writes`. Returns when the oldest of them arrived.
    pub(super) fn start_batch(
        &self,
        jobs: &mut Vec<Job>,
        writes: &mut Vec<Write>,
    ) -> Option<Instant> {
        let mut line = self.line.lock();
        for job in jobs.drain(..) {
            // The line is empty if a shutdown has already answered them all.
            let Some(waiter) = line.waiting.pop_front() else { break };
            assert_eq!(waiter.number, job.number, "a committer passes on every job, in order");
            if !waiter.reply.is_closed() {
                writes.push(job.write);
                line.committing.push(waiter);
            }
        }
        line.shedding &= !line.waiting.is_empty();
        line.committing.first().map(|waiter| waiter.since)
    }

    /// The clients of the batch, in order; none if a shutdown has already answered them.
    pub(super) fn end_batch(&self) -> Vec<Waiter> {
        let committing = &mut self.line.lock().committing;
        std::mem::replace(committing, Vec::with_capacity(committing.len()))
    }

    /// Admits no more writes.
    pub(crate) fn close(&self) {
        self.line.lock().channel = None;
    }

    /// Answers every write that a closed queue has no more time for.
    pub(crate) fn give_up(&self) {
        let Line { waiting, committing, .. } = &mut *self.line.lock();
        let waiting = waiting.drain(..).map(|waiter| (waiter, Outcome::NotApplied));
        for (waiter, outcome) in
            waiting.chain(committing.drain(..).map(|it| (it, Outcome::Unknown)))
        {
            let _ = waiter.reply.send(Err(outcome));
        }
    }
}

/// How long a write would wait behind `depth` others, given that the oldest of them has `waited`
/// for the `ahead` before it. A short queue goes in a few batches, and says nothing of the pace.
fn expected_wait(waited: Duration, ahead: usize, depth: usize, short_depth: usize) -> Duration {
    if ahead < short_depth {
        waited
    } else {
        waited.mul_f64((depth as f64 / ahead as f64).max(1.0))
    }
}

impl Line {
    fn push(
        &mut self,
        write: Write,
        size_bytes: u64,
        body: Option<Charge>,
        since: Instant,
    ) -> oneshot::Receiver<Reply> {
        let (reply, answer) = oneshot::channel();
        let number = self.next_number;
        let job = Job { number, write, size_bytes, arrived_at: since };
        if self.channel.as_ref().is_some_and(|channel| channel.try_send(job).is_ok()) {
            self.next_number += 1;
            let ahead = self.waiting.len();
            self.waiting.push_back(Waiter { number, since, ahead, reply, body });
        } else {
            let _ = reply.send(Err(Outcome::NotApplied));
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_queue_is_judged_by_the_wait_of_its_newest_write() {
        let second = Duration::from_secs(1);
        assert_eq!(expected_wait(second, 100, 300, 64), 3 * second);
        assert_eq!(expected_wait(second, 100, 50, 64), second);
        assert_eq!(expected_wait(second, 0, 4000, 64), second);
    }
}
