//! Range requests, as RFC 9110 section 14 has them.

use std::ops::Range;

use axum::http::HeaderMap;
use axum::http::header::{IF_RANGE, RANGE};
use kv::Version;

use crate::http::answer;

pub(crate) enum Selection {
    /// No range, or one that may be ignored: malformed, several, or for another version.
    Whole,
    Part(Range<usize>),
    Unsatisfiable,
}

pub(crate) fn select_range(headers: &HeaderMap, version: Version, length: usize) -> Selection {
    let Some(range) = headers.get(RANGE) else { return Selection::Whole };
    let bare = |tag: &[u8]| tag == version.to_string().as_bytes();
    if headers
        .get(IF_RANGE)
        .is_some_and(|tag| tag != answer::etag(version) && !bare(tag.as_bytes()))
    {
        return Selection::Whole;
    }
    range.to_str().ok().and_then(|range| parse(range, length)).unwrap_or(Selection::Whole)
}

fn parse(header: &str, length: usize) -> Option<Selection> {
    let number = |text: &str| {
        let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| text.parse().unwrap_or(usize::MAX))
    };
    let (_, range) =
        header.split_once('=').filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"))?;
    let (first, last) = match range.trim().split_once('-')? {
        // The end of an empty value is all of it, which no Content-Range can say.
        ("", suffix) if length == 0 && number(suffix)? > 0 => return None,
        ("", suffix) => (length.saturating_sub(number(suffix)?), usize::MAX),
        (first, "") => (number(first)?, usize::MAX),
        (first, last) => (number(first)?, number(last)?),
    };
    (first <= last).then(|| match first < length {
        true => Selection::Part(first..last.min(length - 1) + 1),
        false => Selection::Unsatisfiable,
    })
}
