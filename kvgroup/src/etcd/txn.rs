//! `Txn`: compares that choose between two lists of ops, which may nest.
//!
//! The store decides the whole transaction in one write. Only ranges of the past are read before it,
//! since they may wait for the disk and no write can change them.

use std::collections::HashSet;
use std::vec;

use kv::wire::etcd::{
    Compare, DeleteRangeRequest, RangeRequest, RequestOp, ResponseHeader, ResponseOp, TxnRequest,
    TxnResponse, compare_result, compare_target,
};
use kv::{Operand, Ranged, ReadError, Relation, Step, StepResult, Txn, TxnResult};
use tonic::Status;

use super::call::{Call, header, revision};
use super::errors::{Abort, DUPLICATE_KEY, KEY_NOT_FOUND};
use super::{delete, put, range, txn_size};
use crate::service::{Error, Level};

/// What each range of the past has found, in the order of [`past_ranges`].
type Past = Vec<Result<Ranged, Abort>>;

pub(super) async fn txn(call: &mut Call, request: TxnRequest) -> Result<TxnResponse, Status> {
    txn_size::check(&request)?;
    let (mut past, mut rooms) = (Past::new(), Vec::new());
    for request in past_ranges(&request) {
        let range = range::translate(request)?;
        call.session.require(Level::Read, range.interval.common_prefix())?;
        past.push(match Box::pin(range::read(call, range, request.revision)).await {
            Ok((found, room)) => {
                rooms.push(room);
                if rooms.iter().map(|room| room.bytes).sum::<u64>() > kv::MAX_GET_BYTES as u64 {
                    return Err(Status::resource_exhausted(
                        "a transaction's ranges may return at most 16 MiB",
                    ));
                }
                Ok(found)
            }
            Err(Error::Read(ReadError::Gone(_))) => Err(Abort::Compacted),
            Err(Error::Read(ReadError::Future(_))) => Err(Abort::FutureRevision),
            Err(error) => return Err(error.into()),
        });
    }
    let txn = translate(call, &request, &mut past.iter())?;
    for branch in [&request.success, &request.failure] {
        check_overlap(branch)?;
    }

    // A call that holds room must not wait for more, so the past is counted anew with the answer.
    let past_bytes: u64 = rooms.drain(..).map(|room| room.bytes).sum();
    let (version, result) = call.transact(txn).await?;
    let after = revision(version);
    let now = after - i64::from(has_changed(&result));
    let mut responder = Responder { now, after, past: past.into_iter() };
    let respond =
        move || TxnResponse { header: header(version), ..responder.txn(&request, result) };
    let bytes = past_bytes + call.room.as_ref().map_or(0, |room| room.bytes);
    Ok(call.session.service.pacer.offload(bytes as usize, respond).await)
}

/// The ranges that name a revision, in the order of the request: `success`, and then `failure`.
fn past_ranges(txn: &TxnRequest) -> Vec<&RangeRequest> {
    txn.success.iter().chain(&txn.failure).flat_map(past_ranges_of).collect()
}

fn past_ranges_of(op: &RequestOp) -> Vec<&RangeRequest> {
    match (&op.request_range, &op.request_txn) {
        (Some(range), _) if range.revision > 0 => vec![range],
        (_, Some(nested)) => past_ranges(nested),
        _ => Vec::new(),
    }
}

fn translate<'a>(
    call: &Call,
    request: &TxnRequest,
    past: &mut impl Iterator<Item = &'a Result<Ranged, Abort>>,
) -> Result<Txn, Status> {
    let compares = request.compare.iter().map(translate_compare).collect::<Result<_, _>>()?;
    let mut step = |op: &RequestOp| -> Result<Step, Status> {
        match (&op.request_range, &op.request_put, &op.request_delete_range, &op.request_txn) {
            (Some(range), None, None, None) if range.revision > 0 => Ok(match past.next() {
                Some(Err(abort)) => (*abort).into(),
                // A step that does nothing keeps its place.
                _ => Step::Txn(Box::default()),
            }),
            (Some(range), None, None, None) => Ok(Step::Range(range::translate(range)?.into())),
            (None, Some(put), None, None) => put::translate(call, put),
            (None, None, Some(delete), None) => delete::translate(delete),
            (None, None, None, Some(nested)) => {
                Ok(Step::Txn(translate(call, nested, past)?.into()))
            }
            (None, None, None, None) => Err(KEY_NOT_FOUND.into()),
            _ => Err(Status::invalid_argument("an op has more than one request")),
        }
    };
    let success = request.success.iter().map(&mut step).collect::<Result<_, _>>()?;
    let failure = request.failure.iter().map(&mut step).collect::<Result<_, _>>()?;
    Ok(Txn { compares, success, failure })
}

fn translate_compare(compare: &Compare) -> Result<kv::Compare, Status> {
    let interval = range::interval(&compare.key, &compare.range_end)?;
    let relation = match compare.result {
        compare_result::EQUAL => Relation::Equal,
        compare_result::GREATER => Relation::Greater,
        compare_result::LESS => Relation::Less,
        compare_result::NOT_EQUAL => Relation::NotEqual,
        _ => return Err(Status::invalid_argument("a compare has an unknown result")),
    };
    let operand = match compare.target {
        compare_target::VERSION => Operand::Puts(compare.version.unwrap_or(0)),
        compare_target::CREATE => Operand::Created(compare.create_revision.unwrap_or(0)),
        compare_target::MOD => Operand::Version(compare.mod_revision.unwrap_or(0)),
        compare_target::VALUE => Operand::Value(compare.value.clone().unwrap_or_default()),
        compare_target::LEASE => Operand::Lease(compare.lease.unwrap_or(0)),
        _ => return Err(Status::invalid_argument("a compare has an unknown target")),
    };
    Ok(kv::Compare { interval, relation, operand })
}

/// What a branch may write.
#[derive(Default)]
struct Writes<'a> {
    puts: HashSet<&'a [u8]>,
    deletes: Vec<&'a DeleteRangeRequest>,
}

/// Refuses a branch that puts a key twice, or puts one that it deletes.
fn check_overlap(branch: &[RequestOp]) -> Result<(), Status> {
    match branch {
        [] | [RequestOp { request_txn: None, .. }] => Ok(()),
        _ => writes_of(branch).map(drop),
    }
}

/// Like etcd, it holds a nested put only against the nested deletes before it, and overlooks a delete
/// that has no upper bound. Programs may count on both.
fn writes_of(branch: &[RequestOp]) -> Result<Writes<'_>, Status> {
    let mut writes = Writes::default();
    writes.deletes.extend(branch.iter().filter_map(|op| op.request_delete_range.as_ref()));
    for nested in branch.iter().filter_map(|op| op.request_txn.as_ref()) {
        let (success, failure) = (writes_of(&nested.success)?, writes_of(&nested.failure)?);
        success.puts.union(&failure.puts).try_for_each(|key| writes.put(key))?;
        writes.deletes.extend(success.deletes.into_iter().chain(failure.deletes));
    }
    let mut puts = branch.iter().filter_map(|op| op.request_put.as_ref());
    puts.try_for_each(|put| writes.put(&put.key)).map(|()| writes)
}

impl<'a> Writes<'a> {
    fn put(&mut self, key: &'a [u8]) -> Result<(), Status> {
        let is_deleted = self.deletes.iter().any(|delete| match &delete.range_end[..] {
            [] => delete.key == key,
            end => delete.key <= key && key < end,
        });
        if is_deleted || !self.puts.insert(key) { Err(DUPLICATE_KEY.into()) } else { Ok(()) }
    }
}

fn has_changed(txn: &TxnResult) -> bool {
    txn.results.iter().any(|result| match result {
        StepResult::Range(_) => false,
        StepResult::Put(_) => true,
        StepResult::Delete { count, .. } => *count > 0,
        StepResult::Txn(nested) => has_changed(nested),
    })
}

/// Pairs the ops with their results. An op's header has the revision before the transaction, until
/// the first op that changes something.
struct Responder {
    now: i64,
    after: i64,
    past: vec::IntoIter<Result<Ranged, Abort>>,
}

impl Responder {
    fn txn(&mut self, request: &TxnRequest, result: TxnResult) -> TxnResponse {
        let TxnResult { succeeded, results } = result;
        let (before, taken, after) = match succeeded {
            true => (&[][..], &request.success, &request.failure[..]),
            false => (&request.success[..], &request.failure, &[][..]),
        };
        self.skip(before);
        let responses = taken.iter().zip(results).map(|(op, result)| self.op(op, result)).collect();
        self.skip(after);
        TxnResponse { header: Some(ResponseHeader::default()), succeeded, responses }
    }

    fn skip(&mut self, branch: &[RequestOp]) {
        for _ in branch.iter().flat_map(past_ranges_of) {
            self.past.next();
        }
    }

    fn op(&mut self, op: &RequestOp, result: StepResult) -> ResponseOp {
        if matches!(result, StepResult::Put(_) | StepResult::Delete { count: 1.., .. }) {
            self.now = self.after;
        }
        let header = Some(ResponseHeader { revision: self.now, ..ResponseHeader::default() });
        let mut response = ResponseOp::default();
        match (op, result) {
            (RequestOp { request_range: Some(request), .. }, result) => {
                let found = match result {
                    StepResult::Range(found) => found,
                    _ => self.past.next().and_then(Result::ok).expect("the past was read"),
                };
                response.response_range =
                    Some(range::respond(request, header, found).into_message());
            }
            (RequestOp { request_put: Some(request), .. }, StepResult::Put(previous)) => {
                response.response_put = Some(put::respond(request, header, previous));
            }
            (_, StepResult::Delete { count, previous }) => {
                response.response_delete_range =
                    Some(delete::respond(header, count, previous).into_message());
            }
            (RequestOp { request_txn: Some(request), .. }, StepResult::Txn(nested)) => {
                response.response_txn = Some(self.txn(request, nested));
            }
            _ => unreachable!("each op has a result of its own kind"),
        }
        response
    }
}
