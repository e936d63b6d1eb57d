//! From a corpus to a tuned rule list, with its figures and the baseline's.

use std::path::Path;
use std::time::{Duration, Instant};

use emb_gam_core::Readers;
use serde::Serialize;

use crate::arff;
use crate::corpus::{Corpus, Example, FEWEST_TEXTS, Split, hold_out, shared_texts};
use crate::error::Error;
use crate::features::{Features, Reading};
use crate::fidelity::{Fidelity, Prefixes, class_counts};
use crate::list::{Rule, RuleList, Target, Term};
use crate::part::Part;
use crate::settings::RuleSettings;
use crate::table::{Draft, Table, Test};
use crate::tune;

pub struct RuleLearner<'a> {
    corpus: &'a Corpus,
    settings: &'a RuleSettings,
    train: Vec<&'a Example>,
    /// Empty if a part of `train` stands in for it.
    validation: Vec<&'a Example>,
    test: Vec<&'a Example>,
    candidates: Vec<Part>,
}

pub struct LearnedRules<'a> {
    pub list: RuleList,
    pub figures: ListFigures,
    /// The same learner's, on whether frequent skipgrams are present.
    pub baseline: ListFigures,
    pub texts: TextCounts,
    pub train: Vec<&'a Example>,
    pub test: Vec<&'a Example>,
}

/// How a list was tuned, and how it did on the test texts.
#[derive(Clone, Debug, Serialize)]
pub struct ListFigures {
    #[serde(flatten)]
    pub score: Fidelity,
    pub confidence: f64,
    pub min_leaf: u32,
    /// How many times a training text of each label counted.
    pub class_weights: Vec<u32>,
    /// The score if the list ended after each rule, and if it went on up to `max_rules`.
    pub curve: Vec<Fidelity>,
    /// How long the final list took to induce from its table.
    #[serde(skip)]
    pub induction: Duration,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct TextCounts {
    pub train: usize,
    /// Zero if the settings were tuned on a part of the training texts.
    pub validation: usize,
    pub test: usize,
    /// Whether the test texts were held out of those given for training.
    pub test_held_out: bool,
    pub test_also_in_train: usize,
}

struct Fitted {
    features: Features,
    table: Table,
    rules: Vec<Draft>,
    figures: ListFigures,
}

impl<'a> RuleLearner<'a> {
    /// Holds test texts out of the training texts if the corpus has none.
    pub fn new(corpus: &'a Corpus, settings: &'a RuleSettings) -> Result<Self, Error> {
        settings.check()?;
        let mut train = corpus.part(Split::Train);
        let different: hashbrown::HashSet<_> = train.iter().map(|text| &text.words).collect();
        if different.len() < FEWEST_TEXTS {
            return Err(Error::TooFewTexts { found: different.len() });
        }
        let mut test = corpus.part(Split::Test);
        if test.is_empty() {
            test = hold_out(&mut train);
        }
        if train.iter().all(|example| example.class == train[0].class) {
            return Err(Error::OneAnswer { label: corpus.labels[train[0].class].clone() });
        }
        let candidates = tune::candidates(settings, &train, corpus.labels.len());
        let validation = corpus.part(Split::Validation);
        Ok(Self { corpus, settings, train, validation, test, candidates })
    }

    /// How many times [`Self::run`] reports progress.
    pub fn steps(&self) -> usize {
        2 * (1 + if self.needs_tuning() { self.candidates.len() } else { 0 })
    }

    /// `target` is only recorded: the corpus's classes are already what the rules should say.
    pub fn run(&self, target: Target, on_step: &(dyn Fn() + Sync)) -> LearnedRules<'a> {
        let fitted = self.fit(Reading::Importance, on_step);
        let texts = TextCounts {
            train: self.train.len(),
            validation: self.validation.len(),
            test: self.test.len(),
            test_held_out: self.test[0].split == Split::Train,
            test_also_in_train: shared_texts(&self.test, &self.train),
        };
        LearnedRules {
            list: self.name(&fitted, target),
            figures: fitted.figures,
            baseline: self.fit(Reading::Presence, on_step).figures,
            texts,
            train: self.train.clone(),
            test: self.test.clone(),
        }
    }

    /// Writes the tables that [`Self::run`] uses, as `train.arff` and `test.arff`.
    pub fn save_tables(&self, folder: &Path, readers: &Readers) -> Result<(), Error> {
        let features = Features::choose(Reading::Importance, &self.train, self.settings);
        for (name, examples) in [("train.arff", &self.train), ("test.arff", &self.test)] {
            let (table, path) = (self.table(&features, examples), folder.join(name));
            std::fs::create_dir_all(folder)
                .and_then(|()| readers.create(&path))
                .and_then(|file| arff::save(file, &table, &features.names, &self.corpus.labels))
                .map_err(|source| Error::Write { path, source })?;
        }
        Ok(())
    }

    fn needs_tuning(&self) -> bool {
        self.candidates.len() > 1 || self.settings.simplify
    }

    fn fit(&self, reading: Reading, on_step: &(dyn Fn() + Sync)) -> Fitted {
        let mut candidates = self.candidates.clone();
        if reading == Reading::Presence {
            // Nobody reads the baseline, so it need not give up fidelity for a reader's sake.
            candidates.iter_mut().for_each(|part| part.takes_turns = false);
        }
        let (part, length) = if self.needs_tuning() {
            self.tune(&candidates, reading, on_step)
        } else {
            (&candidates[0], self.settings.max_rules)
        };
        let features = Features::choose(reading, &self.train, self.settings);
        let table = self.table(&features, &self.train);
        let started = Instant::now();
        let prefixes = tune::fit(part, &table, self.settings);
        let induction = started.elapsed();
        let curve = prefixes.curve(&self.table(&features, &self.test));
        let mut rules = prefixes.list(length);
        let mut score = curve[rules.len() - 1];
        if self.settings.simplify {
            let room = if part.takes_turns { self.settings.max_rules } else { 0 };
            tidy_the_end(&mut rules, &prefixes, &table, room);
            score.rules = rules.len();
            score.conditions = rules.iter().map(Draft::conditions).sum();
        }
        on_step();
        let Part { confidence, min_leaf, class_weights, .. } = part.clone();
        let figures = ListFigures { score, confidence, min_leaf, class_weights, curve, induction };
        Fitted { features, table, rules, figures }
    }

    fn tune<'c>(
        &self,
        candidates: &'c [Part],
        reading: Reading,
        on_step: &(dyn Fn() + Sync),
    ) -> (&'c Part, usize) {
        let (mut train, mut validation) = (self.train.clone(), self.validation.clone());
        if validation.is_empty() {
            validation = hold_out(&mut train);
        }
        let features = Features::choose(reading, &train, self.settings);
        let tables = (self.table(&features, &train), self.table(&features, &validation));
        let (part, length) = tune::choose(candidates, &tables.0, &tables.1, self.settings, on_step);
        // The final list is learned from more texts, which bear out more rules.
        (part, length.saturating_mul(self.train.len()) / train.len())
    }

    fn table(&self, features: &Features, examples: &[&Example]) -> Table {
        features.table(examples, self.corpus.labels.len())
    }

    fn name(&self, fitted: &Fitted, target: Target) -> RuleList {
        let terms = |tests: &Vec<Test>| -> Vec<Term> {
            let name = |test: &Test| fitted.features.names[test.feature as usize].clone();
            tests.iter().map(|test| Term { skipgram: name(test), levels: test.levels }).collect()
        };
        let counts = class_counts(&fitted.rules, &fitted.table);
        let rules = fitted.rules.iter().zip(counts).map(|(rule, counts)| Rule {
            when: rule.when.iter().map(terms).collect(),
            unless: terms(&rule.unless),
            label: self.corpus.labels[rule.class].clone(),
            support: counts.iter().sum::<u32>() as usize,
            correct: counts[rule.class] as usize,
        });
        RuleList {
            source: self.corpus.source.clone(),
            target,
            skipgrams: self.settings.skipgrams,
            strong_above: fitted.features.strong_above,
            rules: rules.collect(),
        }
    }
}

/// Drops the last rules if they only repeat the default. If that label then has no rule, its first
/// is put back to show what such texts look like. Neither step changes an answer.
fn tidy_the_end(rules: &mut Vec<Draft>, prefixes: &Prefixes, train: &Table, room: usize) {
    let default = rules.pop().expect("a list has a default rule");
    while rules.pop_if(|last| last.class == default.class).is_some() {}
    if rules.iter().all(|rule| rule.class != default.class) && rules.len() + 2 <= room {
        rules.extend(prefixes.first_for(default.class).cloned());
        let fires = |rules: &[Draft]| train.first_matches(rules).contains(&(rules.len() - 1));
        if !rules.is_empty() && !fires(rules) {
            rules.pop();
        }
    }
    rules.push(default);
}

#[cfg(test)]
mod tests;
