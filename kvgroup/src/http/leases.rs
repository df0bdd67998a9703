//! Leases: one heartbeat for many keys.
//!
//! A grant and a revocation are writes. A renewal only moves a deadline in memory, so it is answered
//! here, and works while the disk is stuck.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::Response;
use kv::{Op, Version, Write};

use super::answer;
use super::call::{Call, Rule};
use super::endpoint::{AFTER, Content, Endpoint, LIMIT, json, param};
use super::json::Size;
use super::list::ITEM_WORK_BYTES;
use super::refusal::Refusal;
use super::request::{ParamKind, Received, parse_number};
use crate::service::{LEASES_SCANNED_PER_PAGE, owner_name};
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
    let write = Write::new([Op::GrantLease { ttl, owner: call.leases().owner() }]);
    let committed = call.submit(write, Received::default()).await?;
    let lease = Lease { id: committed.version.get(), ttl_ms: millis(ttl) };
    let response = answer::created(format!("/v1/leases/{}", lease.id), &lease);
    Ok(answer::of_write(&committed, response))
}

pub(super) async fn renew(mut call: Call) -> Result<Response, Refusal> {
    call.reject_body().await?;
    let lease = call.leases().renew(id_in_path(&call)?)?;
    Ok(answer::json(&Lease { id: lease.id.get(), ttl_ms: millis(lease.ttl) }))
}

pub(super) async fn revoke(mut call: Call) -> Result<Response, Refusal> {
    let id = id_in_path(&call)?;
    let max_keys = call.query.number("max_keys")?.map_or(u64::MAX, Version::get);
    let write = Write::new([Op::RevokeLeaseUpTo { lease: id, max_keys }]);
    let committed = call.submit_leased(Some(id), write, Received::default()).await?;
    Ok(answer::of_write(&committed, answer::empty(StatusCode::NO_CONTENT)))
}

pub(super) async fn get(call: Call) -> Result<Response, Refusal> {
    Ok(answer::json(&describe(&call.leases().get(id_in_path(&call)?)?)))
}

pub(super) async fn list(call: Call) -> Result<Response, Refusal> {
    let (after, limit) = (call.query.number("after")?.unwrap_or_default(), call.query.limit()?);
    call.service.pacer.turn(LEASES_SCANNED_PER_PAGE * ITEM_WORK_BYTES).await;
    let (leases, next_after) = call.leases().list(after, limit);
    let size = Size::of(leases.iter().map(|lease| (owner_name(lease).map_or(0, str::len), 0)));
    let next_after = next_after.map(Version::get);
    call.respond(size, |_| LeasePage { leases: leases.iter().map(describe).collect(), next_after })
        .await
}

fn id_in_path(call: &Call) -> Result<Version, Refusal> {
    parse_number(call.request.uri.path().split('/').nth(3).unwrap_or_default(), "a lease's id")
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
