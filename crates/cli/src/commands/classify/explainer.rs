//! Explains the model's answers: which words mattered, and which rule fires.

use std::path::Path;

use anyhow::{Context, anyhow};
use bert_fallback::{Error, ModelOptions, TextExplainer};
use emb_gam_batch::answer::{FiredRule, RowAnswer, Saliency};
use emb_gam_cascade::Route;
use emb_gam_core::model::{Gradient, TextSaliency};
use emb_gam_rules::{GradientPooling, Provenance, RuleList, Target, word_importances};

/// A rule list, and how to compute the importances that it reads.
pub(super) struct Rules {
    list: RuleList,
    source: Provenance,
}

pub(super) struct Explainer {
    model: TextExplainer,
    pooling: GradientPooling,
    gives_importances: bool,
    rules: Option<Rules>,
}

impl Rules {
    pub(super) fn load(path: &Path) -> anyhow::Result<Self> {
        let list = RuleList::load(path)?;
        let source = list.source().cloned().with_context(|| {
            format!(
                "{} was learned from another program's saliency, which cannot be computed for new \
                 texts here; learn rules with `emb-gam rules --model`",
                path.display()
            )
        })?;
        Ok(Self { list, source })
    }

    pub(super) fn model(&self) -> &str {
        &self.source.model
    }

    fn fired(&self, text: &str, saliency: &TextSaliency) -> FiredRule {
        let words =
            word_importances(text, saliency, self.source.pooling, self.source.word_splitting);
        let found = self.list.first_match(&words);
        FiredRule {
            number: found.number,
            label: found.rule.label.clone(),
            text: self.list.describe(found.rule),
            evidence: found.evidence.iter().map(|term| term.skipgram.to_owned()).collect(),
        }
    }
}

impl Explainer {
    /// `None` if nothing was asked for, or if only importances were and the model can give none.
    pub(super) fn load(
        name: &str,
        options: &ModelOptions,
        gives_importances: bool,
        rules: Option<Rules>,
    ) -> anyhow::Result<Option<Self>> {
        if !gives_importances && rules.is_none() {
            return Ok(None);
        }
        let source = rules.as_ref().map(|rules| &rules.source);
        if let Some(source) = source.filter(|source| source.model != name) {
            eprintln!("warning: the rules were learned from {:?}, not {name:?}", source.model);
        }
        let gradient = source.map_or(Gradient::Relevance, |source| source.gradient);
        let pooling = source.map_or(GradientPooling::Dot, |source| source.pooling);
        match TextExplainer::load(name, gradient, options) {
            Err(Error::Unsupported { reason, .. }) if rules.is_none() => {
                eprintln!("note: the teacher's answers come without word importances: {reason}");
                Ok(None)
            }
            model => Ok(Some(Self { model: model?, pooling, gives_importances, rules })),
        }
    }

    pub(super) fn add_to(&self, answers: &mut [RowAnswer], texts: &[&str]) -> anyhow::Result<()> {
        // Rules about disagreement concern the dictionary's answers too.
        let all = self.rules.as_ref().is_some_and(|r| r.list.target() == Target::Disagreement);
        let is_models = |answer: &RowAnswer| answer.route == Route::Teacher.name();
        let (answers, texts): (Vec<_>, Vec<_>) = (answers.iter_mut())
            .zip(texts.iter().copied())
            .filter(|(answer, _)| all || is_models(answer))
            .unzip();
        let saliencies = self.model.saliency(&texts).map_err(|error| anyhow!(error))?;
        for ((answer, text), saliency) in answers.into_iter().zip(texts).zip(saliencies) {
            answer.rule = self.rules.as_ref().map(|rules| rules.fired(text, &saliency));
            if self.gives_importances && is_models(answer) {
                answer.saliency =
                    Some(Saliency::new(text, &saliency, self.pooling, self.model.labels()));
            }
        }
        Ok(())
    }
}
