//! Lengths of time as users type them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub(crate) const MAX_TTL: Duration = Duration::from_secs(36_525 * 24 * 60 * 60);
const MAX_DIGITS: usize = 13;

/// Why a text is not a usable length of time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidDuration {
    /// It is not a number with a unit.
    #[error("not a duration; write it like 500ms, 30s, 5m, 2h or 7d, or as a number of seconds")]
    Malformed,
    /// It is no time at all, or too long, for a time to live.
    #[error("a time to live must be more than zero and at most 100 years")]
    OutOfRange,
}

/// Reads `500ms`, `30s`, `5m`, `2h`, `7d`, `1h30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    // To the parser `5M` is five months, which whoever typed it hardly meant. And it panics on a
    // sum of exactly 2^64 seconds, which cannot be written in so few digits.
    if text.contains('M') || text.bytes().filter(u8::is_ascii_digit).count() > MAX_DIGITS {
        return Err(InvalidDuration::Malformed);
    }
    let bare = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let unit = if bare { "s" } else { "" };
    humantime::parse_duration(&format!("{text}{unit}")).map_err(|_| InvalidDuration::Malformed)
}

/// A time to live: more than zero, and at most 100 years.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ttl(Duration);

impl Ttl {
    /// Checks the range.
    pub fn new(duration: Duration) -> Result<Self, InvalidDuration> {
        if duration.is_zero() || duration > MAX_TTL {
            return Err(InvalidDuration::OutOfRange);
        }
        Ok(Self(duration))
    }

    /// How long it is.
    pub fn get(self) -> Duration {
        self.0
    }
}

impl FromStr for Ttl {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, InvalidDuration> {
        Self::new(parse_duration(text)?)
    }
}

impl fmt::Display for Ttl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}ms", self.0.as_nanos().div_ceil(1_000_000))
    }
}

impl Serialize for Ttl {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Ttl {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        struct TextOrSeconds;

        impl de::Visitor<'_> for TextOrSeconds {
            type Value = Ttl;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a duration such as \"30s\", or a positive number of seconds")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Ttl, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Ttl, E> {
                Ttl::new(Duration::from_secs(seconds)).map_err(E::custom)
            }

            fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Ttl, E> {
                // What is negative or too large becomes zero, which is out of range as well.
                Ttl::new(Duration::try_from_secs_f64(seconds).unwrap_or_default())
                    .map_err(E::custom)
            }
        }

        json.deserialize_any(TextOrSeconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_and_bare_seconds_are_read() {
        for (text, millis) in
            [("500ms", 500), ("30", 30_000), ("1.5", 1500), ("5m", 300_000), ("7d", 604_800_000)]
        {
            assert_eq!(text.parse::<Ttl>().unwrap().get().as_millis(), millis, "{text}");
        }
    }

    #[test]
    fn no_sum_of_huge_parts_panics() {
        for text in ["18446744073709551615s1000ms", "584542046090y19769615s1000ms"] {
            assert_eq!(parse_duration(text), Err(InvalidDuration::Malformed));
        }
    }

    #[test]
    fn nonsense_zero_and_centuries_are_refused() {
        for text in ["", "0", "0s", "-1", "soon", "5M", "36526d", "99999999999999999999", "."] {
            assert!(text.parse::<Ttl>().is_err(), "{text}");
        }
    }
}
