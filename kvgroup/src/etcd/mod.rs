//! etcd's v3 protocol: gRPC, and its JSON gateway.
//!
//! This folder only translates. A revision is the store's version, and the keys, leases and grants are
//! those of our own API. [`methods`] is the table of what is served, with a file for each verb. A verb
//! takes a message and returns one, and does not know in which [`Format`] they travel.
//!
//! A call runs inside its connection's task. Work on a large message goes to another thread.

// Messages in and out.
mod call;
mod errors;
mod listing;
mod methods;
mod receive;
mod send;
mod txn_size;

// The verbs.
mod auth;
mod cluster;
mod compact;
mod delete;
mod election;
mod lease;
mod lock;
mod put;
mod range;
mod txn;
mod watch;

use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, Request, Version};
use axum::response::Response;
use tonic::{Code, Status};

use crate::service::{RequestMeter, Service, Session};
use call::Call;
use compact::Mark;
use methods::METHODS;

pub(crate) struct Api {
    stall_timeout: Duration,
    has_tls: bool,
    compacted: Mark,
    /// One for each of [`METHODS`].
    meters: Vec<RequestMeter>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Grpc,
    Json,
}

impl Format {
    fn of<B>(request: &Request<B>) -> Self {
        if is_grpc(request) { Self::Grpc } else { Self::Json }
    }
}

impl Api {
    pub(crate) fn new(service: &'static Service, stall_timeout: Duration, has_tls: bool) -> Self {
        let meters = METHODS.iter().map(|it| RequestMeter::new(service.metrics, it.grpc, "POST"));
        Self { stall_timeout, has_tls, compacted: Mark::default(), meters: meters.collect() }
    }

    pub(crate) async fn answer(
        &'static self,
        session: Session,
        request: Request<Body>,
    ) -> Response {
        let (format, path) = (Format::of(&request), request.uri().path());
        let index = methods::find(format, path).filter(|_| request.method() == Method::POST);
        let Some(index) = index else {
            return match (format, path) {
                (Format::Json, "/version") => cluster::version(),
                (Format::Json, "/health") => cluster::health(session.service),
                _ => format.refusal(&errors::unimplemented(request.method(), path)),
            };
        };
        let (started, call) = (Instant::now(), Call::new(self, session, format));
        let answer = session.while_owner((METHODS[index].serve)(call, request)).await;
        let answer = answer.unwrap_or_else(|not_owner| Err(not_owner.into()));
        let code = answer.as_ref().map_or_else(Status::code, |_| Code::Ok);
        self.meters[index].record(errors::http_status(code).as_u16(), started.elapsed());
        answer.map_or_else(|status| format.refusal(&status), |body| format.response(body))
    }
}

pub(crate) fn is_grpc<B>(request: &Request<B>) -> bool {
    let content_type = || request.headers().get(CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && content_type().is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

pub(crate) fn is_gateway_path(path: &str) -> bool {
    path.starts_with("/v3/") || matches!(path, "/version" | "/health")
}

/// etcd's clients send the token alone, with no scheme before it.
pub(crate) fn presented_token(headers: &HeaderMap) -> Option<&[u8]> {
    let token = headers.get("token").or(headers.get(AUTHORIZATION))?.as_bytes();
    Some(token.strip_prefix(b"Bearer ").unwrap_or(token))
}

/// Whether a call carries a token in its body, where it is refused as an invalid argument.
pub(crate) fn is_login(path: &str) -> bool {
    matches!(path, "/etcdserverpb.Auth/Authenticate" | "/v3/auth/authenticate")
}

/// Whether a call may last for long. A stream that renews leases does too, but refusing it would
/// cost its client a lock.
pub(crate) fn may_wait(path: &str) -> bool {
    let method = path.rsplit('/').next().unwrap_or_default();
    ["watch", "lock", "campaign", "observe"].iter().any(|it| it.eq_ignore_ascii_case(method))
}

/// The answer when the server has as many connections or streams as it may.
pub(crate) fn overloaded<B>(request: &Request<B>) -> Response {
    Format::of(request).refusal(&errors::TOO_MANY_REQUESTS.into())
}
