//! The cascade in this process, or either half of it.

use std::sync::Arc;

use bert_fallback::ModelOptions;
use emb_gam_cascade::{Bar, Cascade, Head, PatientTeacher, Route};
use emb_gam_core::Explanation;
use emb_gam_core::head::name_of_rival;
use emb_gam_rules::GradientPooling;
use emb_gam_site::Assembly;

use crate::answer::{Margin, NgramWeight, Probabilities, RowAnswer, Saliency};
use crate::{Asked, Source};

/// Without a teacher, these take milliseconds.
const CHEAP_STEP: usize = 8192;
/// The teacher gets only the unsure share of a step.
const TEACHER_STEPS: usize = 2;

pub struct Local {
    pub cascade: Cascade,
    pub teacher: Option<PatientTeacher>,
    /// What a router would log at its start.
    pub warning: Option<String>,
    bar: Bar,
    asks_teacher_why: bool,
}

impl Local {
    /// The teacher's answers come without word importances.
    pub fn new(cascade: Cascade, teacher: Option<PatientTeacher>) -> Self {
        Self { cascade, teacher, warning: None, bar: Bar::default(), asks_teacher_why: false }
    }

    /// The cascade that a router would run.
    pub fn serving(assembly: &mut Assembly, options: &ModelOptions) -> anyhow::Result<Self> {
        let teacher = assembly.connect(options)?;
        let facts = teacher.as_ref().map(|teacher| teacher.facts().clone());
        let uncertified = assembly.certified(facts.as_slice()).err();
        Ok(Self {
            cascade: assembly.cascade_for(facts.as_ref())?,
            teacher,
            warning: uncertified.map(|why| format!("the cascade is not certified: {why}")),
            // In shadow, the teacher answers everything.
            bar: Bar::default().raised_to(assembly.settings.shadow.into()),
            asks_teacher_why: true,
        })
    }

    fn add_explanation(&self, answer: &mut RowAnswer, explanation: Explanation) {
        let contributions = explanation.contributions.into_iter().map(|found| NgramWeight {
            ngram: found.ngram,
            weight: found.weight,
            start: found.span.start,
            end: found.span.end,
            scopes: found.scopes,
        });
        answer.contributions = Some(contributions.collect());
        answer.margin = Some(Margin {
            runner_up: name_of_rival(self.labels(), (explanation.class, explanation.runner_up)),
            intercept: explanation.intercept,
            margin: explanation.margin,
            temperature: explanation.temperature,
            omitted_weight: None,
        });
    }
}

impl Source for Local {
    fn answer(&self, texts: &[&str], asked: Asked) -> anyhow::Result<Vec<RowAnswer>> {
        let bar = self.bar.raised_to(asked.at_least);
        let verdicts = self.cascade.classify(texts, bar, self.teacher.as_ref())?;
        let (labels, mut sifter) = (self.cascade.labels(), self.cascade.sifter());
        let mut answers = Vec::with_capacity(texts.len());
        for (text, mut verdict) in texts.iter().zip(verdicts) {
            if verdict.route == Route::Unanswered {
                answers.push(RowAnswer::unanswered());
                continue;
            }
            let values = std::mem::take(&mut verdict.scores);
            let probabilities = Probabilities { labels: Arc::clone(labels), values };
            let mut answer = RowAnswer::new(verdict.class, probabilities, verdict.route);
            answer.labels = verdict.head.listed(verdict.answer, labels);
            answer.truncated = verdict.truncated;
            answer.contributions = asked.explain.then(Vec::new);
            match (verdict.route, &self.teacher) {
                // As in a router, a teacher that cannot say why costs only the importances.
                (Route::Teacher, Some(teacher)) if asked.explain && self.asks_teacher_why => {
                    let found = teacher.saliency(&[text]).unwrap_or_default().pop();
                    answer.saliency = found
                        .map(|found| Saliency::new(text, &found, GradientPooling::Dot, labels));
                }
                (Route::Tier(_) | Route::Degraded | Route::Abstained, _) if asked.explain => {
                    let tier = verdict.guesser().expect("a tier made the guess");
                    self.add_explanation(&mut answer, sifter.explain(text, tier)?);
                }
                _ => {}
            }
            answers.push(answer);
        }
        Ok(answers)
    }

    fn labels(&self) -> &[String] {
        self.cascade.labels()
    }

    fn head(&self) -> Head {
        self.cascade.head()
    }

    fn undelivered(&self) -> Vec<String> {
        self.teacher.as_ref().map(PatientTeacher::undelivered).unwrap_or_default()
    }

    fn step(&self) -> usize {
        self.teacher.as_ref().map_or(CHEAP_STEP, |teacher| TEACHER_STEPS * teacher.step())
    }

    fn identity(&self) -> String {
        let Self { cascade, teacher, bar, .. } = self;
        let teacher = teacher.as_ref().map(|teacher| &teacher.facts().fingerprint);
        format!("({}, {teacher:?}, {})", cascade.identity(*bar), cascade.abstains())
    }
}
