//! All that the command says about a list. Its JSON form is the output of `--json`.

use emb_gam_rules::{
    Corpus, Induction, LearnedRules, Line, ListFigures, Provenance, Rule, RuleSettings, Target,
    TextCounts,
};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    #[serde(flatten)]
    pub figures: &'a ListFigures,
    pub rules_without_content_word: usize,
    pub baseline: &'a ListFigures,
    pub texts: TextCounts,
    pub labels: &'a [String],
    pub method: Induction,
    pub target: Target,
    pub source: Option<&'a Provenance>,
    pub list: Vec<ReportedRule<'a>>,
}

#[derive(Serialize)]
pub(super) struct ReportedRule<'a> {
    pub number: usize,
    /// The whole rule in plain words.
    pub text: String,
    #[serde(skip)]
    pub lines: Vec<Line>,
    #[serde(flatten)]
    pub rule: &'a Rule,
    pub precision: Option<f64>,
    pub test_support: usize,
    pub test_precision: Option<f64>,
    pub rests_on_no_content_word: bool,
}

impl<'a> Report<'a> {
    pub(super) fn new(
        learned: &'a LearnedRules,
        corpus: &'a Corpus,
        settings: &RuleSettings,
    ) -> Self {
        let list = &learned.list;
        let mut on_test = vec![(0, 0); list.rules().len()];
        for example in &learned.test {
            let found = list.explain(example);
            let (support, correct) = &mut on_test[found.number - 1];
            *support += 1;
            *correct += usize::from(found.rule.label == corpus.labels[example.class]);
        }
        let share = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        let rules: Vec<ReportedRule> = (list.rules().iter().zip(on_test).zip(1..))
            .map(|((rule, (test_support, test_correct)), number)| ReportedRule {
                number,
                text: list.describe(rule),
                lines: list.lines(rule),
                rule,
                precision: share(rule.correct, rule.support),
                test_support,
                test_precision: share(test_correct, test_support),
                rests_on_no_content_word: rule.rests_on_no_content_word(),
            })
            .collect();
        Self {
            figures: &learned.figures,
            rules_without_content_word: rules.iter().filter(|r| r.rests_on_no_content_word).count(),
            baseline: &learned.baseline,
            texts: learned.texts,
            labels: &corpus.labels,
            method: settings.method,
            target: list.target(),
            source: list.source(),
            list: rules,
        }
    }

    pub(super) fn subject(&self) -> String {
        match self.target {
            Target::Model => "The rules predict the model's answer.".into(),
            Target::Forwarded { threshold } => format!(
                "The rules predict the model's answer on the texts that the router forwards at \
                 threshold {threshold}."
            ),
            Target::Disagreement => "The rules predict whether the dictionary agrees with the \
                                     model. \"The answer\" in them is the model's."
                .into(),
        }
    }

    /// What a reader must know to weigh the figures.
    pub(super) fn notes(&self) -> Vec<String> {
        let (texts, figures) = (self.texts, self.figures);
        let mut notes = vec![format!(
            "Learned from {} texts, with confidence factor {} and minimum leaf {}.",
            texts.train, figures.confidence, figures.min_leaf
        )];
        if texts.test_held_out {
            notes.push("The test texts are a fifth of those given for training, held out.".into());
        }
        if texts.test_also_in_train > 0 {
            let shared = texts.test_also_in_train;
            notes.push(format!("Test texts that are also training texts: {shared}."));
        }
        notes.push(format!(
            "Rules that rest on no content word: {}.",
            self.rules_without_content_word
        ));
        notes.push(
            "These rules read the model's saliency, so they explain the model and cannot replace it."
                .into(),
        );
        notes
    }
}
