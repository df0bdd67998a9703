//! Conditional requests, as RFC 9110 section 13 has them.

use axum::http::header::{CONTENT_RANGE, IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use kv::{Condition, Key, Version, Write};

use super::entity_tags::{self, EntityTags};
use crate::http::refusal::Refusal;
use kv::wire::ProblemKind;

pub(crate) struct Conditions {
    pub(crate) if_match: Option<Condition>,
    pub(crate) if_none_match: Option<Condition>,
}

impl Conditions {
    pub(crate) fn of(headers: &HeaderMap) -> Result<Self, Refusal> {
        let if_match = tags(headers, IF_MATCH)?.map(|tags| match tags {
            EntityTags::Any => Condition::Exists,
            EntityTags::List(tags) => {
                Condition::VersionIn(versions(tags.into_iter().filter(|tag| !tag.weak)))
            }
        });
        let if_none_match = tags(headers, IF_NONE_MATCH)?.map(|tags| match tags {
            EntityTags::Any => Condition::Absent,
            EntityTags::List(tags) => Condition::VersionNotIn(versions(tags.into_iter())),
        });
        Ok(Self { if_match, if_none_match })
    }

    /// Makes them checks of `write`.
    pub(crate) fn guard(self, write: Write, key: &Key) -> Write {
        let conditions = self.if_match.into_iter().chain(self.if_none_match);
        conditions.fold(write, |write, condition| write.check(key.clone(), condition))
    }
}

/// Refuses the headers that ask for less than the whole write, and that it cannot honour.
pub(crate) fn reject_unsupported_write_headers(
    headers: &HeaderMap,
    takes_tags: bool,
) -> Result<(), Refusal> {
    for name in headers.keys() {
        let cure = match *name {
            CONTENT_RANGE => "a write stores a whole value",
            IF_UNMODIFIED_SINCE => "keys have versions and not dates, so use If-Match",
            IF_MATCH | IF_NONE_MATCH if !takes_tags => {
                "only a key's PUT, DELETE and claim take it, and a transaction has checks"
            }
            _ => continue,
        };
        let detail = format!("{name} cannot be honoured here: {cure}");
        return Err(Refusal::new(ProblemKind::InvalidHeader, detail));
    }
    Ok(())
}

fn tags(headers: &HeaderMap, name: HeaderName) -> Result<Option<EntityTags>, Refusal> {
    if !headers.contains_key(&name) {
        return Ok(None);
    }
    let tags = entity_tags::parse(headers.get_all(&name).iter().map(HeaderValue::as_bytes));
    tags.map(Some).ok_or_else(|| {
        let detail =
            format!("{name} is empty or malformed; send * or a list of tags such as \"7\"");
        Refusal::new(ProblemKind::InvalidHeader, detail)
    })
}

fn versions(tags: impl Iterator<Item = entity_tags::Tag>) -> Vec<Version> {
    tags.filter_map(|tag| Version::new(tag.number?)).collect()
}
