//! The archive's time, which a simulation replaces.

use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub(super) trait Clock: Send + Sync {
    fn now(&self) -> Now;
    fn sleep(&self, time: Duration);
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Now {
    /// From the monotonic clock.
    pub(super) steady: Duration,
    /// Since 1970.
    pub(super) wall_ms: u64,
}

impl Now {
    /// The monotonic clock stands still while the machine is suspended, and the wall clock can be
    /// set back. So this believes the one by which more time has passed.
    pub(super) fn since(self, earlier: Self) -> Duration {
        let by_wall = Duration::from_millis(self.wall_ms.saturating_sub(earlier.wall_ms));
        self.steady.saturating_sub(earlier.steady).max(by_wall)
    }
}

pub(super) struct SystemClock(pub(super) Instant);

impl Clock for SystemClock {
    fn now(&self) -> Now {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Now { steady: self.0.elapsed(), wall_ms: wall.as_millis() as u64 }
    }

    fn sleep(&self, time: Duration) {
        thread::sleep(time);
    }
}

/// Pauses between failures, each twice as long as the last.
pub(super) struct Backoff {
    next: Duration,
    max: Duration,
}

impl Backoff {
    pub(super) fn up_to(max: Duration) -> Self {
        Self { next: max / 32, max }
    }

    pub(super) fn next(&mut self) -> Duration {
        let pause = self.next;
        self.next = self.max.min(2 * pause);
        pause
    }
}
