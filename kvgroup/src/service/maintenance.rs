//! Work on the store's files that is not a commit: housekeeping, compaction and backups.
//!
//! All of it waits for the disk, so none of it runs on a network thread. A failure is logged here,
//! whether or not the client that asked is still there to hear of it.

use std::thread;

use kv::wire::Outcome;
use kv::{Backup, Housekeeper, Store, Version};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

use super::{Error, Level, Metrics, Session};

/// Each backup holds the store's files open, so only a few may run.
const MAX_BACKUPS: usize = 2;

pub(super) struct Maintenance {
    housekeeper: Housekeeper,
    failures: &'static Counter,
    backups: Semaphore,
    /// Requests wait here, and not each on a thread of its own.
    compaction: Mutex<()>,
}

/// Starts the housekeeper's thread, which ends when the store is closed.
pub(crate) fn start_housekeeper(store: &Store, metrics: &'static Metrics) {
    let housekeeper = store.housekeeper();
    let report = |cause: kv::Error| {
        metrics.housekeeping_failures.inc();
        tracing::warn!(%cause, "housekeeping failed, and will be tried again");
    };
    let thread = thread::Builder::new().name("housekeeper".to_owned());
    if let Err(cause) = thread.spawn(move || housekeeper.run(report)) {
        tracing::warn!(%cause, "cannot start the housekeeper, so commits will do its work");
    }
}

impl Maintenance {
    pub(super) fn new(store: &Store, failures: &'static Counter) -> Self {
        Self {
            housekeeper: store.housekeeper(),
            failures,
            backups: Semaphore::new(MAX_BACKUPS),
            compaction: Mutex::new(()),
        }
    }
}

impl Session {
    /// Takes a snapshot now.
    pub(crate) async fn compact(&self) -> Result<Version, Error> {
        self.require(Level::Admin, "")?;
        let (service, maintenance) = (self.service, &self.service.maintenance);
        let compact = async {
            let lock = maintenance.compaction.lock().await;
            off_thread(move || {
                let _lock = lock;
                let version = maintenance.housekeeper.compact().inspect_err(|cause| {
                    maintenance.failures.inc();
                    tracing::error!(%cause, "compaction on request failed");
                })?;
                let disk_bytes = service.stats().disk_bytes;
                tracing::info!(version = version.get(), disk_bytes, "compacted on request");
                Ok(version)
            })
            .await
        };
        tokio::select! {
            version = compact => version,
            () = service.shutdown.begun() => Err(Error::Stopping(Outcome::Unknown)),
        }
    }

    /// Starts a backup, which counts as running until the permit is dropped.
    pub(crate) async fn backup(&self) -> Result<(Backup, SemaphorePermit<'static>), Error> {
        self.require(Level::Admin, "")?;
        let service = self.service;
        let permit = service.maintenance.backups.try_acquire();
        let permit = permit.map_err(|_| Error::Overloaded("other backups are running"))?;
        off_thread(move || {
            let backup = service.reader.backup();
            let backup = backup.inspect_err(|cause| tracing::error!(%cause, "backup failed"))?;
            tracing::info!(version = backup.version().get(), "backup started");
            Ok((backup, permit))
        })
        .await
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, kv::Error> + Send + 'static,
) -> Result<T, Error> {
    let done = spawn_blocking(work).await.map_err(|_| Error::Stopping(Outcome::NotApplied))?;
    done.map_err(Error::Maintenance)
}
