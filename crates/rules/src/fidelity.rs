//! How well a list, and each beginning of it, reproduces the model's answers.

use serde::Serialize;

use crate::part::heaviest;
use crate::table::{Draft, Table};

/// The figures of one list on some texts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Fidelity {
    /// The default rule counts as one.
    pub rules: usize,
    pub conditions: usize,
    /// Macro-F1, from 0 to 1.
    pub fidelity: f64,
    /// The share of texts that the list gets right.
    pub agreement: f64,
}

/// A list that can end anywhere, with a default rule that suits the training rows left there.
pub(crate) struct Prefixes {
    /// Without the default rule.
    rules: Vec<Draft>,
    /// The default class after none of the rules, one of them, and so on.
    defaults: Vec<usize>,
}

impl Prefixes {
    pub(crate) fn new(mut rules: Vec<Draft>, train: &Table, class_weights: &[u32]) -> Self {
        rules.retain(|rule| rule.conditions() > 0);
        let mut left = vec![0; train.class_count];
        let mut defaults: Vec<usize> = (class_counts(&rules, train).iter().rev())
            .map(|counts| {
                (0..left.len())
                    .for_each(|class| left[class] += counts[class] * class_weights[class]);
                heaviest(&left)
            })
            .collect();
        defaults.reverse();
        Self { rules, defaults }
    }

    /// The list of at most `length` rules, the default among them.
    pub(crate) fn list(&self, length: usize) -> Vec<Draft> {
        let kept = (length - 1).min(self.rules.len());
        let default = Draft { class: self.defaults[kept], ..Draft::default() };
        self.rules[..kept].iter().cloned().chain([default]).collect()
    }

    /// The first rule that gives `class`, however far down it is.
    pub(crate) fn first_for(&self, class: usize) -> Option<&Draft> {
        self.rules.iter().find(|rule| rule.class == class)
    }

    /// The score at each length from one up.
    pub(crate) fn curve(&self, table: &Table) -> Vec<Fidelity> {
        let counts = class_counts(&self.rules, table);
        let mut left = vec![0; table.class_count];
        table.classes.iter().for_each(|&class| left[class] += 1);
        let (mut answers, mut conditions) = (Answers::new(&left), 0);
        let mut curve = Vec::new();
        for (index, &default) in self.defaults.iter().enumerate() {
            let mut ending_here = answers.clone();
            ending_here.add(default, &left);
            curve.push(ending_here.score(index + 1, conditions));
            if let Some(rule) = self.rules.get(index) {
                answers.add(rule.class, &counts[index]);
                left.iter_mut().zip(&counts[index]).for_each(|(left, covered)| *left -= covered);
                conditions += rule.conditions();
            }
        }
        curve
    }
}

/// For each rule, the rows of each class that it is the first to match; then the rows left.
pub(crate) fn class_counts(rules: &[Draft], table: &Table) -> Vec<Vec<u32>> {
    let mut counts = vec![vec![0; table.class_count]; rules.len() + 1];
    for (rule, &class) in table.first_matches(rules).into_iter().zip(&table.classes) {
        counts[rule][class] += 1;
    }
    counts
}

/// Rows by class: how many belong to it, were given it, and both.
#[derive(Clone)]
struct Answers {
    actual: Vec<u32>,
    given: Vec<u32>,
    right: Vec<u32>,
}

impl Answers {
    fn new(actual: &[u32]) -> Self {
        Self { actual: actual.to_vec(), given: vec![0; actual.len()], right: vec![0; actual.len()] }
    }

    fn add(&mut self, answer: usize, rows_by_class: &[u32]) {
        self.given[answer] += rows_by_class.iter().sum::<u32>();
        self.right[answer] += rows_by_class[answer];
    }

    /// As in scikit-learn, a class that is neither in the rows nor in the answers is left out.
    fn score(&self, rules: usize, conditions: usize) -> Fidelity {
        let f1: Vec<f64> = (0..self.actual.len())
            .map(|class| (self.right[class], self.actual[class] + self.given[class]))
            .filter(|&(_, either)| either > 0)
            .map(|(right, either)| f64::from(2 * right) / f64::from(either))
            .collect();
        let total = |counts: &[u32]| f64::from(counts.iter().sum::<u32>());
        let fidelity = f1.iter().sum::<f64>() / f1.len() as f64;
        Fidelity {
            rules,
            conditions,
            fidelity,
            agreement: total(&self.right) / total(&self.actual),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::level::Levels;
    use crate::table::Test;
    use crate::table::tests::table;

    #[test]
    fn each_length_has_its_own_default_and_macro_f1() {
        let table = table(&[(6, "+", 1), (1, ".", 1), (3, ".", 0)]);
        let when = vec![vec![Test { feature: 0, levels: Levels::ANY }]];
        let prefixes =
            Prefixes::new(vec![Draft { when, unless: vec![], class: 1 }], &table, &[1; 3]);
        assert_eq!((prefixes.list(1)[0].class, prefixes.list(9)[1].class), (1, 0));

        let [one, two] = prefixes.curve(&table)[..] else { panic!("two lengths") };
        assert_eq!((one.rules, one.conditions, one.agreement), (1, 0, 0.7));
        assert_eq!((two.rules, two.conditions, two.agreement), (2, 1, 0.9));
        assert!((one.fidelity - (0.0 + 14.0 / 17.0) / 2.0).abs() < 1e-12);
        assert!((two.fidelity - (6.0 / 7.0 + 12.0 / 13.0) / 2.0).abs() < 1e-12);
    }
}
