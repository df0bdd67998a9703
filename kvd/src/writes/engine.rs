//! The committer's side: commit a batch, and answer it.

use std::fmt;
use std::time::{Duration, Instant};

use kv::{Committed, Health, Store, WriteError};
use tokio::runtime::Handle;

use super::Job;
use crate::app::App;

/// The store, as a committer drives it.
pub struct Engine {
    store: Store,
    app: &'static App,
    runtime: Handle,
    jobs: Vec<Job>,
    has_failed: bool,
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
    pub(crate) fn new(store: Store, app: &'static App, runtime: Handle) -> Self {
        Self { store, app, runtime, jobs: Vec::new(), has_failed: false }
    }

    pub(crate) fn into_store(self) -> Store {
        self.store
    }

    /// Stores `jobs` with one sync, then answers their clients. A job whose client has gone is
    /// dropped before it costs anything. Returns `None` if no sync was needed, or it failed.
    ///
    /// # Panics
    /// Unless it is given every job, in the order in which they left the channel.
    pub fn commit(&mut self, jobs: impl IntoIterator<Item = Job>) -> Option<Synced> {
        let App { queue, metrics, .. } = self.app;
        self.jobs.extend(jobs);
        let taken = self.jobs.len();
        let mut writes = Vec::with_capacity(taken);
        let oldest = queue.start_batch(&mut self.jobs, &mut writes);
        if writes.len() < taken {
            metrics.abandoned_writes.inc_by((taken - writes.len()) as u64);
        }
        let waited = oldest?.elapsed();

        let results = self.store.commit(&writes);

        self.report_failure(&results);
        let (waiters, sync_time) = (queue.end_batch(), self.store.sync_time());
        let synced = sync_time.map(|took| Synced { took, at: Instant::now() });
        let answer_all = move || {
            metrics.queue_wait_seconds.observe(waited.as_secs_f64());
            metrics.batch_writes.observe(writes.len() as f64);
            sync_time.inspect(|time| metrics.sync_seconds.observe(time.as_secs_f64()));
            drop(writes);
            waiters.into_iter().zip(results).for_each(|(waiter, result)| waiter.answer(result));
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

    /// Says once that all writing has ended.
    fn report_failure(&mut self, results: &[Result<Committed, WriteError>]) {
        if !self.has_failed
            && let Some(cause) = results.iter().find_map(|result| match result {
                Err(WriteError::OutcomeUnknown(cause) | WriteError::Unavailable(cause)) => {
                    Some(cause)
                }
                _ => None,
            })
            && self.app.reader.stats().health == Health::Failed
        {
            self.has_failed = true;
            tracing::error!(%cause, "the log failed, so no write is taken until a restart");
        }
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&self.store).finish()
    }
}
