//! Transactions: checks and ops in one JSON body, applied all or not at all.
//!
//! The body is parsed, its names are checked against the token, and [`translate`] makes it one
//! `kv::Write`. One that only reads is answered here, and the rest go to the committer.

mod shapes;
mod translate;

use axum::response::Response;
use kv::{Committed, OpResult};

pub(super) use shapes::schema;

use super::answer;
use super::call::Call;
use super::json::{Size, Values};
use super::refusal::Refusal;
use crate::wire::{self, InvalidTxn, OpKind, ProblemKind, Txn, TxnAnswer};

pub(super) async fn post(mut call: Call) -> Result<Response, Refusal> {
    let (service, caller, body) = (call.service, call.caller, call.read_transaction().await?);
    let prepare = || {
        let txn = Txn::parse(&body.bytes).map_err(|error| match error {
            InvalidTxn::TooMany { .. } => Refusal::new(ProblemKind::TooLarge, error),
            InvalidTxn::Malformed { .. } => {
                Refusal::invalid(format_args!("{:.600}", error.to_string()))
            }
        })?;
        caller.require(translate::needs(&txn))?;
        let answer_bytes = expected_answer_bytes(&txn, &service.reader);
        Ok::<_, Refusal>((translate::to_write(txn, service.limits.max_value_bytes)?, answer_bytes))
    };
    let (write, answer_bytes) = service.pacer.run(body.bytes.len(), prepare).await?;

    let (result, room) = if write.is_read_only() {
        // A write yields while it waits for the committer. A stream of these never would.
        service.pacer.turn(body.bytes.len()).await;
        let result =
            service.pacer.run(body.bytes.len(), move || service.reader.query(&write)).await;
        (result, service.budget.admit_answer(answer_bytes)?)
    } else {
        // Once it is committed the answer is owed, so its room is taken first.
        let room = service.budget.admit_answer(answer_bytes)?;
        (call.submit(write, body).await?, room)
    };
    let committed = result.map_err(|error| Refusal::of_write(&error, true))?;

    let size = Size::of(committed.results.iter().map(|result| match result {
        OpResult::Found(key, entry) => (key.as_bytes().len(), entry.value().len()),
        _ => (0, 0),
    }));
    let response =
        call.context.encoder().respond(room, size, |values| describe(&committed, values));
    Ok(answer::of_write(&committed, response.await))
}

/// The size that the keys which it gets have now.
fn expected_answer_bytes(txn: &Txn, reader: &kv::Reader) -> usize {
    let gets = txn.ops.iter().filter(|op| op.op == OpKind::Get);
    let entries = gets.filter_map(|op| reader.get(&op.key.as_ref()?.parse().ok()?));
    entries.map(|entry| entry.value().len()).sum::<usize>().min(kv::MAX_GET_BYTES)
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
            _ => return None,
        })
    };
    let results = committed.results.iter().map(describe).collect();
    TxnAnswer { version: committed.version.get(), results }
}
