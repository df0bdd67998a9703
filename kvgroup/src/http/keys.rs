//! One key: PUT, GET and DELETE.
//!
//! A write's conditions become checks of the `kv::Write`, so the committer judges them in the same
//! step as it applies the change. A read's conditions are judged here, against the entry that it got.

use axum::http::header::{ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, ETAG};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use kv::{Condition, Entry, Key, Lifetime, Op, OpResult, Topic, Write, WriteError};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::answer;
use super::call::{Call, Rule};
use super::endpoint::{AT, Content, Endpoint, LEASE, TTL, WAIT, param};
use super::refusal::Refusal;
use super::request::{Conditions, ParamKind, Received, Selection, select_range};
use crate::service::{Error, Level};
use kv::wire::ProblemKind;

static WRITTEN_AT: HeaderName = HeaderName::from_static("written-at");
static WRITTEN_BY: HeaderName = HeaderName::from_static("written-by");
/// `Written-By` escapes these, and every byte outside ASCII, which clients would read in different ways.
const ESCAPED_IN_NAME: &AsciiSet = &CONTROLS.add(b'%');

pub(super) const GET_KEY: Endpoint = Endpoint {
    method: "GET",
    id: "getKey",
    summary: "Read a value",
    rule: Rule::Key(Level::Read),
    params: &[AT, WAIT],
    body: Content::None,
    answers: &[(200, Content::Bytes), (206, Content::Bytes), (304, Content::None)],
    problems: &[404, 410, 412, 416],
    handler: |call| Box::pin(get(call)),
};

pub(super) const PUT_KEY: Endpoint = Endpoint {
    method: "PUT",
    id: "putKey",
    summary: "Store a value",
    rule: Rule::Key(Level::Write),
    params: &[
        TTL,
        LEASE,
        param(
            "wait",
            ParamKind::Duration,
            "With `If-None-Match: *`, wait in line this long; at most 10m, or 24h with a lease.",
        ),
    ],
    body: Content::Bytes,
    answers: &[(201, Content::None), (204, Content::None)],
    problems: &[404, 412, 413, 415],
    handler: |call| Box::pin(put(call)),
};

pub(super) const DELETE_KEY: Endpoint = Endpoint {
    method: "DELETE",
    id: "deleteKey",
    summary: "Remove a key",
    rule: Rule::Key(Level::Write),
    params: &[],
    body: Content::None,
    answers: &[(204, Content::None)],
    problems: &[404, 412],
    handler: |call| Box::pin(delete(call)),
};

pub(super) async fn put(mut call: Call) -> Result<Response, Refusal> {
    let conditions = Conditions::of(&call.request.headers)?;
    let (lifetime, wait) = (call.query.lifetime()?, call.query.wait()?);
    let only_creates =
        matches!(conditions, Conditions { if_match: None, if_none_match: Some(Condition::Absent) });
    if wait.is_some() && !only_creates {
        let detail = "a PUT can only wait for its key to be absent; send just If-None-Match: *";
        return Err(Refusal::invalid(detail));
    }
    let body = call.read_value().await?;
    let write = Write::new([put_op(call.name().clone(), body.bytes.clone(), lifetime)]);
    let write = conditions.guard(write, call.name());

    let submission = call.submission(write, body).await;
    let committed = match wait {
        None => call.session.write(submission).await?,
        // Boxed, so that this rare branch does not enlarge every PUT's future.
        Some(wait) => Box::pin(call.session.lock(call.name(), submission, wait)).await?,
    };

    let created = committed.results.first() == Some(&OpResult::Created);
    let mut response =
        answer::empty(if created { StatusCode::CREATED } else { StatusCode::NO_CONTENT });
    response.headers_mut().insert(ETAG, answer::etag(committed.version));
    Ok(answer::of_write(&committed, response))
}

pub(super) fn put_op(key: Key, value: Bytes, lifetime: Lifetime) -> Op {
    match lifetime {
        Lifetime::Lease(lease) => Op::PutLeased { key, value, lease },
        Lifetime::For(ttl) => Op::Put { key, value, ttl: Some(ttl) },
        _ => Op::Put { key, value, ttl: None },
    }
}

pub(super) async fn delete(mut call: Call) -> Result<Response, Refusal> {
    let key = call.name().clone();
    // Check for the key first, so that a 404 wins over a 412 and is not remembered for a retry.
    let write = Write::delete(key.clone()).check(key.clone(), Condition::Exists);
    let write = Conditions::of(&call.request.headers)?.guard(write, &key);
    match call.submit(write, Received::default()).await {
        Ok(committed) => Ok(answer::of_write(&committed, answer::empty(StatusCode::NO_CONTENT))),
        Err(Error::Write(WriteError::ConditionFailed { current: None, .. })) => {
            Err(not_found(&key))
        }
        Err(error) => Err(error.into()),
    }
}

/// What a GET's conditions make of the key.
enum Found {
    Absent,
    Mismatch(Entry),
    Unchanged(Entry),
    Value(Entry),
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Absent,
    Present,
}

pub(super) async fn get(mut call: Call) -> Result<Response, Refusal> {
    let Conditions { if_match, if_none_match } = Conditions::of(&call.request.headers)?;
    let (wait, at) = (call.query.wait()?, call.at().await?);
    let (session, key) = (&call.session, call.name());
    let read = || async {
        let Some(entry) = session.get(key, at).await? else { return Ok(Found::Absent) };
        let fails = |it: &Option<Condition>| it.as_ref().is_some_and(|it| !it.holds(Some(&entry)));
        Ok(match (fails(&if_match), fails(&if_none_match)) {
            (true, _) => Found::Mismatch(entry),
            (false, true) => Found::Unchanged(entry),
            (false, false) => Found::Value(entry),
        })
    };
    // A client with a tag has seen the key, so its absence is news already.
    let has_tag = matches!(if_none_match, Some(Condition::VersionNotIn(_)));
    let mut first_seen = has_tag.then_some(Presence::Present);
    let is_news = |found: &Found| {
        let presence = match found {
            Found::Absent => Presence::Absent,
            Found::Unchanged(_) => Presence::Present,
            Found::Mismatch(_) | Found::Value(_) => return true,
        };
        presence != *first_seen.get_or_insert(presence)
    };

    let found = match wait {
        None => read().await?,
        // Boxed, so that this rare branch does not enlarge every GET's future.
        Some(wait) => {
            Box::pin(session.read_until(Topic::Key(key.clone()), wait, read, is_news)).await?
        }
    };
    match found {
        Found::Absent => Err(not_found(call.name())),
        Found::Mismatch(entry) => {
            Err(Refusal::condition_failed(Some(entry.version())).etag(entry.version()))
        }
        Found::Unchanged(entry) => {
            let mut response = described(answer::empty(StatusCode::NOT_MODIFIED), &entry);
            if call.request.method == Method::HEAD {
                // The router would set a length of 0, but a 304 may only give the value's length.
                response.headers_mut().insert(CONTENT_LENGTH, entry.value().len().into());
            }
            Ok(response)
        }
        Found::Value(entry) => value(&call, entry),
    }
}

fn value(call: &Call, entry: Entry) -> Result<Response, Refusal> {
    let (length, is_get) = (entry.value().len(), call.request.method == Method::GET);
    let content_range = |range: String| HeaderValue::try_from(format!("bytes {range}/{length}"));
    let content_range = |range| content_range(range).expect("digits and punctuation");
    let mut response = described(answer::typed("application/octet-stream", ()), &entry);
    let range = match is_get.then(|| select_range(&call.request.headers, entry.version(), length)) {
        None | Some(Selection::Whole) => 0..length,
        Some(Selection::Part(range)) => {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            let header = content_range(format!("{}-{}", range.start, range.end - 1));
            response.headers_mut().insert(CONTENT_RANGE, header);
            range
        }
        Some(Selection::Unsatisfiable) => {
            let detail =
                format!("the value has {length} bytes, and the range must start inside it");
            let refusal = Refusal::new(ProblemKind::RangeNotSatisfiable, detail);
            return Err(refusal.header(CONTENT_RANGE, content_range("*".to_owned())));
        }
    };
    let value = if is_get {
        call.context.service.budget.admit_value(entry)?
    } else {
        Bytes::from_owner(entry)
    };
    *response.body_mut() = value.slice(range).into();
    response.headers_mut().insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    Ok(response)
}

/// Adds the headers that a 200 and a 304 share. A cache may keep a value, if it asks before each use.
fn described(mut response: Response, entry: &Entry) -> Response {
    let headers = response.headers_mut();
    headers.insert(ETAG, answer::etag(entry.version()));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    if let Some(time) = entry.written_at() {
        let time = HeaderValue::try_from(answer::timestamp(time)).expect("a timestamp");
        headers.insert(&WRITTEN_AT, time);
    }
    if let Some(name) = entry.written_by() {
        let name = percent_encode(name.as_bytes(), ESCAPED_IN_NAME).to_string();
        headers.insert(&WRITTEN_BY, HeaderValue::try_from(name).expect("visible ASCII"));
    }
    if let Some(deadline) = entry.expires_at() {
        let time = HeaderValue::try_from(answer::timestamp(deadline)).expect("a timestamp");
        headers.insert(HeaderName::from_static("expires-at"), time);
    }
    if let Some(lease) = entry.lease() {
        headers.insert(HeaderName::from_static("lease"), lease.get().into());
    }
    response
}

pub(super) fn not_found(key: &Key) -> Refusal {
    Refusal::new(ProblemKind::KeyNotFound, format_args!("there is no key {key:?}"))
}
