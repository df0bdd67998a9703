//! WHEN: a point in the store's past, as every `--at` and `--to` takes it.
//!
//! A bare number is always a version, although a duration elsewhere may be bare seconds. A duration
//! is counted back on kvctl's clock once, when it is parsed, and a time is turned into a version
//! once, so that all requests of a command mean the same state of the store.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::wire::{Ttl, parse_duration};
use crate::{Client, Error};
use jiff::Timestamp;
use kv::archive::At;

const LONGEST_TTL: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Version(u64),
    /// The newest version that is not after this time.
    Time(SystemTime),
}

impl When {
    /// The version that this stands for. The token must be allowed to read `prefix`.
    pub(crate) fn version(self, client: &Client, prefix: &str) -> Result<u64, Error> {
        match self {
            Self::Version(version) => Ok(version),
            Self::Time(time) => client.version_at(time, prefix),
        }
    }
}

impl From<When> for At {
    fn from(when: When) -> Self {
        match when {
            When::Version(version) => Self::Version(version),
            When::Time(time) => Self::Time(time),
        }
    }
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let ago = || {
            let ago = parse_duration(text).ok().filter(|_| text.ends_with(char::is_alphabetic))?;
            Timestamp::now().checked_sub(ago).ok()
        };
        let time = || text.parse::<Timestamp>().ok().or_else(ago)?.try_into().ok();
        parse_version(text).ok().map(Self::Version).or_else(|| time().map(Self::Time)).ok_or(
            "give a version such as 7, a time with its zone such as 2030-01-31T12:00:00Z, or how \
             long ago, such as 90s or 1h",
        )
    }
}

/// Reads a version, also in the quotes of an ETag.
pub(crate) fn parse_version(text: &str) -> Result<u64, &'static str> {
    text.trim().trim_matches('"').parse().map_err(|_| "a version is a whole number, such as 7")
}

/// The time to live that ends at `deadline` by kvctl's clock, or as soon as possible.
pub(crate) fn ttl_until(deadline: Timestamp) -> Ttl {
    let left = Duration::try_from(deadline.duration_since(Timestamp::now())).unwrap_or_default();
    Ttl::new(left.clamp(Duration::from_millis(1), LONGEST_TTL)).expect("it is within the range")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_number_is_a_version_and_never_seconds() {
        for text in ["60", " 60\r\n", "\"60\""] {
            assert_eq!(text.parse(), Ok(When::Version(60)));
        }
        for text in ["1.5", "-1", "99999999999999999999", "", "yesterday", "99999y"] {
            assert!(text.parse::<When>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_needs_its_zone() {
        let time = When::Time(SystemTime::UNIX_EPOCH + Duration::from_millis(3_600_250));
        for text in ["1970-01-01T01:00:00.25Z", "1970-01-01 03:00:00.250+02:00"] {
            assert_eq!(text.parse(), Ok(time));
        }
        assert!("1970-01-01T01:00:00".parse::<When>().is_err());
    }

    #[test]
    fn a_duration_is_that_long_ago() {
        let before = SystemTime::now();
        let Ok(When::Time(time)) = "1h30m".parse() else { panic!("it is no time") };
        assert!((before..=SystemTime::now()).contains(&(time + Duration::from_secs(5400))));
    }
}
