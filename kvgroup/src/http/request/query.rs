//! Query parameters. One that is unknown or repeated is refused: `?tll=5s` must not store a key
//! for ever.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use kv::{Key, LeaseId, Lifetime, Topic, Version};

use super::names::{check_prefix, key_from, key_from_base64, percent_decoded};
use crate::http::refusal::Refusal;
use kv::wire::{MAX_TTL, Ttl, parse_duration};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
const MAX_WAIT: Duration = Duration::from_secs(600);
/// Its lease shows that the client is still there, and asking again would cost it its place in line.
const MAX_LEASED_WAIT: Duration = Duration::from_secs(24 * 3600);
const TIME_FORM: &str = "an RFC 3339 time such as 2030-01-31T12:00:00Z";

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
    RequiredDuration,
    /// A version or a time.
    Moment,
}

pub(crate) enum Moment {
    Version(Version),
    Time(SystemTime),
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

    /// What `key` or `key_base64` names.
    pub(crate) fn key(&self) -> Result<Option<Key>, Refusal> {
        match (self.text("key"), self.text("key_base64")) {
            (None, None) => Ok(None),
            (Some(text), None) => key_from(text.as_bytes(), "key").map(Some),
            (None, Some(base64)) => key_from_base64(base64, "key_base64").map(Some),
            _ => Err(Refusal::invalid("pass either key or key_base64, not both")),
        }
    }

    /// What the key or `prefix` names.
    pub(crate) fn topic(&self) -> Result<Topic, Refusal> {
        match (self.key()?, self.prefix("prefix")?) {
            (None, prefix) => Ok(Topic::Prefix(prefix.to_owned())),
            (Some(key), _) if self.text("prefix").is_none() => Ok(Topic::Key(key)),
            _ => Err(Refusal::invalid("pass either key or prefix, not both")),
        }
    }

    pub(crate) fn at(&self) -> Result<Option<Moment>, Refusal> {
        let Some(text) = self.text("at").filter(|text| text.contains(':')) else {
            let version =
                self.number("at").map_err(|it| it.hint(format_args!("or {TIME_FORM}")))?;
            return Ok(version.map(Moment::Version));
        };
        // In a query a + stands for a space, but few escape the one in `date -Iseconds`.
        let parse = |text: &str| text.parse::<Timestamp>().ok()?.try_into().ok();
        let with_plus = || text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
        let Some(time) = parse(text).or_else(|| parse(&with_plus()?)) else {
            return Err(Refusal::invalid(format_args!("at must be a version, or {TIME_FORM}")));
        };
        Ok(Some(Moment::Time(time)))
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

    /// How long a key lives, by `ttl` or `lease`.
    pub(crate) fn lifetime(&self) -> Result<Lifetime, Refusal> {
        lifetime(self.ttl()?, self.number("lease")?).map_err(Refusal::invalid)
    }

    /// How long a claim runs, by `for`.
    pub(crate) fn hold(&self) -> Result<Option<Duration>, Refusal> {
        match self.text("for").map(parse_duration).transpose() {
            Ok(Some(hold)) if hold > MAX_TTL => {
                Err(Refusal::invalid("for may be at most 100 years"))
            }
            hold => hold.map_err(|cause| Refusal::invalid(format_args!("for: {cause}"))),
        }
    }

    pub(crate) fn wait(&self) -> Result<Option<Duration>, Refusal> {
        let (max, max_text) =
            if self.text("lease").is_some() { (MAX_LEASED_WAIT, "24h") } else { (MAX_WAIT, "10m") };
        match self.text("wait").map(parse_duration) {
            None => Ok(None),
            Some(_) if self.text("at").is_some() => {
                Err(Refusal::invalid("the past does not change; pass either at or wait"))
            }
            Some(Ok(wait)) if wait <= max => Ok(Some(wait)),
            Some(Ok(_)) => Err(Refusal::invalid(format_args!(
                "wait may be at most {max_text}; ask again after that"
            ))),
            Some(Err(cause)) => Err(Refusal::invalid(format_args!("wait: {cause}"))),
        }
    }
}

pub(crate) fn lifetime(
    ttl: Option<Duration>,
    lease: Option<LeaseId>,
) -> Result<Lifetime, &'static str> {
    match (ttl, lease) {
        (None, None) => Ok(Lifetime::Forever),
        (Some(ttl), None) => Ok(Lifetime::For(ttl)),
        (None, Some(lease)) => Ok(Lifetime::Lease(lease)),
        (Some(_), Some(_)) => Err("a key ends with its ttl or with its lease; pass one of them"),
    }
}

/// Reads a version or a seqno, which have the same range.
pub(crate) fn parse_number(text: &str, name: &str) -> Result<Version, Refusal> {
    let number = text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok());
    number.flatten().and_then(Version::new).ok_or_else(|| {
        Refusal::invalid(format_args!("{name} must be a whole number from 0 to {}", Version::MAX))
    })
}
