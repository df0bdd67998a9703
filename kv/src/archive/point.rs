//! Points in a store's past, and which version a time stands for.
//!
//! A time stands for the newest version that was recorded at or before it. Recorded times go back
//! where a wrong clock was corrected. Each header names the last object in which they did, so the
//! stretches in between can be bisected, newest first.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::chain::Chain;
use super::error::{Error, Result};
use super::object::{Header, Kind, Object, Position};
use crate::clock::Timestamp;

/// A point in a store's past.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum At {
    /// The newest version in the archive.
    Latest,
    /// Exactly this version.
    Version(u64),
    /// The newest version that was written by this time.
    Time(SystemTime),
}

/// A version, and when the store was at it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Point {
    /// The version.
    pub version: u64,
    /// The time.
    pub time: SystemTime,
}

impl From<Position> for Point {
    fn from(Position { version, time_ms, .. }: Position) -> Self {
        Self { version, time: UNIX_EPOCH + Duration::from_millis(time_ms) }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::try_from(self.time).unwrap_or(jiff::Timestamp::MAX);
        write!(f, "version {} ({time:.3})", self.version)
    }
}

impl At {
    /// The version that this stands for, which is `None` for the newest.
    pub(super) fn version(self, chain: &Chain, head: &Header) -> Result<Option<u64>> {
        match self {
            Self::Latest => Ok(None),
            Self::Version(version) if version > head.to.version => Err(beyond("newest", head.to)),
            Self::Version(version) => Ok(Some(version)),
            Self::Time(time) => version_at(chain, head, Timestamp::of(time).0).map(Some),
        }
    }
}

fn version_at(chain: &Chain, head: &Header, time_ms: u64) -> Result<u64> {
    let (first, mut end) = (head.oldest.after + 1, head.clone());
    while end.to.time_ms > time_ms {
        let is_early = |header: &Header| header.to.time_ms <= time_ms;
        let (_, late) = chain.bisect(end.last_step_back.max(first)..end.number, &end, is_early)?;
        if let Some(version) = version_in(&chain.object(late.number)?, time_ms)? {
            return Ok(version);
        }
        if late.number <= first {
            return Err(beyond("oldest", head.oldest.at));
        }
        end = chain.header(late.number - 1)?;
    }
    Ok(end.to.version)
}

/// The newest version by `time_ms` among the frames of `object` and the one before them.
fn version_in(object: &Object, time_ms: u64) -> Result<Option<u64>> {
    let Header { kind, from, to, .. } = object.header;
    if kind == Kind::Gap && from.time_ms < time_ms {
        return Err(between(from, to));
    }
    let frames = object.frames()?.into_iter().map(|frame| Position::from(frame.mark()));
    let last = [from].into_iter().chain(frames).rfind(|it| it.time_ms <= time_ms);
    Ok(last.map(|it| it.version))
}

/// The error for a point past the `end` of the archive, which is "oldest" or "newest".
pub(super) fn beyond(end: &str, position: Position) -> Error {
    Error::NotKept(format!("the archive's {end} is {}", Point::from(position)))
}

pub(super) fn between(from: Position, to: Position) -> Error {
    let (from, to) = (Point::from(from), Point::from(to));
    Error::NotKept(format!("the archive holds nothing between {from} and {to}"))
}
