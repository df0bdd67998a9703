//! Results as SVG line charts: rate and latency against clients.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::case::Case;
use super::metric::Metric;
use super::table::thousands;

const WIDTH: u32 = 820;
const HEIGHT: u32 = 430;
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
            plots.push((suffix.into(), svg(&format!("{scenario}: {subject}"), &clients, &panel)?));
        }
    }
    Ok(plots)
}

/// A line for each entrant, with a point for each case.
fn by_case(cases: &[&Case], metric: Metric) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for (x, case) in cases.iter().enumerate() {
        for row in &case.rows {
            let point = (x as f64, row.median(metric));
            match lines.iter_mut().find(|(label, _)| *label == row.label) {
                Some((_, points)) => points.push(point),
                None => lines.push((row.label.clone(), vec![point])),
            }
        }
    }
    lines
}

/// `clients` are the counts at x = 0, 1, 2 and so on.
fn svg(title: &str, clients: &[u32], panel: &Panel) -> Result<String> {
    let mut text = String::new();
    {
        let page = SVGBackend::with_string(&mut text, (WIDTH, HEIGHT)).into_drawing_area();
        page.fill(&WHITE)?;
        panel.draw(&page.margin(8, 0, 0, 0).titled(title, (FONT, 20))?, clients)?;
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

        let (area, legend) = area.split_horizontally(WIDTH - LEGEND_WIDTH);
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .x_label_area_size(38)
            .y_label_area_size(76)
            .build_cartesian_2d(-0.1..right + 0.1, y_range)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 15))
            .x_desc("clients")
            .x_labels(clients.len())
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
                let line = LineSeries::new(stretch.iter().filter_map(scaled), style);
                chart.draw_series(line.point_size(3))?;
            }
            let y = 24 + 22 * index as i32;
            legend.draw(&PathElement::new([(0, y), (20, y)], style))?;
            legend.draw(&Text::new(label.as_str(), (26, y - 6), (FONT, 15)))?;
        }
        Ok(())
    }
}
