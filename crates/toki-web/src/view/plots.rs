//! Plots of durations, as SVG. Every axis starts at zero, so that noise looks flat.

use maud::{Markup, html};
use toki_model::{TestOutcome, Timestamp};

use super::format::{ago, micros, millis};

/// How many colours the style sheet has for series.
const SERIES: usize = 4;

/// Renders a small line chart for a table row, from durations that are oldest first.
pub(crate) fn sparkline(durations_us: &[u64], has_slowed: bool) -> Markup {
    const SIZE: (f64, f64) = (120.0, 22.0);
    let longest = durations_us.iter().copied().fold(1, u64::max) as f64;
    let step = SIZE.0 / (durations_us.len().max(2) - 1) as f64;
    let point = |(at, &us): (usize, &u64)| {
        format!("{:.1},{:.1} ", at as f64 * step, SIZE.1 * (1.0 - us as f64 / longest))
    };
    let points: String = durations_us.iter().enumerate().map(point).collect();
    html! {
        @if let [first, .., last] = durations_us {
            svg.sparkline.doubtful[has_slowed] width=(SIZE.0) height=(SIZE.1) role="img"
                aria-label={ "from " (micros(*first)) " to " (micros(*last)) } {
                polygon points={ "0," (SIZE.1) " " (points) (SIZE.0) "," (SIZE.1) } {}
                polyline points=(points) {}
            }
        }
    }
}

/// Renders a run's time as one bar, with a part for each phase. Durations are in milliseconds.
pub(crate) fn phases(phases: &[(&str, u64)]) -> Markup {
    let total = phases.iter().map(|&(_, ms)| ms as f64).sum::<f64>().max(1.0);
    let parts = phases.iter().scan(0.0, |start, &(name, ms)| {
        let width = ms as f64 / total;
        Some((name, std::mem::replace(start, *start + width), width))
    });
    html! {
        .phases {
            svg width="100%" height="8" aria-hidden="true" {
                @for (name, start, width) in parts {
                    rect class=(name) x=(percentage(start)) width=(percentage(width)) height="8" {}
                }
            }
            dl {
                @for (name, ms) in phases {
                    div { dt { i class=(name) {} (name) } dd { (millis(*ms)) } }
                }
            }
        }
    }
}

/// One try of a test, in the plot of its durations.
pub(crate) struct PlotPoint {
    pub(crate) at: Timestamp,
    /// The duration in microseconds.
    pub(crate) us: u64,
    pub(crate) outcome: TestOutcome,
    /// The series that it belongs to. The passes of one series are joined by a line.
    pub(crate) series: usize,
    pub(crate) href: Option<String>,
}

pub(crate) fn series_class(series: usize) -> String {
    format!("series{}", series % SERIES)
}

/// Plots the duration of each try, oldest first. Coordinates are percentages, so text keeps its
/// size at any width.
pub(crate) fn durations(points: &[PlotPoint]) -> Markup {
    let (step, steps) = scale(points.iter().map(|point| point.us).fold(1, u64::max));
    let x = |at: usize| percentage((at as f64 + 0.5) / points.len() as f64);
    let y = |us: u64| percentage(1.0 - us as f64 / (step as f64 * steps as f64));
    let next_pass = |from: usize| {
        let is_next =
            |it: &PlotPoint| it.outcome == TestOutcome::Passed && it.series == points[from].series;
        (from + 1..points.len()).find(|&to| is_next(&points[to]) && is_next(&points[from]))
    };
    html! {
        .plot {
            svg width="100%" height="200" role="img"
                aria-label="The duration of each try; the table below has the figures" {
                @for us in (0..=steps).map(|tick| step.saturating_mul(tick)) {
                    line.rule x1="0" x2="100%" y1=(y(us)) y2=(y(us)) {}
                    text x="-10" y=(y(us)) dy="4" text-anchor="end" {
                        @if us == 0 { "0" } @else { (micros(us)) }
                    }
                }
                @if let [first, .., last] = points {
                    text x="0" y="100%" dy="22" { (ago(first.at)) }
                    text x="100%" y="100%" dy="22" text-anchor="end" { (ago(last.at)) }
                }
                @for (from, point) in points.iter().enumerate() {
                    @if let Some(to) = next_pass(from) {
                        line class=(series_class(point.series)) x1=(x(from)) y1=(y(point.us))
                            x2=(x(to)) y2=(y(points[to].us)) {}
                    }
                }
                @for (at, point) in points.iter().enumerate() {
                    a href=[&point.href] tabindex="-1" {
                        circle class={ (series_class(point.series)) " " (point.outcome) } cx=(x(at))
                            cy=(y(point.us)) {
                            title { (point.outcome) " in " (micros(point.us)) ", " (ago(point.at)) }
                        }
                    }
                }
            }
        }
    }
}

/// Returns a round distance between ticks, and how many of them, five at most, reach `longest`.
fn scale(longest: u64) -> (u64, u64) {
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let mut scales = steps.map(|step| (step, longest.div_ceil(step)));
    scales.find(|&(_, steps)| steps <= 5).expect("five of the last step pass any u64")
}

fn percentage(of_whole: f64) -> String {
    format!("{:.2}%", of_whole * 100.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_axis_has_round_steps_and_room_for_any_duration() {
        let expected = [(1, 1), (200, 5), (500, 3), (5 * 10_u64.pow(18), 4)];
        assert_eq!([1, 1000, 1001, u64::MAX].map(super::scale), expected);
    }
}
