//! One call, as its verb sees it.

use kv::wire::etcd::{HeaderResponse, ResponseHeader};
use kv::{Step, StepResult, Txn, TxnResult, Version};
use tonic::Status;

use super::{Api, Format};
use crate::service::{Charge, Session};

/// The id of the cluster, and of its one member. A client that sees it change takes the server for
/// another, so it is the same on a standby and after a restore.
pub(super) const MEMBER_ID: u64 = u64::from_be_bytes(*b"\0kvgroup");
/// Clients take a falling term for a stale member.
pub(super) const RAFT_TERM: u64 = 1;

pub(super) struct Call {
    pub(super) api: &'static Api,
    pub(super) session: Session,
    pub(super) format: Format,
    /// The size of the request, and its share of the budget.
    pub(super) request_bytes: usize,
    pub(super) request_charge: Option<Charge>,
    /// The budget's room for the next answer, if the verb has taken it.
    pub(super) room: Option<Charge>,
}

impl Call {
    pub(super) fn new(api: &'static Api, session: Session, format: Format) -> Self {
        Self { api, session, format, request_bytes: 0, request_charge: None, room: None }
    }

    /// Refuses an unknown caller. To etcd's clients an empty store is at revision 1, since 0 means
    /// "the newest", so it also sees to that.
    pub(super) async fn begin(&self) -> Result<(), Status> {
        Ok(self.session.leave_version_zero().await?)
    }

    /// A header with the store's revision.
    pub(super) fn header(&self) -> Option<ResponseHeader> {
        header(self.session.version())
    }

    pub(super) async fn transact(&mut self, txn: Txn) -> Result<(Version, TxnResult), Status> {
        let (size_bytes, charge) = (self.request_bytes, self.request_charge.take());
        self.room = None;
        let (version, result, room) = self.session.txn(txn, size_bytes, charge).await?;
        self.room = room;
        Ok((version, result))
    }

    pub(super) async fn step(&mut self, step: Step) -> Result<(Version, StepResult), Status> {
        let (version, mut result) = self.transact(Txn::of(step)).await?;
        Ok((version, result.results.pop().expect("a step has a result")))
    }
}

pub(super) fn header(version: Version) -> Option<ResponseHeader> {
    let (cluster_id, member_id, raft_term) = (MEMBER_ID, MEMBER_ID, RAFT_TERM);
    Some(ResponseHeader { cluster_id, member_id, revision: revision(version), raft_term })
}

pub(super) fn only_header(version: Version) -> HeaderResponse {
    HeaderResponse { header: header(version) }
}

pub(super) fn revision(version: Version) -> i64 {
    version.get().cast_signed()
}

/// The version that is nearest to a revision.
pub(super) fn version(revision: i64) -> Version {
    Version::new(revision.try_into().unwrap_or(0)).unwrap_or(Version::MAX)
}
