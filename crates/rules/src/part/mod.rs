//! PART (Frank and Witten, 1998): grow a partial tree on the rows not yet covered, keep the path
//! to its largest leaf as a rule, and repeat.

mod leaf;
mod tally;
mod tree;

pub(crate) use leaf::heaviest;
use tally::{Split, Tally};
use tree::Grower;

use crate::table::{Draft, Table};

/// The share of each class that is covered while the classes take turns.
const EXPLAINED_IN_TURNS: f64 = 1.0 / 3.0;
/// How far, as a share of its rows, one class may get ahead of another meanwhile.
const TURN: f64 = 0.05;

#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// C4.5's confidence factor: the lower, the more is pruned.
    pub confidence: f64,
    pub min_leaf: u32,
    /// How many times a row of each class counts.
    pub class_weights: Vec<u32>,
    /// Cuts the ordered levels in two, and grows each tree only where its first test passes.
    /// Among sparse features the largest leaf of a whole tree is nearly always "none of these
    /// thirty words"; this way every rule starts from something that is in the text.
    pub anchored: bool,
    /// Anchors rules for each class in turn at first. Once a class is in the minority, gain ratio
    /// goes on explaining only that one, and a reader would learn nothing about the others.
    pub takes_turns: bool,
}

impl Part {
    /// Up to `limit` rules with conditions, then the default rule.
    pub(crate) fn induce(&self, table: &Table, limit: usize) -> Vec<Draft> {
        let mut grower = Grower::new(table, self);
        let mut uncovered: Vec<u32> = table.all_rows().collect();
        let mut is_covered = vec![false; table.len()];
        let mut tally = Tally::empty(table);
        tally.recount(table, &self.class_weights, &uncovered);

        let all = tally.weight_by_class().to_vec();

        let mut rules = Vec::new();
        while rules.len() < limit {
            let rule = if !self.anchored {
                grower.rule(uncovered.clone(), Some(tally.clone()))
            } else if let Some(Split::InTwo(anchor)) = self.next_anchor(&grower, &tally, &all) {
                let rows = table.rows_passing(anchor).filter(|&row| !is_covered[row as usize]);
                let mut rule = grower.rule(rows.collect(), None);
                rule.when.insert(0, vec![anchor]);
                rule
            } else {
                break;
            };
            if rule.conditions() == 0 {
                break;
            }
            let mut covered = table.rows_matching(&rule);
            covered.retain(|&row| !std::mem::replace(&mut is_covered[row as usize], true));
            tally.remove(table, &self.class_weights, &covered);
            uncovered.retain(|&row| !is_covered[row as usize]);
            rules.push(rule);
        }
        rules.push(Draft { class: grower.leaf(&uncovered).class(), ..Draft::default() });
        rules
    }

    fn next_anchor(&self, grower: &Grower, uncovered: &Tally, all: &[u32]) -> Option<Split> {
        let left = |class: usize| {
            f64::from(uncovered.weight_by_class()[class]) / f64::from(all[class].max(1))
        };
        let most_left = (0..all.len()).map(left).fold(0.0, f64::max);
        let behind_above = (most_left - TURN).max(1.0 - EXPLAINED_IN_TURNS);
        let in_turn = (self.takes_turns && most_left > behind_above)
            .then(|| grower.best_split(uncovered, |class| left(class) > behind_above));
        in_turn.flatten().or_else(|| grower.best_split(uncovered, |_| true))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::level::{Level, Levels};
    use crate::table::Test;
    use crate::table::tests::{owned_table, random_entries, seeded, table};

    pub(crate) fn part(anchored: bool) -> Part {
        Part {
            confidence: 0.25,
            min_leaf: 2,
            class_weights: vec![1; 3],
            anchored,
            takes_turns: false,
        }
    }

    pub(crate) fn errors(table: &Table, rules: &[Draft]) -> usize {
        let first = table.first_matches(rules);
        first
            .iter()
            .zip(&table.classes)
            .filter(|&(&rule, &class)| rules[rule].class != class)
            .count()
    }

    #[test]
    fn a_split_that_saves_one_row_in_sixteen_is_pruned() {
        let table = table(&[(6, "+", 0), (9, "#", 0), (1, ".", 1)]);
        assert_eq!(part(false).induce(&table, 9), [Draft::default()]);
    }

    #[test]
    fn plain_part_takes_the_largest_leaf_even_if_it_is_all_absences() {
        let table = table(&[(10, "+.", 1), (8, ".+", 1), (30, "..", 0)]);
        let absent = |feature| Test { feature, levels: Levels::ANY };
        let none_of_them = Draft { when: vec![], unless: vec![absent(0), absent(1)], class: 0 };
        let default = Draft { class: 1, ..Draft::default() };
        assert_eq!(part(false).induce(&table, 9), [none_of_them, default]);
    }

    #[test]
    fn anchored_rules_start_from_what_is_present_and_keep_their_exceptions() {
        let table = table(&[(20, "#.", 1), (4, "#-", 0), (6, "+.", 0), (30, "..", 0)]);
        let expected = Draft {
            when: vec![vec![Test { feature: 0, levels: Levels::only(Level::StronglySupports) }]],
            unless: vec![Test { feature: 1, levels: Levels::OPPOSING }],
            class: 1,
        };
        assert_eq!(part(true).induce(&table, 9), [expected, Draft::default()]);
    }

    #[test]
    fn a_heavier_class_wins_a_leaf_where_it_is_the_minority() {
        let table = table(&[(6, "+", 0), (4, "+", 1), (90, ".", 0)]);
        let weighted = Part { class_weights: vec![1, 3, 1], ..part(true) };
        assert_eq!(part(true).induce(&table, 9)[0].class, 0);
        assert_eq!(weighted.induce(&table, 9)[0].class, 1);
    }

    #[test]
    fn taking_turns_gives_the_larger_class_a_rule_too() {
        let table = table(&[
            (20, "+...", 1),
            (10, ".+..", 1),
            (10, "..+.", 1),
            (12, "...+", 0),
            (48, "....", 0),
        ]);
        let classes = |takes_turns| -> Vec<usize> {
            let rules = Part { takes_turns, min_leaf: 5, ..part(true) }.induce(&table, 9);
            rules.iter().map(|rule| rule.class).collect()
        };
        assert_eq!(classes(false), [1, 1, 1, 0]);
        assert_eq!(classes(true), [1, 0, 1, 1, 0]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn each_rule_covers_new_rows_and_names_their_majority(
            entries in random_entries(),
            anchored: bool,
        ) {
            let table = owned_table(&entries);
            let rules = part(anchored).induce(&table, usize::MAX);
            let mut counts = vec![[0; 3]; rules.len()];
            for (rule, &class) in table.first_matches(&rules).into_iter().zip(&table.classes) {
                counts[rule][class] += 1;
            }
            for (rule, counts) in rules.iter().zip(counts) {
                prop_assert!(counts[rule.class] > 0 && heaviest(&counts) == rule.class);
            }
        }
    }
}
