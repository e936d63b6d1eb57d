//! Which skipgrams become columns, and each text's level in them.

use emb_gam_core::rare::{FEWEST_HOLDERS, firsts};
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

use crate::corpus::Example;
use crate::level::Level;
use crate::settings::RuleSettings;
use crate::skipgram::Skipgrams;
use crate::table::Table;

/// Texts whose skipgrams are held in memory at once.
const CHUNK: usize = 512;

/// What a cell of the table says about a skipgram.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    Importance,
    /// The baseline, which never looks at the model's saliency.
    Presence,
}

pub(crate) struct Features {
    reading: Reading,
    skipgrams: Skipgrams,
    /// Largest total first.
    pub names: Vec<String>,
    index: HashMap<String, u32>,
    /// The median absolute importance in the training table.
    pub strong_above: f32,
}

impl Features {
    pub(crate) fn choose(reading: Reading, train: &[&Example], settings: &RuleSettings) -> Self {
        let names = match reading {
            Reading::Importance => most_important(train, settings),
            Reading::Presence => most_frequent(train, settings),
        };
        let index = names.iter().cloned().zip(0..).collect();
        let skipgrams = settings.skipgrams;
        let mut features = Self { reading, skipgrams, names, index, strong_above: 0.0 };
        if reading == Reading::Importance {
            let cells = train.par_iter().flat_map_iter(|example| features.importances(example));
            let mut sizes: Vec<f32> = cells.map(|(_, importance)| importance.abs()).collect();
            sizes.sort_unstable_by(f32::total_cmp);
            features.strong_above = *sizes.get(sizes.len().saturating_sub(1) / 2).unwrap_or(&0.0);
        }
        features
    }

    pub(crate) fn table(&self, examples: &[&Example], class_count: usize) -> Table {
        let prefixes: HashSet<&str> = (self.names.iter())
            .flat_map(|name| name.match_indices(' ').map(|(end, _)| &name[..end]))
            .collect();
        let rows = examples.par_iter().map(|example| match self.reading {
            Reading::Importance => (self.importances(example).into_iter())
                .map(|(feature, importance)| (feature, Level::of(importance, self.strong_above)))
                .collect(),
            Reading::Presence => present(example, self.skipgrams, |name| prefixes.contains(name))
                .iter()
                .filter_map(|name| Some((*self.index.get(name)?, Level::Supports)))
                .collect(),
        });
        let classes = examples.iter().map(|example| example.class).collect();
        Table::new(rows.collect(), self.names.len(), classes, class_count)
    }

    fn importances(&self, example: &Example) -> Vec<(u32, f32)> {
        let counted = self.skipgrams.strongest(&example.words, &example.importances);
        counted.iter().filter_map(|(name, found)| Some((*self.index.get(name)?, found.0))).collect()
    }
}

/// These names end up in the rule list and the saved tables, so none of them is rare.
fn most_important(train: &[&Example], settings: &RuleSettings) -> Vec<String> {
    let mut totals: HashMap<String, (f64, u32)> = HashMap::new();
    let mut firsts = firsts(train.iter().map(|example| &example.text));
    for chunk in train.chunks(CHUNK) {
        let strongest =
            |text: &&Example| settings.skipgrams.strongest(&text.words, &text.importances);
        let counted: Vec<_> = chunk.par_iter().map(strongest).collect();
        for (skipgrams, is_first) in counted.into_iter().zip(&mut firsts) {
            for (name, (importance, _)) in skipgrams {
                let (total, holders) = totals.entry(name).or_default();
                *total += f64::from(importance.abs());
                *holders += u32::from(is_first);
            }
        }
    }
    let common = totals.into_iter().filter(|(_, (_, holders))| *holders >= FEWEST_HOLDERS);
    let common = common.map(|(name, (total, _))| (name, total)).collect();
    largest(common, settings.features).into_iter().map(|kept| kept.0).collect()
}

/// No skipgram is in more texts than its beginning, so only the leaders of one length are extended
/// to the next. Counting them all would take memory in proportion to twenty times the corpus.
fn most_frequent(train: &[&Example], settings: &RuleSettings) -> Vec<String> {
    let mut leaders: Vec<(String, f64)> = Vec::new();
    for max_words in 1..=settings.skipgrams.max_words {
        let known: HashSet<&str> = leaders.iter().map(|(name, _)| name.as_str()).collect();
        let skipgrams = Skipgrams { max_words, ..settings.skipgrams };
        let mut counts: HashMap<String, f64> = HashMap::new();
        for chunk in train.chunks(CHUNK) {
            let names = |text: &&Example| present(text, skipgrams, |name| known.contains(name));
            for name in chunk.par_iter().map(names).collect::<Vec<_>>().into_iter().flatten() {
                *counts.entry(name).or_default() += 1.0;
            }
        }
        drop(known);
        leaders = largest(counts.into_iter().collect(), settings.features);
    }
    leaders.into_iter().map(|(name, _)| name).collect()
}

/// A text's words, and the skipgrams that extend one for which `extends` holds.
fn present(
    text: &Example,
    skipgrams: Skipgrams,
    extends: impl Fn(&str) -> bool,
) -> HashSet<String> {
    let (mut names, mut name) = (HashSet::new(), String::new());
    skipgrams.walk(text.words.len(), |place| {
        place.spell(&text.words, &mut name);
        names.get_or_insert_with(name.as_str(), str::to_owned);
        extends(&name)
    });
    names
}

/// Of equals, the shorter name comes first.
fn largest(mut totals: Vec<(String, f64)>, count: usize) -> Vec<(String, f64)> {
    totals.par_sort_unstable_by(|(a, a_total), (b, b_total)| {
        b_total.total_cmp(a_total).then_with(|| (a.len(), a).cmp(&(b.len(), b)))
    });
    totals.truncate(count);
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::tests::example;

    #[test]
    fn the_largest_totals_become_columns_and_the_median_parts_the_levels() {
        let texts = [
            example(&[("dull", 4.0), ("plot", 0.5), (".", 9.0)], 0),
            example(&[("dull", -1.0), ("warm", 2.0)], 1),
            example(&[("warm", -2.5)], 0),
        ];
        let texts = ["p", "q", "r"].map(|own| {
            texts.clone().map(|one| Example { text: format!("{own} {}", one.text), ..one })
        });
        let secret = example(&[("zq71", 99.0)], 1);
        let texts: Vec<&Example> = texts.iter().flatten().chain([&secret; 5]).collect();
        let skipgrams = Skipgrams { max_words: 1, ..Skipgrams::default() };
        let settings = RuleSettings { skipgrams, features: 2, ..RuleSettings::default() };
        let features = Features::choose(Reading::Importance, &texts, &settings);
        assert_eq!(features.names, ["dull", "warm"]);
        let table = features.table(&texts, 2);
        assert_eq!(table.cells(0), [(0, Level::StronglySupports)]);
        assert_eq!(table.cells(1), [(0, Level::Opposes), (1, Level::Supports)]);
        assert_eq!(table.cells(2), [(1, Level::StronglyOpposes)]);

        let paper =
            RuleSettings { skipgrams: Skipgrams { max_words: 1, ..Skipgrams::PAPER }, ..settings };
        assert_eq!(Features::choose(Reading::Importance, &texts, &paper).names[0], ".");
    }

    #[test]
    fn extending_only_the_leaders_finds_the_most_frequent_skipgrams() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut word =
            || (["p", "q", "r", "u", "v"][random.usize(..5).min(random.usize(..5))], 0.0);
        let texts: Vec<Example> = (0..60).map(|_| example(&[(); 7].map(|()| word()), 0)).collect();
        let settings = RuleSettings { features: 30, ..RuleSettings::default() };

        let mut counts: HashMap<String, f64> = HashMap::new();
        for name in texts.iter().flat_map(|text| present(text, settings.skipgrams, |_| true)) {
            *counts.entry(name).or_default() += 1.0;
        }
        let expected = largest(counts.into_iter().collect(), 30).into_iter().map(|kept| kept.0);
        let found = most_frequent(&texts.iter().collect::<Vec<_>>(), &settings);
        assert_eq!(found, expected.collect::<Vec<_>>());
        assert!(found.iter().any(|name| name.len() >= "p p p".len()));
    }
}
