//! What a client asks about the cluster, which has one member.

use axum::body::Body;
use axum::http::header::HOST;
use axum::http::{Request, StatusCode};
use axum::response::Response;
use kv::wire::etcd::{
    AlarmRequest, Empty, HeaderResponse, Member, MemberListResponse, StatusResponse, alarm_action,
};
use serde_json::json;
use tonic::Status;

use super::Format;
use super::call::{Call, MEMBER_ID, RAFT_TERM, header};
use super::receive::Size;
use super::send::{Answer, json};
use crate::service::{Service, health_name};

/// The release that clients are told. Kubernetes turns features off for one below 3.5.13.
const ETCD_VERSION: &str = "3.6.11";
const CLUSTER_VERSION: &str = "3.6.0";

pub(super) async fn status(call: &mut Call, _: Empty) -> Result<StatusResponse, Status> {
    let stats = call.session.service.stats();
    Ok(StatusResponse {
        header: header(stats.version),
        version: ETCD_VERSION.to_owned(),
        db_size: stats.disk_bytes.cast_signed(),
        db_size_in_use: stats.disk_bytes.cast_signed(),
        leader: MEMBER_ID,
        raft_index: stats.version.get(),
        raft_applied_index: stats.version.get(),
        raft_term: RAFT_TERM,
        errors: Vec::from_iter(trouble(call.session.service)),
        is_learner: false,
    })
}

/// There are never any alarms: a full store takes writes again as soon as it has room.
pub(super) async fn alarm(
    call: &mut Call,
    request: AlarmRequest,
) -> Result<HeaderResponse, Status> {
    match request.action {
        alarm_action::ACTIVATE => Err(Status::unimplemented("kvgroup has no alarms")),
        _ => Ok(HeaderResponse { header: call.header() }),
    }
}

/// The store keeps its files compact by itself. Like etcd's, the answer has no header.
pub(super) async fn defragment(_: &mut Call, _: Empty) -> Result<Empty, Status> {
    Ok(Empty {})
}

/// Some clients go on at the member's URL, so that is the one at which this client reached it.
pub(super) async fn list_members(mut call: Call, request: Request<Body>) -> Result<Body, Status> {
    let (head, body) = request.into_parts();
    call.begin().await?;
    call.receive::<Empty>(body, Size::Small).await?;
    let scheme = if call.api.has_tls { "https" } else { head.uri.scheme_str().unwrap_or("http") };
    let host = head.headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = head.uri.authority().map(|authority| authority.as_str()).or(host);
    let urls = Vec::from_iter(host.map(|host| format!("{scheme}://{host}")));
    let name = "kvgroup".to_owned();
    let member = Member {
        id: MEMBER_ID,
        name,
        peer_urls: urls.clone(),
        client_urls: urls,
        is_learner: false,
    };
    MemberListResponse { header: call.header(), members: vec![member] }.send(call).await
}

pub(super) fn version() -> Response {
    let versions = json!({"etcdserver": ETCD_VERSION, "etcdcluster": CLUSTER_VERSION});
    Format::Json.response(json(&versions).into())
}

pub(super) fn health(service: &Service) -> Response {
    let reason = trouble(service);
    let health =
        json!({"health": reason.is_none().to_string(), "reason": reason.as_deref().unwrap_or("")});
    let mut response = Format::Json.response(json(&health).into());
    if reason.is_some() {
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    }
    response
}

/// Why the server can store no writes.
fn trouble(service: &Service) -> Option<String> {
    match service.stats().health {
        _ if service.not_owner().is_some() => Some("not the archive's owner".to_owned()),
        kv::Health::Ok => None,
        health => Some(health_name(health).to_owned()),
    }
}
