//! Keys, log names and prefixes in requests.
//!
//! A name in a path is percent-decoded once, and never normalised. Proxies are less careful: one that
//! merges slashes turns a request for `/a` into one for `a`. A client can guard against that by
//! repeating the name in the header `Expect-Name`, which proxies leave alone.

use std::borrow::Cow;
use std::fmt::Display;

use axum::http::{HeaderMap, HeaderName};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kv::{InvalidKey, Key};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::headers::single;
use crate::http::refusal::Refusal;
use kv::wire::ProblemKind;

static EXPECT_NAME: HeaderName = HeaderName::from_static("expect-name");
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

/// Decodes once, or gives `None` for a `%` that starts no escape.
pub(super) fn percent_decoded(text: &[u8]) -> Option<Cow<'_, [u8]>> {
    if memchr::memchr(b'%', text).is_none() {
        return Some(text.into());
    }
    let is_escape =
        |after: &[u8]| after.get(..2).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
    text.split(|byte| *byte == b'%').skip(1).all(is_escape).then(|| percent_decode(text).into())
}

/// For a path or a query.
pub(crate) fn percent_encoded(name: &[u8]) -> impl Display {
    percent_encode(name, ESCAPED)
}

/// `in_path` is still encoded.
pub(crate) fn ends_in_slash(in_path: &str) -> bool {
    ["/", "%2F", "%2f"].iter().any(|slash| in_path.ends_with(slash))
}

pub(crate) fn key_in_path(raw: &str, place: &str) -> Result<Key, Refusal> {
    match percent_decoded(raw.as_bytes()) {
        Some(bytes) => key_from(&bytes, place),
        None => {
            Err(invalid(place, "it has a % that starts no escape; write a percent sign as %25"))
        }
    }
}

pub(crate) fn key_from(bytes: &[u8], place: impl Display) -> Result<Key, Refusal> {
    Key::new(bytes).map_err(|cause| invalid(place, cause))
}

/// Takes any key that the store does, also one that no path can name.
pub(crate) fn key_from_base64(text: &str, place: impl Display) -> Result<Key, Refusal> {
    match BASE64_STANDARD.decode(text) {
        Ok(bytes) => Key::from_bytes(&bytes).map_err(|cause| invalid(place, cause)),
        Err(_) => Err(invalid(place, "it is not standard, padded base64")),
    }
}

/// A prefix is the start of a key, so unlike a key it may be empty or end in a dot.
pub(crate) fn check_prefix(prefix: &str, place: impl Display) -> Result<(), Refusal> {
    match Key::new(prefix) {
        Ok(_) | Err(InvalidKey::Empty | InvalidKey::DotSegment) => Ok(()),
        Err(cause) => Err(invalid(place, cause)),
    }
}

/// Refuses a request whose `Expect-Name` is not the name in its path, which is still encoded.
pub(crate) fn check_expected_name(
    headers: &HeaderMap,
    in_path: Option<&str>,
) -> Result<(), Refusal> {
    let Some(expected) = single(headers, &EXPECT_NAME)? else { return Ok(()) };
    let Some(expected) = percent_decoded(expected.as_bytes()) else {
        let detail = "Expect-Name is not percent-encoded; write a percent sign as %25";
        return Err(Refusal::new(ProblemKind::InvalidHeader, detail));
    };
    let quoted = |name: &[u8]| format!("{:.1100}", format!("{:?}", String::from_utf8_lossy(name)));
    let arrived = match in_path.and_then(|name| percent_decoded(name.as_bytes())) {
        Some(name) if name == expected => return Ok(()),
        Some(name) => quoted(&name),
        None => "no key or log".to_owned(),
    };
    let detail = format!(
        "the client meant {}, but the path that arrived names {arrived}: something between client \
         and server rewrote the path; docs/run-behind-a-proxy.md has a set-up that does not",
        quoted(&expected)
    );
    Err(Refusal::new(ProblemKind::InvalidKey, detail))
}

/// For a failed GET of a key that looks like a directory: the list request that was probably
/// meant. It is made of the request alone, so it tells nothing of what is stored.
pub(crate) fn list_hint(in_path: &str, query: Option<&str>) -> Option<String> {
    let query = match query {
        Some(query) if in_path.is_empty() => format!("?{query:.1100}"),
        None if in_path.is_empty() => String::new(),
        _ if ends_in_slash(in_path) => {
            let prefix = percent_decoded(in_path.as_bytes())?;
            format!("?prefix={}", percent_encoded(&prefix))
        }
        _ => return None,
    };
    Some(format!("to list keys, GET /v1/keys{query}"))
}

fn invalid(place: impl Display, cause: impl Display) -> Refusal {
    Refusal::new(ProblemKind::InvalidKey, format_args!("{place} is not valid: {cause}"))
}
