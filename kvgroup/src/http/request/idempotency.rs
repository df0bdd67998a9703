//! The headers that make a write safe to [repeat](crate::service::Retry).
//!
//! `Idempotency-Key` names the write, and `Idempotency-Age` says how long ago its first attempt was sent.

use std::time::{Duration, Instant};

use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

use super::headers::single;
use crate::http::refusal::Refusal;
use crate::service::{Retry, Session};
use kv::wire::{ProblemKind, parse_duration};

static AGE: HeaderName = HeaderName::from_static("idempotency-age");
static KEY: HeaderName = HeaderName::from_static("idempotency-key");

pub(crate) struct Idempotency {
    key: Vec<u8>,
    /// For a retry: its age, and when it had that. The body may take long to follow.
    age: Option<(Duration, Instant)>,
}

impl Idempotency {
    /// `None` if the request has no key.
    pub(crate) fn of(headers: &HeaderMap) -> Result<Option<Self>, Refusal> {
        let mut lines = headers.get_all(&KEY).iter().map(HeaderValue::as_bytes);
        let age = single(headers, &AGE)?;
        let invalid = |detail: &str| Refusal::new(ProblemKind::InvalidHeader, detail);
        let Some(line) = lines.next() else {
            return age
                .map_or(Ok(None), |_| Err(invalid("Idempotency-Age needs an Idempotency-Key")));
        };
        let key = line.strip_prefix(b"\"").and_then(|key| key.strip_suffix(b"\"")).unwrap_or(line);
        if lines.next().is_some()
            || !(1..=255).contains(&key.len())
            || !key.iter().all(u8::is_ascii_graphic)
        {
            return Err(invalid("send one Idempotency-Key, of 1 to 255 visible ASCII characters"));
        }
        let age = age.map(|age| parse_duration(age.to_str().unwrap_or_default())).transpose();
        let age = age.map_err(|cause| invalid(&format!("Idempotency-Age: {cause}")))?;
        Ok(Some(Self { key: key.to_vec(), age: age.map(|age| (age, Instant::now())) }))
    }

    /// Stores keep a hash of the parts that are chosen here, so they must never change.
    pub(crate) fn retry(&self, session: &Session, request: &Parts, body: &[u8]) -> Retry {
        let path: Vec<u8> = percent_decode_str(request.uri.path()).collect();
        let [if_match, if_none_match] = [IF_MATCH, IF_NONE_MATCH].map(|name| {
            let lines = request.headers.get_all(name).iter().map(HeaderValue::as_bytes);
            lines.collect::<Vec<_>>().join(b", ".as_slice())
        });
        // A retry may wait for only as long as is left, and still be the same request.
        let query = request.uri.query().unwrap_or_default().split('&');
        let query = query.filter(|pair| !pair.starts_with("wait=")).collect::<Vec<_>>().join("&");
        let method = request.method.as_str();
        let parts = [method.as_bytes(), &path, query.as_bytes(), &if_match, &if_none_match, body];
        session.retry(&self.key, &parts, self.age)
    }
}
