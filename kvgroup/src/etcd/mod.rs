//! etcd's v3 protocol: gRPC, and its JSON gateway. A call that is not served gets UNIMPLEMENTED.

use std::time::Duration;

use axum::body::Body;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, Request, StatusCode, Version};
use axum::response::{IntoResponse, Response};
use tonic::Status;

use crate::service::{Service, Session};

pub(crate) struct Api;

impl Api {
    pub(crate) fn new(_: &'static Service, _: Duration) -> Self {
        Self
    }

    pub(crate) async fn answer(&'static self, _: Session, request: Request<Body>) -> Response {
        match is_grpc(&request) {
            true => Status::unimplemented("unknown method").into_http(),
            false => StatusCode::NOT_IMPLEMENTED.into_response(),
        }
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

pub(crate) fn may_wait(path: &str) -> bool {
    let method = path.rsplit('/').next().unwrap_or_default();
    ["watch", "lock", "campaign", "observe"].iter().any(|it| it.eq_ignore_ascii_case(method))
}

pub(crate) fn overloaded<B>(request: &Request<B>) -> Response {
    match is_grpc(request) {
        true => Status::resource_exhausted("etcdserver: too many requests").into_http(),
        false => StatusCode::TOO_MANY_REQUESTS.into_response(),
    }
}
