//! The calls on leases. etcd's id of a lease is the store's alias for it.

use std::time::Duration;

use bytes::Bytes;
use kv::wire::etcd::{
    Empty, HeaderResponse, LeaseGrantRequest, LeaseGrantResponse, LeaseKeepAliveRequest,
    LeaseKeepAliveResponse, LeaseLeasesResponse, LeaseRevokeRequest, LeaseStatus,
    LeaseTimeToLiveRequest, LeaseTimeToLiveResponse,
};
use kv::{Lease, Op, Version, Write};
use tonic::Status;

use super::call::{Call, header, only_header};
use super::errors::{LEASE_NOT_FOUND, STOPPED, TTL_TOO_LARGE};
use super::receive::Requests;
use super::send::Replies;
use crate::service::{Error, LeaseError, Session, Submission};

/// etcd's bounds, in seconds.
const MIN_TTL: i64 = 2;
const MAX_TTL: i64 = 9_000_000_000;

pub(super) async fn grant(
    call: &mut Call,
    request: LeaseGrantRequest,
) -> Result<LeaseGrantResponse, Status> {
    if request.ttl > MAX_TTL {
        return Err(TTL_TOO_LARGE.into());
    }
    let (ttl, id) =
        (request.ttl.max(MIN_TTL), if request.id == 0 { new_id()? } else { request.id });
    let owner = call.session.lease_owner();
    let grant =
        Op::GrantLeaseAs { alias: id, ttl: Duration::from_secs(ttl.cast_unsigned()), owner };
    Ok(LeaseGrantResponse {
        header: header(write(call, grant).await?),
        id,
        ttl,
        error: String::new(),
    })
}

/// A positive id above every version, since a lease from our own API goes by its version.
fn new_id() -> Result<i64, Status> {
    let random = getrandom::u64().map_err(|cause| Status::internal(cause.to_string()))?;
    Ok((random >> 2 | 1 << 62).cast_signed())
}

pub(super) async fn revoke(
    call: &mut Call,
    request: LeaseRevokeRequest,
) -> Result<HeaderResponse, Status> {
    let id = call.session.lease_id(request.id).ok_or(LEASE_NOT_FOUND)?;
    write(call, Op::RevokeLease(id)).await.map(only_header)
}

async fn write(call: &Call, op: Op) -> Result<Version, Status> {
    let submission =
        Submission { write: Write::new([op]), size_bytes: 0, charge: None, retry: None };
    Ok(call.session.write(submission).await?.version)
}

/// Reads or renews the lease with this alias. To these calls, an unknown lease is no error.
fn find(
    session: &Session,
    alias: i64,
    get: fn(&Session, Version) -> Result<Lease, Error>,
) -> Result<Option<Lease>, Status> {
    match session.lease_id(alias).map(|id| get(session, id)).transpose() {
        Err(Error::Lease { error: LeaseError::NotFound(_), .. }) => Ok(None),
        found => Ok(found?),
    }
}

pub(super) async fn time_to_live(
    call: &mut Call,
    request: LeaseTimeToLiveRequest,
) -> Result<LeaseTimeToLiveResponse, Status> {
    let unknown = LeaseTimeToLiveResponse {
        header: call.header(),
        id: request.id,
        ttl: -1,
        ..Default::default()
    };
    let Some(lease) = find(&call.session, request.id, Session::lease)? else { return Ok(unknown) };
    let mut keys = Vec::new();
    if request.keys {
        let (found, room) = call.session.lease_keys(&lease).await?;
        keys.extend(found.iter().map(|key| Bytes::copy_from_slice(key.as_bytes())));
        call.room = Some(room);
    }
    let (ttl, granted_ttl) = (seconds(lease.remaining), seconds(lease.ttl));
    Ok(LeaseTimeToLiveResponse { ttl, granted_ttl, keys, ..unknown })
}

fn seconds(duration: Duration) -> i64 {
    duration.as_secs().cast_signed()
}

pub(super) async fn list(call: &mut Call, _: Empty) -> Result<LeaseLeasesResponse, Status> {
    let service = call.session.service;
    let bytes = service.stats().leases as usize * size_of::<LeaseStatus>();
    call.room = Some(service.budget.admit_answer(bytes)?);
    let (mut leases, mut next) = (Vec::new(), Some(Version::default()));
    while let Some(after) = next {
        let page;
        (page, next) = call.session.list_leases(after, usize::MAX).await?;
        leases.extend(page.iter().map(|lease| LeaseStatus { id: lease.alias }));
    }
    Ok(LeaseLeasesResponse { header: call.header(), leases })
}

pub(super) struct KeepAlive(Requests);

impl KeepAlive {
    pub(super) fn new(_: &Call, requests: Requests) -> Self {
        Self(requests)
    }
}

impl Replies for KeepAlive {
    type Reply = LeaseKeepAliveResponse;

    async fn next(&mut self, call: &mut Call) -> Result<Option<Self::Reply>, Status> {
        let request = tokio::select! {
            request = self.0.next() => request?,
            () = call.session.service.shutdown.begun() => return Err(STOPPED.into()),
        };
        let Some(LeaseKeepAliveRequest { id }) = request else { return Ok(None) };
        // A client may send these without end. Others get their turn, but none goes ahead of it.
        tokio::task::consume_budget().await;
        let ttl =
            find(&call.session, id, Session::renew_lease)?.map_or(0, |lease| seconds(lease.ttl));
        Ok(Some(LeaseKeepAliveResponse { header: call.header(), id, ttl }))
    }
}
