//! One key: PUT, GET and DELETE.

use axum::body::Body;
use axum::http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, ETAG,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode};
use axum::response::Response;
use kv::{Condition, Entry, Key, Op, OpResult, Topic, Write, WriteError};

use super::Call;
use crate::answer;
use crate::refusal::Refusal;
use crate::request::{Conditions, Received, Selection, select_range};
use crate::wire::ProblemKind;

pub(super) async fn put(mut call: Call) -> Result<Response, Refusal> {
    let conditions = Conditions::of(&call.request.headers)?;
    let ttl = call.query.ttl()?;
    let body = call.read_value().await?;
    let write = Write::new([Op::Put { key: call.name().clone(), value: body.bytes.clone(), ttl }]);
    let write = conditions.guard(write, call.name());

    let committed = call.submit(write, body).await?.map_err(|it| Refusal::of_write(&it, false))?;

    let created = committed.results.first() == Some(&OpResult::Created);
    let mut response =
        answer::empty(if created { StatusCode::CREATED } else { StatusCode::NO_CONTENT });
    response.headers_mut().insert(ETAG, answer::etag(committed.version));
    Ok(answer::of_write(&committed, response))
}

pub(super) async fn delete(mut call: Call) -> Result<Response, Refusal> {
    let key = call.name().clone();
    // As a failed check, a 404 comes before any 412 and is not remembered for a retry.
    let write = Write::delete(key.clone()).check(key.clone(), Condition::Exists);
    let write = Conditions::of(&call.request.headers)?.guard(write, &key);
    match call.submit(write, Received::default()).await? {
        Ok(committed) => Ok(answer::of_write(&committed, answer::empty(StatusCode::NO_CONTENT))),
        Err(WriteError::ConditionFailed { current: None, .. }) => Err(not_found(&key)),
        Err(error) => Err(Refusal::of_write(&error, false)),
    }
}

/// What a GET's conditions make of the key.
enum Found {
    Absent,
    Mismatch(Entry),
    Unchanged(Entry),
    Value(Entry),
}

pub(super) async fn get(mut call: Call) -> Result<Response, Refusal> {
    let Conditions { if_match, if_none_match } = Conditions::of(&call.request.headers)?;
    let (wait, at) = (call.query.wait()?, call.query.number("at")?);
    let read = |call: &Call| {
        let entry = match at {
            Some(version) => call.app.reader.get_at(call.name(), version)?,
            None => call.app.reader.get(call.name()),
        };
        let Some(entry) = entry else { return Ok(Found::Absent) };
        let fails = |it: &Option<Condition>| it.as_ref().is_some_and(|it| !it.holds(Some(&entry)));
        Ok(match (fails(&if_match), fails(&if_none_match)) {
            (true, _) => Found::Mismatch(entry),
            (false, true) => Found::Unchanged(entry),
            (false, false) => Found::Value(entry),
        })
    };
    // A client with a tag has seen the key, so that its absence is news already.
    let mut was_absent = matches!(if_none_match, Some(Condition::VersionNotIn(_))).then_some(false);
    let is_news = |found: &Found| match found {
        Found::Absent => !*was_absent.get_or_insert(true),
        Found::Unchanged(_) => *was_absent.get_or_insert(false),
        Found::Mismatch(_) | Found::Value(_) => true,
    };

    match call.read_until(Topic::Key, wait, read, is_news).await? {
        Found::Absent => Err(not_found(call.name())),
        Found::Mismatch(entry) => {
            Err(Refusal::condition_failed(Some(entry.version())).etag(entry.version()))
        }
        Found::Unchanged(entry) => {
            let mut response = described(StatusCode::NOT_MODIFIED, &entry);
            if call.request.method == Method::HEAD {
                // The router would say 0, and a 304 may give no length but the value's.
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
    let mut response = described(StatusCode::OK, &entry);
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
    let _room = call.app.budget.admit_answer(if is_get { length } else { 0 })?;
    *response.body_mut() = Body::from(call.app.budget.hold(entry).slice(range));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
    Ok(response)
}

/// An answer with the headers that a 200 and a 304 share.
fn described(status: StatusCode, entry: &Entry) -> Response {
    let mut response = answer::empty(status);
    let headers = response.headers_mut();
    headers.insert(ETAG, answer::etag(entry.version()));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    if let Some(deadline) = entry.expires_at() {
        let time = HeaderValue::try_from(answer::timestamp(deadline)).expect("a timestamp");
        headers.insert(HeaderName::from_static("expires-at"), time);
    }
    response
}

fn not_found(key: &Key) -> Refusal {
    Refusal::new(ProblemKind::KeyNotFound, format_args!("there is no key {key:?}"))
}
