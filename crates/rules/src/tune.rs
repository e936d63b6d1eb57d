//! Fitting a list with each candidate setting, and choosing one on validation rows.

use rayon::prelude::*;

use crate::corpus::Example;
use crate::fidelity::{Fidelity, Prefixes};
use crate::part::Part;
use crate::settings::{Induction, RuleSettings};
use crate::simplify::Simplifier;
use crate::table::Table;

const CONFIDENCES: [f64; 3] = [0.01, 0.1, 0.25];
const MIN_LEAVES: [u32; 4] = [20, 10, 5, 2];

/// The validation fidelity that is given up for a shorter list.
const PRICE_OF_BREVITY: f64 = 0.005;

/// The settings to try; those that prune most come first, and win ties.
pub(crate) fn candidates(
    settings: &RuleSettings,
    train: &[&Example],
    class_count: usize,
) -> Vec<Part> {
    let anchored = settings.method == Induction::Grouped;
    let mut weightings = vec![vec![1; class_count]];
    if anchored {
        weightings.push(weights_for_rare_classes(train, class_count));
        weightings.dedup();
    }
    let mut candidates = Vec::new();
    for class_weights in weightings {
        for min_leaf in settings.min_leaf.map_or(MIN_LEAVES.to_vec(), |given| vec![given]) {
            for confidence in settings.confidence.map_or(CONFIDENCES.to_vec(), |given| vec![given])
            {
                let class_weights = class_weights.clone();
                candidates.push(Part {
                    confidence,
                    min_leaf,
                    class_weights,
                    anchored,
                    takes_turns: anchored,
                });
            }
        }
    }
    candidates
}

/// Macro-F1 counts a rare class as much as a common one, and PART would hardly ever name it. Full
/// balance overshoots, so the weights go half way: the square root of the ratio of sizes.
fn weights_for_rare_classes(train: &[&Example], class_count: usize) -> Vec<u32> {
    const HEAVIEST: f64 = 8.0;
    let mut sizes = vec![0.0; class_count];
    train.iter().for_each(|example| sizes[example.class] += 1.0);
    let largest = sizes.iter().copied().fold(1.0, f64::max);
    let weight = |&size: &f64| if size > 0.0 { (largest / size).sqrt().min(HEAVIEST) } else { 1.0 };
    sizes.iter().map(|size| weight(size).round() as u32).collect()
}

pub(crate) fn fit(part: &Part, train: &Table, settings: &RuleSettings) -> Prefixes {
    let room = settings.max_rules - 1;
    let groups = settings.simplify && part.anchored;
    let limit = if groups { room.saturating_mul(settings.max_alternatives) } else { room };
    let mut rules = part.induce(train, limit);
    let simplifier = Simplifier { table: train, class_weights: &part.class_weights };
    if settings.simplify {
        simplifier.drop_idle_conditions(&mut rules);
    }
    if groups {
        simplifier.group(&mut rules, settings.max_alternatives);
    }
    rules.truncate(room);
    Prefixes::new(rules, train, &part.class_weights)
}

/// The candidate that does best on `validation`, and the fewest of its rules that do about as well.
pub(crate) fn choose<'a>(
    candidates: &'a [Part],
    train: &Table,
    validation: &Table,
    settings: &RuleSettings,
    on_fit: &(dyn Fn() + Sync),
) -> (&'a Part, usize) {
    // Plain PART's few large rules can come anywhere in its list, so a length that suits these rows
    // says nothing about the list learned from all of them.
    let shortens = settings.simplify && settings.method == Induction::Grouped;
    let curve_of = |part: &Part| {
        let mut curve = fit(part, train, settings).curve(validation);
        if !shortens {
            curve.drain(..curve.len() - 1);
        }
        on_fit();
        curve
    };
    let curves: Vec<Vec<Fidelity>> = candidates.par_iter().map(curve_of).collect();
    let peak = |curve: &[Fidelity]| curve.iter().map(|score| score.fidelity).fold(0.0, f64::max);
    let (part, curve) = (candidates.iter().zip(&curves).rev())
        .max_by(|a, b| peak(a.1).total_cmp(&peak(b.1)))
        .expect("there is a candidate");
    let good_enough = peak(curve) - PRICE_OF_BREVITY;
    let shortest = curve.iter().find(|score| score.fidelity >= good_enough);
    let length = shortest.expect("the peak is on the curve").rules;
    (part, if shortens { length } else { settings.max_rules })
}
