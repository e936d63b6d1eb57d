//! The page's two charts. Each is `None` until there is something to draw.

use emb_gam_pages::chart::{Chart, Series};

use crate::status::Report;

/// The curve ends at this many times the budget, so that the part near the budget can be read.
const BUDGETS_SHOWN: f64 = 5.0;
const USUAL_REACH: f64 = 0.1;

pub(super) fn growth(report: &Report) -> Option<Chart> {
    let (first, last) = (report.growth.first()?, report.growth.last()?);
    let end = round_end(last.texts);
    let points = report.growth.iter().map(|it| (it.texts as f64 / end, Some(it.coverage)));
    let points = [(0.0, Some(first.coverage))].into_iter().chain(points).collect();
    let chart = Chart::new(vec![Series { name: "Coverage", colour: "for", points }], 0.0);
    Some(chart.labelled_across(|share| short(share * end)))
}

/// Its lines are the curve, the point where the cascade stands, and any budget.
pub(super) fn curve(report: &Report) -> Option<Chart> {
    let (budgets, budget) = (&report.budgets, report.promise.max_disagreement);
    budgets.curve.first()?;
    let now = budgets.disagreement_at(budgets.tier_coverage);
    let reach = budget.map_or(USUAL_REACH, |it| BUDGETS_SHOWN * it).max(1.5 * now).min(1.0);
    let within = budgets.curve.iter().filter(|it| it.disagreement < reach);
    let end = budgets.coverage_at(reach);
    let points = within
        .map(|it| (it.coverage, it.disagreement))
        .chain([(end, budgets.disagreement_at(end))]);
    let series = |name, colour, points: Vec<(f64, f64)>| {
        // Without the rounding, an axis could take one more step for the last digit.
        let agreement = |lost: f64| Some(((1.0 - lost) * 1e6).ceil() / 1e6 + 1e-9);
        Series {
            name,
            colour,
            points: points.into_iter().map(|(x, lost)| (x, agreement(lost))).collect(),
        }
    };
    let lines = vec![
        series("Agreement with the teacher", "for", points.collect()),
        series("Now", "third", vec![(budgets.tier_coverage, now)]),
        series(
            "The promise",
            "against",
            budget.into_iter().flat_map(|it| [(0.0, it), (1.0, it)]).collect(),
        ),
    ];
    Some(Chart::new(lines, 1.0))
}

/// The least number of texts, from `texts` up, whose fifths are round.
fn round_end(texts: u64) -> f64 {
    let steps = (0..)
        .flat_map(|power| [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].map(|it| it * 10_f64.powi(power)));
    steps.map(|step| 5.0 * step).find(|&end| end >= texts as f64).expect("the steps never end")
}

fn short(count: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, unit) =
        units.into_iter().find(|&(size, _)| count.round() >= size).unwrap_or((1.0, ""));
    format!("{}{unit}", (count / size) as f32)
}
