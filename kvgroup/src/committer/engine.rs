//! The committer's side of the queue: commit a batch, and answer it.

use kv::Store;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use tokio::runtime::Handle;

use super::gate;
use super::queue::{Job, Queue};

/// What the engine measures.
pub(crate) struct BatchMetrics {
    pub(crate) sync_seconds: Histogram,
    pub(crate) batch_writes: Histogram,
    pub(crate) queue_wait_seconds: Histogram,
    pub(crate) abandoned_writes: Counter,
}

/// The store, as the committer drives it.
pub(crate) struct Engine {
    store: Store,
    queue: &'static Queue,
    metrics: &'static BatchMetrics,
    runtime: Handle,
    jobs: Vec<Job>,
}

impl Engine {
    pub(crate) fn new(
        store: Store,
        queue: &'static Queue,
        metrics: &'static BatchMetrics,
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
    /// never for a lone one.
    pub(crate) fn wait_for_batch(&self) {
        self.queue.gate.wait();
    }

    /// Stores `jobs` with one sync, then answers their clients. A job whose client has gone is
    /// dropped before it costs anything.
    ///
    /// It must be given every job, in the order in which they left the channel.
    pub(crate) fn commit(&mut self, jobs: impl IntoIterator<Item = Job>) {
        self.jobs.extend(jobs);
        let gate = &self.queue.gate;
        let units = self.jobs.iter().map(|job| gate::units(job.size_bytes)).sum();
        gate.note_taken(units);
        if !self.jobs.last().is_some_and(|last| self.queue.take_through(last)) {
            self.jobs.clear();
            return;
        }
        let (metrics, taken) = (self.metrics, self.jobs.len());
        self.jobs.retain(|job| job.reply.is_awaited());
        if self.jobs.len() < taken {
            metrics.abandoned_writes.inc_by((taken - self.jobs.len()) as u64);
        }
        let Some(first) = self.jobs.first() else { return };
        let waited = first.arrived_at().elapsed();
        let (mut writes, replies): (Vec<_>, Vec<_>) =
            self.jobs.drain(..).map(|job| (job.write, job.reply)).unzip();

        let results = self.store.commit_and_sweep(&mut writes);

        assert_eq!(results.len(), replies.len(), "every write gets one result");
        let sync_time = self.store.sync_time();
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
    }
}
