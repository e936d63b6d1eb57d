//! The cascade in this process, or either half of it.

use std::sync::Arc;

use emb_gam_cascade::{Bar, Cascade, PatientTeacher, Route};
use emb_gam_core::{Dictionary, Explanation};
use emb_gam_router::rollout::Served;

use super::answer::{Answer, Contribution, Margin, Probabilities};
use super::explainer::{Explainer, Rules, importances};
use super::{Args, Source};
use crate::cascade::{from_config, from_flags, load_model};

pub(super) struct Local {
    cascade: Cascade,
    bar: Bar,
    teacher: Option<PatientTeacher>,
    explain: bool,
    /// For a model that flags name. A configuration's teacher explains itself.
    explainer: Option<Explainer>,
    asks_teacher_why: bool,
}

impl Local {
    pub(super) fn load(args: &Args) -> anyhow::Result<Self> {
        let explain = args.explain;
        if let Some(path) = &args.config {
            let mut served = Served::load(path, args.client.classifier())?;
            let (cascade, teacher) = from_config(&mut served, &args.options)?;
            let at_least = served.bar().at_least.max(args.threshold.unwrap_or(0.0));
            let bar = Bar { at_least, ..served.bar() };
            return Ok(Self {
                cascade,
                bar,
                teacher,
                explain,
                explainer: None,
                asks_teacher_why: explain,
            });
        }
        let rules = args.rules.as_deref().map(Rules::load).transpose()?;
        let model = args.model.clone().or_else(|| rules.as_ref().map(|r| r.model().to_owned()));
        let model = model.as_deref();
        let dictionary = args.dictionary.as_ref().map(Dictionary::load).transpose()?;
        let cascade = from_flags(dictionary.map(Arc::new), model, args.threshold)?;
        let teacher = model.map(|name| load_model(name, &args.options)).transpose()?;
        let explainer = model.map(|name| Explainer::load(name, &args.options, explain, rules));
        let explainer = explainer.transpose()?.flatten();
        Ok(Self {
            cascade,
            bar: Bar::default(),
            teacher,
            explain,
            explainer,
            asks_teacher_why: false,
        })
    }

    fn add_explanation(&self, answer: &mut Answer, explanation: Explanation) {
        let contributions = explanation.contributions.into_iter().map(|found| Contribution {
            ngram: found.ngram,
            weight: found.weight,
            start: found.span.start,
            end: found.span.end,
            scopes: found.scopes,
        });
        answer.contributions = Some(contributions.collect());
        answer.margin = Some(Margin {
            runner_up: self.cascade.labels()[explanation.runner_up].clone(),
            intercept: explanation.intercept,
            margin: explanation.margin,
            temperature: explanation.temperature,
            omitted_weight: None,
        });
    }
}

impl Source for Local {
    fn answer(&mut self, texts: &[String]) -> anyhow::Result<Vec<Answer>> {
        let borrowed: Vec<&str> = texts.iter().map(String::as_str).collect();
        let verdicts = self.cascade.classify(&borrowed, self.bar, self.teacher.as_ref())?;
        let (labels, mut sifter) = (self.cascade.labels(), self.cascade.sifter());
        let mut answers = Vec::with_capacity(texts.len());
        for (text, verdict) in borrowed.into_iter().zip(verdicts) {
            let probabilities =
                Probabilities { labels: Arc::clone(labels), values: verdict.scores.clone() };
            let mut answer = Answer::new(verdict.class, probabilities, verdict.route);
            answer.truncated = verdict.truncated;
            answer.contributions = self.explain.then(Vec::new);
            match (verdict.route, &self.teacher) {
                // As in a router, a teacher that cannot say why costs only the importances.
                (Route::Teacher, Some(teacher)) if self.asks_teacher_why => {
                    let found = teacher.saliency(&[text]).unwrap_or_default().pop();
                    let pooling = emb_gam_rules::Pooling::Dot;
                    answer.saliency = found.map(|found| importances(text, &found, pooling, labels));
                }
                (Route::Tier(_) | Route::Degraded | Route::Abstained, _) if self.explain => {
                    self.add_explanation(&mut answer, sifter.explain(text, &verdict));
                }
                _ => {}
            }
            answers.push(answer);
        }
        if let Some(explainer) = &self.explainer {
            explainer.add_to(&mut answers, texts)?;
        }
        Ok(answers)
    }
}
