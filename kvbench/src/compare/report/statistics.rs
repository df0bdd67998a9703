//! Medians, and how far their ratio can be trusted.
//!
//! Rounds on a shared machine have outliers and no known distribution. So figures are medians, and an
//! interval comes from a bootstrap: the ratio is taken again from many random draws of the rounds.

use serde::{Deserialize, Serialize};

const RESAMPLES: usize = 2000;

/// The value that a share `q` of the samples lie below, between two samples if need be.
pub(super) fn quantile(samples: &[f64], q: f64) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = q * sorted.len().checked_sub(1)? as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Ratio {
    pub(super) of_medians: f64,
    /// The 95% bootstrap interval; none from a single round.
    pub(super) interval: Option<(f64, f64)>,
}

impl Ratio {
    /// The two samples of a round met the same machine, so the bootstrap draws whole rounds.
    pub(super) fn of_medians(of: &[f64], to: &[f64]) -> Option<Self> {
        let rounds = of.len().min(to.len());
        let ratio = |picks: Vec<usize>| {
            let median = |samples: &[f64]| {
                quantile(&picks.iter().map(|&round| samples[round]).collect::<Vec<_>>(), 0.5)
            };
            Some(median(of)? / median(to)?).filter(|ratio| ratio.is_finite())
        };
        let of_medians = ratio((0..rounds).collect())?;
        let mut random = fastrand::Rng::with_seed(0);
        let resampled: Vec<_> = (0..RESAMPLES)
            .filter_map(|_| ratio((0..rounds).map(|_| random.usize(..rounds)).collect()))
            .collect();
        let interval = quantile(&resampled, 0.025).zip(quantile(&resampled, 0.975));
        Some(Self { of_medians, interval: interval.filter(|_| rounds > 1) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_ignores_an_outlier() {
        assert_eq!(quantile(&[900.0, 1.0, 2.0], 0.5), Some(2.0));
        assert_eq!(quantile(&[900.0, 1.0, 2.0, 3.0], 0.5), Some(2.5));
        assert_eq!(quantile(&[], 0.5), None);
    }

    #[test]
    fn noise_that_both_share_leaves_the_interval_narrow() {
        let ratio = Ratio::of_medians(&[20.0, 60.0, 40.0], &[10.0, 30.0, 20.0]).unwrap();
        assert_eq!((ratio.of_medians, ratio.interval), (2.0, Some((2.0, 2.0))));
    }

    #[test]
    fn noise_of_their_own_widens_it() {
        let ratio = Ratio::of_medians(&[8.0, 9.0, 10.0, 11.0, 12.0], &[10.0; 5]).unwrap();
        assert_eq!((ratio.of_medians, ratio.interval), (1.0, Some((0.8, 1.2))));
    }

    #[test]
    fn one_round_has_no_interval_and_zero_no_ratio() {
        assert_eq!(Ratio::of_medians(&[1.0], &[2.0]).unwrap().interval, None);
        assert!(Ratio::of_medians(&[1.0], &[0.0]).is_none());
    }
}
