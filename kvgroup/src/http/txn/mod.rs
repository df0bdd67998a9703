//! Transactions: checks and ops in one JSON body, applied all or not at all.
//!
//! [`translate`] makes the body one `kv::Write`, which the session then checks and runs.

mod schema;
mod translate;

use axum::response::Response;
use kv::{Committed, OpResult};

pub(super) use schema::schemas;

use super::answer;
use super::call::{Call, Rule};
use super::endpoint::{Content, Endpoint, json};
use super::json::{Size, Values};
use super::refusal::Refusal;
use kv::wire::{self, InvalidTxn, ProblemKind, Txn, TxnAnswer};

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
    let (service, mut body) = (call.context.service, call.read_transaction().await?);
    let body_bytes = body.bytes.len();
    let prepare = || {
        let txn = Txn::parse(&body.bytes).map_err(|error| match error {
            InvalidTxn::TooMany { .. } => Refusal::new(ProblemKind::TooLarge, error),
            InvalidTxn::Malformed { .. } => {
                Refusal::invalid(format_args!("{:.600}", error.to_string()))
            }
        })?;
        if let Some(charge) = &mut body.charge {
            let items = (txn.checks.len() + txn.ops.len()) as u64;
            // The allocator rounds each decoded value up, by as much as a quarter.
            service.budget.grow_body(charge, items * DECODED_ITEM_BYTES + body_bytes as u64 / 4)?;
        }
        translate::to_write(txn, service.limits.max_value_bytes)
    };
    let write = service.pacer.run(body_bytes, prepare).await?;
    let submission = call.submission(write, body).await;
    let (committed, room) =
        call.session.transact(submission).await.map_err(Refusal::of_transaction)?;

    let size = Size::of(committed.results.iter().map(|result| match result {
        OpResult::Found(key, entry) => (key.as_bytes().len(), entry.value().len()),
        OpResult::Pushed(key) => (key.as_bytes().len(), 0),
        _ => (0, 0),
    }));
    let response =
        call.context.encoder().respond(room, size, |values| describe(&committed, values));
    Ok(answer::of_write(&committed, response.await))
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
