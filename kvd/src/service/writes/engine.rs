//! The committer's side of the queue: commit a batch, and answer it.
//!
//! Which jobs share a batch is the committer's choice. Everything else about a commit is here, so
//! that every committer keeps the same promises.

use std::fmt;
use std::time::{Duration, Instant};

use kv::Store;
use tokio::runtime::Handle;

use super::gate;
use super::queue::{Job, Queue};
use crate::service::metrics::Metrics;

/// The store, as a committer drives it.
pub struct Engine {
    store: Store,
    queue: &'static Queue,
    metrics: &'static Metrics,
    runtime: Handle,
    jobs: Vec<Job>,
}

/// The sync of a batch.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Synced {
    /// How long the disk took.
    pub took: Duration,
    /// An instant between its end and the batch's first answer.
    pub at: Instant,
}

impl Engine {
    pub(crate) fn new(
        store: Store,
        queue: &'static Queue,
        metrics: &'static Metrics,
        runtime: Handle,
    ) -> Self {
        runtime.spawn(queue.gate.watch_forever());
        Self { store, queue, metrics, runtime, jobs: Vec::new() }
    }

    pub(crate) fn into_store(self) -> Store {
        self.store
    }

    /// Blocks until it is a good moment to take a batch from the channel, or that has closed. It
    /// waits for the clients that the last batch answered, but only while writes keep arriving, and
    /// never for a lone one. A committer need not call it.
    pub fn wait_for_batch(&self) {
        self.queue.gate.wait();
    }

    /// Stores `jobs` with one sync, then answers their clients. A job whose client has gone is
    /// dropped before it costs anything. Returns `None` if no sync was needed, or it failed.
    ///
    /// It must be given every job, in the order in which they left the channel.
    pub fn commit(&mut self, jobs: impl IntoIterator<Item = Job>) -> Option<Synced> {
        self.jobs.extend(jobs);
        let gate = &self.queue.gate;
        let units = self.jobs.iter().map(|job| gate::units(job.size_bytes())).sum();
        gate.note_taken(units);
        if !self.queue.take_through(self.jobs.last()?) {
            self.jobs.clear();
            return None;
        }
        let (metrics, taken) = (self.metrics, self.jobs.len());
        self.jobs.retain(|job| job.reply.is_awaited());
        if self.jobs.len() < taken {
            metrics.abandoned_writes.inc_by((taken - self.jobs.len()) as u64);
        }
        let waited = self.jobs.first()?.arrived_at().elapsed();
        let (writes, replies): (Vec<_>, Vec<_>) =
            self.jobs.drain(..).map(|job| (job.write, job.reply)).unzip();

        let results = self.store.commit(&writes);

        let sync_time = self.store.sync_time();
        let synced = sync_time.map(|took| Synced { took, at: Instant::now() });
        gate.note_committed(units, sync_time.unwrap_or_default());
        let answer_all = move || {
            metrics.queue_wait_seconds.observe(waited.as_secs_f64());
            metrics.batch_writes.observe(writes.len() as f64);
            sync_time.inspect(|time| metrics.sync_seconds.observe(time.as_secs_f64()));
            drop(writes);
            replies.into_iter().zip(results).for_each(|(reply, result)| reply.send(result));
            gate.note_answered();
        };
        if taken == 1 {
            answer_all();
        } else {
            // Through a task, the runtime is woken once for the batch and not once for each
            // answer. The writes are also freed on the thread that allocated them.
            self.runtime.spawn(async move { answer_all() });
        }
        synced
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&self.store).finish()
    }
}
