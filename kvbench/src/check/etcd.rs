//! A request of the history, sent in etcd's protocol.
//!
//! Both protocols share one store, so the history need not know which one a request took.

use kv::wire::etcd::client::{Client, Code, Status};
use kv::wire::etcd::{
    Bytes, Compare, DeleteRangeRequest, HeaderResponse, KeyValue, LeaseKeepAliveRequest,
    LeaseKeepAliveResponse, LeaseRevokeRequest, PutRequest, RangeRequest, RangeResponse, RequestOp,
    ResponseOp, TxnRequest, TxnResponse, compare_target,
};
use kvctl::Error;

use super::exchange::{Names, number};
use super::history::{Answer, Condition, KEYS_PER_GROUP, LockRequest, Request, Step, StepResult};

const OVERLOADED: &str = "etcdserver: too many requests";

/// `None` if the protocol has no such request.
pub(super) fn exchange(
    client: &Client,
    group: u64,
    request: &Request,
) -> Option<Result<Answer, Error>> {
    let group = Group { client, names: Names::of(group) };
    let answer = match *request {
        Request::Get { key } => {
            group.get(key, |it| Answer::Found { value: number(&it.value), version: version(it) })
        }
        Request::Put { key, value, only_if } => group.write(key, only_if, Step::Put { key, value }),
        Request::Delete { key, if_version } => {
            group.write(key, if_version.map(Condition::Version), Step::Delete { key })
        }
        Request::Txn { ref checks, ref steps } if can_send(steps) => group.transact(checks, steps),
        Request::Lock(LockRequest::Holder) => {
            group.get(0, |it| Answer::Held { lease: it.lease.cast_unsigned() })
        }
        Request::Lock(LockRequest::Renew { lease }) => group.renew(lease.cast_signed()),
        Request::Lock(LockRequest::Revoke { lease }) => group.revoke(lease.cast_signed()),
        _ => return None,
    };
    let is_read = matches!(request, Request::Get { .. } | Request::Lock(LockRequest::Holder));
    Some(answer.map_err(|status| match status.message() {
        // These promise that nothing was stored.
        OVERLOADED | "etcdserver: server stopped" => Error::NotSent(status.into()),
        _ if is_read => Error::NoAnswer(status.into()),
        _ => Error::Unknown(status.into()),
    }))
}

pub(super) fn is_overload(error: &Error) -> bool {
    let Error::NotSent(cause) = error else { return false };
    cause.downcast_ref::<Status>().is_some_and(|status| status.message() == OVERLOADED)
}

/// etcd has no counters and no logs, and refuses to put a key that the same transaction deletes.
fn can_send(steps: &[Step]) -> bool {
    steps.iter().all(|step| match step {
        Step::Increment { .. } | Step::Append { .. } => false,
        Step::DeleteAll => !steps.iter().any(|other| matches!(other, Step::Put { .. })),
        _ => true,
    })
}

struct Group<'a> {
    client: &'a Client,
    names: Names,
}

impl Group<'_> {
    fn get(&self, key: usize, describe: impl Fn(&KeyValue) -> Answer) -> Result<Answer, Status> {
        let found: RangeResponse = self.client.call("etcdserverpb.KV/Range", &self.range(key))?;
        Ok(found.kvs.first().map_or(Answer::Absent, describe))
    }

    /// As Kubernetes writes: compare, write, and otherwise read.
    fn write(&self, key: usize, only_if: Option<Condition>, step: Step) -> Result<Answer, Status> {
        let compare = Vec::from_iter(only_if.map(|condition| self.compare(key, condition)));
        let txn = TxnRequest {
            compare,
            success: vec![self.op(step)],
            failure: vec![self.op(Step::Get { key })],
        };
        let (revision, answer) = self.txn(&txn)?;
        let current =
            answer.responses.iter().filter_map(|op| op.response_range.as_ref()?.kvs.first()).next();
        Ok(match (step, answer.responses.first().map(step_result)) {
            (Step::Put { .. }, _) if answer.succeeded => Answer::Stored { version: revision },
            (_, Some(StepResult::Deleted(count @ 1..))) => Answer::Deleted(count),
            (Step::Delete { .. }, _) if current.is_none() => Answer::Absent,
            _ => Answer::ConditionFailed { version: current.map(version) },
        })
    }

    /// Each check is a transaction around the next, so the answer's depth tells which one failed.
    fn transact(&self, checks: &[(usize, Condition)], steps: &[Step]) -> Result<Answer, Status> {
        let innermost = TxnRequest {
            success: steps.iter().map(|step| self.op(*step)).collect(),
            ..Default::default()
        };
        let txn = checks.iter().rfold(innermost, |inner, &(key, condition)| TxnRequest {
            compare: vec![self.compare(key, condition)],
            success: vec![RequestOp { request_txn: Some(inner), ..Default::default() }],
            failure: Vec::new(),
        });
        let (version, mut answer) = self.txn(&txn)?;
        for check in 0..checks.len() {
            let inner = answer.responses.pop().and_then(|op| op.response_txn);
            let Some(inner) = inner else { return Ok(Answer::CheckFailed { check }) };
            answer = inner;
        }
        Ok(Answer::Committed {
            version,
            results: answer.responses.iter().map(step_result).collect(),
        })
    }

    fn txn(&self, txn: &TxnRequest) -> Result<(u64, TxnResponse), Status> {
        let answer: TxnResponse = self.client.call("etcdserverpb.KV/Txn", txn)?;
        Ok((answer.header.as_ref().map_or(0, |header| header.revision.cast_unsigned()), answer))
    }

    fn renew(&self, id: i64) -> Result<Answer, Status> {
        let request = LeaseKeepAliveRequest { id };
        let renewed: LeaseKeepAliveResponse =
            self.client.call("etcdserverpb.Lease/LeaseKeepAlive", &request)?;
        Ok(if renewed.ttl > 0 { Answer::Done } else { Answer::NoLease })
    }

    fn revoke(&self, id: i64) -> Result<Answer, Status> {
        match self
            .client
            .call::<HeaderResponse>("etcdserverpb.Lease/LeaseRevoke", &LeaseRevokeRequest { id })
        {
            Err(status) if status.code() == Code::NotFound => Ok(Answer::NoLease),
            revoked => revoked.map(|_| Answer::Done),
        }
    }

    fn key(&self, key: usize) -> Bytes {
        self.names.key(key).into()
    }

    fn range(&self, key: usize) -> RangeRequest {
        RangeRequest { key: self.key(key), ..Default::default() }
    }

    fn compare(&self, key: usize, condition: Condition) -> Compare {
        let mod_revision = match condition {
            Condition::Absent => Some(0),
            Condition::Version(version) => Some(version.cast_signed()),
        };
        Compare {
            key: self.key(key),
            target: compare_target::MOD,
            mod_revision,
            ..Default::default()
        }
    }

    fn op(&self, step: Step) -> RequestOp {
        let delete = |key, range_end| Some(DeleteRangeRequest { key, range_end, prev_kv: false });
        let mut op = RequestOp::default();
        match step {
            Step::Get { key } => op.request_range = Some(self.range(key)),
            Step::Put { key, value } => {
                let (key, value) = (self.key(key), value.to_string().into());
                op.request_put =
                    Some(PutRequest { key, value, prev_kv: true, ..Default::default() });
            }
            Step::Delete { key } => op.request_delete_range = delete(self.key(key), Bytes::new()),
            Step::DeleteAll => {
                op.request_delete_range = delete(self.key(0), self.key(KEYS_PER_GROUP))
            }
            Step::Increment { .. } | Step::Append { .. } => unreachable!("these are never sent"),
        }
        op
    }
}

fn step_result(op: &ResponseOp) -> StepResult {
    match (&op.response_put, &op.response_delete_range, &op.response_range) {
        (Some(put), ..) => StepResult::Created(put.prev_kv.is_none()),
        (_, Some(delete), _) => StepResult::Deleted(delete.deleted.cast_unsigned()),
        (.., range) => {
            StepResult::Value(range.as_ref().and_then(|it| Some(number(&it.kvs.first()?.value))))
        }
    }
}

fn version(pair: &KeyValue) -> u64 {
    pair.mod_revision.cast_unsigned()
}
