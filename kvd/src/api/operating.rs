//! The routes for operators.

use std::io::{self, Read};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::stream;
use tokio::task::spawn_blocking;

use super::Call;
use crate::access::Level;
use crate::refusal::Refusal;
use crate::wire::{Compacted, Health, Outcome, ProblemKind, Status};
use crate::{answer, metrics};

const BACKUP_CHUNK_BYTES: u64 = 256 << 10;

pub(super) async fn health(Call { app, .. }: Call) -> Result<Response, Refusal> {
    let stats = app.reader.stats();
    let status = match stats.health {
        _ if *app.stopping.borrow() => "stopping",
        kv::Health::Ok => "ok",
        kv::Health::DiskFull => "disk-full",
        kv::Health::MemoryFull => "memory-full",
        _ => "failed",
    };
    let (keys, last_sequence) = (stats.keys, stats.version.get());
    let mut response =
        answer::json(app, &Health { status: status.to_owned(), keys, last_sequence });
    if status != "ok" {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    Ok(response)
}

pub(super) async fn status(Call { app, .. }: Call) -> Result<Response, Refusal> {
    let stats = app.reader.stats();
    let status = Status {
        version: stats.version.get(),
        oldest_version: stats.oldest_version.get(),
        keys: stats.keys,
        logs: stats.logs,
        writes: stats.writes,
        syncs: stats.syncs,
        memory_bytes: stats.memory_bytes,
        disk_bytes: stats.disk_bytes,
        limits: app.limits.clone(),
    };
    Ok(answer::json(app, &status))
}

pub(super) const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn metrics(Call { app, .. }: Call) -> Result<Response, Refusal> {
    Ok(answer::typed(METRICS_TYPE, metrics::render(app)))
}

pub(super) async fn backup(Call { app, caller, .. }: Call) -> Result<Response, Refusal> {
    let turn =
        app.backups.try_acquire().map_err(|_| Refusal::overloaded("other backups are running"))?;
    let backup = off_thread(|| app.reader.backup()).await?;
    tracing::info!(version = backup.version().get(), "backup started");
    // An error breaks the connection off, so the client cannot take what it has for a whole file.
    let chunks = stream::try_unfold((backup, turn), move |(mut backup, turn)| async move {
        if *app.stopping.borrow() || caller.require([(Level::Admin, "")]).is_err() {
            return Err(io::Error::from(io::ErrorKind::ConnectionAborted));
        }
        let read = spawn_blocking(move || {
            let mut chunk = Vec::with_capacity(BACKUP_CHUNK_BYTES as usize);
            let length = backup.by_ref().take(BACKUP_CHUNK_BYTES).read_to_end(&mut chunk)?;
            Ok((length > 0).then_some((chunk, (backup, turn))))
        });
        read.await?.inspect_err(|cause: &io::Error| tracing::error!(%cause, "backup failed"))
    });
    Ok(answer::typed("application/octet-stream", Body::from_stream(chunks)))
}

pub(super) async fn compact(Call { app, .. }: Call) -> Result<Response, Refusal> {
    let compacted = async {
        let turn = app.compaction.lock().await;
        off_thread(move || {
            let _turn = turn;
            app.housekeeper.compact()
        })
        .await
    };
    let version = tokio::select! {
        version = compacted => version?.get(),
        () = app.stopped() => return Err(Refusal::stopping(Outcome::Unknown)),
    };
    let disk_bytes = app.reader.stats().disk_bytes;
    tracing::info!(version, disk_bytes, "compacted on request");
    Ok(answer::json(app, &Compacted { version, disk_bytes }))
}

/// Does work that waits for the disk.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, kv::Error> + Send + 'static,
) -> Result<T, Refusal> {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    let done = spawn_blocking(work).await.map_err(|_| Refusal::stopping(Outcome::NotApplied))?;
    done.map_err(|error| match &error {
        kv::Error::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded) => {
            Refusal::new(ProblemKind::StoreFull, format_args!("{error}; free some space"))
        }
        _ => Refusal::new(ProblemKind::StoreUnavailable, error),
    })
}
