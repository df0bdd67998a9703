//! Transactions: checks and ops in one JSON body, applied all or not at all.
//!
//! The body is parsed, its names are checked against the token, and [`translate`] makes it one
//! `kv::Write`. One that only reads is answered here, and the rest go to the committer.

mod shapes;
mod translate;

use axum::response::Response;
use kv::{Committed, OpResult, Reader};

pub(super) use shapes::schemas;

use super::answer;
use super::call::{Call, Rule};
use super::endpoint::{Content, Endpoint, json};
use super::json::{Size, Values};
use super::refusal::Refusal;
use kv::wire::{self, InvalidTxn, Limits, OpKind, ProblemKind, Txn, TxnAnswer};

/// About what a check or an op takes once it is decoded, with its result, besides its text.
const DECODED_ITEM_BYTES: u64 = 256;

pub(super) const TRANSACT: Endpoint = Endpoint {
    method: "POST",
    id: "transact",
    summary: "Run checks and ops, all or nothing",
    rule: Rule::EachName,
    params: &[],
    body: Content::Json(|_| serde_json::json!({"$ref": "#/components/schemas/Txn"})),
    answers: &[(200, json::<TxnAnswer>())],
    problems: &[410, 412, 413, 415],
    handler: |call| Box::pin(post(call)),
};

pub(super) async fn post(mut call: Call) -> Result<Response, Refusal> {
    let (service, caller, mut body) = (call.service, call.caller, call.read_transaction().await?);
    let (body_bytes, mut deletes_prefix) = (body.bytes.len(), false);
    let prepare = || {
        let txn = Txn::parse(&body.bytes).map_err(|error| match error {
            InvalidTxn::TooMany { .. } => Refusal::new(ProblemKind::TooLarge, error),
            InvalidTxn::Malformed { .. } => {
                Refusal::invalid(format_args!("{:.600}", error.to_string()))
            }
        })?;
        caller.require(translate::needs(&txn))?;
        if let Some(charge) = &mut body.charge {
            let items = (txn.checks.len() + txn.ops.len()) as u64;
            // The allocator rounds each decoded value up, by as much as a quarter.
            service.budget.grow_body(charge, items * DECODED_ITEM_BYTES + body_bytes as u64 / 4)?;
        }
        deletes_prefix = txn.ops.iter().any(|op| op.op == OpKind::DeletePrefix);
        let room_bytes = expected_bytes(&txn, &service.reader, &service.limits)?;
        let leases = translate::leases(&txn);
        let write = translate::to_write(txn, service.limits.max_value_bytes)?;
        Ok::<_, Refusal>((write, leases, room_bytes))
    };
    let (write, leases, room_bytes) = service.pacer.run(body_bytes, prepare).await?;

    let (result, room) = if write.is_read_only() {
        // A write yields while it waits for the committer. A stream of these never would.
        service.pacer.turn(body_bytes).await;
        let result = service.pacer.run(body_bytes, move || service.reader.query(&write)).await;
        (result, service.budget.admit_answer(room_bytes)?)
    } else {
        let _permit = match deletes_prefix {
            true => Some(service.budget.admit_bulk_removal().await),
            false => None,
        };
        // Once it is committed the answer is owed, so its room is taken first.
        let room = service.budget.admit_answer(room_bytes)?;
        let check = |(op, lease)| call.check_lease(Some(lease)).map_err(|it| it.at_op(op));
        let checked = leases.into_iter().try_for_each(check);
        (call.submit_or_recall(checked, write, body).await?, room)
    };
    let committed = result.map_err(Refusal::of_transaction)?;

    let size = Size::of(committed.results.iter().map(|result| match result {
        OpResult::Found(key, entry) => (key.as_bytes().len(), entry.value().len()),
        OpResult::Pushed(key) => (key.as_bytes().len(), 0),
        _ => (0, 0),
    }));
    let response =
        call.context.encoder().respond(room, size, |values| describe(&committed, values));
    Ok(answer::of_write(&committed, response.await))
}

/// The memory that a transaction needs besides its body, going by the values as they are now:
/// those that it gets go into its answer, and those that it touches are copied.
fn expected_bytes(txn: &Txn, reader: &Reader, limits: &Limits) -> Result<usize, Refusal> {
    // With the defaults of a large machine, the store's own limit on touches is the lower one.
    let max_touched_bytes = limits.queue_memory_bytes.max(8 * limits.max_value_bytes);
    let (mut got_bytes, mut touched_bytes) = (0, 0);
    for (index, op) in txn.ops.iter().enumerate() {
        let length = || Some(reader.get(&op.key.as_ref()?.parse().ok()?)?.value().len());
        match op.op {
            OpKind::Get => got_bytes += length().unwrap_or(0),
            OpKind::Touch => touched_bytes += length().unwrap_or(0),
            _ => {}
        }
        if touched_bytes as u64 > max_touched_bytes {
            let detail = format!(
                "one transaction may touch at most {max_touched_bytes} bytes of values, and never \
                 over 64 MiB; split it, or raise --queue-memory"
            );
            return Err(Refusal::new(ProblemKind::OperationFailed, detail).at_op(index));
        }
    }
    Ok(got_bytes.min(kv::MAX_GET_BYTES) + touched_bytes)
}

fn describe(committed: &Committed, values: &mut Values) -> TxnAnswer {
    let describe = |result: &OpResult| {
        Some(match result {
            OpResult::Created => wire::OpResult::Put { created: true },
            OpResult::Replaced => wire::OpResult::Put { created: false },
            OpResult::Deleted(deleted) => wire::OpResult::Deleted { deleted: *deleted },
            OpResult::Found(key, entry) => wire::OpResult::Got(values.key_info(key, entry, true)),
            OpResult::Added(sum) => wire::OpResult::Added { value: sum.to_string() },
            OpResult::Touched(deadline) => {
                wire::OpResult::Touched { expires_at: deadline.map(answer::timestamp) }
            }
            OpResult::Appended => wire::OpResult::Appended {},
            OpResult::Pushed(key) => wire::OpResult::Pushed { key: key.to_string() },
            _ => return None,
        })
    };
    let results = committed.results.iter().map(describe).collect();
    TxnAnswer { version: committed.version.get(), results }
}
