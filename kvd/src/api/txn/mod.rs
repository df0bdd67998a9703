//! Transactions.

mod shapes;
mod translate;

use axum::response::Response;
use kv::{Committed, OpResult};

pub(super) use shapes::schema;

use super::Call;
use crate::answer;
use crate::refusal::Refusal;
use crate::wire::{self, InvalidTxn, OpKind, ProblemKind, Txn, TxnAnswer};

/// The store refuses a transaction that gets more.
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub(super) async fn post(mut call: Call) -> Result<Response, Refusal> {
    let (app, body) = (call.app, call.read_transaction().await?);
    let (write, _room) = answer::sized(body.bytes.len(), || {
        let txn = Txn::parse(&body.bytes).map_err(|error| match error {
            InvalidTxn::TooMany { .. } => Refusal::new(ProblemKind::TooLarge, error),
            InvalidTxn::Malformed { .. } => {
                Refusal::invalid(format_args!("{:.600}", error.to_string()))
            }
        })?;
        call.caller.require(translate::needs(&txn))?;
        // Once it is committed the answer is owed, so its room is taken first.
        let room = app.budget.admit_answer(expected_answer_bytes(&txn, &app.reader))?;
        Ok::<_, Refusal>((translate::to_write(txn, app.args.max_value)?, room))
    })?;

    let is_read = write.is_read_only();
    let result = if is_read { app.reader.query(&write) } else { call.submit(write, body).await? };
    let committed = result.map_err(|error| Refusal::of_write(&error, true))?;

    let size = |result: &OpResult| match result {
        OpResult::Found(key, entry) => key.as_bytes().len() + entry.value().len(),
        _ => 0,
    };
    let bytes = committed.results.iter().map(size).sum();
    let response = answer::sized(bytes, || answer::json(app, &describe(&committed)));
    Ok(answer::of_write(&committed, response))
}

/// The size that the keys which it gets have now.
fn expected_answer_bytes(txn: &Txn, reader: &kv::Reader) -> usize {
    let gets = txn.ops.iter().filter(|op| op.op == OpKind::Get);
    let entries = gets.filter_map(|op| reader.get(&op.key.as_ref()?.parse().ok()?));
    entries.map(|entry| entry.value().len()).sum::<usize>().min(MAX_ANSWER_BYTES)
}

fn describe(committed: &Committed) -> TxnAnswer {
    let describe = |result: &OpResult| {
        Some(match result {
            OpResult::Created => wire::OpResult::Put { created: true },
            OpResult::Replaced => wire::OpResult::Put { created: false },
            OpResult::Deleted(deleted) => wire::OpResult::Deleted { deleted: *deleted },
            OpResult::Found(key, entry) => wire::OpResult::Got(answer::key_info(key, entry, true)),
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
