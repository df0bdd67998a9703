//! When the operations of an open loop are due.
//!
//! They are evenly spaced, not random, so that a queue in the results is the server's doing.

use std::time::Duration;

/// A rate that moves in straight lines between points of (seconds, operations a second).
#[derive(Debug, Clone)]
pub(crate) struct Schedule(pub(crate) Vec<(f64, f64)>);

impl Schedule {
    pub(crate) fn steady(rate: f64, seconds: f64) -> Self {
        Self(vec![(0.0, rate), (seconds, rate)])
    }

    pub(crate) fn length(&self) -> Duration {
        Duration::from_secs_f64(self.0.last().map_or(0.0, |&(seconds, _)| seconds))
    }

    /// How many operations it holds.
    pub(super) fn count(&self) -> u64 {
        let area = |pair: &[(f64, f64)]| (pair[1].0 - pair[0].0) * (pair[0].1 + pair[1].1) / 2.0;
        (self.0.windows(2).map(area).sum::<f64>().round() as u64).max(1)
    }

    /// The rate at a time; the last rate from the end on.
    pub(crate) fn rate_at(&self, seconds: f64) -> f64 {
        match self.0.windows(2).find(|pair| seconds < pair[1].0) {
            Some(&[(start, from), (end, to)]) => {
                from + (to - from) * (seconds - start) / (end - start)
            }
            _ => self.0.last().map_or(0.0, |&(_, rate)| rate),
        }
    }

    /// When each operation is due, from the start.
    pub(super) fn times(&self) -> impl Iterator<Item = Duration> {
        std::iter::successors(Some(0.0), |&seconds| Some(seconds + 1.0 / self.rate_at(seconds)))
            .take(self.count() as usize)
            .map(Duration::from_secs_f64)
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

    #[test]
    fn a_ramp_follows_its_line() {
        let ramp = Schedule(vec![(0.0, 1000.0), (2.0, 3000.0)]);
        assert_eq!(ramp.count(), 4000);
        assert!(ramp.times().filter(|time| time.as_secs() == 0).count().abs_diff(1500) <= 1);
    }
}
