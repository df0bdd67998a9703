//! The samples of one interleaved run, in the shape of the JSON files.
//!
//! A case is one set of conditions, with a row for each entrant. Ratios are taken only within a case,
//! since only its rows met the same machine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::metric::{Figures, Metric};
use super::statistics::{Ratio, quantile};

/// Rows that took turns, and so can be compared.
#[derive(Serialize, Deserialize)]
pub(crate) struct Case {
    pub(crate) name: String,
    /// Its place on the axis of a plot against clients.
    pub(crate) clients: Option<u32>,
    pub(crate) machine: String,
    pub(crate) rows: Vec<Row>,
    pub(crate) comparisons: Vec<Comparison>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) label: String,
    pub(crate) role: Role,
    /// What its server said to `--version`.
    pub(crate) version: String,
    /// A value from each round.
    pub(crate) samples: BTreeMap<Metric, Vec<f64>>,
}

/// Which way round a row is compared with the first.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    /// Something to beat: the first ÷ this.
    Rival,
    /// The first with something changed: this ÷ the first.
    Variant,
    /// Shown, but not compared.
    Reference,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Comparison {
    pub(crate) of: String,
    pub(crate) to: String,
    pub(super) ratios: BTreeMap<Metric, Ratio>,
}

impl Case {
    pub(crate) fn new(name: impl Into<String>, rows: Vec<Row>) -> Self {
        let comparisons = rows.iter().skip(1).filter_map(|row| match row.role {
            Role::Rival => Some(Comparison::new(&rows[0], row)),
            Role::Variant => Some(Comparison::new(row, &rows[0])),
            Role::Reference => None,
        });
        let comparisons = comparisons.collect();
        Self { name: name.into(), clients: None, machine: machine(), rows, comparisons }
    }
}

impl Row {
    pub(crate) fn new(label: impl Into<String>, role: Role) -> Self {
        let (label, version) = (label.into(), String::new());
        Self { label, role, version, samples: BTreeMap::new() }
    }

    /// Adds a round. Figures of the same metric, such as the failures of two loads, are summed.
    pub(crate) fn add(&mut self, mut figures: Figures) {
        figures.sort_by_key(|&(metric, _)| metric);
        for parts in figures.chunk_by(|a, b| a.0 == b.0) {
            self.samples.entry(parts[0].0).or_default().push(parts.iter().map(|it| it.1).sum());
        }
    }

    pub(super) fn median(&self, metric: Metric) -> Option<f64> {
        quantile(self.samples.get(&metric)?, 0.5)
    }
}

impl Comparison {
    fn new(of: &Row, to: &Row) -> Self {
        let compared = of.samples.iter().filter(|(metric, _)| metric.is_compared());
        let ratios = compared.filter_map(|(&metric, samples)| {
            Some((metric, Ratio::of_medians(samples, to.samples.get(&metric)?)?))
        });
        Self { of: of.label.clone(), to: to.label.clone(), ratios: ratios.collect() }
    }
}

fn machine() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or("an unnamed processor", |(_, model)| model);
    format!(
        "{cores} cores of {model}, Linux {}",
        rustix::system::uname().release().to_string_lossy()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_failures_of_two_loads_make_one_sample() {
        let mut row = Row::new("kvgroup", Role::Variant);
        row.add(vec![(Metric::Failed, 1.0), (Metric::P99Ms, 5.0), (Metric::Failed, 2.0)]);
        assert_eq!(row.samples, [(Metric::P99Ms, vec![5.0]), (Metric::Failed, vec![3.0])].into());
    }
}
