//! The sparse table that rules are induced from, and rules in the table's terms.

use crate::level::{Level, Levels};

/// One row per text, holding only the skipgrams that count in it.
pub(crate) struct Table {
    /// Each sorted by feature.
    rows: Vec<Vec<(u32, Level)>>,
    /// The same cells by feature, each sorted by row.
    columns: Vec<Vec<(u32, Level)>>,
    pub classes: Vec<usize>,
    pub class_count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Test {
    pub feature: u32,
    pub levels: Levels,
}

/// A [`crate::Rule`] with numbers for names.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Draft {
    pub when: Vec<Vec<Test>>,
    pub unless: Vec<Test>,
    pub class: usize,
}

impl Draft {
    pub(crate) fn conditions(&self) -> usize {
        self.when.iter().map(Vec::len).sum::<usize>() + self.unless.len()
    }
}

impl Table {
    pub(crate) fn new(
        mut rows: Vec<Vec<(u32, Level)>>,
        features: usize,
        classes: Vec<usize>,
        class_count: usize,
    ) -> Self {
        let mut columns = vec![Vec::new(); features];
        for (cells, row) in rows.iter_mut().zip(0..) {
            cells.sort_unstable();
            cells.iter().for_each(|&(feature, level)| columns[feature as usize].push((row, level)));
        }
        Self { rows, columns, classes, class_count }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn all_rows(&self) -> std::ops::Range<u32> {
        0..self.rows.len() as u32
    }

    pub(crate) fn features(&self) -> usize {
        self.columns.len()
    }

    pub(crate) fn cells(&self, row: u32) -> &[(u32, Level)] {
        &self.rows[row as usize]
    }

    pub(crate) fn class(&self, row: u32) -> usize {
        self.classes[row as usize]
    }

    pub(crate) fn level(&self, row: u32, feature: u32) -> Option<Level> {
        let cells = self.cells(row);
        cells.binary_search_by_key(&feature, |cell| cell.0).ok().map(|found| cells[found].1)
    }

    pub(crate) fn passes(&self, row: u32, test: Test) -> bool {
        self.level(row, test.feature).is_some_and(|level| test.levels.contains(level))
    }

    pub(crate) fn rows_passing(&self, test: Test) -> impl Iterator<Item = u32> {
        let column = self.columns[test.feature as usize].iter();
        column.filter(move |cell| test.levels.contains(cell.1)).map(|cell| cell.0)
    }

    /// In order, whatever rules come before `rule`.
    pub(crate) fn rows_matching(&self, rule: &Draft) -> Vec<u32> {
        let mut rows: Vec<u32> = match rule.when.first() {
            Some(tests) => tests.iter().flat_map(|&test| self.rows_passing(test)).collect(),
            None => self.all_rows().collect(),
        };
        rows.sort_unstable();
        rows.dedup();
        // By column, since a rule can have a hundred exceptions and each is in few rows.
        let mut is_excepted = vec![false; self.len()];
        for row in rule.unless.iter().flat_map(|&test| self.rows_passing(test)) {
            is_excepted[row as usize] = true;
        }
        rows.retain(|&row| {
            let any_passes = |tests: &Vec<Test>| tests.iter().any(|&test| self.passes(row, test));
            !is_excepted[row as usize] && rule.when.iter().skip(1).all(any_passes)
        });
        rows
    }

    /// For each row, the first rule that matches it, or `rules.len()`.
    pub(crate) fn first_matches(&self, rules: &[Draft]) -> Vec<usize> {
        let mut first = vec![rules.len(); self.len()];
        for (index, rule) in rules.iter().enumerate().rev() {
            self.rows_matching(rule).into_iter().for_each(|row| first[row as usize] = index);
        }
        first
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each entry is a count, a row with one of `=-.+#` for each feature's level, and a class.
    pub(crate) fn table(entries: &[(usize, &str, usize)]) -> Table {
        let (mut rows, mut classes) = (Vec::new(), Vec::new());
        for &(count, cells, class) in entries {
            let cell = |(symbol, feature)| Some((feature, Level::ALL["=-+#".find(symbol)?]));
            let cells: Vec<_> = cells.chars().zip(0..).filter_map(cell).collect();
            rows.extend(std::iter::repeat_n(cells, count));
            classes.extend(std::iter::repeat_n(class, count));
        }
        Table::new(rows, entries[0].1.len(), classes, 3)
    }

    pub(crate) fn random_entries() -> impl Strategy<Value = Vec<(usize, String, usize)>> {
        proptest::collection::vec((1..6usize, "(\\.|[-=+#.]){6}", 0..3usize), 1..40)
    }

    pub(crate) fn owned_table(entries: &[(usize, String, usize)]) -> Table {
        table(&entries.iter().map(|(n, row, class)| (*n, &**row, *class)).collect::<Vec<_>>())
    }

    pub(crate) fn seeded() -> ProptestConfig {
        let rng_seed = proptest::test_runner::RngSeed::Fixed(0);
        ProptestConfig { rng_seed, failure_persistence: None, ..ProptestConfig::default() }
    }
}
