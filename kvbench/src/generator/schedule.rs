//! When the operations of an open loop are due.
//!
//! They are evenly spaced, not random, so that a queue in the results is the server's doing.

use std::time::Duration;

/// A steady rate, for some time.
#[derive(Debug, Clone)]
pub(crate) struct Schedule {
    per_second: f64,
    seconds: f64,
}

impl Schedule {
    pub(crate) fn steady(per_second: f64, seconds: f64) -> Self {
        Self { per_second, seconds }
    }

    pub(super) fn length(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }

    /// How many operations it holds.
    pub(super) fn count(&self) -> u64 {
        ((self.per_second * self.seconds).round() as u64).max(1)
    }

    /// When each operation is due, from the start.
    pub(super) fn times(&self) -> impl Iterator<Item = Duration> {
        (0..self.count()).map(|number| Duration::from_secs_f64(number as f64 / self.per_second))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rate_is_evenly_spaced() {
        let times: Vec<_> = Schedule::steady(4.0, 1.0).times().map(|t| t.as_millis()).collect();
        assert_eq!(times, [0, 250, 500, 750]);
    }
}
