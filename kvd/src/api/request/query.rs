//! Query parameters. One that is unknown or repeated is refused: `?tll=5s` must not store a key
//! for ever.

use std::time::Duration;

use kv::Version;

use super::names::{check_prefix, percent_decoded};
use crate::api::refusal::Refusal;
use crate::wire::{Ttl, parse_duration};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
const MAX_WAIT: Duration = Duration::from_secs(600);

/// A parameter that some route takes.
pub(crate) struct Param {
    pub(crate) name: &'static str,
    pub(crate) kind: ParamKind,
    pub(crate) about: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum ParamKind {
    Key,
    Text,
    Number,
    RequiredNumber,
    Limit,
    Flag,
    Duration,
}

pub(crate) struct Query(Vec<(&'static str, String)>);

impl Query {
    pub(crate) fn parse(query: Option<&str>, known: &'static [Param]) -> Result<Self, Refusal> {
        let decode = |text: &str| {
            let decoded = percent_decoded(text.replace('+', " ").as_bytes()).map(Vec::from);
            decoded.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
                Refusal::invalid("the query is not percent-encoded UTF-8; a percent sign is %25")
            })
        };
        let mut given: Vec<(&str, String)> = Vec::new();
        for pair in query.into_iter().flat_map(|it| it.split('&')).filter(|it| !it.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = decode(name)?;
            let Some(param) = known.iter().find(|param| param.name == name) else {
                let names: Vec<_> = known.iter().map(|param| param.name).collect();
                let takes = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
                return Err(Refusal::invalid(format_args!(
                    "unknown query parameter {name:.64?}; this request takes {takes}"
                )));
            };
            if given.iter().any(|(seen, _)| *seen == name) {
                return Err(Refusal::invalid(format_args!("{name} is given twice; give it once")));
            }
            given.push((param.name, decode(value)?));
        }
        Ok(Self(given))
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| *given == name).map(|(_, value)| value.as_str())
    }

    /// Text that stands for the start of a key; empty if it is not given.
    pub(crate) fn prefix(&self, name: &str) -> Result<&str, Refusal> {
        let prefix = self.text(name).unwrap_or_default();
        check_prefix(prefix, name).map(|()| prefix)
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<Version>, Refusal> {
        self.text(name).map(|text| parse_number(text, name)).transpose()
    }

    pub(crate) fn flag(&self, name: &str) -> Result<bool, Refusal> {
        let flag = self.text(name).map_or(Ok(false), str::parse);
        flag.map_err(|_| Refusal::invalid(format_args!("{name} must be true or false")))
    }

    pub(crate) fn limit(&self) -> Result<usize, Refusal> {
        use std::num::IntErrorKind::{NegOverflow, PosOverflow};
        match self.text("limit").map(str::parse::<isize>) {
            None => Ok(DEFAULT_LIMIT),
            Some(Ok(limit)) => Ok(limit.clamp(1, MAX_LIMIT as isize) as usize),
            Some(Err(error)) if *error.kind() == PosOverflow => Ok(MAX_LIMIT),
            Some(Err(error)) if *error.kind() == NegOverflow => Ok(1),
            Some(Err(_)) => Err(Refusal::invalid("limit must be a whole number, from 1 to 1000")),
        }
    }

    pub(crate) fn ttl(&self) -> Result<Option<Duration>, Refusal> {
        let ttl = self.text("ttl").map(|text| text.parse().map(Ttl::get)).transpose();
        ttl.map_err(|cause| Refusal::invalid(format_args!("ttl: {cause}")))
    }

    pub(crate) fn wait(&self) -> Result<Option<Duration>, Refusal> {
        match self.text("wait").map(parse_duration) {
            None => Ok(None),
            Some(_) if self.text("at").is_some() => {
                Err(Refusal::invalid("the past does not change; pass either at or wait"))
            }
            Some(Ok(wait)) if wait <= MAX_WAIT => Ok(Some(wait)),
            Some(Ok(_)) => Err(Refusal::invalid("wait may be at most 10m; ask again after that")),
            Some(Err(cause)) => Err(Refusal::invalid(format_args!("wait: {cause}"))),
        }
    }
}

/// Reads a version or a seqno, which have the same range.
pub(crate) fn parse_number(text: &str, name: &str) -> Result<Version, Refusal> {
    let number = text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok());
    number.flatten().and_then(Version::new).ok_or_else(|| {
        Refusal::invalid(format_args!("{name} must be a whole number from 0 to {}", Version::MAX))
    })
}
