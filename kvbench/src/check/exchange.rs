//! A request of the history, sent to a real server.
//!
//! The history knows keys and values as small numbers, which keeps the model's states cheap to copy
//! and compare. This translates them to the API and back.

use kvctl::wire::{Check, Op, OpResult, Problem, ProblemKind, Txn};
use kvctl::{Client, Error, PutOptions, ScanQuery};

use super::history::{Answer, Condition, Request, Step, StepResult, Value};

/// Stands for a value that no client wrote, so that the model refuses it.
const GARBAGE: Value = -1;

/// Sends one request. A refusal that the model knows is an answer like any other.
pub(super) fn exchange(client: &Client, group: u64, request: &Request) -> Result<Answer, Error> {
    send(client, &Names(format!("group-{group}")), request)
        .or_else(|error| error.problem().and_then(refusal).ok_or(error))
}

/// The name of a group's log, which is also what its keys start with.
struct Names(String);

impl Names {
    fn key(&self, key: usize) -> String {
        format!("{}/{key}", self.0)
    }

    fn check(&self, &(key, condition): &(usize, Condition)) -> Check {
        match condition {
            Condition::Absent => Check::exists(self.key(key), false),
            Condition::Version(version) => Check::version(self.key(key), version),
        }
    }

    fn op(&self, step: &Step) -> Op {
        match *step {
            Step::Get { key } => Op::get(self.key(key)),
            Step::Put { key, value } => Op::put(self.key(key), value.to_string()),
            Step::Delete { key } => Op::delete(self.key(key)),
            Step::DeleteAll => Op::delete_prefix(format!("{}/", self.0)),
            Step::Increment { key } => Op::add(self.key(key), 1),
            Step::Append { seqno, value } => Op::append(&self.0, seqno, value.to_string()),
        }
    }
}

fn send(client: &Client, names: &Names, request: &Request) -> Result<Answer, Error> {
    let log = &names.0;
    Ok(match *request {
        Request::Get { key } => client.get(&names.key(key))?.map_or(Answer::Absent, |entry| {
            Answer::Found { value: number(&entry.value), version: entry.version }
        }),
        Request::Put { key, value, only_if } => {
            let options =
                PutOptions::default().condition(only_if.map(|condition| match condition {
                    Condition::Absent => kvctl::Condition::Absent,
                    Condition::Version(version) => kvctl::Condition::Version(version),
                }));
            Answer::Stored {
                version: client.put_with(&names.key(key), value.to_string(), options)?,
            }
        }
        Request::Delete { key, if_version } => {
            let deleted = match if_version {
                Some(version) => client.delete_if(&names.key(key), version)?,
                None => client.delete(&names.key(key))?,
            };
            if deleted { Answer::Deleted(1) } else { Answer::Absent }
        }
        Request::Txn { ref checks, ref steps } => {
            let checks: Vec<_> = checks.iter().map(|check| names.check(check)).collect();
            let ops: Vec<_> = steps.iter().map(|step| names.op(step)).collect();
            let answer = client.txn(&Txn::new(checks, ops))?;
            let results = answer.results.into_iter().map(step_result).collect();
            Answer::Committed { version: answer.version, results }
        }
        Request::Head => client.log_head(log)?.map_or(Answer::Absent, |head| Answer::Head {
            seqno: head.seqno,
            value: number(head.value.as_bytes()),
        }),
        Request::Scan => {
            // A group never has enough appends to fill this page.
            let mut query = ScanQuery::default();
            query.limit = Some(1000);
            let page = client.log_scan(log, &query)?;
            let entries = page.entries.iter().map(|it| (it.seqno, number(it.value.as_bytes())));
            Answer::Entries { first: page.first, entries: entries.collect() }
        }
        Request::Append { seqno, value } => {
            client.log_append(log, seqno, value.to_string()).map(|()| Answer::Appended)?
        }
        Request::Truncate { below } => Answer::Deleted(client.log_truncate(log, below)?),
    })
}

fn refusal(problem: &Problem) -> Option<Answer> {
    Some(match (problem.kind, problem.check) {
        (ProblemKind::ConditionFailed, Some(check)) => Answer::CheckFailed { check },
        (ProblemKind::ConditionFailed, None) => {
            Answer::ConditionFailed { version: problem.current_version? }
        }
        (ProblemKind::ExpectationMismatch | ProblemKind::TruncatePastHead, _) => {
            Answer::Conflict { head: problem.head? }
        }
        (ProblemKind::LogNotFound, _) => Answer::Absent,
        _ => return None,
    })
}

fn step_result(result: Option<OpResult>) -> StepResult {
    match result {
        None => StepResult::Value(None),
        Some(OpResult::Got(found)) => {
            StepResult::Value(Some(found.value.map_or(GARBAGE, |value| number(value.as_bytes()))))
        }
        Some(OpResult::Added { value, .. }) => StepResult::Value(Some(number(value.as_bytes()))),
        Some(OpResult::Put { created, .. }) => StepResult::Created(created),
        Some(OpResult::Deleted { deleted, .. }) => StepResult::Deleted(deleted),
        Some(OpResult::Appended { .. }) => StepResult::Appended,
        Some(_) => StepResult::Value(Some(GARBAGE)),
    }
}

fn number(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).ok().and_then(|text| text.parse().ok()).unwrap_or(GARBAGE)
}
