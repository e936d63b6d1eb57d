//! The cascade in this process, or either half of it.

use std::sync::Arc;

use anyhow::anyhow;
use bert_fallback::TextClassifier;
use emb_gam_core::model::{Classifier, softmax, top_class};
use emb_gam_core::{Dictionary, Scorer, curve};
use emb_gam_proto::v1::Route;

use super::answer::{Answer, Contribution, Margin, Probabilities};
use super::explainer::{Explainer, Rules};
use super::{Args, Source};
use crate::cascade::{Classes, DEFAULT_THRESHOLD};

pub(super) struct Local {
    first: Option<FirstTier>,
    model: Option<Model>,
    explainer: Option<Explainer>,
}

struct FirstTier {
    dictionary: Dictionary,
    labels: Arc<[String]>,
    /// Where each of the dictionary's classes stands among `labels`.
    positions: Vec<usize>,
    threshold: f64,
    explain: bool,
}

struct Model {
    classifier: TextClassifier,
    labels: Arc<[String]>,
    explain: bool,
}

impl Local {
    pub(super) fn load(args: &Args) -> anyhow::Result<Self> {
        let rules = args.rules.as_deref().map(Rules::load).transpose()?;
        let model = args.model.clone().or_else(|| rules.as_ref().map(|r| r.model().to_owned()));
        let model = model.as_deref();
        let first = args.dictionary.as_ref().map(|path| -> anyhow::Result<_> {
            let dictionary = Dictionary::load(path)?;
            let Classes { labels, of_dictionary } = Classes::new(&dictionary, model)?;
            Ok(FirstTier {
                dictionary,
                labels: labels.into(),
                positions: of_dictionary,
                threshold: args.threshold.or(model.map(|_| DEFAULT_THRESHOLD)).unwrap_or(0.0),
                explain: args.explain,
            })
        });
        let first = first.transpose()?;
        let Some(name) = model else { return Ok(Self { first, model: None, explainer: None }) };
        let classifier = TextClassifier::load(name, &args.options)?;
        let labels = classifier.labels().into();
        Ok(Self {
            first,
            explainer: Explainer::load(name, &args.options, args.explain, rules)?,
            model: Some(Model { classifier, labels, explain: args.explain }),
        })
    }
}

impl Source for Local {
    fn answer(&mut self, texts: &[String]) -> anyhow::Result<Vec<Answer>> {
        let mut answers: Vec<Option<Answer>> = match &self.first {
            Some(first) => {
                let mut scorer = first.dictionary.scorer();
                let is_last = self.model.is_none();
                texts.iter().map(|text| first.answer(&mut scorer, text, is_last)).collect()
            }
            None => texts.iter().map(|_| None).collect(),
        };
        if let Some(model) = &self.model {
            let unsure: Vec<_> = (0..texts.len()).filter(|&row| answers[row].is_none()).collect();
            let unsure_texts: Vec<_> = unsure.iter().map(|&row| texts[row].as_str()).collect();
            for (row, answer) in unsure.into_iter().zip(model.answer(&unsure_texts)?) {
                answers[row] = Some(answer);
            }
        }
        let mut answers: Vec<_> = answers.into_iter().flatten().collect();
        if let Some(explainer) = &self.explainer {
            explainer.add_to(&mut answers, texts)?;
        }
        Ok(answers)
    }
}

impl FirstTier {
    /// `None` sends the text on. With nothing to send it to, the guess is marked as degraded.
    fn answer(&self, scorer: &mut Scorer<'_>, text: &str, is_last: bool) -> Option<Answer> {
        let score = scorer.score(text);
        let route = match curve::answers(score.confidence, self.threshold) {
            true => Route::Dictionary,
            false if is_last => Route::Degraded,
            false => return None,
        };
        let mut values = vec![0.0; self.labels.len()];
        for (&position, &probability) in self.positions.iter().zip(score.probabilities) {
            values[position] = probability;
        }
        let probabilities = Probabilities { labels: Arc::clone(&self.labels), values };
        let mut answer = Answer::new(self.positions[score.class], probabilities, route);
        if self.explain {
            let explanation = scorer.explain(text);
            let contributions = explanation.contributions.into_iter().map(|found| Contribution {
                ngram: found.ngram,
                weight: found.weight,
                start: found.span.start,
                end: found.span.end,
                scopes: found.scopes,
            });
            answer.contributions = Some(contributions.collect());
            answer.margin = Some(Margin {
                runner_up: self.labels[self.positions[explanation.runner_up]].clone(),
                intercept: explanation.intercept,
                margin: explanation.margin,
                temperature: explanation.temperature,
                omitted_weight: None,
            });
        }
        Some(answer)
    }
}

impl Model {
    fn answer(&self, texts: &[&str]) -> anyhow::Result<Vec<Answer>> {
        let answer = |bert_fallback::Answer { logits: mut values, truncated }| {
            let class = top_class(&values);
            softmax(&mut values);
            let probabilities = Probabilities { labels: Arc::clone(&self.labels), values };
            Answer {
                truncated,
                contributions: self.explain.then(Vec::new),
                ..Answer::new(class, probabilities, Route::Fallback)
            }
        };
        let answers = self.classifier.classify_blocking(texts).map_err(|error| anyhow!(error))?;
        Ok(answers.into_iter().map(answer).collect())
    }
}
