//! Lays out a chart of shares against shares. The template draws it.

use serde::Serialize;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 290.0;
const LEFT: f64 = 48.0;
const RIGHT: f64 = WIDTH - 18.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 42.0;

/// The horizontal axis runs from 0 to 1, and the vertical one between round numbers.
#[derive(Serialize)]
pub struct Chart {
    width: f64,
    height: f64,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
}

#[derive(Serialize)]
struct Line {
    name: &'static str,
    colour: &'static str,
    /// One for each of the series' points; `None` where it has no value.
    points: Vec<Option<[f64; 2]>>,
}

pub struct Series {
    pub name: &'static str,
    /// A class of the style sheet.
    pub colour: &'static str,
    pub points: Vec<(f64, Option<f64>)>,
}

impl Chart {
    /// The vertical axis reaches 1, and down to `floor` or the lowest point.
    pub fn new(mut series: Vec<Series>, floor: f64) -> Self {
        series.retain(|series| series.points.iter().any(|(_, y)| y.is_some()));
        let values = series.iter().flat_map(|series| &series.points).filter_map(|point| point.1);
        let depth = 100.0 * (1.0 - values.fold(floor, f64::min));
        let step = [1, 2, 5, 10].into_iter().find(|&step| depth <= 5.0 * f64::from(step));
        let step = step.unwrap_or(20);
        let steps = ((depth / f64::from(step)).ceil() as u32).max(1);
        let x = |share: f64| tenths(LEFT + (RIGHT - LEFT) * share);
        let y = |share: f64| {
            tenths(TOP + (BOTTOM - TOP) * 100.0 * (1.0 - share) / f64::from(step * steps))
        };
        let tick = |percent: u32, place: &dyn Fn(f64) -> f64| Tick {
            at: place(f64::from(percent) / 100.0),
            label: format!("{percent}%"),
        };
        let line = |Series { name, colour, points }: Series| {
            let place = |(across, up): (f64, Option<f64>)| Some([x(across), y(up?)]);
            Line { name, colour, points: points.into_iter().map(place).collect() }
        };
        Self {
            width: WIDTH,
            height: HEIGHT,
            left: LEFT,
            right: RIGHT,
            top: TOP,
            bottom: BOTTOM,
            x_ticks: (0..=5).map(|fifth| tick(20 * fifth, &x)).collect(),
            y_ticks: (0..=steps).map(|down| tick(100 - step * down, &y)).collect(),
            lines: series.into_iter().map(line).collect(),
        }
    }

    /// For a horizontal axis that is no share. `label` gets the part of it that is before each tick.
    pub fn labelled_across(mut self, label: impl Fn(f64) -> String) -> Self {
        let last = (self.x_ticks.len() - 1) as f64;
        self.x_ticks.iter_mut().enumerate().for_each(|(at, it)| it.label = label(at as f64 / last));
        self
    }
}

fn tenths(number: f64) -> f64 {
    (10.0 * number).round() / 10.0
}
