//! The store's one clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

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

    pub(crate) fn system_time(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.0)
    }
}

/// Where the time comes from. It may jump either way.
pub(crate) type TimeSource = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// The wall clock, except that after a step back it runs on from where it was. Waiting for the
/// wall clock to catch up would keep every lock alive for as long as the step.
pub(crate) fn system_time() -> TimeSource {
    let start = Instant::now();
    let origin_micros = AtomicU64::new(0);
    Arc::new(move || {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        reconcile(&origin_micros, wall, start.elapsed())
    })
}

/// The time `elapsed` after the latest start that any reading of the wall clock has implied.
fn reconcile(origin_micros: &AtomicU64, wall: Duration, elapsed: Duration) -> Timestamp {
    let implied = wall.saturating_sub(elapsed).as_micros() as u64;
    let origin = origin_micros.fetch_max(implied, Ordering::Relaxed).max(implied);
    Timestamp((origin + elapsed.as_micros() as u64) / 1000).min(Timestamp::MAX)
}

/// Never goes back, and stands still while a batch is in flight. Were reads to run ahead of the
/// batch, a key that it renews at the last moment would vanish and return.
pub(crate) struct Clock {
    source: TimeSource,
    reading: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    latest: Timestamp,
    stopped: bool,
}

/// Keeps the clock stopped at `now`.
pub(crate) struct Stopped<'a> {
    clock: &'a Clock,
    pub(crate) now: Timestamp,
}

impl Clock {
    pub(crate) fn new(source: TimeSource) -> Self {
        Self { source, reading: Mutex::default() }
    }

    /// Call it under the same lock on the state as the entries that it judges.
    pub(crate) fn now(&self) -> Timestamp {
        let mut reading = self.reading.lock();
        if !reading.stopped {
            reading.latest = reading.latest.max((self.source)());
        }
        reading.latest
    }

    /// The time that the next batch would get.
    pub(crate) fn running(&self) -> Timestamp {
        self.reading.lock().latest.max((self.source)())
    }

    pub(crate) fn stop(&self) -> Stopped<'_> {
        let mut reading = self.reading.lock();
        *reading = Reading { latest: reading.latest.max((self.source)()), stopped: true };
        Stopped { clock: self, now: reading.latest }
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        self.clock.reading.lock().stopped = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_step_forwards_and_runs_on_after_a_step_back() {
        let origin = AtomicU64::new(0);
        let read = |(wall, elapsed)| {
            reconcile(&origin, Duration::from_millis(wall), Duration::from_millis(elapsed)).0
        };
        let readings = [(1000, 0), (1010, 10), (5020, 20), (30, 30), (40, 40), (1 << 50, 50)];
        assert_eq!(readings.map(read), [1000, 1010, 5020, 5030, 5040, Timestamp::MAX.0]);
    }
}
