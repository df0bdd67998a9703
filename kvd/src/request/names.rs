//! Keys, log names and prefixes in requests.

use std::borrow::Cow;
use std::fmt::Display;

use kv::{InvalidKey, Key};
use percent_encoding::percent_decode;

use crate::refusal::Refusal;
use crate::wire::ProblemKind;

/// Decodes once, or gives `None` for a `%` that starts no escape.
pub(super) fn percent_decoded(text: &[u8]) -> Option<Cow<'_, [u8]>> {
    let is_escape =
        |after: &[u8]| after.get(..2).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
    text.split(|byte| *byte == b'%').skip(1).all(is_escape).then(|| percent_decode(text).into())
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

/// A prefix is the start of a key, so unlike a key it may be empty or end in a dot.
pub(crate) fn check_prefix(prefix: &str, place: impl Display) -> Result<(), Refusal> {
    match Key::new(prefix) {
        Ok(_) | Err(InvalidKey::Empty | InvalidKey::DotSegment) => Ok(()),
        Err(cause) => Err(invalid(place, cause)),
    }
}

fn invalid(place: impl Display, cause: impl Display) -> Refusal {
    Refusal::new(ProblemKind::InvalidKey, format_args!("{place} is not valid: {cause}"))
}
