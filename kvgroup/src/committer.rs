//! Group commit. There is no timer: a batch is whatever arrived during the last sync, and a write
//! that arrives alone is stored at once.

use std::sync::mpsc::Receiver;
use std::time::Instant;

use kvd::{Engine, Job};

use crate::gather::Gather;

/// A batch takes no more writes once their bodies add up to this.
const MAX_BATCH_BYTES: u64 = 16 << 20;

pub(crate) struct Batch {
    jobs: Vec<Job>,
    bytes: u64,
    max_writes: usize,
}

impl Batch {
    pub(crate) fn len(&self) -> usize {
        self.jobs.len()
    }

    pub(crate) fn count_arrived_before(&self, time: Instant) -> usize {
        self.jobs.partition_point(|job| job.arrived_at() < time)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.jobs.len() >= self.max_writes || self.bytes >= MAX_BATCH_BYTES
    }

    /// Takes what is waiting, and waits for nothing.
    pub(crate) fn fill(&mut self, queue: &Receiver<Job>) {
        while !self.is_full()
            && let Ok(job) = queue.try_recv()
        {
            self.push(job);
        }
    }

    pub(crate) fn push(&mut self, job: Job) {
        self.bytes += job.size_bytes();
        self.jobs.push(job);
    }
}

/// Commits until the server closes the queue.
pub(crate) fn run(queue: &Receiver<Job>, engine: &mut Engine, max_writes: usize, gathers: bool) {
    let mut batch = Batch { jobs: Vec::new(), bytes: 0, max_writes };
    let mut gather = gathers.then(Gather::default);
    while let Ok(first) = queue.recv() {
        batch.push(first);
        batch.fill(queue);
        if let Some(gather) = &mut gather {
            gather.await_returning_writers(&mut batch, queue);
        }
        let answered = batch.len();
        let synced = engine.commit(batch.jobs.drain(..));
        batch.bytes = 0;
        if let Some(gather) = &mut gather {
            gather.note_commit(answered, synced);
        }
    }
}
