//! Compare-and-set logs: runs of numbered entries, where an append names the number that it expects
//! to take, and so only one of several racing writers wins it.

use axum::http::StatusCode;
use axum::response::Response;
use kv::{Entry, Op, OpResult, Scan, Topic, Version, Write};

use super::answer;
use super::call::{Call, Rule};
use super::endpoint::{AFTER, AT, Content, Endpoint, LIMIT, PREFIX, WAIT, json, param};
use super::json::{Size, Values};
use super::refusal::Refusal;
use super::request::{ParamKind, Received};
use crate::service::{Level, PAGE_VALUE_BYTES};
use kv::wire::{Appended, Deleted, LogEntry, LogInfo, LogList, LogPage, ProblemKind};

pub(super) const LIST_LOGS: Endpoint = Endpoint {
    method: "GET",
    id: "listLogs",
    summary: "List logs in byte order",
    rule: Rule::Prefix,
    params: &[PREFIX, AFTER, LIMIT],
    body: Content::None,
    answers: &[(200, json::<LogList>())],
    problems: &[],
    handler: |call| Box::pin(list(call)),
};

pub(super) const DELETE_LOG: Endpoint = Endpoint {
    method: "DELETE",
    id: "deleteLog",
    summary: "Remove a log's entries, and close its name",
    rule: Rule::Log(Level::Write),
    params: &[param("forget", ParamKind::Flag, "Free the name too.")],
    body: Content::None,
    answers: &[(204, Content::None)],
    problems: &[404],
    handler: |call| Box::pin(delete(call)),
};

pub(super) const GET_LOG_HEAD: Endpoint = Endpoint {
    method: "GET",
    id: "getLogHead",
    summary: "Read a log's newest entry",
    rule: Rule::Log(Level::Read),
    params: &[],
    body: Content::None,
    answers: &[(200, json::<LogEntry>())],
    problems: &[404],
    handler: |call| Box::pin(head(call)),
};

pub(super) const SCAN_LOG: Endpoint = Endpoint {
    method: "GET",
    id: "scanLog",
    summary: "Read a log's entries in order",
    rule: Rule::Log(Level::Read),
    params: &[
        param("from", ParamKind::Number, "The lowest number."),
        param("seen", ParamKind::Number, "That of the page before; 410 if its log was deleted."),
        LIMIT,
        WAIT,
        AT,
    ],
    body: Content::None,
    answers: &[(200, json::<LogPage>())],
    problems: &[410],
    handler: |call| Box::pin(scan(call)),
};

pub(super) const TRUNCATE_LOG: Endpoint = Endpoint {
    method: "DELETE",
    id: "truncateLog",
    summary: "Remove a log's oldest entries",
    rule: Rule::Log(Level::Write),
    params: &[param("below", ParamKind::RequiredNumber, "The lowest number to keep.")],
    body: Content::None,
    answers: &[(200, json::<Deleted>())],
    problems: &[404],
    handler: |call| Box::pin(truncate(call)),
};

pub(super) const APPEND_NEXT_TO_LOG: Endpoint = Endpoint {
    method: "POST",
    id: "appendNextToLog",
    summary: "Extend a log at whatever number is next",
    rule: Rule::Log(Level::Write),
    params: &[],
    body: Content::Bytes,
    answers: &[(201, json::<Appended>())],
    problems: &[410, 413, 415],
    handler: |call| Box::pin(append_next(call)),
};

pub(super) const APPEND_TO_LOG: Endpoint = Endpoint {
    method: "PUT",
    id: "appendToLog",
    summary: "Extend a log, if this is its next number",
    rule: Rule::Log(Level::Write),
    params: &[],
    body: Content::Bytes,
    answers: &[(201, Content::None)],
    problems: &[410, 413, 415],
    handler: |call| Box::pin(append(call)),
};

pub(super) async fn append(mut call: Call) -> Result<Response, Refusal> {
    let seqno = call.path_number("seqno").await?.get();
    let body = call.read_value().await?;
    let op = Op::Append { log: call.name().clone(), seqno, value: body.bytes.clone() };
    let committed = call.submit(Write::new([op]), body).await?;
    Ok(answer::of_write(&committed, answer::empty(StatusCode::CREATED)))
}

pub(super) async fn append_next(mut call: Call) -> Result<Response, Refusal> {
    let body = call.read_value().await?;
    let op = Op::AppendNext { log: call.name().clone(), value: body.bytes.clone() };
    let committed = call.submit(Write::new([op]), body).await?;
    let [OpResult::AppendedAt(seqno)] = committed.results[..] else {
        unreachable!("the append says which number it took");
    };
    let mut response = answer::json(&Appended { seqno });
    *response.status_mut() = StatusCode::CREATED;
    Ok(answer::of_write(&committed, response))
}

pub(super) async fn delete(mut call: Call) -> Result<Response, Refusal> {
    let op = Op::DeleteLog { log: call.name().clone(), forget: call.query.flag("forget")? };
    let committed = call.submit(Write::new([op]), Received::default()).await?;
    Ok(answer::of_write(&committed, answer::empty(StatusCode::NO_CONTENT)))
}

pub(super) async fn truncate(mut call: Call) -> Result<Response, Refusal> {
    let below = call.query.number("below")?;
    let below = below.ok_or_else(|| Refusal::invalid("pass below, the lowest number to keep"))?;
    let op = Op::Truncate { log: call.name().clone(), below: below.get() };
    let committed = call.submit(Write::new([op]), Received::default()).await?;
    let [OpResult::Deleted(deleted)] = committed.results[..] else {
        unreachable!("a truncation counts what it deleted");
    };
    Ok(answer::of_write(&committed, answer::json(&Deleted { deleted })))
}

pub(super) async fn head(call: Call) -> Result<Response, Refusal> {
    let Some(head) = call.session.log_head(call.name())? else {
        let detail =
            format!("there is no log {:?}; entry 0 creates it, unless it was deleted", call.name());
        return Err(Refusal::new(ProblemKind::LogNotFound, detail));
    };
    let size = Size::of([(0, head.1.value().len())]);
    call.respond(size, move |values| log_entry(&head, values)).await
}

pub(super) async fn scan(mut call: Call) -> Result<Response, Refusal> {
    let mut scan = Scan::new(call.query.number("from")?.map_or(0, Version::get));
    scan.limit = call.query.limit()?;
    scan.max_value_bytes = PAGE_VALUE_BYTES;
    scan.at = call.at().await?;
    scan.seen = call.query.number("seen")?;
    if scan.seen.is_some() && scan.from == 0 {
        return Err(Refusal::invalid("seen goes with from, the number after the last entry read"));
    }
    let (session, log) = (&call.session, call.name());
    let read = || session.scan_log(log.clone(), scan.clone());
    let has_entries = |page: &kv::LogPage| !page.entries.is_empty();
    let page = match call.query.wait()? {
        None => read().await?,
        Some(wait) => session.read_until(Topic::Log(log.clone()), wait, read, has_entries).await?,
    };

    let size = Size::of(page.entries.iter().map(|(_, entry)| (0, entry.value().len())));
    call.respond(size, move |values| {
        let entries = page.entries.iter().map(|entry| log_entry(entry, values)).collect();
        let seen = page.seen.map(Version::get);
        LogPage { entries, next_from: page.next_from, first: page.first, seen }
    })
    .await
}

pub(super) async fn list(call: Call) -> Result<Response, Refusal> {
    let Call { session, query, .. } = &call;
    let (prefix, after, limit) = (query.prefix("prefix")?, query.prefix("after")?, query.limit()?);
    let (logs, more) = session.list_logs(prefix, after, limit).await?;
    let size = Size::of(logs.iter().map(|log| (log.name.as_bytes().len(), 0)));
    let next_after = logs.last().filter(|_| more).map(|log| log.name.to_string());
    let info =
        |log: kv::LogInfo| LogInfo { name: log.name.to_string(), first: log.first, head: log.head };
    call.respond(size, |_| LogList { logs: logs.into_iter().map(info).collect(), next_after }).await
}

fn log_entry((seqno, entry): &(u64, Entry), values: &mut Values) -> LogEntry {
    LogEntry { seqno: *seqno, value: values.payload(entry) }
}
