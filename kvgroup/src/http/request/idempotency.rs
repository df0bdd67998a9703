//! The `Idempotency-Key` header, which makes a write safe to repeat.
//!
//! The store remembers a write's answer under a hash of the key and the token's name, or the token
//! itself if it has none. With it goes a hash of the request, by which the store tells a retry from
//! another use of the key. It keeps both on disk, so what goes into them is part of the format.
//!
//! Answers are forgotten in time, and a retry would then run again. `Idempotency-Age` says how long
//! ago the first attempt was sent, so that the store can refuse a retry that it cannot judge.

use std::time::{Duration, Instant};

use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use kv::{Reader, Write};
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::headers::single;
use crate::http::refusal::Refusal;
use crate::service::Caller;
use kv::wire::{ProblemKind, parse_duration};

static AGE: HeaderName = HeaderName::from_static("idempotency-age");
static KEY: HeaderName = HeaderName::from_static("idempotency-key");

pub(crate) struct Idempotency {
    pub(crate) id: [u8; 16],
    /// For a retry: its age, and when it had that. The body may take long to follow.
    pub(crate) age: Option<(Duration, Instant)>,
}

impl Idempotency {
    /// `None` if the request has no key.
    pub(crate) fn of(
        headers: &HeaderMap,
        caller: &Caller,
        reader: &Reader,
    ) -> Result<Option<Self>, Refusal> {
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
        let by_token = hash(&[caller.identity(), key]);
        // The first attempt may be from before the token had a name, or from release 1.1.0.
        let name = caller.name().filter(|_| !reader.remembers(&by_token));
        let id = name.map_or(by_token, |name| hash(&[b"name", name.as_bytes(), key]));
        Ok(Some(Self { id, age: age.map(|age| (age, Instant::now())) }))
    }

    /// Ties `write` to the key and to the request.
    pub(crate) fn apply(&self, write: Write, request: &Parts, body: &[u8]) -> Write {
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
        let write = write.idempotent(self.id, hash(&parts));
        match self.age {
            Some((age, at)) => write.first_sent(age.saturating_add(at.elapsed())),
            None => write,
        }
    }
}

/// The first half of the SHA-256 of the parts, each after its length.
fn hash(parts: &[&[u8]]) -> [u8; 16] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hash_is_frozen_since_stores_keep_it() {
        let hash = u128::from_be_bytes(super::hash(&[b"", b"key"]));
        assert_eq!(format!("{hash:032x}"), "a348f79c184bf95a893aae85b673cc55");
    }
}
