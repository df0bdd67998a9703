//! The store's one clock.
//!
//! Deadlines are times of day, so the clock follows the wall clock, with three differences:
//!
//! - It does not go back by itself, or keys that were seen to expire would return. After a step back it
//!   runs on from where it was, until the committer has swept those keys and [sets it back](Clock::set_back).
//! - It also tells the time without its steps forwards, for ages and for leases.
//! - It stands still while a batch is in flight. Were reads to run ahead of the batch, a key that
//!   it renews at the last moment would vanish and return.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

/// A smaller change of the wall clock against the monotonic one is drift, and not a step.
const MIN_STEP_MICROS: u64 = 1_000_000;

/// Milliseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp(pub(crate) u64);

impl Timestamp {
    /// The end of the year 9999, the last instant that RFC 3339 can write.
    pub(crate) const MAX: Self = Self(253_402_300_799_999);

    /// The deadline `ttl` from now: at least a millisecond away, and so never zero.
    pub(crate) fn plus(self, ttl: Duration) -> Self {
        let millis = u64::try_from(ttl.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(millis.max(1))).min(Self::MAX)
    }

    /// Rounded down, and 0 for a time before 1970.
    pub(crate) fn of(time: SystemTime) -> Self {
        let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self(millis.min(Self::MAX.0.into()) as u64)
    }

    pub(crate) fn system_time(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.0)
    }
}

/// A reading of the clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Now {
    pub(crate) time: Timestamp,
    /// What `time` would be without the steps since the store was opened: a monotonic clock.
    pub(crate) steady_millis: u64,
}

/// How the wall clock has been stepped since the store was opened.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClockSteps {
    /// How many steps of over a second were seen.
    pub count: u64,
    /// The size of the last, which is negative if it went back.
    pub last_millis: i64,
}

/// Reads the wall clock as the time since 1970, and then a monotonic clock.
pub(crate) type TimeSource = Arc<dyn Fn() -> (Duration, Duration) + Send + Sync>;

pub(crate) fn system_time() -> TimeSource {
    let start = Instant::now();
    let wall = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Arc::new(move || (wall(), start.elapsed()))
}

pub(crate) struct Clock {
    source: TimeSource,
    readings: Mutex<Readings>,
}

/// An offset is the wall clock minus the monotonic one, in microseconds. Only a step changes it.
#[derive(Default)]
struct Readings {
    first_offset: i64,
    highest_offset: i64,
    last_offset: i64,
    steps: ClockSteps,
    right_since: Timestamp,
    frozen_at: Option<Now>,
}

/// Keeps the clock at `now` until it is dropped.
pub(crate) struct Frozen<'a> {
    /// `None` inside another, which then lets the clock go.
    clock: Option<&'a Clock>,
    pub(crate) now: Now,
}

impl Clock {
    pub(crate) fn new(source: TimeSource) -> Self {
        let (wall, monotonic) = source();
        let offset = micros(wall) - micros(monotonic);
        let (first_offset, highest_offset, last_offset) = (offset, offset, offset);
        let right_since = Timestamp::of(UNIX_EPOCH + wall);
        let readings = Readings {
            first_offset,
            highest_offset,
            last_offset,
            right_since,
            ..Readings::default()
        };
        Self { source, readings: Mutex::new(readings) }
    }

    /// Call it under the same lock on the state as the entries that it judges.
    pub(crate) fn now(&self) -> Now {
        let mut readings = self.readings.lock();
        readings.frozen_at.unwrap_or_else(|| readings.read(&self.source))
    }

    /// The time that the next batch would get.
    pub(crate) fn running(&self) -> Now {
        self.readings.lock().read(&self.source)
    }

    pub(crate) fn steps(&self) -> ClockSteps {
        let mut readings = self.readings.lock();
        readings.read(&self.source);
        readings.steps
    }

    pub(crate) fn freeze(&self) -> Frozen<'_> {
        let mut readings = self.readings.lock();
        if let Some(now) = readings.frozen_at {
            return Frozen { clock: None, now };
        }
        let now = readings.read(&self.source);
        readings.frozen_at = Some(now);
        Frozen { clock: Some(self), now }
    }

    /// Whether the wall clock has been stepped back, and this one has not followed yet.
    pub(crate) fn is_ahead(&self) -> bool {
        let mut readings = self.readings.lock();
        readings.read(&self.source);
        readings.highest_offset.abs_diff(readings.last_offset) > MIN_STEP_MICROS
    }

    /// Follows the wall clock back, and returns the time. Call it under the write lock on the state.
    pub(crate) fn set_back(&self) -> Timestamp {
        let mut readings = self.readings.lock();
        readings.highest_offset = readings.last_offset;
        let now = readings.read(&self.source);
        readings.frozen_at = readings.frozen_at.and(Some(now));
        readings.right_since = now.time;
        now.time
    }

    /// When it was started or last set back.
    pub(crate) fn right_since(&self) -> Timestamp {
        self.readings.lock().right_since
    }
}

impl Readings {
    fn read(&mut self, source: &TimeSource) -> Now {
        let (wall, monotonic) = source();
        let offset = micros(wall) - micros(monotonic);
        if offset.abs_diff(self.last_offset) > MIN_STEP_MICROS {
            let last_millis = (offset - self.last_offset) / 1000;
            self.steps = ClockSteps { count: self.steps.count + 1, last_millis };
        }
        self.last_offset = offset;
        self.highest_offset = self.highest_offset.max(offset);
        let millis = |micros: i64| (micros / 1000).max(0) as u64;
        Now {
            time: Timestamp(millis(self.highest_offset + micros(monotonic))).min(Timestamp::MAX),
            steady_millis: millis(self.first_offset + micros(monotonic)),
        }
    }
}

fn micros(time: Duration) -> i64 {
    time.as_micros().min(1 << 61) as i64
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        if let Some(clock) = self.clock {
            clock.readings.lock().frozen_at = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_step_forwards_and_runs_on_after_a_step_back() {
        let script = [(1000, 0), (1010, 10), (5020, 20), (30, 30), (40, 40), (1 << 50, 50)];
        let script = Mutex::new(script.into_iter());
        let clock = Clock::new(Arc::new(move || {
            let (wall, monotonic) = script.lock().next().unwrap();
            (Duration::from_millis(wall), Duration::from_millis(monotonic))
        }));
        let readings = [(); 3].map(|()| clock.now());
        assert_eq!(readings.map(|now| now.time.0), [1010, 5020, 5030]);
        assert_eq!(readings[2].steady_millis - readings[0].steady_millis, 20);
        assert_eq!(clock.steps(), ClockSteps { count: 2, last_millis: -5000 });
        assert_eq!(clock.now().time, Timestamp::MAX);
    }
}
