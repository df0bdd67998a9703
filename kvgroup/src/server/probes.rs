//! `--probe-listen`: a second port that says how the process is doing, also before it serves.
//!
//! It speaks plain HTTP/1.1 and reaches no key. Only `/metrics` needs a token, if the server takes any.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kv::archive::owner::Following;
use kv::wire::Health;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::http::{self, METRICS_TYPE, STANDBY_PROBLEM};
use crate::service::{Access, Level, Service, render_standby_metrics};

const MAX_CONNECTIONS: usize = 16;
const MAX_BUFFER_BYTES: usize = 16 << 10;
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// How far the process has come.
pub(super) struct Phase {
    pub(super) access: Access,
    /// What a standby last said of itself, and when.
    pub(super) following: Mutex<Option<(Following, Instant)>>,
    /// Set once `--listen` is open.
    pub(super) service: OnceLock<&'static Service>,
}

pub(super) async fn serve_forever(listener: TcpListener, phase: &'static Phase) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let answer = move |request| async move { Ok::<_, Infallible>(phase.answer(&request)) };
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service_fn(answer));
        tokio::spawn(async move {
            let _ = timeout(ANSWER_WITHIN, connection).await;
            drop(slot);
        });
    }
}

impl Phase {
    fn answer<B>(&'static self, request: &Request<B>) -> Response {
        let (service, headers) = (self.service.get().copied(), request.headers());
        match (request.uri().path(), service) {
            ("/livez", _) => http::alive(),
            ("/readyz", _) => http::readiness(service.is_some_and(Service::is_serving)),
            ("/healthz", Some(service)) => {
                http::health(&service.session(None, || http::presented_token(headers)))
            }
            ("/healthz", None) => self.health(self.grants(headers, Level::Admin)),
            ("/metrics", _)
                if self.access.needs_tokens() && !self.grants(headers, Level::Metrics) =>
            {
                (StatusCode::UNAUTHORIZED, "/metrics needs a token with that grant\n")
                    .into_response()
            }
            ("/metrics", _) => {
                let standby = || render_standby_metrics(self.following().as_ref());
                let text = service.map_or_else(standby, Service::render_metrics);
                ([(CONTENT_TYPE, METRICS_TYPE)], text).into_response()
            }
            _ => (
                StatusCode::NOT_FOUND,
                "this port has only /livez, /readyz, /healthz and /metrics\n",
            )
                .into_response(),
        }
    }

    fn grants(&'static self, headers: &HeaderMap, level: Level) -> bool {
        let caller = self.access.caller(None, || http::presented_token(headers));
        caller.require([(level, &b""[..])]).is_ok()
    }

    /// The lag goes on growing while the standby is too busy to say anything.
    fn following(&self) -> Option<Following> {
        let (mut following, told_at) = self.following.lock().clone()?;
        following.status.lag_ms += told_at.elapsed().as_millis() as u64;
        Some(following)
    }

    fn health(&self, is_admin: bool) -> Response {
        let health = match self.following() {
            None => Health { status: "starting".to_owned(), ..Health::default() },
            Some(Following { status, keys, owner }) => Health {
                status: "standby".to_owned(),
                keys,
                last_sequence: status.version,
                detail: status.problem.map(|it| if is_admin { it } else { STANDBY_PROBLEM.into() }),
                archive_error: None,
                owner,
                lag_ms: Some(status.lag_ms),
            },
        };
        let is_ready = health.lag_ms.is_some() && health.detail.is_none();
        let code = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (code, http::json(&health)).into_response()
    }
}
