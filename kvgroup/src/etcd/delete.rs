//! `DeleteRange`: removing one key or an interval, under one revision.

use kv::wire::etcd::{DeleteRangeRequest, DeleteRangeResponse, ResponseHeader};
use kv::{Entry, Key, Step, StepResult};
use tonic::Status;

use super::call::{Call, header};
use super::listing::Listing;
use super::range::interval;

pub(super) async fn delete(
    call: &mut Call,
    request: DeleteRangeRequest,
) -> Result<Listing<DeleteRangeResponse>, Status> {
    let (version, result) = call.step(translate(&request)?).await?;
    let StepResult::Delete { count, previous } = result else {
        unreachable!("a delete has a delete's result")
    };
    Ok(respond(header(version), count, previous))
}

pub(super) fn translate(request: &DeleteRangeRequest) -> Result<Step, Status> {
    let interval = interval(&request.key, &request.range_end)?;
    Ok(Step::Delete { interval, with_previous: request.prev_kv })
}

pub(super) fn respond(
    header: Option<ResponseHeader>,
    count: u64,
    entries: Vec<(Key, Entry)>,
) -> Listing<DeleteRangeResponse> {
    let head = DeleteRangeResponse { header, deleted: count.cast_signed(), prev_kvs: Vec::new() };
    Listing { head, entries, keys_only: false }
}
