//! What any way into the store needs, whatever protocol it speaks.
//!
//! The store answers reads and commits batches, and trusts its caller. This layer adds what a
//! shared server needs around that: who may do what ([`access`]), a bound on the memory in flight
//! ([`budget`]), a fair share of the network threads ([`pacer`]), the queue in front of the
//! [`committer`], requests that wait ([`waiting`]), and who owns which of the [`leases`].
//! Errors are plain types, and the layer above words them for its protocol.
//!
//! [`Service`] only holds the parts together. No part knows it: each is handed the others that it
//! uses. They live as long as the process, so a request borrows them for `'static` and counts no
//! references.

mod access;
mod budget;
mod leases;
mod maintenance;
mod metrics;
mod monitor;
mod ownership;
mod pacer;
mod shutdown;
mod waiting;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use kv::{Reader, Store};
use tokio::runtime::Handle;

pub(crate) use access::{Access, Caller, Denied, Level, Need, Tokens, TokensError};
pub(crate) use budget::{Budget, Charge, Exhausted, FREE_ANSWER_BYTES};
pub(crate) use leases::{LEASES_SCANNED_PER_PAGE, LeaseError, Leases, owner_name};
pub(crate) use maintenance::{Maintenance, MaintenanceError};
pub(crate) use metrics::{Counted, Metrics, RequestMeter};
pub(crate) use monitor::health_name;
pub(crate) use ownership::Ownership;
pub(crate) use pacer::{Pacer, Turn};
pub(crate) use shutdown::Shutdown;
pub(crate) use waiting::{Attempt, Interrupted, Waiting};

pub(crate) use kv::archive::owner::NotOwner;
use kv::archive::owner::Owner;
use kv::wire::Limits;

use crate::committer::{self, Engine, Job};
pub(crate) use crate::committer::{Queue, QueueError};

pub(crate) struct Service {
    pub(crate) limits: Limits,
    pub(crate) reader: Reader,
    pub(crate) access: Access,
    pub(crate) budget: Budget,
    pub(crate) pacer: Pacer,
    pub(crate) queue: Queue,
    pub(crate) maintenance: Maintenance,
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
        tokens: Option<Tokens>,
        owner: Option<Arc<Owner>>,
    ) -> io::Result<(&'static Self, Receiver<Job>, Engine)> {
        let metrics = &*Box::leak(Box::new(Metrics::new()));
        let (queue, jobs) = Queue::new(limits.queue as usize, limits.batch as usize);
        let service: &Self = Box::leak(Box::new(Self {
            reader: store.reader(),
            access: Access::new(tokens),
            budget: Budget::new(limits.queue_memory_bytes),
            pacer: Pacer::start(),
            queue,
            maintenance: Maintenance::start(&store, &metrics.housekeeping_failures)?,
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
        tokio::spawn(monitor::monitor(&service.reader, &service.shutdown));
        Ok((service, jobs, Engine::new(store, &service.queue, metrics, Handle::current())))
    }

    pub(crate) fn waiting(&self) -> Waiting<'_> {
        let Self { reader, pacer, shutdown, metrics, waiters, .. } = self;
        Waiting { reader, pacer, shutdown, metrics, waiters }
    }

    pub(crate) fn leases(&self, caller: Caller) -> Leases<'_> {
        Leases { reader: &self.reader, caller }
    }

    /// Why the archive keeps this server from answering, if it does.
    pub(crate) fn not_owner(&self) -> Option<NotOwner> {
        self.ownership.as_ref()?.check().err()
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
