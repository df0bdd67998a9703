//! The routes for operators and their tools: health, status, metrics, backup and compaction.

use std::io::{self, Read};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use futures_util::stream;
use tokio::task::spawn_blocking;

use super::answer;
use super::call::Call;
use super::refusal::Refusal;
use crate::service::{Caller, Level, Shutdown, health_name};
use crate::wire::{Compacted, Health, Outcome, Status};

const BACKUP_CHUNK_BYTES: u64 = 256 << 10;
/// Rendering the metrics is about as much work as sending this much.
const METRICS_WORK_BYTES: usize = 64 << 10;

pub(super) const ALIVE_TYPE: &str = "text/plain; charset=utf-8";

/// It takes no lock and looks at no store, so that only a process that hangs fails it.
pub(super) fn alive() -> Response {
    answer::typed(ALIVE_TYPE, "ok\n")
}

pub(super) async fn health(Call { service, caller, .. }: Call) -> Result<Response, Refusal> {
    let stats = service.reader.stats();
    let status = health_of(&stats, &service.shutdown);
    let detail = detail_for(caller, &stats);
    let (keys, last_sequence) = (stats.keys, stats.version.get());
    let mut response =
        answer::json(&Health { status: status.to_owned(), keys, last_sequence, detail });
    if status != "ok" {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    Ok(response)
}

fn health_of(stats: &kv::Stats, shutdown: &Shutdown) -> &'static str {
    if shutdown.has_begun() { "stopping" } else { health_name(stats.health) }
}

/// Why the health is not ok. Only an admin is told a cause that names files.
fn detail_for(caller: Caller, stats: &kv::Stats) -> Option<String> {
    let names_files = !matches!(stats.health, kv::Health::DiskFull | kv::Health::MemoryFull);
    stats.cause.clone().map(|cause| match caller.require([(Level::Admin, "")]) {
        Err(_) if names_files => "the log cannot be written; an admin token shows why".to_owned(),
        _ => cause,
    })
}

pub(super) async fn status(Call { service, caller, .. }: Call) -> Result<Response, Refusal> {
    let stats = service.reader.stats();
    let status = Status {
        version: stats.version.get(),
        oldest_version: stats.oldest_version.get(),
        keys: stats.keys,
        logs: stats.logs,
        writes: stats.writes,
        syncs: stats.syncs,
        memory_bytes: stats.memory_bytes,
        disk_bytes: stats.disk_bytes,
        limits: service.limits.clone(),
        health: Some(health_of(&stats, &service.shutdown).to_owned()),
        detail: detail_for(caller, &stats),
        oldest_answer_age_ms: stats.oldest_answer_age.map(|age| age.as_millis() as u64),
        leases: Some(stats.leases),
    };
    Ok(answer::json(&status))
}

pub(super) const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn metrics(Call { service, .. }: Call) -> Result<Response, Refusal> {
    service.pacer.turn(METRICS_WORK_BYTES).await;
    Ok(answer::typed(METRICS_TYPE, service.render_metrics()))
}

pub(super) async fn openapi(Call { context, .. }: Call) -> Result<Response, Refusal> {
    Ok(answer::typed("application/json", context.openapi.clone()))
}

pub(super) async fn backup(Call { service, caller, .. }: Call) -> Result<Response, Refusal> {
    let (backup, permit) = service.maintenance.backup().await?;
    // An error breaks the connection off short of this length, so the client cannot take what it
    // has for a whole file, even over HTTP/1.0.
    let length = backup.length();
    let chunks = stream::try_unfold((backup, permit), move |(mut backup, permit)| async move {
        if service.shutdown.has_begun() || caller.require([(Level::Admin, "")]).is_err() {
            return Err(io::Error::from(io::ErrorKind::ConnectionAborted));
        }
        let read = spawn_blocking(move || {
            let mut chunk = Vec::with_capacity(BACKUP_CHUNK_BYTES as usize);
            let length = backup.by_ref().take(BACKUP_CHUNK_BYTES).read_to_end(&mut chunk)?;
            Ok((length > 0).then_some((chunk, (backup, permit))))
        });
        read.await?.inspect_err(|cause: &io::Error| tracing::error!(%cause, "backup failed"))
    });
    let mut response = answer::typed("application/octet-stream", Body::from_stream(chunks));
    response.headers_mut().insert(CONTENT_LENGTH, length.into());
    Ok(response)
}

pub(super) async fn compact(Call { service, .. }: Call) -> Result<Response, Refusal> {
    let version = tokio::select! {
        version = service.maintenance.compact() => version?.get(),
        () = service.shutdown.begun() => return Err(Refusal::stopping(Outcome::Unknown)),
    };
    Ok(answer::json(&Compacted { version, disk_bytes: service.reader.stats().disk_bytes }))
}
