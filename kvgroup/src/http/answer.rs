//! The headers of an answer, and the small answers.
//!
//! Every answer with a body starts from [`typed`], so none can lack the headers that keep a cache from
//! storing it and a browser from running it. JSON of a size that clients choose is in `json`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::SystemTime;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use kv::{Committed, Version};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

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

/// A body whose next chunk is made only once the last has been sent. Otherwise hyper would buffer
/// many of them for a client that does not read.
pub(crate) fn streamed(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Body {
    let start = (Box::pin(chunks), Arc::new(Semaphore::new(1)));
    Body::from_stream(stream::unfold(start, |(mut chunks, slot)| async {
        let _slot = slot.clone().acquire_owned().await.ok()?;
        let chunk = Bytes::from_owner(Unsent { _slot, chunk: chunks.next().await? });
        Some((Ok::<_, Infallible>(chunk), (chunks, slot)))
    }))
}

struct Unsent {
    chunk: Bytes,
    _slot: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.chunk
    }
}

pub(crate) fn json(value: &impl Serialize) -> Response {
    typed("application/json", json_line(value))
}

/// A 201 for what the server has named. `path` is percent-encoded.
pub(crate) fn created(path: String, value: &impl Serialize) -> Response {
    let mut response = json(value);
    *response.status_mut() = StatusCode::CREATED;
    response.headers_mut().insert(LOCATION, HeaderValue::try_from(path).expect("visible ASCII"));
    response
}

/// JSON with a line end, so that a shell's prompt starts on a line of its own.
pub(crate) fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(value).expect("the wire types are plain data");
    bytes.push(b'\n');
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

/// RFC 3339, to the millisecond. Every GET needs one, and `format!` takes several times as long.
pub(crate) fn timestamp(time: SystemTime) -> String {
    // A civil time reaches the end of the year 9999, as deadlines do; a `jiff::Timestamp` does not.
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let time = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0).saturating_add(since_epoch);
    let mut text = String::with_capacity("1970-01-01T00:00:00.000Z".len());
    for (number, digits, separator) in [
        (time.year(), 4, '-'),
        (time.month().into(), 2, '-'),
        (time.day().into(), 2, 'T'),
        (time.hour().into(), 2, ':'),
        (time.minute().into(), 2, ':'),
        (time.second().into(), 2, '.'),
        (time.millisecond(), 3, 'Z'),
    ] {
        let digit = |place| char::from(b'0' + (number / 10_i16.pow(place) % 10) as u8);
        text.extend((0..digits).rev().map(digit).chain([separator]));
    }
    text
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_timestamp_has_every_digit_and_stops_at_the_year_9999() {
        for (millis, text) in [
            (0, "1970-01-01T00:00:00.000Z"),
            (1_709_210_096_789, "2024-02-29T12:34:56.789Z"),
            (1 << 50, "9999-12-31T23:59:59.999Z"),
        ] {
            assert_eq!(timestamp(SystemTime::UNIX_EPOCH + Duration::from_millis(millis)), text);
        }
    }
}
