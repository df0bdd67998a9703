//! Leases: one heartbeat for many keys.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use kv::{LeaseId, Op, Write};

use super::answer;
use super::call::{Call, Rule};
use super::endpoint::{AFTER, Content, Endpoint, LIMIT, json, param};
use super::json::Size;
use super::refusal::Refusal;
use super::request::{ParamKind, Received};
use crate::service::owner_name;
use kv::wire::{Lease, LeaseInfo, LeasePage};

/// A shorter lease would end at any hiccup of the network.
const MIN_TTL: Duration = Duration::from_secs(1);

pub(super) const LIST_LEASES: Endpoint = Endpoint {
    id: "listLeases",
    summary: "List the token's leases, or for an admin all",
    params: &[param("after", ParamKind::Number, AFTER.about), LIMIT],
    answers: &[(200, json::<LeasePage>())],
    problems: &[],
    handler: |call| Box::pin(list(call)),
    ..GET_LEASE
};

pub(super) const GRANT_LEASE: Endpoint = Endpoint {
    method: "POST",
    id: "grantLease",
    summary: "Start a lease",
    params: &[param("ttl", ParamKind::RequiredDuration, "At least 1s.")],
    answers: &[(201, json::<Lease>())],
    problems: &[],
    handler: |call| Box::pin(grant(call)),
    ..GET_LEASE
};

pub(super) const REVOKE_LEASE: Endpoint = Endpoint {
    method: "DELETE",
    id: "revokeLease",
    summary: "End a lease, and remove its keys",
    params: &[param("max_keys", ParamKind::Number, "Refuse if it has more keys than this.")],
    problems: &[404, 409],
    answers: &[(204, Content::None)],
    handler: |call| Box::pin(revoke(call)),
    ..GET_LEASE
};

pub(super) const RENEW_LEASE: Endpoint = Endpoint {
    method: "POST",
    id: "renewLease",
    summary: "Give a lease its full time again",
    answers: &[(200, json::<Lease>())],
    handler: |call| Box::pin(renew(call)),
    ..GET_LEASE
};

pub(super) const GET_LEASE: Endpoint = Endpoint {
    method: "GET",
    id: "getLease",
    summary: "Read a lease",
    rule: Rule::Lease,
    params: &[],
    body: Content::None,
    answers: &[(200, json::<LeaseInfo>())],
    problems: &[404],
    handler: |call| Box::pin(get(call)),
};

pub(super) async fn grant(mut call: Call) -> Result<Response, Refusal> {
    let ttl = call.query.ttl()?.filter(|ttl| *ttl >= MIN_TTL);
    let ttl =
        ttl.ok_or_else(|| Refusal::invalid("a lease needs a ttl of at least 1s, as in ?ttl=10s"))?;
    call.reject_body().await?;
    let write = Write::new([Op::GrantLease { ttl, owner: call.session.lease_owner() }]);
    let committed = call.submit(write, Received::default()).await?;
    let lease = Lease { id: committed.version.get(), ttl_ms: millis(ttl) };
    let response = answer::created(format!("/v1/leases/{}", lease.id), &lease);
    Ok(answer::of_write(&committed, response))
}

pub(super) async fn renew(mut call: Call) -> Result<Response, Refusal> {
    call.reject_body().await?;
    let id = call.path_number("id").await?;
    let lease = call.session.renew_lease(id)?;
    Ok(answer::json(&Lease { id: lease.id.get(), ttl_ms: millis(lease.ttl) }))
}

pub(super) async fn revoke(mut call: Call) -> Result<Response, Refusal> {
    let id = call.path_number("id").await?;
    let max_keys = call.query.number("max_keys")?.map_or(u64::MAX, |count| count.get());
    let write = Write::new([Op::RevokeLeaseUpTo { lease: id, max_keys }]);
    let committed = call.submit(write, Received::default()).await?;
    Ok(answer::of_write(&committed, answer::empty(StatusCode::NO_CONTENT)))
}

pub(super) async fn get(mut call: Call) -> Result<Response, Refusal> {
    let id = call.path_number("id").await?;
    Ok(answer::json(&describe(&call.session.lease(id)?)))
}

pub(super) async fn list(call: Call) -> Result<Response, Refusal> {
    let (after, limit) = (call.query.number("after")?.unwrap_or_default(), call.query.limit()?);
    let (leases, next_after) = call.session.list_leases(after, limit).await?;
    let size = Size::of(leases.iter().map(|lease| (owner_name(lease).map_or(0, str::len), 0)));
    let next_after = next_after.map(LeaseId::get);
    call.respond(size, |_| LeasePage { leases: leases.iter().map(describe).collect(), next_after })
        .await
}

fn describe(lease: &kv::Lease) -> LeaseInfo {
    LeaseInfo {
        id: lease.id.get(),
        ttl_ms: millis(lease.ttl),
        remaining_ms: lease.remaining.as_millis() as u64,
        keys: lease.keys,
        owner: owner_name(lease).map(str::to_owned),
    }
}

fn millis(ttl: Duration) -> u64 {
    ttl.as_nanos().div_ceil(1_000_000) as u64
}
