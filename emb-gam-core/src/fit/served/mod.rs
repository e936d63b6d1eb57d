//! The dictionary that is made for serving. Every choice here is made on held-out folds.

mod calibration;
mod entries;
mod marks;
mod model;
mod objective;
mod priors;

use ndarray::{Array2, s};
use rayon::prelude::*;

use self::calibration::HeldOut;
use self::entries::Entries;
use self::marks::Marks;
pub(super) use self::model::rounded;
use self::model::{Model, Setting};
use super::corpus::{Corpus, folds};
use super::encoder::{Embeddings, centre};
use super::regression::{STRENGTHS, cross_validate};
use super::{Encoder, Examples, FitError, Options, Progress};
use crate::{Dictionary, Scope};

/// The paper's regression has a few hundred weights a class. More texts would only cost memory.
const MAX_REGRESSION_TEXTS: usize = 30_000;
/// A scope stays if it lowers the held-out texts' total loss by this much.
const MIN_SCOPE_BENEFIT: f64 = 2.0;
const SCOPE_STEPS: usize = 3;
const CORRECTION_PENALTIES: [f32; 7] = [100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1];
const EVALUATIONS_PER_PENALTY: usize = 25;

pub(super) fn fit(
    examples: &Examples<'_>,
    encoder: &Encoder<'_>,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Dictionary, FitError> {
    let given_scopes = marks::checked(&options.scopes)?;
    let examples = &examples.distinct();
    let vocabulary = encoder.vocabulary();
    let corpus = &Corpus::new(&examples.texts, *options.orders().end(), &vocabulary);
    let entries = &Entries::new(corpus, &vocabulary, options.min_count);
    let embeddings =
        &Embeddings::of(&entries.ids, corpus, encoder, examples.labels.len(), progress)?;
    let setting = &Setting { examples, corpus, entries, progress };

    // Three stages, since no count of steps could foretell how their times compare.
    progress.start("Fitting, 1 of 3: the regression", STRENGTHS + 1);
    let (regression, fold_regressions) = regress(setting, embeddings)?;
    progress.advance(1);

    progress.start(
        "Fitting, 2 of 3: scopes and corrections",
        SCOPE_STEPS + CORRECTION_PENALTIES.len() + 2,
    );
    let model = |regression, rows| {
        Model::new(setting, embeddings, encoder.ends_with_logits, regression, rows)
    };
    let texts = corpus.texts.len();
    let models = fold_regressions.iter().zip(folds(texts)).map(|(fold, rows)| model(fold, rows));
    let mut models = models.collect::<Result<Vec<_>, _>>()?;
    progress.advance(1);
    let (marks, kept) = choose_scopes(&mut models, corpus, given_scopes, progress)?;
    let penalties = choose_penalty(&mut models, &marks, progress)?;
    let mut held_out = HeldOut::default();
    for model in models {
        held_out.add(&model.dictionary(&marks, &kept)?, examples, model.held_out());
    }
    progress.advance(1);

    // The same steps as the folds took, so that their temperature suits it.
    progress.start("Fitting, 3 of 3: all the texts", 2 + penalties.len() + 1);
    let mut model = model(&regression, ((0..texts).collect(), Vec::new()))?;
    for _ in 0..2 {
        model.fit_gains(&marks, |scope| kept[scope])?;
        progress.advance(1);
    }
    for &penalty in penalties {
        model.fit_corrections(&marks, penalty, EVALUATIONS_PER_PENALTY)?;
        progress.advance(1);
    }
    let mut dictionary = model.dictionary(&marks, &kept)?;
    dictionary.temperature = held_out.temperature(examples.head, progress)?;
    let chosen = [
        ("ngrams".into(), entries.longest().into()),
        ("l2".into(), penalties.last().map(|&l2| (f64::from(l2) * 10.0).round() / 10.0).into()),
    ];
    dictionary
        .facts
        .fit
        .extend(chosen.into_iter().chain(held_out.figures(&dictionary.temperature, examples.head)));
    progress.advance(1);
    Ok(dictionary)
}

/// The paper's regression, on all the texts and on each fold's.
fn regress(
    Setting { examples, corpus, entries, progress }: &Setting<'_>,
    embeddings: &Embeddings<'_>,
) -> Result<(Array2<f32>, Vec<Array2<f32>>), FitError> {
    let texts = corpus.texts.len().min(MAX_REGRESSION_TEXTS);
    let targets = examples.targets.slice(s![..texts, ..]).to_owned();
    let mut sums = embeddings.empty_sums(texts);
    embeddings.add_to(&mut sums, |id| {
        let count = corpus.counts[id as usize];
        entries.of(id).is_some_and(|entry| entries.is_known_from_others(entry, count))
    })?;
    centre(&mut sums);
    let search = cross_validate(&sums, &targets, examples.head, *progress)?;
    Ok((search.finish(&sums, &targets, *progress)?, search.fold_weights))
}

/// Adds scopes learned from the texts to those given, and says which of them all help.
fn choose_scopes(
    models: &mut [Model<'_>],
    corpus: &Corpus,
    given: Vec<Scope>,
    progress: &dyn Progress,
) -> Result<(Marks, Vec<bool>), FitError> {
    let mut marks = Marks::new(corpus, given);
    models.par_iter_mut().try_for_each(|model| model.fit_gains(&marks, |_| true))?;
    progress.advance(1);
    let benefits: Vec<_> = models.iter().flat_map(|model| model.benefits(&marks)).collect();
    let learned = marks::learn_scopes(corpus, &benefits);
    if !learned.is_empty() {
        marks = Marks::new(corpus, [marks.scopes, learned].concat());
        models.par_iter_mut().try_for_each(|model| model.fit_gains(&marks, |_| true))?;
    }
    progress.advance(1);
    let with_all = held_out_loss(models, &marks, None);
    let helps = |scope| held_out_loss(models, &marks, Some(scope)) > with_all + MIN_SCOPE_BENEFIT;
    let kept: Vec<bool> = (0..marks.scopes.len()).map(helps).collect();
    models.par_iter_mut().try_for_each(|model| model.fit_gains(&marks, |scope| kept[scope]))?;
    progress.advance(1);
    Ok((marks, kept))
}

/// Weakens the corrections' penalty for as long as that helps, and returns the steps that did.
fn choose_penalty(
    models: &mut [Model<'_>],
    marks: &Marks,
    progress: &dyn Progress,
) -> Result<&'static [f32], FitError> {
    let mut best = f64::INFINITY;
    for (step, &penalty) in CORRECTION_PENALTIES.iter().enumerate() {
        let before: Vec<_> = models.iter().map(|model| model.point.clone()).collect();
        let fit =
            |model: &mut Model<'_>| model.fit_corrections(marks, penalty, EVALUATIONS_PER_PENALTY);
        models.par_iter_mut().try_for_each(fit)?;
        let loss = held_out_loss(models, marks, None);
        if loss >= best {
            models.iter_mut().zip(before).for_each(|(model, point)| model.point = point);
            progress.advance(CORRECTION_PENALTIES.len() - step);
            return Ok(&CORRECTION_PENALTIES[..step]);
        }
        best = loss;
        progress.advance(1);
    }
    Ok(&CORRECTION_PENALTIES)
}

fn held_out_loss(models: &[Model<'_>], marks: &Marks, without: Option<usize>) -> f64 {
    models.iter().map(|model| model.held_out_loss(marks, without)).sum()
}
