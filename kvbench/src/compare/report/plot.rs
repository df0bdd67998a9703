//! Results as SVG line charts: rate and latency against clients, and open loops against time.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::case::{Case, Moment, Role};
use super::metric::Metric;
use super::table::thousands;

const WIDTH: u32 = 820;
const LEGEND_WIDTH: u32 = 200;
const FONT: &str = "sans-serif";
/// Okabe and Ito's colours, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// A label, and its points; a line breaks where a value is missing.
type Line = (String, Vec<(f64, Option<f64>)>);

struct Panel {
    title: &'static str,
    logarithmic: bool,
    lines: Vec<Line>,
}

/// Every plot that these cases allow, each with the end of its file's name.
pub(super) fn all(scenario: &str, cases: &[Case]) -> Result<Vec<(String, String)>> {
    let mut plots = Vec::new();
    let sweep: Vec<_> = cases.iter().filter(|case| case.clients.is_some()).collect();
    if sweep.len() > 1 {
        let clients: Vec<_> = sweep.iter().filter_map(|case| case.clients).collect();
        for (suffix, subject, metric, title, logarithmic) in [
            ("throughput", "throughput", Metric::PerSecond, "operations per second", false),
            ("p99", "latency", Metric::P99Ms, "p99 latency, ms", true),
        ] {
            let panel = Panel { title, logarithmic, lines: by_case(&sweep, metric) };
            plots
                .push((suffix.into(), svg(&format!("{scenario}: {subject}"), &clients, &[panel])?));
        }
    }
    for row in cases.iter().flat_map(|case| &case.rows).filter(|row| !row.timeline.is_empty()) {
        let words = row.label.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let plot = svg(&format!("{scenario}: {}", row.label), &[], &over_time(&row.timeline))?;
        plots.push((words.collect::<Vec<_>>().join("-"), plot));
    }
    Ok(plots)
}

/// A line for each entrant, with a point for each case.
fn by_case(cases: &[&Case], metric: Metric) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for (x, case) in cases.iter().enumerate() {
        for row in case.rows.iter().filter(|row| !matches!(row.role, Role::Reference)) {
            let point = (x as f64, row.median(metric));
            match lines.iter_mut().find(|(label, _)| *label == row.label) {
                Some((_, points)) => points.push(point),
                None => lines.push((row.label.clone(), vec![point])),
            }
        }
    }
    lines
}

fn over_time(timeline: &[Moment]) -> [Panel; 3] {
    let line = |label: &str, value: fn(&Moment) -> Option<f64>| {
        (label.to_owned(), timeline.iter().map(|moment| (moment.seconds, value(moment))).collect())
    };
    let panel = |title, logarithmic, lines| Panel { title, logarithmic, lines };
    let rates = vec![
        line("stored", |moment| Some(moment.succeeded)),
        line("refused with 503", |moment| Some(moment.refused)),
        line("offered", |moment| Some(moment.offered)),
    ];
    let latencies = vec![
        line("stored", |moment| moment.p99_ms),
        line("refused with 503", |moment| moment.refusal_p99_ms),
    ];
    [
        panel("writes per second", false, rates),
        panel("p99 latency, ms", true, latencies),
        panel("MiB", false, vec![line("resident memory", |moment| moment.resident_mib)]),
    ]
}

/// `clients` are the counts at x = 0, 1, 2 and so on. Without any, x is in seconds.
fn svg(title: &str, clients: &[u32], panels: &[Panel]) -> Result<String> {
    let mut text = String::new();
    {
        let size = (WIDTH, 30 + (220 * panels.len() as u32).max(400));
        let page = SVGBackend::with_string(&mut text, size).into_drawing_area();
        page.fill(&WHITE)?;
        let body = page.margin(8, 0, 0, 0).titled(title, (FONT, 20))?;
        for (panel, area) in panels.iter().zip(body.split_evenly((panels.len(), 1))) {
            panel.draw(&area, clients)?;
        }
        page.present()?;
    }
    Ok(text)
}

impl Panel {
    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>, clients: &[u32]) -> Result<()> {
        let scaled = |&(x, y): &(f64, Option<f64>)| {
            Some((x, if self.logarithmic { y?.max(1e-3).log10() } else { y? }))
        };
        let points = || self.lines.iter().flat_map(|(_, points)| points).filter_map(scaled);
        let right = points().map(|(x, _)| x).fold(1.0, f64::max);
        let top = points().map(|(_, y)| y).fold(1.0, f64::max);
        let (y_range, y_labels) = if self.logarithmic {
            let bottom = points().map(|(_, y)| y).fold(0.0, f64::min).floor();
            (bottom..top.ceil(), (top.ceil() - bottom) as usize + 1)
        } else {
            (0.0..top * 1.05, 7)
        };
        let named = !clients.is_empty();
        let x_range = if named { -0.1..right + 0.1 } else { 0.0..right };

        let (area, legend) = area.split_horizontally(WIDTH - LEGEND_WIDTH);
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .x_label_area_size(38)
            .y_label_area_size(76)
            .build_cartesian_2d(x_range, y_range)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 15))
            .x_desc(if named { "clients" } else { "seconds" })
            .x_labels(if named { clients.len() } else { 14 })
            .x_label_formatter(&|&x| {
                clients.get(x.round() as usize).map_or(x, |&n| n.into()).to_string()
            })
            .y_desc(self.title)
            .y_labels(y_labels)
            .y_label_formatter(&|&y| match if self.logarithmic { 10f64.powf(y) } else { y } {
                value @ 10.0.. => thousands(value),
                value => ((value * 1000.0).round() / 1000.0).to_string(),
            })
            .draw()?;

        for (index, (label, points)) in self.lines.iter().enumerate() {
            let colour = COLOURS[index % COLOURS.len()];
            let style = colour.filled().stroke_width(2);
            for stretch in points.split(|(_, y)| y.is_none()) {
                let dot = if named { 3 } else { u32::from(stretch.len() == 1) };
                let line = LineSeries::new(stretch.iter().filter_map(scaled), style);
                chart.draw_series(line.point_size(dot))?;
            }
            let y = 24 + 22 * index as i32;
            legend.draw(&PathElement::new([(0, y), (20, y)], style))?;
            legend.draw(&Text::new(label.as_str(), (26, y - 6), (FONT, 15)))?;
        }
        Ok(())
    }
}
