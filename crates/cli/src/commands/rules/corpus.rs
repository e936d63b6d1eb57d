//! Getting the texts' saliency, and setting what the rules should say about each.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bert_fallback::TextExplainer;
use emb_gam_cascade::{Bar, Cascade, Scores};
use emb_gam_core::Dictionary;
use emb_gam_core::labels::find_or_index;
use emb_gam_core::model::top_class;
use emb_gam_rules::{Corpus, Example, FEWEST_TEXTS, Provenance, Split, Target, word_importances};

use super::args::{Args, TargetArg};
use crate::progress::Progress;

/// Enough texts for the model to batch by length, and few enough for a lively progress bar.
const CHUNK: usize = 256;

/// A [`Target`] with the dictionary that it needs.
pub(super) enum Aim {
    Model,
    Forwarded { dictionary: Arc<Dictionary>, threshold: f32 },
    Disagreement { dictionary: Arc<Dictionary> },
}

impl Aim {
    pub(super) fn new(args: &Args) -> anyhow::Result<Self> {
        Ok(match (args.target, &args.dictionary, args.threshold) {
            (TargetArg::Model, None, None) => Self::Model,
            (TargetArg::Forwarded, Some(path), Some(threshold)) => {
                ensure!((0.0..=1.0).contains(&threshold), "--threshold must be from 0 to 1");
                Self::Forwarded { dictionary: Dictionary::load(path)?.into(), threshold }
            }
            (TargetArg::Disagreement, Some(path), None) => {
                Self::Disagreement { dictionary: Dictionary::load(path)?.into() }
            }
            (_, _, Some(_)) => bail!("--threshold is only used with --target forwarded"),
            _ => bail!("--dictionary is only used with --target forwarded or disagreement"),
        })
    }

    pub(super) fn target(&self) -> Target {
        match *self {
            Self::Model => Target::Model,
            Self::Forwarded { threshold, .. } => Target::Forwarded { threshold },
            Self::Disagreement { .. } => Target::Disagreement,
        }
    }

    pub(super) fn apply(&self, corpus: &mut Corpus) -> anyhow::Result<()> {
        self.select(&mut corpus.examples)?;
        let Self::Disagreement { dictionary } = self else { return Ok(()) };
        let classes = dictionary_classes(dictionary, &corpus.labels)?;
        let mut scorer = dictionary.scorer();
        for example in &mut corpus.examples {
            example.class =
                usize::from(scorer.score(&example.text).class != classes[example.class]);
        }
        corpus.labels = vec!["agree".into(), "disagree".into()];
        Ok(())
    }

    fn dictionary(&self) -> Option<&Dictionary> {
        match self {
            Self::Model => None,
            Self::Forwarded { dictionary, .. } | Self::Disagreement { dictionary } => {
                Some(dictionary)
            }
        }
    }

    /// Keeps the texts that the rules are about.
    fn select(&self, examples: &mut Vec<Example>) -> anyhow::Result<()> {
        let Self::Forwarded { dictionary, threshold } = self else { return Ok(()) };
        let count =
            |examples: &[Example], split| examples.iter().filter(|e| e.split == split).count();
        let needs = [(Split::Train, FEWEST_TEXTS), (Split::Validation, 1), (Split::Test, 1)];
        let given = needs.map(|(split, _)| count(examples, split));
        let cascade = Cascade::new(dictionary.labels(), dictionary.head(), true);
        let cascade = cascade.then(dictionary.clone(), &f64::from(*threshold).into())?;
        let texts: Vec<&str> = examples.iter().map(|example| &*example.text).collect();
        let mut verdicts = cascade.sifter().sift(&texts, Bar::default(), Scores::None).into_iter();
        examples.retain(|_| verdicts.next().is_some_and(|verdict| verdict.sure.is_none()));
        for ((split, fewest), given) in needs.into_iter().zip(given) {
            let kept = count(examples, split);
            ensure!(
                kept >= fewest.min(given),
                "at threshold {threshold} the router forwards {kept} of the {given} {} texts; \
                 give more texts or a higher --threshold",
                split.name()
            );
        }
        Ok(())
    }

    /// A dictionary is surer and more often right on the texts that it was fitted on.
    pub(super) fn warn_if_fitted_on(&self, corpus: &Corpus) {
        let texts: Vec<&str> = corpus.examples.iter().map(|example| &*example.text).collect();
        let share = self.dictionary().map_or(0.0, |dictionary| dictionary.fitted_share(&texts));
        if share > 0.2 {
            eprintln!(
                "warning: the dictionary was fitted on about {:.0}% of these texts, so it does \
                 better on them than on traffic; use texts that it has not seen",
                100.0 * share
            );
        }
    }
}

/// The dictionary's class for each of the model's labels, by name or else by index.
fn dictionary_classes(dictionary: &Dictionary, labels: &[String]) -> anyhow::Result<Vec<usize>> {
    let known = dictionary.labels();
    let class = |label: &String| {
        find_or_index(known, label).with_context(|| {
            format!(
                "the model's label {label:?} is not among the dictionary's, {known:?}; give \
                     the dictionary that was fitted for this model"
            )
        })
    };
    labels.iter().map(class).collect()
}

pub(super) fn from_model(args: &Args, aim: &Aim) -> anyhow::Result<Corpus> {
    let mut examples = unexplained_texts(args)?;
    aim.select(&mut examples)?;

    let model = args.model.clone().expect("clap requires --model without --saliency");
    let Args { gradient, pooling, .. } = *args;
    let explainer = TextExplainer::load(&model, gradient, &args.model_options)?;
    let labels = explainer.labels().to_vec();
    if let Some(dictionary) = aim.dictionary() {
        dictionary_classes(dictionary, &labels)?;
    }

    let progress = Progress::start("Computing saliency", examples.len());
    for chunk in examples.chunks_mut(CHUNK) {
        let texts: Vec<&str> = chunk.iter().map(|example| &*example.text).collect();
        let saliencies = explainer.saliency(&texts).map_err(anyhow::Error::from_boxed)?;
        for (example, saliency) in chunk.iter_mut().zip(saliencies) {
            let words =
                word_importances(&example.text, &saliency, pooling, Default::default()).into_iter();
            (example.words, example.importances) = words.map(|w| (w.word, w.importance)).unzip();
            example.class = top_class(&saliency.logits);
        }
        progress.advance(chunk.len());
    }
    Ok(Corpus {
        source: Some(Provenance { model, gradient, pooling, word_splitting: Default::default() }),
        labels,
        examples,
    })
}

fn unexplained_texts(args: &Args) -> anyhow::Result<Vec<Example>> {
    let files = [
        (Split::Train, &args.train),
        (Split::Validation, &args.validation),
        (Split::Test, &args.test),
    ];
    let mut examples = Vec::new();
    for (split, path) in files {
        let Some(path) = path else { continue };
        let texts = args.input.read(path)?.texts;
        if split == Split::Train && texts.len() < FEWEST_TEXTS {
            bail!(emb_gam_rules::Error::TooFewTexts { found: texts.len() });
        }
        let unexplained =
            |text| Example { split, text, words: vec![], importances: vec![], class: 0 };
        examples.extend(texts.into_iter().map(unexplained));
    }
    Ok(examples)
}
