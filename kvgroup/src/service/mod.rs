//! What any way into the store needs, whatever protocol it speaks.
//!
//! The store answers reads and commits batches, and trusts its caller. This layer adds what a shared
//! server needs around that. A protocol opens a [`Session`] for each request, and reaches the store
//! only through it. The session's methods are grouped by what they do:
//!
//! - [`read`] and [`write`](mod@write) check the caller's grants, and then ask the store.
//! - [`intervals`] does the same for etcd's ranges and transactions.
//! - [`retry`] makes a write safe to repeat.
//! - [`waiting`] waits for a change, a lock or a job, and [`watch`] and [`watches`] follow changes.
//! - [`leases`] knows who owns which lease.
//!
//! They fail with one [`Error`], which the protocol puts into its own words.
//!
//! The [`Service`] holds the parts that all sessions share. It lives as long as the process, so a
//! request borrows it for `'static` and counts no references.

// The session.
mod error;
mod intervals;
mod leases;
mod read;
mod retry;
mod session;
mod waiting;
mod watch;
mod watches;
mod write;

// The shared parts.
mod access;
mod budget;
mod maintenance;
mod metrics;
mod monitor;
mod ownership;
mod pacer;
mod shutdown;

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use kv::{Reader, Store};
use tokio::runtime::Handle;

pub(crate) use access::{Access, Certificate, Denied, Level, Tokens, TokensError};
pub(crate) use budget::{
    Budget, Exhausted, FREE_ANSWER_BYTES, MIN_BODY_BYTES_PER_SECOND, answer_bytes,
};
pub(crate) use error::Error;
pub(crate) use leases::{LeaseError, owner_name};
pub(crate) use maintenance::start_housekeeper;
pub(crate) use metrics::{Counted, Metrics, RequestMeter, TokenResult, render_standby_metrics};
pub(crate) use monitor::health_name;
pub(crate) use ownership::Ownership;
pub(crate) use pacer::{Pacer, Turn};
pub(crate) use read::PAGE_VALUE_BYTES;
pub(crate) use retry::Retry;
pub(crate) use session::Session;
pub(crate) use shutdown::Shutdown;
pub(crate) use watch::{Changes, Watch};
pub(crate) use watches::Watches;
pub(crate) use write::Submission;

pub(crate) use kv::archive::owner::NotOwner;
use kv::archive::owner::Owner;
use kv::wire::Limits;

use crate::committer::{self, Engine, Job};
pub(crate) use crate::committer::{Charge, Queue};
use maintenance::Maintenance;

pub(crate) struct Service {
    pub(crate) limits: Limits,
    reader: Reader,
    pub(crate) access: &'static Access,
    pub(crate) budget: Budget,
    pub(crate) pacer: Pacer,
    pub(crate) queue: Queue,
    maintenance: Maintenance,
    pub(crate) metrics: &'static Metrics,
    pub(crate) shutdown: Shutdown,
    waiters: waiting::Waiters,
    /// Present with `--archive`.
    pub(crate) ownership: Option<Ownership>,
}

impl Service {
    /// Starts the background work, on the current runtime. Also returns the committer's end of
    /// the queue, and the engine that it drives.
    pub(crate) fn start(
        store: Store,
        limits: Limits,
        access: &'static Access,
        metrics: &'static Metrics,
        owner: Option<Arc<Owner>>,
    ) -> (&'static Self, Receiver<Job>, Engine) {
        let (queue, jobs) = Queue::new(limits.queue as usize, limits.batch as usize);
        let service: &Self = Box::leak(Box::new(Self {
            reader: store.reader(),
            access,
            budget: Budget::new(limits.queue_memory_bytes),
            pacer: Pacer::start(),
            queue,
            maintenance: Maintenance::new(&store, &metrics.housekeeping_failures),
            metrics,
            shutdown: Shutdown::default(),
            waiters: waiting::Waiters::default(),
            ownership: owner.map(Ownership::new),
            limits,
        }));
        if let Some(ownership) = &service.ownership {
            tokio::spawn(ownership.watch_forever());
        }
        tokio::spawn(committer::sweep_forever(&service.reader, &service.queue));
        tokio::spawn(monitor::monitor(service));
        (service, jobs, Engine::new(store, &service.queue, &metrics.batches, Handle::current()))
    }

    /// The store's size and health. They name no key, so they need no session.
    pub(crate) fn stats(&self) -> kv::Stats {
        self.reader.stats()
    }

    /// The store's identity, which it gets when it is first archived.
    pub(crate) fn store_id(&self) -> Option<String> {
        self.reader.mark().map(|mark| mark.store.to_string())
    }

    /// Why the archive keeps this server from answering, if it does.
    pub(crate) fn not_owner(&self) -> Option<NotOwner> {
        self.ownership.as_ref()?.check().err()
    }

    pub(crate) fn is_replaced(&self) -> bool {
        self.not_owner() == Some(NotOwner::Fenced)
    }

    /// Whether clients should be sent here.
    pub(crate) fn is_serving(&self) -> bool {
        self.not_owner().is_none() && !self.shutdown.has_begun()
    }

    pub(crate) fn render_metrics(&self) -> String {
        self.metrics.render(&metrics::Readings {
            store: self.reader.stats(),
            max_memory_bytes: self.limits.max_memory_bytes,
            queue_depth: self.queue.depth(),
            in_flight_bytes: self.budget.used_bytes(),
            archive: self.ownership.as_ref().map(Ownership::status),
            not_owner: self.not_owner(),
        })
    }
}
