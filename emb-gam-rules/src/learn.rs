//! From a corpus to a tuned rule list, with its figures and the baseline's.

use std::path::Path;

use serde::Serialize;

use crate::arff;
use crate::corpus::{Corpus, Example, Split, hold_out, shared_texts};
use crate::error::Error;
use crate::features::{Features, Reading};
use crate::fidelity::{Score, class_counts};
use crate::list::{Rule, RuleList, Target, Term};
use crate::part::Part;
use crate::settings::Settings;
use crate::table::{Draft, Table, Test};
use crate::tune;

/// Fewer different training texts than this leave nothing to hold out.
pub const FEWEST_TEXTS: usize = 10;

pub struct Learner<'a> {
    corpus: &'a Corpus,
    settings: &'a Settings,
    train: Vec<&'a Example>,
    /// Empty if a part of `train` stands in for it.
    validation: Vec<&'a Example>,
    test: Vec<&'a Example>,
    candidates: Vec<Part>,
}

#[non_exhaustive]
pub struct Outcome<'a> {
    pub list: RuleList,
    pub figures: Figures,
    /// The same learner's, on whether frequent skipgrams are present.
    pub baseline: Figures,
    pub texts: TextCounts,
    pub train: Vec<&'a Example>,
    pub test: Vec<&'a Example>,
}

/// How a list was tuned, and how it did on the test texts.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Figures {
    #[serde(flatten)]
    pub score: Score,
    pub confidence: f64,
    pub min_leaf: u32,
    /// How many times a training text of each label counted.
    pub class_weights: Vec<u32>,
    /// The score if the list ended after each rule, and if it went on up to `max_rules`.
    pub curve: Vec<Score>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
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
    figures: Figures,
}

impl<'a> Learner<'a> {
    /// Holds test texts out of the training texts if the corpus has none.
    pub fn new(corpus: &'a Corpus, settings: &'a Settings) -> Result<Self, Error> {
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
    pub fn run(&self, target: Target, on_step: &(dyn Fn() + Sync)) -> Outcome<'a> {
        let fitted = self.fit(Reading::Importance, on_step);
        let texts = TextCounts {
            train: self.train.len(),
            validation: self.validation.len(),
            test: self.test.len(),
            test_held_out: self.test[0].split == Split::Train,
            test_also_in_train: shared_texts(&self.test, &self.train),
        };
        Outcome {
            list: self.name(&fitted, target),
            figures: fitted.figures,
            baseline: self.fit(Reading::Presence, on_step).figures,
            texts,
            train: self.train.clone(),
            test: self.test.clone(),
        }
    }

    /// Writes the tables that [`Self::run`] uses, as `train.arff` and `test.arff`.
    pub fn save_tables(&self, folder: &Path) -> Result<(), Error> {
        let features = Features::choose(Reading::Importance, &self.train, self.settings);
        for (name, examples) in [("train.arff", &self.train), ("test.arff", &self.test)] {
            let (table, path) = (self.table(&features, examples), folder.join(name));
            std::fs::create_dir_all(folder)
                .and_then(|()| arff::save(&path, &table, &features.names, &self.corpus.labels))
                .map_err(|source| Error::Write { path, source })?;
        }
        Ok(())
    }

    fn needs_tuning(&self) -> bool {
        self.candidates.len() > 1 || self.settings.simplify
    }

    fn fit(&self, reading: Reading, on_step: &(dyn Fn() + Sync)) -> Fitted {
        let (part, length) = if self.needs_tuning() {
            self.tune(reading, on_step)
        } else {
            (&self.candidates[0], self.settings.max_rules)
        };
        let features = Features::choose(reading, &self.train, self.settings);
        let table = self.table(&features, &self.train);
        let prefixes = tune::fit(part, &table, self.settings);
        let curve = prefixes.curve(&self.table(&features, &self.test));
        let mut rules = prefixes.list(length);
        while self.settings.simplify
            && let [.., last, default] = &rules[..]
            && last.class == default.class
        {
            rules.remove(rules.len() - 2);
        }
        on_step();
        let Part { confidence, min_leaf, class_weights, .. } = part.clone();
        let score = curve[rules.len() - 1];
        let figures = Figures { score, confidence, min_leaf, class_weights, curve };
        Fitted { features, table, rules, figures }
    }

    fn tune(&self, reading: Reading, on_step: &(dyn Fn() + Sync)) -> (&Part, usize) {
        let (mut train, mut validation) = (self.train.clone(), self.validation.clone());
        if validation.is_empty() {
            validation = hold_out(&mut train);
        }
        let features = Features::choose(reading, &train, self.settings);
        let (train, validation) =
            (self.table(&features, &train), self.table(&features, &validation));
        tune::choose(&self.candidates, &train, &validation, self.settings, on_step)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus::tests::example;
    use crate::settings::Method;

    /// Each text has a word of praise and a word of blame, and only saliency shows which one won.
    fn contested(texts: usize) -> Corpus {
        let mut random = fastrand::Rng::with_seed(0);
        let examples = (0..texts).map(|_| {
            let class = random.usize(..2);
            let sign = if class == 1 { 1.0 } else { -1.0 };
            let praise =
                (["warm", "funny", "wise"][random.usize(..3)], sign * (1.0 + random.f32()));
            let blame = (["dull", "long", "loud"][random.usize(..3)], -sign * (1.0 + random.f32()));
            example(&[praise, (&random.u32(..).to_string(), 0.01), blame, (".", sign)], class)
        });
        let labels = vec!["negative".into(), "positive".into()];
        Corpus { source: None, labels, examples: examples.collect() }
    }

    fn learn<'a>(corpus: &'a Corpus, settings: &'a Settings) -> Outcome<'a> {
        Learner::new(corpus, settings).unwrap().run(Target::Model, &|| ())
    }

    #[test]
    fn saliency_explains_what_presence_cannot() {
        let (corpus, settings) = (contested(600), Settings::default());
        let outcome = learn(&corpus, &settings);
        assert_eq!((outcome.texts.train, outcome.texts.test), (480, 120));
        assert_eq!(outcome.figures.score.fidelity, 1.0);
        assert!(outcome.baseline.score.fidelity < 0.65);
        assert!(!outcome.list.rules().iter().any(Rule::rests_on_no_content_word));
    }

    #[test]
    fn the_papers_method_falls_for_the_full_stop_and_says_so() {
        let (corpus, settings) =
            (contested(600), Settings { method: Method::Paper, ..Settings::default() });
        assert!(learn(&corpus, &settings).list.rules()[0].rests_on_no_content_word());
    }

    #[test]
    fn the_figures_are_those_of_the_list_as_it_is_applied() {
        let mut corpus = contested(600);
        corpus.examples.iter_mut().step_by(7).for_each(|example| example.class ^= 1);
        for (method, max_rules) in
            [(Method::Grouped, 80), (Method::Paper, 80), (Method::Grouped, 1)]
        {
            let settings = Settings { method, max_rules, ..Settings::default() };
            let Outcome { list, figures, train, test, .. } = learn(&corpus, &settings);
            let is_right =
                |text: &Example| list.explain(text).rule.label == corpus.labels[text.class];
            let right = test.iter().filter(|text| is_right(text)).count();
            assert_eq!(right as f64 / test.len() as f64, figures.score.agreement);
            assert_eq!(list.rules().len(), figures.score.rules);
            assert!(figures.score.rules <= max_rules);
            let first = train.iter().filter(|text| list.explain(text).number == 1).count();
            assert_eq!(first, list.rules()[0].support);
        }
    }

    #[test]
    fn the_test_texts_have_no_say_in_the_list() {
        let (mut corpus, settings) = (contested(300), Settings::default());
        corpus.examples[..100].iter_mut().for_each(|example| example.split = Split::Test);
        let list = learn(&corpus, &settings).list;
        for example in &mut corpus.examples[..100] {
            example.class ^= 1;
            example.importances.iter_mut().for_each(|importance| *importance *= 9.0);
        }
        assert_eq!(learn(&corpus, &settings).list, list);
    }

    #[test]
    fn a_corpus_with_nothing_to_explain_is_refused() {
        let refusal = |corpus: &Corpus| Learner::new(corpus, &Settings::default()).err().unwrap();
        assert!(matches!(refusal(&contested(9)), Error::TooFewTexts { found: 9 }));
        let mut corpus = contested(50);
        corpus.examples.iter_mut().for_each(|example| example.class = 1);
        assert!(matches!(refusal(&corpus), Error::OneAnswer { label } if label == "positive"));
    }
}
