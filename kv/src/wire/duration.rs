//! Lengths of time as users type them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The longest lifetime that a key can be given: a hundred years.
pub const MAX_TTL: Duration = Duration::from_secs(36_525 * 24 * 60 * 60);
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
    /// It is negative, or too long, for a delay.
    #[error("a delay must be from zero to 100 years")]
    DelayOutOfRange,
}

/// The names of each unit, and its length as so many ticks. A fraction of a unit must be a whole
/// number of its ticks. `M` is left out, since it could mean minutes or months.
const UNITS: [(&[&str], u64, Tick); 10] = [
    (&["ns", "nsec", "nanos"], 1, Duration::from_nanos),
    (&["us", "µs", "usec"], 1_000, Duration::from_nanos),
    (&["ms", "msec", "millis"], 1_000_000, Duration::from_nanos),
    (&["s", "sec", "secs", "second", "seconds"], 1_000_000_000, Duration::from_nanos),
    (&["m", "min", "mins", "minute", "minutes"], 60_000_000_000, Duration::from_nanos),
    (&["h", "hr", "hrs", "hour", "hours"], 3_600, Duration::from_secs),
    (&["d", "day", "days"], 86_400, Duration::from_secs),
    (&["w", "wk", "wks", "week", "weeks"], 604_800, Duration::from_secs),
    (&["month", "months"], 2_630_016, Duration::from_secs),
    (&["y", "yr", "yrs", "year", "years"], 31_557_600, Duration::from_secs),
];

type Tick = fn(u64) -> Duration;

/// Reads `500ms`, `30s`, `5m`, `2h`, `7d`, `1h30m`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    let bare = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let few_digits = text.bytes().filter(u8::is_ascii_digit).count() <= MAX_DIGITS;
    let duration = few_digits.then(|| if bare { term(text, "s") } else { sum_of_terms(text) });
    duration.flatten().ok_or(InvalidDuration::Malformed)
}

/// jiff's parser would refuse `1.5d` and `30m1h`, which clients of the first release may send.
fn sum_of_terms(mut text: &str) -> Option<Duration> {
    let mut sum = Duration::ZERO;
    loop {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
        text = rest.trim_start_matches(char::is_alphabetic);
        sum = sum.checked_add(term(number, &rest[..rest.len() - text.len()])?)?;
        if text.trim().is_empty() {
            return Some(sum);
        }
    }
}

fn term(number: &str, unit: &str) -> Option<Duration> {
    let &(_, ticks, tick) = UNITS.iter().find(|(names, ..)| names.contains(&unit))?;
    let integer = |digits: &str| digits.parse::<u64>().ok().filter(|_| !digits.starts_with('+'));
    let number = number.replace(char::is_whitespace, "");
    // A unit of one tick has no fractions.
    let (whole, fraction) = number.split_once('.').filter(|_| ticks > 1).unwrap_or((&number, "0"));
    let (parts, scale) =
        (integer(fraction)?.checked_mul(ticks)?, 10_u64.pow(fraction.len() as u32));
    let nanos = tick(ticks).as_nanos() * u128::from(integer(whole)?);
    let whole =
        Duration::new((nanos / 1_000_000_000).try_into().ok()?, (nanos % 1_000_000_000) as u32);
    whole.checked_add(tick(parts / scale)).filter(|_| parts % scale == 0)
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
        json.deserialize_any(TextOrSeconds(Self::new))
    }
}

/// How long a new job is kept from claims: at most 100 years.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Delay(Duration);

impl Delay {
    /// Checks the range.
    pub fn new(duration: Duration) -> Result<Self, InvalidDuration> {
        (duration <= MAX_TTL).then_some(Self(duration)).ok_or(InvalidDuration::DelayOutOfRange)
    }

    /// How long it is.
    pub fn get(self) -> Duration {
        self.0
    }
}

impl FromStr for Delay {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, InvalidDuration> {
        Self::new(parse_duration(text)?)
    }
}

impl Serialize for Delay {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_str(&format_args!("{}ms", self.0.as_nanos().div_ceil(1_000_000)))
    }
}

impl<'de> Deserialize<'de> for Delay {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(TextOrSeconds(Self::new))
    }
}

/// Reads a duration from JSON, and passes it through a check of its range.
struct TextOrSeconds<T>(fn(Duration) -> Result<T, InvalidDuration>);

impl<T> de::Visitor<'_> for TextOrSeconds<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration such as \"30s\", or a positive number of seconds")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        parse_duration(text).and_then(self.0).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<T, E> {
        self.0(Duration::from_secs(seconds)).map_err(E::custom)
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<T, E> {
        // What is negative becomes too large, which is out of range as well.
        self.0(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)).map_err(E::custom)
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
    fn every_spelling_of_the_first_release_is_read() {
        for (text, seconds) in [
            ("1.5d", 129_600),
            ("30m1h", 5400),
            (" 1 hour 30 mins ", 5400),
            ("1 000s", 1000),
            ("2000000µs", 2),
            ("1month", 2_630_016),
            ("1y1w", 32_162_400),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["1h30", " 5", "1.s", ".5s", "+5s", "5S", "1m s", "0.5ns", "1.0001h", "1h ago"]
        {
            assert_eq!(parse_duration(text), Err(InvalidDuration::Malformed), "{text}");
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
