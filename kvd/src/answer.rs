//! The parts that answers are made of.

use std::time::SystemTime;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use kv::{Committed, Entry, Key, Version};
use serde::Serialize;

use crate::app::App;
use crate::wire::{KeyInfo, Payload};

/// Work on this many bytes takes long enough to delay the other connections of a thread.
const HEAVY_BYTES: usize = 256 << 10;

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    response
}

/// A 200 that no cache may keep.
pub(crate) fn typed(content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub(crate) fn json(app: &'static App, value: &impl Serialize) -> Response {
    typed("application/json", app.budget.hold(json_line(value)))
}

/// JSON with a line end, so that a shell's prompt starts on a line of its own.
pub(crate) fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(value).expect("the wire types are plain data");
    bytes.push(b'\n');
    bytes.shrink_to_fit();
    bytes
}

/// Marks `response` if it is the remembered answer of an earlier write.
pub(crate) fn of_write(committed: &Committed, mut response: Response) -> Response {
    if committed.replayed {
        let name = HeaderName::from_static("idempotency-replayed");
        response.headers_mut().insert(name, HeaderValue::from_static("true"));
    }
    response
}

pub(crate) fn etag(version: Version) -> HeaderValue {
    let tag = ["\"", itoa::Buffer::new().format(version.get()), "\""].concat();
    HeaderValue::try_from(tag).expect("digits in quotes")
}

pub(crate) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

pub(crate) fn key_info(key: &Key, entry: &Entry, with_value: bool) -> KeyInfo {
    KeyInfo {
        key: key.as_str().to_owned(),
        version: entry.version().get(),
        size: entry.value().len() as u64,
        expires_at: entry.expires_at().map(timestamp),
        value: with_value.then(|| Payload::new(entry.value())),
    }
}

/// Runs `work` on `bytes` bytes. If they are many, another thread takes over this one's tasks.
pub(crate) fn sized<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < HEAVY_BYTES { work() } else { tokio::task::block_in_place(work) }
}
