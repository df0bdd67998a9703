//! Compare-and-set logs.

use axum::http::StatusCode;
use axum::response::Response;
use kv::{Entry, Op, OpResult, Scan, Topic, Version, Write};

use super::Call;
use super::list::PAGE_VALUE_BYTES;
use crate::answer;
use crate::refusal::Refusal;
use crate::request::{Received, parse_number};
use crate::wire::{Deleted, LogEntry, LogInfo, LogList, LogPage, Payload, ProblemKind};

pub(super) async fn append(mut call: Call) -> Result<Response, Refusal> {
    let seqno = call.request.uri.path().rsplit('/').next().unwrap_or_default();
    let seqno = parse_number(seqno, "seqno")?.get();
    let body = call.read_value().await?;
    let op = Op::Append { log: call.name().clone(), seqno, value: body.bytes.clone() };
    let committed = call.submit(Write::new([op]), body).await?;
    let committed = committed.map_err(|error| Refusal::of_write(&error, false))?;
    Ok(answer::of_write(&committed, answer::empty(StatusCode::CREATED)))
}

pub(super) async fn truncate(mut call: Call) -> Result<Response, Refusal> {
    let below = call.query.number("below")?;
    let below = below.ok_or_else(|| Refusal::invalid("pass below, the lowest number to keep"))?;
    let op = Op::Truncate { log: call.name().clone(), below: below.get() };
    let committed = call.submit(Write::new([op]), Received::default()).await?;
    let committed = committed.map_err(|error| Refusal::of_write(&error, false))?;
    let [OpResult::Deleted(deleted)] = committed.results[..] else {
        unreachable!("a truncation counts what it deleted");
    };
    Ok(answer::of_write(&committed, answer::json(call.app, &Deleted { deleted })))
}

pub(super) async fn head(call: Call) -> Result<Response, Refusal> {
    let Some(head) = call.app.reader.log_head(call.name()) else {
        let detail = format!("there is no log {:?}; entry 0 creates it", call.name());
        return Err(Refusal::new(ProblemKind::LogNotFound, detail));
    };
    let bytes = head.1.value().len();
    let _room = call.app.budget.admit_answer(bytes)?;
    Ok(answer::sized(bytes, || answer::json(call.app, &log_entry(&head))))
}

pub(super) async fn scan(mut call: Call) -> Result<Response, Refusal> {
    let mut scan = Scan::new(call.query.number("from")?.map_or(0, Version::get));
    scan.limit = call.query.limit()?;
    scan.max_value_bytes = PAGE_VALUE_BYTES;
    scan.at = call.query.number("at")?;
    let wait = call.query.wait()?;
    let read = |call: &Call| Ok(call.app.reader.scan_log(call.name(), &scan)?);
    let page = call.read_until(Topic::Log, wait, read, |page| !page.entries.is_empty()).await?;

    let bytes = page.entries.iter().map(|(_, entry)| entry.value().len()).sum();
    let _room = call.app.budget.admit_answer(bytes)?;
    Ok(answer::sized(bytes, || {
        let entries = page.entries.iter().map(log_entry).collect();
        answer::json(call.app, &LogPage { entries, next_from: page.next_from, first: page.first })
    }))
}

pub(super) async fn list(call: Call) -> Result<Response, Refusal> {
    let Call { app, query, .. } = call;
    let (prefix, after) = (query.prefix("prefix")?, query.prefix("after")?);
    let (logs, more) = app.reader.list_logs(prefix, after, query.limit()?);
    let _room = app.budget.admit_answer(logs.iter().map(|log| log.name.as_bytes().len()).sum())?;
    let next_after = logs.last().filter(|_| more).map(|log| log.name.to_string());
    let info =
        |log: kv::LogInfo| LogInfo { name: log.name.to_string(), first: log.first, head: log.head };
    Ok(answer::json(app, &LogList { logs: logs.into_iter().map(info).collect(), next_after }))
}

fn log_entry((seqno, entry): &(u64, Entry)) -> LogEntry {
    LogEntry { seqno: *seqno, value: Payload::new(entry.value()) }
}
