//! The election service: a [lock](super::lock) whose holder, the leader, shows a value.

use std::collections::VecDeque;

use axum::body::Body;
use bytes::Bytes;
use kv::wire::etcd::{
    CampaignRequest, CampaignResponse, HeaderResponse, LeaderKey, LeaderRequest, LeaderResponse,
    ProclaimRequest, PutRequest, ResignRequest,
};
use kv::{Change, Entry, Key, Topic};
use tonic::Status;

use super::call::{Call, header, only_header};
use super::listing::pair;
use super::lock::{contend, first_contender, if_created, next_changes, withdraw};
use super::put;
use super::send::{Answer, Replies};
use crate::service::Watch;

pub(super) async fn campaign(
    call: &mut Call,
    request: CampaignRequest,
) -> Result<CampaignResponse, Status> {
    let CampaignRequest { name, lease, value } = request;
    // A copy, so that a call that waits does not keep its request's value.
    let name = { name }.to_vec();
    let (version, leader) = contend(call, &name, lease, value).await?;
    Ok(CampaignResponse { header: header(version), leader: Some(leader) })
}

pub(super) async fn proclaim(
    call: &mut Call,
    request: ProclaimRequest,
) -> Result<HeaderResponse, Status> {
    let LeaderKey { key, rev, lease, .. } = required(request.leader)?;
    let put = PutRequest { key, value: request.value, lease, ..PutRequest::default() };
    // No key is created at revision 0, which would ask whether it is absent.
    let txn = if_created(&put.key, rev.max(1), put::translate(call, &put)?);
    match call.transact(txn).await? {
        (version, result) if result.succeeded => Ok(only_header(version)),
        _ => Err(Status::unknown("election: not leader")),
    }
}

pub(super) async fn resign(
    call: &mut Call,
    request: ResignRequest,
) -> Result<HeaderResponse, Status> {
    let LeaderKey { key, rev, .. } = required(request.leader)?;
    let (version, _) = call.transact(withdraw(&key, rev)).await?;
    Ok(only_header(version))
}

fn required(leader: Option<LeaderKey>) -> Result<LeaderKey, Status> {
    leader.ok_or_else(|| Status::unknown("\"leader\" field must be provided"))
}

pub(super) async fn leader(
    call: &mut Call,
    request: LeaderRequest,
) -> Result<LeaderResponse, Status> {
    let (found, room) = call.session.range(first_contender(&request.name), None).await?;
    let (key, entry) =
        found.entries.first().ok_or_else(|| Status::unknown("election: no leader"))?;
    call.room = Some(room);
    Ok(LeaderResponse { header: header(found.version), kv: Some(pair(key, entry)) })
}

pub(super) async fn observe(call: &mut Call, request: LeaderRequest) -> Result<Observer, Status> {
    let mut observer = Observer { name: request.name, watch: None, changes: VecDeque::new() };
    observer.find_leader(call).await?;
    Ok(observer)
}

/// Sends each value that a leader shows.
pub(super) struct Observer {
    name: Bytes,
    /// Follows the leader's key, or the whole election while it has no leader.
    watch: Option<(Watch, bool)>,
    changes: VecDeque<(Key, Change)>,
}

impl Observer {
    async fn find_leader(&mut self, call: &Call) -> Result<(), Status> {
        let range = first_contender(&self.name);
        let (mut found, _) = call.session.range(range.clone(), None).await?;
        let leader = found.entries.pop();
        let topic = leader
            .as_ref()
            .map_or(Topic::Interval(range.interval), |(key, _)| Topic::Key(key.clone()));
        self.watch =
            Some((call.session.watch(topic, Some(found.version)).await?, leader.is_some()));
        self.changes = leader.into_iter().map(|(key, entry)| (key, Change::Put(entry))).collect();
        Ok(())
    }

    async fn next_value(&mut self, call: &Call) -> Result<(Key, Entry), Status> {
        loop {
            match (self.changes.pop_front(), &mut self.watch) {
                (Some((key, Change::Put(entry))), Some((_, true))) => return Ok((key, entry)),
                (None, Some((watch, _))) => self.changes = next_changes(watch).await?.into(),
                _ => self.find_leader(call).await?,
            }
        }
    }
}

impl Replies for Observer {
    type Reply = LeaderResponse;

    async fn next(&mut self, call: &mut Call) -> Result<Option<LeaderResponse>, Status> {
        let (key, entry) = self.next_value(call).await?;
        Ok(Some(LeaderResponse { header: header(entry.version()), kv: Some(pair(&key, &entry)) }))
    }
}

impl Answer for Observer {
    async fn send(self, call: Call) -> Result<Body, Status> {
        Ok(call.stream(self))
    }
}
