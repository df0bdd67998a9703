//! Work on the store's files that is not a commit: housekeeping, compaction and backups.
//!
//! All of it waits for the disk, so none of it runs on a network thread. A failure is logged here,
//! whether or not the client that asked is still there to hear of it.

use std::{io, thread};

use kv::{Backup, Housekeeper, Reader, Store, Version};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

/// Each backup holds the store's files open, so only a few may run.
const MAX_BACKUPS: usize = 2;

pub(crate) struct Maintenance {
    reader: Reader,
    housekeeper: Housekeeper,
    failures: &'static Counter,
    backups: Semaphore,
    /// Requests wait here, and not each on a thread of its own.
    compaction: Mutex<()>,
}

pub(crate) enum MaintenanceError {
    TooManyBackups,
    Stopping,
    Store(kv::Error),
}

impl Maintenance {
    /// Starts the housekeeper's thread.
    pub(super) fn start(store: &Store, failures: &'static Counter) -> io::Result<Self> {
        let housekeeper = store.housekeeper();
        thread::Builder::new().name("housekeeper".to_owned()).spawn(move || {
            housekeeper.run(|cause| {
                failures.inc();
                tracing::warn!(%cause, "housekeeping failed, and will be tried again");
            });
        })?;
        Ok(Self {
            reader: store.reader(),
            housekeeper: store.housekeeper(),
            failures,
            backups: Semaphore::new(MAX_BACKUPS),
            compaction: Mutex::new(()),
        })
    }

    /// Takes a snapshot now.
    pub(crate) async fn compact(&'static self) -> Result<Version, MaintenanceError> {
        let lock = self.compaction.lock().await;
        off_thread(move || {
            let _lock = lock;
            let version = self.housekeeper.compact().inspect_err(|cause| {
                self.failures.inc();
                tracing::error!(%cause, "compaction on request failed");
            })?;
            let disk_bytes = self.reader.stats().disk_bytes;
            tracing::info!(version = version.get(), disk_bytes, "compacted on request");
            Ok(version)
        })
        .await
    }

    /// Starts a backup, which counts as running until the permit is dropped.
    pub(crate) async fn backup(
        &'static self,
    ) -> Result<(Backup, SemaphorePermit<'static>), MaintenanceError> {
        let permit = self.backups.try_acquire().map_err(|_| MaintenanceError::TooManyBackups)?;
        off_thread(move || {
            let backup = self.reader.backup();
            let backup = backup.inspect_err(|cause| tracing::error!(%cause, "backup failed"))?;
            tracing::info!(version = backup.version().get(), "backup started");
            Ok((backup, permit))
        })
        .await
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, kv::Error> + Send + 'static,
) -> Result<T, MaintenanceError> {
    let done = spawn_blocking(work).await.map_err(|_| MaintenanceError::Stopping)?;
    done.map_err(MaintenanceError::Store)
}
