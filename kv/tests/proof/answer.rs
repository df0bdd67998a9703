//! Prints the store's answers as `Vectors/Text.lean` prints the model's. An answer that the model
//! lacks is printed for debugging, and so matches nothing.

use kv::{Committed, Entry, LogPage, OpFailure, OpResult, WriteError};

pub(crate) fn write(result: &Result<Committed, WriteError>) -> String {
    match result {
        Ok(Committed { version, results, replayed: false, .. }) => {
            words(format!("v{version}"), results.iter().map(op))
        }
        Err(WriteError::ConditionFailed { check, current, .. }) => {
            format!("check {check} found {}", or_none(*current))
        }
        Err(WriteError::OpFailed { op, failure, .. }) => format!("op {op} {}", refusal(failure)),
        other => format!("{other:?}"),
    }
}

fn op(result: &OpResult) -> String {
    match result {
        OpResult::Created => "created".into(),
        OpResult::Replaced => "replaced".into(),
        OpResult::Deleted(count) => format!("deleted:{count}"),
        OpResult::Found(_, found) => entry(found),
        OpResult::NotFound => "none".into(),
        OpResult::Appended => "appended".into(),
        other => format!("{other:?}"),
    }
}

fn refusal(failure: &OpFailure) -> String {
    match failure {
        OpFailure::NotNext(head) => format!("not-next {}", or_none(*head)),
        OpFailure::PastHead(head) => format!("past-head {head}"),
        OpFailure::LogNotFound => "no-log".into(),
        other => format!("{other:?}"),
    }
}

pub(crate) fn page(page: &LogPage) -> String {
    words(format!("first {}", page.first), page.entries.iter().map(numbered))
}

pub(crate) fn numbered((seqno, found): &(u64, Entry)) -> String {
    format!("{seqno}:{}", entry(found))
}

pub(crate) fn entry(entry: &Entry) -> String {
    format!("{}@{}", entry.value().escape_ascii(), entry.version())
}

pub(crate) fn or_none(item: Option<impl ToString>) -> String {
    item.map_or("none".into(), |item| item.to_string())
}

fn words(first: String, rest: impl Iterator<Item = String>) -> String {
    rest.fold(first, |text, word| text + " " + &word)
}
