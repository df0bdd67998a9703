//! The writes that will share one sync.
//!
//! A batch is bounded in count and in bytes, so that no write waits long behind the others in it.

use std::sync::mpsc::Receiver;
use std::time::Instant;

use kvd::Job;

/// A batch takes no more writes once their bodies add up to this.
const MAX_BATCH_BYTES: u64 = 16 << 20;

pub(crate) struct Batch {
    jobs: Vec<Job>,
    bytes: u64,
    max_writes: usize,
}

impl Batch {
    pub(crate) fn new(max_writes: usize) -> Self {
        Self { jobs: Vec::new(), bytes: 0, max_writes }
    }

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

    /// Empties it, for the next batch.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Job> {
        self.bytes = 0;
        self.jobs.drain(..)
    }
}
