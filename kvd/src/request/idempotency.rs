//! The `Idempotency-Key` header.

use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use kv::Write;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use crate::access::Caller;
use crate::answer;
use crate::refusal::Refusal;
use crate::wire::ProblemKind;

static HEADER: HeaderName = HeaderName::from_static("idempotency-key");

pub(crate) fn idempotency_key(headers: &HeaderMap) -> Result<Option<&[u8]>, Refusal> {
    let mut lines = headers.get_all(&HEADER).iter().map(HeaderValue::as_bytes);
    let Some(line) = lines.next() else { return Ok(None) };
    let key = line.strip_prefix(b"\"").and_then(|key| key.strip_suffix(b"\"")).unwrap_or(line);
    if lines.next().is_some()
        || !(1..=255).contains(&key.len())
        || !key.iter().all(u8::is_ascii_graphic)
    {
        let detail = "send one Idempotency-Key, of 1 to 255 visible ASCII characters";
        return Err(Refusal::new(ProblemKind::InvalidHeader, detail));
    }
    Ok(Some(key))
}

/// If the request has a key, ties `write` to hashes of that and of the request. The store keeps
/// those for a day, so what goes into them is part of the format.
pub(crate) fn make_idempotent(
    write: Write,
    request: &Parts,
    body: &[u8],
    caller: &Caller,
) -> Result<Write, Refusal> {
    let Some(key) = idempotency_key(&request.headers)? else { return Ok(write) };
    let path: Vec<u8> = percent_decode_str(request.uri.path()).collect();
    let [if_match, if_none_match] = [IF_MATCH, IF_NONE_MATCH].map(|name| {
        let lines = request.headers.get_all(name).iter().map(HeaderValue::as_bytes);
        lines.collect::<Vec<_>>().join(b", ".as_slice())
    });
    let (method, query) = (request.method.as_str(), request.uri.query().unwrap_or_default());
    let parts = [method.as_bytes(), &path, query.as_bytes(), &if_match, &if_none_match, body];
    Ok(write
        .idempotent(hash(&[caller.identity(), key]), answer::sized(body.len(), || hash(&parts))))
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
