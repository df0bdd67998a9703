//! An open loop as it went over time.
//!
//! Under overload an average hides what matters: whether successes (goodput) hold up, whether
//! refusals are quick, and how soon all is normal again. These come from the timing of every write.

use std::time::Duration;

use crate::compare::peers::gauges::Readings;
use crate::compare::report::{Figures, Metric, Moment, quantile};
use crate::generator::{Ending, Schedule, Timing};

const MOMENT_SECONDS: f64 = 0.25;
/// Every load starts with this much calm, which shows what is normal.
const CALM_SECONDS: f64 = 2.0;

pub(super) struct Timeline {
    pub(super) schedule: Schedule,
    pub(super) trace: Vec<Timing>,
    /// All that did not succeed, sent or not.
    pub(super) failed: u64,
    pub(super) memory: Readings,
}

impl Timeline {
    pub(super) fn moments(&self) -> Vec<Moment> {
        let count = (self.schedule.length().as_secs_f64() / MOMENT_SECONDS) as u32;
        let moment = |index| {
            let seconds = f64::from(index) * MOMENT_SECONDS;
            let span = (seconds, seconds + MOMENT_SECONDS);
            let memory = self.memory.0.iter().filter(|&&(time, _)| within(time, span));
            Moment {
                seconds,
                offered: self.schedule.rate_at(seconds + MOMENT_SECONDS / 2.0),
                succeeded: self.rate(Ending::Done, span),
                refused: self.rate(Ending::Shed, span),
                p99_ms: self.latency_ms(Ending::Done, span, 0.99),
                refusal_p99_ms: self.latency_ms(Ending::Shed, span, 0.99),
                resident_mib: memory.map(|&(_, mib)| mib).reduce(f64::max),
            }
        };
        (0..count).map(moment).collect()
    }

    /// `relief` is when the cause of the overload ended. A figure that does not exist is left out.
    pub(super) fn figures(&self, relief: f64) -> Figures {
        let always = (0.0, f64::INFINITY);
        let refused = self.trace.iter().filter(|timing| timing.ending == Ending::Shed).count();
        let figures = [
            (Metric::P99Ms, self.latency_ms(Ending::Done, always, 0.99)),
            (Metric::Refused, Some(refused as f64)),
            (Metric::RefusalP99Ms, self.latency_ms(Ending::Shed, always, 0.99)),
            (Metric::RecoverySeconds, self.recovery_seconds(relief)),
            (Metric::ResidentMib, self.memory.0.first().map(|&(_, mib)| mib)),
            (Metric::PeakResidentMib, Some(self.memory.peak())),
            (Metric::Failed, Some(self.failed as f64 - refused as f64)),
        ];
        figures.into_iter().filter_map(|(metric, value)| Some((metric, value?))).collect()
    }

    /// The successes of the worst second in `span`, as a share of those of the best.
    pub(super) fn lowest_goodput_share(&self, span: (f64, f64)) -> f64 {
        let seconds = (span.0 as u32..span.1 as u32).map(f64::from);
        let rates: Vec<_> = seconds.map(|at| self.rate(Ending::Done, (at, at + 1.0))).collect();
        let [lowest, peak] = [0.0, 1.0].map(|q| quantile(&rates, q).unwrap_or_default());
        lowest / peak.max(1.0)
    }

    /// How long after `relief` the first normal second begins: one in which every write that is
    /// due succeeds, with a p99 within twice that of the calm.
    fn recovery_seconds(&self, relief: f64) -> Option<f64> {
        let normal =
            2.0 * self.latency_ms(Ending::Done, (0.0, CALM_SECONDS - MOMENT_SECONDS), 0.99)?;
        let last = self.schedule.length().as_secs_f64() - 1.0;
        let delays = (0..).map(|step| f64::from(step) * 0.1);
        delays.take_while(|delay| relief + delay <= last).find(|delay| {
            let span = (relief + delay, relief + delay + 1.0);
            let mut due = self.trace.iter().filter(|timing| within(timing.due, span));
            due.all(|timing| timing.ending == Ending::Done)
                && self.latency_ms(Ending::Done, span, 0.99).is_some_and(|p99| p99 <= normal)
        })
    }

    /// How many a second ended this way in `span`.
    fn rate(&self, ending: Ending, span: (f64, f64)) -> f64 {
        let ended = self.trace.iter().filter(|t| t.ending == ending && within(t.end, span));
        ended.count() as f64 / (span.1 - span.0)
    }

    /// Of the writes that were due in `span` and ended this way.
    fn latency_ms(&self, ending: Ending, span: (f64, f64), q: f64) -> Option<f64> {
        let due = self.trace.iter().filter(|t| t.ending == ending && within(t.due, span));
        quantile(&due.map(|t| (t.end - t.due).as_secs_f64() * 1000.0).collect::<Vec<_>>(), q)
    }
}

fn within(time: Duration, (start, end): (f64, f64)) -> bool {
    (start..end).contains(&time.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten seconds at 100 a second, in which writes due from 2 s until `trouble_ms` end as given.
    fn timeline(trouble_ms: u64, ending: Ending, latency_ms: u64) -> Timeline {
        let trace = (0..10_000).step_by(10).map(|due| {
            let troubled = (2000..trouble_ms).contains(&due);
            let (ending, latency) = if troubled { (ending, latency_ms) } else { (Ending::Done, 5) };
            let [due, end] = [due, due + latency].map(Duration::from_millis);
            Timing { due, end, ending }
        });
        let (schedule, memory) = (Schedule::steady(100.0, 10.0), Readings(Vec::new()));
        Timeline { schedule, trace: trace.collect(), failed: 0, memory }
    }

    #[test]
    fn recovery_waits_for_both_refusals_and_slowness_to_end() {
        assert_eq!(timeline(6500, Ending::Shed, 1).recovery_seconds(5.0), Some(1.5));
        assert_eq!(timeline(6500, Ending::Done, 900).recovery_seconds(5.0), Some(1.5));
        assert_eq!(timeline(10_000, Ending::Done, 900).recovery_seconds(5.0), None);
    }

    #[test]
    fn goodput_counts_only_successes() {
        assert_eq!(timeline(2500, Ending::Shed, 1).lowest_goodput_share((1.0, 5.0)), 0.5);
    }
}
