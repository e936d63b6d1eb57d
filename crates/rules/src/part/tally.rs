//! Class counts for every feature and level in a set of rows, and the best test on them.
//!
//! Only stored cells are counted: the absent branch is what remains. Rows can be taken out again,
//! so the largest branch of a test inherits its parent's tally and is never counted afresh.

use super::heaviest;
use crate::level::{Level, Levels};
use crate::table::{Table, Test};

/// Gains below this, in nats per row, are rounding errors.
const NO_GAIN: f64 = 1e-9;
/// C4.5 lets a test fall short of the mean gain by a thousandth of a bit.
const MEAN_GAIN_SLACK: f64 = 1e-3 * std::f64::consts::LN_2;

/// How a test divides rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Split {
    /// One branch for each of the five levels.
    ByLevel { feature: u32 },
    /// Those that pass, and the rest.
    InTwo(Test),
}

#[derive(Clone)]
pub(super) struct Tally {
    class_count: usize,
    rows: u32,
    total: Vec<u32>,
    /// Rows by feature and level.
    sizes: Vec<[u32; 4]>,
    /// Weight by feature, level and class.
    weights: Vec<u32>,
    /// The features that have been seen since the tally was last empty.
    seen: Vec<u32>,
}

struct Candidate {
    split: Split,
    gain: f64,
    ratio: f64,
    class: usize,
}

/// `n ln n` for every weight that a branch can have.
pub(super) struct Logarithms(Vec<f64>);

impl Logarithms {
    pub(super) fn up_to(weight: u32) -> Self {
        Self((0..=weight).map(|n| f64::from(n) * f64::from(n.max(1)).ln()).collect())
    }

    /// A branch's weight times its class entropy, and `n ln n` of that weight.
    fn disorder(&self, weights: impl Iterator<Item = u32>) -> (f64, f64) {
        let (total, parts) =
            weights.fold((0, 0.0), |(total, parts), w| (total + w, parts + self.0[w as usize]));
        (self.0[total as usize] - parts, self.0[total as usize])
    }
}

impl Tally {
    pub(super) fn empty(table: &Table) -> Self {
        Self {
            class_count: table.class_count,
            rows: 0,
            total: vec![0; table.class_count],
            sizes: vec![[0; 4]; table.features()],
            weights: vec![0; table.features() * 4 * table.class_count],
            seen: Vec::new(),
        }
    }

    pub(super) fn weight_by_class(&self) -> &[u32] {
        &self.total
    }

    /// Forgets the rows that it had, and counts these.
    pub(super) fn recount(&mut self, table: &Table, class_weights: &[u32], rows: &[u32]) {
        let block = 4 * self.class_count;
        for feature in self.seen.drain(..) {
            self.sizes[feature as usize] = [0; 4];
            self.weights[feature as usize * block..][..block].fill(0);
        }
        self.total.fill(0);
        self.rows = rows.len() as u32;
        for &row in rows {
            let class = table.class(row);
            self.total[class] += class_weights[class];
            for &(feature, level) in table.cells(row) {
                if self.sizes[feature as usize] == [0; 4] {
                    self.seen.push(feature);
                }
                self.sizes[feature as usize][level as usize] += 1;
                let at = self.start(feature, level) + class;
                self.weights[at] += class_weights[class];
            }
        }
        self.seen.sort_unstable();
    }

    pub(super) fn remove(&mut self, table: &Table, class_weights: &[u32], rows: &[u32]) {
        self.rows -= rows.len() as u32;
        for &row in rows {
            let class = table.class(row);
            self.total[class] -= class_weights[class];
            for &(feature, level) in table.cells(row) {
                self.sizes[feature as usize][level as usize] -= 1;
                let at = self.start(feature, level) + class;
                self.weights[at] -= class_weights[class];
            }
        }
    }

    /// The best gain ratio among the valid tests with at least their mean gain. Of equals, the
    /// earliest feature wins. `wanted` is asked about the main class among the rows that pass a cut.
    pub(super) fn best_split(
        &self,
        cuts: bool,
        min_leaf: u32,
        logs: &Logarithms,
        wanted: impl Fn(usize) -> bool,
    ) -> Option<Split> {
        let mut scorer = Scorer::new(self, min_leaf, logs);
        for &feature in &self.seen {
            let sizes = self.sizes[feature as usize];
            if sizes.iter().sum::<u32>() < min_leaf {
                continue;
            }
            if cuts {
                for levels in distinct_cuts(sizes) {
                    scorer.consider(Split::InTwo(Test { feature, levels }), feature, &[levels]);
                }
            } else {
                scorer.consider(Split::ByLevel { feature }, feature, &Level::ALL.map(Levels::only));
            }
        }
        let mut valid = scorer.valid;
        valid.retain(|test| wanted(test.class));
        let mean_gain = valid.iter().map(|test| test.gain).sum::<f64>() / valid.len() as f64;
        (valid.iter())
            .filter(|test| test.gain > NO_GAIN && test.gain >= mean_gain - MEAN_GAIN_SLACK)
            .reduce(|best, test| if test.ratio > best.ratio + NO_GAIN { test } else { best })
            .map(|best| best.split)
    }

    fn start(&self, feature: u32, level: Level) -> usize {
        (feature as usize * 4 + level as usize) * self.class_count
    }
}

/// The cuts of the ordered levels, and presence itself. Of two that part the rows alike, only the
/// one that keeps to one sign, at both its strengths, is given.
fn distinct_cuts(sizes: [u32; 4]) -> impl Iterator<Item = Levels> {
    let [strongly_opposes, opposes, supports, strongly_supports] = sizes.map(|size| size > 0);
    [
        (Levels::SUPPORTING, true),
        (Levels::OPPOSING, true),
        (Levels::only(Level::StronglySupports), supports),
        (Levels::only(Level::StronglyOpposes), opposes),
        (Levels::ANY, (supports || strongly_supports) && (opposes || strongly_opposes)),
    ]
    .into_iter()
    .filter_map(|(levels, distinct)| distinct.then_some(levels))
}

struct Scorer<'a> {
    tally: &'a Tally,
    min_leaf: u32,
    logs: &'a Logarithms,
    branch: Vec<u32>,
    rest: Vec<u32>,
    valid: Vec<Candidate>,
}

impl<'a> Scorer<'a> {
    fn new(tally: &'a Tally, min_leaf: u32, logs: &'a Logarithms) -> Self {
        let (branch, rest) = (tally.total.clone(), tally.total.clone());
        Self { tally, min_leaf, logs, branch, rest, valid: Vec::new() }
    }

    /// Scores the test with one branch for each of `branches`, and one for all other rows.
    fn consider(&mut self, split: Split, feature: u32, branches: &[Levels]) {
        let Self { tally, min_leaf, logs, .. } = *self;
        let sizes = tally.sizes[feature as usize];
        let size = |levels: &Levels| levels.iter().map(|level| sizes[level as usize]).sum::<u32>();
        let others = tally.rows - branches.iter().map(size).sum::<u32>();
        if branches.iter().map(size).chain([others]).filter(|&size| size >= min_leaf).count() < 2 {
            return;
        }

        let (mut gain, mut split_entropy) = logs.disorder(tally.total.iter().copied());
        let mut subtract = |weights: &[u32]| {
            let (disorder, size_term) = logs.disorder(weights.iter().copied());
            gain -= disorder;
            split_entropy -= size_term;
        };
        self.rest.copy_from_slice(&tally.total);
        for levels in branches.iter().filter(|levels| size(levels) > 0) {
            self.branch.fill(0);
            for level in levels.iter() {
                let weights = &tally.weights[tally.start(feature, level)..];
                self.branch.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight);
            }
            self.rest.iter_mut().zip(&self.branch).for_each(|(rest, weight)| *rest -= weight);
            subtract(&self.branch);
        }
        subtract(&self.rest);
        let weight = f64::from(tally.total.iter().sum::<u32>());
        let (ratio, class) = (gain / split_entropy, heaviest(&self.branch));
        self.valid.push(Candidate { split, gain: gain / weight, ratio, class });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::table::tests::{owned_table, random_entries, seeded, table};

    fn best(table: &Table, cuts: bool, min_leaf: u32) -> Option<Split> {
        let mut tally = Tally::empty(table);
        tally.recount(table, &[1; 3], &table.all_rows().collect::<Vec<_>>());
        tally.best_split(cuts, min_leaf, &Logarithms::up_to(1000), |_| true)
    }

    #[test]
    fn a_test_needs_two_branches_of_the_minimum_size() {
        let table = table(&[(2, "+", 0), (2, "#", 0), (9, ".", 1)]);
        assert_eq!(best(&table, false, 2), Some(Split::ByLevel { feature: 0 }));
        assert_eq!(best(&table, false, 3), None);
        let at_least_plus = Test { feature: 0, levels: Levels::SUPPORTING };
        assert_eq!(best(&table, true, 3), Some(Split::InTwo(at_least_plus)));
    }

    #[test]
    fn a_good_ratio_does_not_make_up_for_less_than_the_mean_gain() {
        // Feature 0 has gain 0.11 bits and ratio 0.23; feature 1 has gain 0.28 and ratio 0.14.
        let table = table(&[
            (2, "+=", 0),
            (2, ".=", 0),
            (1, ".=", 1),
            (4, ".-", 0),
            (1, ".-", 1),
            (1, ".+", 0),
            (4, ".+", 1),
            (1, ".#", 0),
            (4, ".#", 1),
        ]);
        assert_eq!(best(&table, false, 2), Some(Split::ByLevel { feature: 1 }));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn removing_rows_equals_counting_the_rest(entries in random_entries(), cuts: bool) {
            let (table, weights, logs) = (owned_table(&entries), [1, 3, 2], Logarithms::up_to(1000));
            let all: Vec<u32> = table.all_rows().collect();
            let (gone, kept): (Vec<u32>, Vec<u32>) = all.iter().partition(|&row| row % 3 == 0);
            let mut tally = Tally::empty(&table);
            tally.recount(&table, &weights, &all);
            tally.remove(&table, &weights, &gone);
            let mut fresh = tally.clone();
            fresh.recount(&table, &weights, &kept);
            prop_assert_eq!(&tally.weights, &fresh.weights);
            let best = |tally: &Tally| tally.best_split(cuts, 2, &logs, |_| true);
            prop_assert_eq!(best(&tally), best(&fresh));
        }
    }
}
