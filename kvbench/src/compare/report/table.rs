//! Results as Markdown: a table of medians and a table of ratios, with a column for each metric
//! that the scenario measured.

use std::collections::BTreeSet;

use super::case::{Case, Row};
use super::metric::Metric;
use super::statistics::Ratio;

pub(super) const PREAMBLE: &str = "\
# Results of `kvbench compare`

Figures are medians of the rounds, and counts are their sums. A ratio is that of two medians, with
its 95% bootstrap interval.
";

/// One scenario's figures, their ratios, and what they were measured on.
pub(super) fn section(name: &str, about: &str, cases: &[Case]) -> String {
    let mut text = format!("## {name}\n\n{about}.\n\n");
    let rows = || cases.iter().flat_map(|case| case.rows.iter().map(move |row| (case, row)));

    let metrics: BTreeSet<_> = rows().flat_map(|(_, row)| row.samples.keys().copied()).collect();
    text += &head(&["case", "entrant", "rounds"], &metrics);
    for (case, row) in rows() {
        let rounds = row.samples.values().map(Vec::len).max().unwrap_or_default();
        let names = [escape(&case.name), escape(&row.label), rounds.to_string()];
        text += &line(names.into_iter().chain(metrics.iter().map(|&metric| figure(row, metric))));
    }

    let pairs = || cases.iter().flat_map(|case| case.comparisons.iter().map(move |c| (case, c)));
    let metrics: BTreeSet<_> = pairs().flat_map(|(_, pair)| pair.ratios.keys().copied()).collect();
    if !metrics.is_empty() {
        text += &format!("\n{}", head(&["case", "ratio"], &metrics));
        for (case, pair) in pairs() {
            let names = [escape(&case.name), escape(&format!("{} ÷ {}", pair.of, pair.to))];
            let ratios = metrics.iter().map(|m| pair.ratios.get(m).map(ratio).unwrap_or_default());
            text += &line(names.into_iter().chain(ratios));
        }
    }

    let machines: BTreeSet<_> = cases.iter().map(|case| &case.machine).collect();
    let versions: BTreeSet<_> = rows().map(|(_, row)| &row.version).collect();
    let facts = machines.into_iter().chain(versions).filter(|fact| !fact.is_empty());
    text + &format!("\nOn {}.\n", facts.map(|fact| escape(fact)).collect::<Vec<_>>().join("; "))
}

fn head(names: &[&str], metrics: &BTreeSet<Metric>) -> String {
    let titles = names.iter().copied().chain(metrics.iter().map(|metric| metric.title()));
    let rule = format!("|{}{}\n", "---|".repeat(names.len()), "--:|".repeat(metrics.len()));
    line(titles.map(str::to_owned)) + &rule
}

fn line(cells: impl Iterator<Item = String>) -> String {
    format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

fn figure(row: &Row, metric: Metric) -> String {
    match row.samples.get(&metric) {
        Some(samples) if metric.is_count() => thousands(samples.iter().sum()),
        _ => row.median(metric).map_or("–".to_owned(), number),
    }
}

fn ratio(ratio: &Ratio) -> String {
    let interval = ratio.interval.map(|(low, high)| format!(" ({low:.2}–{high:.2})"));
    format!("{:.2}{}", ratio.of_medians, interval.unwrap_or_default())
}

/// A figure with no more digits than a noisy machine supports.
pub(crate) fn number(value: f64) -> String {
    match value {
        100.0.. => thousands(value),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

pub(super) fn thousands(value: f64) -> String {
    indicatif::HumanCount(value.round() as u64).to_string()
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if "\\|<>[]*_`&".contains(c) {
            escaped.push('\\');
        }
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    escaped
}
