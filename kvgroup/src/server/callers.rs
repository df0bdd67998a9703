//! Who is calling: requests counted by token, refused tokens in the log, and the access log.
//!
//! A request is noted when its answer starts, or when its client leaves without one.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_LENGTH;
use axum::http::{Method, Request};
use axum::response::Response;
use kv::Key;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::Serialize;
use tonic::Code;

use super::output::ACCESS_LOG;
use crate::etcd;
use crate::service::{Session, TokenResult};

/// The status that nginx logs for a client that has left.
const CLIENT_LEFT: u16 = 499;
/// Enough for the longest key, percent-encoded.
const MAX_PATH_BYTES: usize = 4 << 10;
/// A logged path has just these escaped, so that a key has one spelling whatever its client sent.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'?');
/// In each period a refused caller is logged once, and only so many of them.
const REFUSALS_PERIOD: Duration = Duration::from_secs(60);
const MAX_REFUSALS_LOGGED: usize = 20;

pub(super) struct Callers {
    has_access_log: bool,
    /// When this period began, and whose refusals have been logged in it.
    refusals: Mutex<(Instant, HashSet<(IpAddr, Key)>)>,
}

/// A request that is being answered. Dropping it notes the request.
pub(super) struct Visit {
    callers: &'static Callers,
    session: Session,
    address: SocketAddr,
    status: u16,
    grpc_code: Option<Code>,
    is_login: bool,
    /// This is how the console learns that it needs a token, so having none is no fault.
    asks_who: bool,
    is_for_gateway: bool,
    /// Present with `--access-log`.
    details: Option<Box<Details>>,
}

struct Details {
    start: Instant,
    method: Method,
    path: String,
    request_bytes: Option<u64>,
    answer_bytes: Option<u64>,
}

/// A line of the access log. It has no query, since a client may put a secret there by mistake.
#[derive(Serialize)]
struct Line<'a> {
    timestamp: String,
    address: SocketAddr,
    name: Option<&'a str>,
    method: &'a str,
    path: &'a str,
    status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    grpc_status: Option<i32>,
    request_bytes: Option<u64>,
    bytes: Option<u64>,
    duration_ms: f64,
}

impl Callers {
    pub(super) fn new(has_access_log: bool) -> Self {
        if has_access_log {
            ACCESS_LOG.start();
        }
        Self { has_access_log, refusals: Mutex::new((Instant::now(), HashSet::new())) }
    }

    pub(super) fn begin(
        &'static self,
        session: Session,
        address: SocketAddr,
        request: &Request<Body>,
    ) -> Visit {
        let details = self.has_access_log.then(|| {
            let path = Vec::from_iter(percent_decode_str(request.uri().path()));
            Box::new(Details {
                start: Instant::now(),
                method: request.method().clone(),
                path: percent_encode(&path, ESCAPED)
                    .flat_map(str::chars)
                    .take(MAX_PATH_BYTES)
                    .collect(),
                request_bytes: request.body().size_hint().exact(),
                answer_bytes: None,
            })
        });
        let (status, is_login) = (CLIENT_LEFT, etcd::is_login(request.uri().path()));
        let (grpc_code, is_for_gateway) = (None, request.uri().path().starts_with("/v3/"));
        Visit {
            callers: self,
            session,
            address,
            status,
            grpc_code,
            asks_who: request.uri().path() == "/v1/whoami",
            is_login,
            is_for_gateway,
            details,
        }
    }

    fn log_refusal(&self, address: SocketAddr, name: &Key) {
        let (since, logged) = &mut *self.refusals.lock();
        if since.elapsed() >= REFUSALS_PERIOD {
            *since = Instant::now();
            logged.clear();
        }
        if logged.len() < MAX_REFUSALS_LOGGED && logged.insert((address.ip(), name.clone())) {
            let name = String::from_utf8_lossy(name.as_bytes());
            tracing::warn!(%address, name = &*name, "token refused");
        }
    }
}

impl Visit {
    pub(super) fn end(mut self, response: &Response) {
        let headers = response.headers();
        self.status = response.status().as_u16();
        self.grpc_code = headers.get("grpc-status").map(|it| Code::from_bytes(it.as_bytes()));
        if self.result() == TokenResult::Denied
            && (self.is_login || (self.session.caller_label().is_none() && !self.asks_who))
        {
            // No token is empty, so this caller is unknown.
            self.session = self.session.service.session(None, || Some(""));
        }
        if let Some(details) = &mut self.details {
            let declared = || headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
            details.answer_bytes = declared().or(response.body().size_hint().exact());
        }
    }

    /// etcd's protocol calls a wrong password, or no token at all, an invalid argument.
    fn is_refused_by_etcd(&self) -> bool {
        let is_invalid = (self.is_for_gateway && self.status == 400)
            || self.grpc_code == Some(Code::InvalidArgument);
        is_invalid && (self.is_login || self.session.authenticate().is_err())
    }

    fn result(&self) -> TokenResult {
        match (self.status, self.grpc_code) {
            _ if self.is_refused_by_etcd() => TokenResult::Denied,
            (401 | 403, _) | (_, Some(Code::Unauthenticated | Code::PermissionDenied)) => {
                TokenResult::Denied
            }
            (..=399, None | Some(Code::Ok)) => TokenResult::Ok,
            _ => TokenResult::Failed,
        }
    }

    fn log_access(&self, details: &Details, name: Option<&Key>) {
        let name = name.map(|name| String::from_utf8_lossy(name.as_bytes()));
        let line = Line {
            timestamp: format!("{:.6}", jiff::Timestamp::now()),
            address: self.address,
            name: name.as_deref(),
            method: details.method.as_str(),
            path: &details.path,
            status: self.status,
            grpc_status: self.grpc_code.map(i32::from),
            request_bytes: details.request_bytes,
            bytes: details.answer_bytes,
            duration_ms: details.start.elapsed().as_micros() as f64 / 1000.0,
        };
        if !ACCESS_LOG.add(&line) {
            self.session.service.metrics.dropped_access_lines.inc();
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let name = self.session.caller_label();
        if let Some(name) = &name {
            let result = self.result();
            self.session.service.metrics.count_token_request(name, result);
            if result == TokenResult::Denied {
                self.callers.log_refusal(self.address, name);
            }
        }
        if let Some(details) = &self.details {
            self.log_access(details, name.as_ref());
        }
    }
}
