//! The routes for operators and their tools: probes, status, the caller's grants, metrics, the
//! OpenAPI document, backup and compaction.

use std::io::{self, Read};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use futures_util::stream;
use tokio::task::spawn_blocking;

use super::call::{Call, Rule};
use super::endpoint::{Content, Endpoint, json};
use super::refusal::Refusal;
use super::{answer, fencing};
use crate::service::{NotOwner, Session, health_name};
use kv::wire::{ArchiveStatus, Compacted, Health, Identity, Status};

const BACKUP_CHUNK_BYTES: u64 = 256 << 10;
/// Rendering the metrics is about as much work as sending this much.
const METRICS_WORK_BYTES: usize = 64 << 10;

const LIVENESS_TYPE: &str = "text/plain; charset=utf-8";
pub(crate) const STANDBY_PROBLEM: &str = "the standby is not ready; an admin token shows why";
pub(crate) const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) const GET_STATUS: Endpoint = Endpoint {
    method: "GET",
    id: "getStatus",
    summary: "The store's size, activity and limits",
    rule: Rule::Metrics,
    params: &[],
    body: Content::None,
    answers: &[(200, json::<Status>())],
    problems: &[],
    handler: |call| Box::pin(status(call)),
};

pub(super) const WHO_AM_I: Endpoint = Endpoint {
    id: "whoAmI",
    summary: "The caller's name and grants",
    rule: Rule::Known,
    answers: &[(200, json::<Identity>())],
    handler: |call| Box::pin(async move { Ok(answer::json(&call.session.whoami()?)) }),
    ..GET_STATUS
};

pub(super) const GET_HEALTH: Endpoint = Endpoint {
    id: "getHealth",
    summary: "Whether writes can be stored",
    rule: Rule::Open,
    answers: &[(200, json::<Health>()), (503, json::<Health>())],
    handler: |call| Box::pin(async move { Ok(health(&call.session)) }),
    ..GET_STATUS
};

pub(super) const GET_LIVENESS: Endpoint = Endpoint {
    id: "getLiveness",
    summary: "Whether the process serves",
    rule: Rule::Open,
    answers: &[(200, Content::Text(LIVENESS_TYPE))],
    handler: |_| Box::pin(async { Ok(alive()) }),
    ..GET_STATUS
};

pub(super) const GET_READINESS: Endpoint = Endpoint {
    id: "getReadiness",
    summary: "Whether clients should be sent to this server",
    answers: &[(200, Content::Text(LIVENESS_TYPE)), (503, Content::Text(LIVENESS_TYPE))],
    handler: |call| Box::pin(async move { Ok(readiness(call.session.service.is_serving())) }),
    ..GET_LIVENESS
};

pub(super) const GET_METRICS: Endpoint = Endpoint {
    id: "getMetrics",
    summary: "Metrics for Prometheus",
    // A generator that does not know the first type can read it as the second.
    answers: &[(200, Content::Text(METRICS_TYPE)), (200, Content::Text("text/plain"))],
    handler: |call| Box::pin(metrics(call)),
    ..GET_STATUS
};

pub(super) const GET_OPEN_API: Endpoint = Endpoint {
    id: "getOpenApi",
    summary: "This document",
    rule: Rule::Open,
    answers: &[(200, Content::Json(|_| serde_json::json!({"description": "OpenAPI 3.1"})))],
    handler: |call| Box::pin(openapi(call)),
    ..GET_STATUS
};

pub(super) const GET_BACKUP: Endpoint = Endpoint {
    id: "getBackup",
    summary: "The store at one version, as one self-checking file",
    rule: Rule::Admin,
    answers: &[(200, Content::Bytes)],
    handler: |call| Box::pin(backup(call)),
    ..GET_STATUS
};

pub(super) const COMPACT: Endpoint = Endpoint {
    method: "POST",
    id: "compact",
    summary: "Take a snapshot now, and drop the log and the history on disk before it",
    rule: Rule::Admin,
    answers: &[(200, json::<Compacted>())],
    problems: &[507],
    handler: |call| Box::pin(compact(call)),
    ..GET_STATUS
};

/// It takes no lock and looks at no store, so that only a process that hangs fails it.
pub(crate) fn alive() -> Response {
    answer::typed(LIVENESS_TYPE, "ok\n")
}

pub(crate) fn readiness(is_serving: bool) -> Response {
    let mut response =
        answer::typed(LIVENESS_TYPE, if is_serving { "ok\n" } else { "not serving\n" });
    if !is_serving {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    response
}

pub(crate) fn health(session: &Session) -> Response {
    let stats = session.service.stats();
    let (status, detail) = health_of(session, &stats);
    let (keys, last_sequence) = (stats.keys, stats.version.get());
    let archive_error = archive_status(session).and_then(|archive| archive.error);
    let health = Health {
        status: status.to_owned(),
        keys,
        last_sequence,
        detail,
        archive_error,
        ..Health::default()
    };
    let mut response = answer::json(&health);
    if status != "ok" {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    response
}

/// The word for the server's health, and why that is not ok. Only an admin is told a cause that names
/// files.
fn health_of(session: &Session, stats: &kv::Stats) -> (&'static str, Option<String>) {
    let names_files = !matches!(stats.health, kv::Health::DiskFull | kv::Health::MemoryFull);
    let detail = stats.cause.clone().map(|cause| match session.is_admin() {
        false if names_files => "the log cannot be written; an admin token shows why".to_owned(),
        _ => cause,
    });
    match session.service.not_owner() {
        _ if session.service.shutdown.has_begun() => ("stopping", detail),
        Some(not_owner @ NotOwner::Fenced) => {
            ("fenced", Some(fencing::explain(not_owner).to_owned()))
        }
        Some(not_owner @ NotOwner::Leaving) => {
            ("stopping", Some(fencing::explain(not_owner).to_owned()))
        }
        Some(not_owner) => ("unavailable", Some(fencing::explain(not_owner).to_owned())),
        None => (health_name(stats.health), detail),
    }
}

fn archive_status(session: &Session) -> Option<ArchiveStatus> {
    let mut status = session.service.ownership.as_ref()?.status();
    if !session.is_admin() {
        status.error =
            status.error.map(|_| "the archive fails; an admin token shows why".to_owned());
        for standby in status.standbys.iter_mut().flatten() {
            standby.problem = standby.problem.take().map(|_| STANDBY_PROBLEM.to_owned());
        }
    }
    Some(status)
}

async fn status(Call { session, .. }: Call) -> Result<Response, Refusal> {
    let stats = session.service.stats();
    let (health, detail) = health_of(&session, &stats);
    let status = Status {
        version: stats.version.get(),
        oldest_version: stats.oldest_version.get(),
        oldest_time: stats.oldest_time.map(answer::timestamp),
        history_disk_bytes: stats.history_disk_bytes,
        keys: stats.keys,
        logs: stats.logs,
        writes: stats.writes,
        syncs: stats.syncs,
        memory_bytes: stats.memory_bytes,
        disk_bytes: stats.disk_bytes,
        disk_capacity_bytes: Some(stats.disk_capacity_bytes),
        limits: session.service.limits.clone(),
        health: health.to_owned(),
        detail,
        oldest_answer_age_ms: stats.oldest_answer_age.map(|age| age.as_millis() as u64),
        leases: stats.leases,
        store: session.service.store_id(),
        archive: archive_status(&session),
    };
    Ok(answer::json(&status))
}

async fn metrics(call: Call) -> Result<Response, Refusal> {
    let service = call.context.service;
    service.pacer.turn(METRICS_WORK_BYTES).await;
    Ok(answer::typed(METRICS_TYPE, service.render_metrics()))
}

async fn openapi(Call { context, .. }: Call) -> Result<Response, Refusal> {
    Ok(answer::typed("application/json", context.openapi.clone()))
}

async fn backup(Call { session, .. }: Call) -> Result<Response, Refusal> {
    let (backup, permit) = session.backup().await?;
    // An error breaks the connection off short of this length, so the client cannot take what it
    // has for a whole file, even over HTTP/1.0.
    let length = backup.length();
    let chunks = stream::try_unfold((backup, permit), move |(mut backup, permit)| async move {
        if session.service.shutdown.has_begun() || !session.is_admin() {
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

async fn compact(Call { session, .. }: Call) -> Result<Response, Refusal> {
    let version = session.compact().await?.get();
    Ok(answer::json(&Compacted { version, disk_bytes: session.service.stats().disk_bytes }))
}
