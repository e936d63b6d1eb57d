//! Makes a list shorter without making it less faithful on the training rows.

use crate::table::{Draft, Table, Test};

pub(crate) struct Simplifier<'a> {
    pub table: &'a Table,
    pub class_weights: &'a [u32],
}

impl Simplifier<'_> {
    /// Drops each condition that prevents no error, then the rules that no longer fire. A rule
    /// keeps its first test of presence, since a list of absences tells a reader little.
    ///
    /// `rules` ends with the default rule, and holds one test in each group.
    pub(crate) fn drop_idle_conditions(&self, rules: &mut Vec<Draft>) {
        let classes: Vec<usize> = rules.iter().map(|rule| rule.class).collect();
        let mut first = self.table.first_matches(rules);
        for (index, rule) in rules.iter_mut().enumerate() {
            let failing = |test: Test, must_pass: bool| -> Vec<u32> {
                if must_pass {
                    self.table.all_rows().filter(|&row| !self.table.passes(row, test)).collect()
                } else {
                    self.table.rows_passing(test).collect()
                }
            };
            if rule.conditions() <= rule.when.len().min(1) {
                continue;
            }
            let mut failures = vec![0u32; self.table.len()];
            let conditions = rule.when.iter().map(|tests| (tests[0], true));
            for (test, must_pass) in conditions.chain(rule.unless.iter().map(|&t| (t, false))) {
                failing(test, must_pass).into_iter().for_each(|row| failures[row as usize] += 1);
            }

            let class = rule.class;
            let mut try_to_drop = |test: Test, must_pass: bool| {
                let failing = failing(test, must_pass);
                let gained: Vec<u32> = (failing.iter().copied())
                    .filter(|&row| failures[row as usize] == 1 && first[row as usize] > index)
                    .collect();
                let harm = |&row: &u32| self.harm(row, classes[first[row as usize]], class);
                let is_idle = gained.iter().map(harm).sum::<i64>() <= 0;
                if is_idle {
                    failing.into_iter().for_each(|row| failures[row as usize] -= 1);
                    gained.into_iter().for_each(|row| first[row as usize] = index);
                }
                is_idle
            };
            rule.unless.retain(|&test| !try_to_drop(test, false));
            let mut is_anchor = true;
            rule.when
                .retain(|tests| std::mem::take(&mut is_anchor) || !try_to_drop(tests[0], true));
        }
        self.drop_unreached(rules);
    }

    /// Moves each rule up into the earliest one that gives the same class and differs from it in
    /// one group, unless that group is full or the move costs errors.
    pub(crate) fn group(&self, rules: &mut Vec<Draft>, max_alternatives: usize) {
        const UNCOVERED: usize = usize::MAX;
        let mut grouped: Vec<Draft> = Vec::new();
        let mut first = vec![UNCOVERED; self.table.len()];
        for rule in rules.drain(..) {
            let rows = self.table.rows_matching(&rule);
            let harm_of_moving_to = |index: usize| -> i64 {
                let overtaken = rows.iter().filter_map(|&row| {
                    let owner = grouped.get(first[row as usize])?;
                    (first[row as usize] > index).then(|| self.harm(row, owner.class, rule.class))
                });
                overtaken.sum()
            };
            let home = grouped.iter().enumerate().find_map(|(index, earlier)| {
                let (group, test) = sole_difference(earlier, &rule)?;
                let has_room = earlier.when[group].len() < max_alternatives;
                (has_room && harm_of_moving_to(index) <= 0).then_some((index, group, test))
            });
            let index = home.map_or(grouped.len(), |(index, ..)| index);
            rows.iter().for_each(|&row| first[row as usize] = first[row as usize].min(index));
            match home {
                Some((_, group, test)) => add_alternative(&mut grouped[index].when[group], test),
                None => grouped.push(rule),
            }
        }
        *rules = grouped;
        self.drop_unreached(rules);
    }

    /// The weight of the error made, less that of the error mended, by giving a row a new class.
    fn harm(&self, row: u32, old: usize, new: usize) -> i64 {
        let class = self.table.class(row);
        i64::from(self.class_weights[class]) * (i64::from(old == class) - i64::from(new == class))
    }

    fn drop_unreached(&self, rules: &mut Vec<Draft>) {
        let default = rules.iter().position(|rule| rule.conditions() == 0);
        rules.truncate(default.expect("a list has a default rule") + 1);
        let mut reached = vec![false; rules.len()];
        self.table.first_matches(rules).into_iter().for_each(|index| reached[index] = true);
        let mut reached = reached.into_iter();
        rules.retain(|rule| reached.next() == Some(true) || rule.conditions() == 0);
    }
}

/// The one group of `earlier` that `rule` lacks, and the test that `rule` has in its place.
fn sole_difference(earlier: &Draft, rule: &Draft) -> Option<(usize, Test)> {
    let alike = earlier.class == rule.class
        && earlier.when.len() == rule.when.len()
        && earlier.unless.len() == rule.unless.len()
        && rule.unless.iter().all(|test| earlier.unless.contains(test));
    if !alike {
        return None;
    }
    let mut theirs = (0..earlier.when.len()).filter(|&i| !rule.when.contains(&earlier.when[i]));
    let mut ours = rule.when.iter().filter(|tests| !earlier.when.contains(tests));
    match (theirs.next(), theirs.next(), ours.next(), ours.next()) {
        (Some(group), None, Some(tests), None) => Some((group, tests[0])),
        _ => None,
    }
}

fn add_alternative(group: &mut Vec<Test>, test: Test) {
    match group.iter_mut().find(|other| other.feature == test.feature) {
        Some(other) => other.levels = other.levels.union(test.levels),
        None => group.push(test),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::level::Levels;
    use crate::part::tests::{errors, part};
    use crate::table::tests::{owned_table, random_entries, seeded, table};

    fn rule(any_of: &[u32], unless: &[u32], class: usize) -> Draft {
        let tests = |features: &[u32]| -> Vec<Test> {
            features.iter().map(|&feature| Test { feature, levels: Levels::SUPPORTING }).collect()
        };
        Draft { when: vec![tests(any_of)], unless: tests(unless), class }
    }

    fn simplifier(table: &Table) -> Simplifier<'_> {
        Simplifier { table, class_weights: &[1; 3] }
    }

    #[test]
    fn only_the_exception_that_prevents_errors_stays() {
        let table = table(&[(9, "+..", 1), (3, "++.", 0), (3, "..+", 0)]);
        let mut rules = vec![rule(&[0], &[1, 2], 1), Draft::default()];
        simplifier(&table).drop_idle_conditions(&mut rules);
        assert_eq!(rules, [rule(&[0], &[1], 1), Draft::default()]);
    }

    #[test]
    fn a_rule_joins_an_earlier_one_only_if_it_has_room_and_nothing_is_lost() {
        let list =
            || vec![rule(&[0], &[], 1), rule(&[1], &[], 2), rule(&[2], &[], 1), Draft::default()];
        let grouped = |table: &Table, room: usize| {
            let mut rules = list();
            simplifier(table).group(&mut rules, room);
            rules
        };
        let apart = table(&[(5, "+..", 1), (5, ".+.", 2), (5, "..+", 1)]);
        let overlapping = table(&[(5, "+..", 1), (5, ".++", 2), (5, "..+", 1)]);
        assert_eq!(
            grouped(&apart, 2),
            [rule(&[0, 2], &[], 1), rule(&[1], &[], 2), Draft::default()]
        );
        assert_eq!(grouped(&apart, 1), list());
        assert_eq!(grouped(&overlapping, 2), list());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn simplifying_never_adds_errors_or_conditions(entries in random_entries(), anchored: bool) {
            let table = owned_table(&entries);
            let mut rules = part(anchored).induce(&table, usize::MAX);
            let cost = |rules: &[Draft]| {
                (errors(&table, rules), rules.iter().map(Draft::conditions).sum::<usize>())
            };
            let induced = cost(&rules);
            simplifier(&table).drop_idle_conditions(&mut rules);
            let dropped = cost(&rules);
            simplifier(&table).group(&mut rules, 4);
            let grouped = cost(&rules);
            prop_assert!(dropped.0 <= induced.0 && grouped.0 <= dropped.0);
            prop_assert!(dropped.1 <= induced.1 && grouped.1 <= dropped.1);
        }
    }
}
