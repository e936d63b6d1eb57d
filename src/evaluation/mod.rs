//! A dictionary's answers on a file, beside the model's answers and the file's labels.

mod summary;

use emb_gam_core::Dictionary;
use emb_gam_core::curve::Curve;
use serde::Serialize;

pub(crate) use summary::Summary;

use crate::cascade::Classes;

/// A few texts come twice in any data, so a smaller overlap with the fit's is no news.
const NOTABLE_FITTED_SHARE: f64 = 0.05;

/// Classes are positions in [`Classes::labels`].
pub(crate) struct Evaluation<'a> {
    pub(crate) dictionary: &'a Dictionary,
    pub(crate) classes: &'a Classes,
    pub(crate) texts: &'a [&'a str],
    pub(crate) guesses: Vec<Guess>,
    pub(crate) model: Option<&'a [usize]>,
    pub(crate) truth: Option<&'a [usize]>,
    unknown_word_share: f64,
    /// Counts the answers that differ from the model's; none if there is no model.
    pub(crate) curve: Curve,
    /// These two count wrong answers; none if there are no labels.
    dictionary_errors: Curve,
    model_errors: Curve,
}

/// The dictionary's answer.
#[derive(Clone, Copy)]
pub(crate) struct Guess {
    pub(crate) class: usize,
    pub(crate) confidence: f32,
}

/// The cascade at one threshold. A figure is `None` where it lacks labels, a model or texts.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Figures {
    pub(crate) threshold: f64,
    pub(crate) coverage: f64,
    /// Of the cascade. Without a model, the dictionary's answers stand for all texts.
    pub(crate) accuracy: Option<f64>,
    /// Of the dictionary, on the texts that it answers.
    pub(crate) answered_accuracy: Option<f64>,
    /// Of the cascade with the model alone.
    pub(crate) agreement: Option<f64>,
    pub(crate) disagreement: Option<f64>,
    /// How many times fewer texts the model sees.
    pub(crate) speedup: Option<f64>,
}

impl<'a> Evaluation<'a> {
    pub(crate) fn new(
        dictionary: &'a Dictionary,
        classes: &'a Classes,
        texts: &'a [&'a str],
        model: Option<&'a [usize]>,
        truth: Option<&'a [usize]>,
    ) -> Self {
        let mut scorer = dictionary.scorer();
        let (mut words, mut unknown_words) = (0, 0);
        let guess = |text: &&str| {
            let score = scorer.score(text);
            words += score.words;
            unknown_words += score.unknown_words;
            Guess { class: classes.of_dictionary[score.class], confidence: score.confidence }
        };
        let guesses: Vec<_> = texts.iter().map(guess).collect();
        let guessed: Vec<_> = guesses.iter().map(|guess| guess.class).collect();
        let differences = |one: Option<&[usize]>, other: Option<&[usize]>| {
            let differ = |row: usize| one.zip(other).is_some_and(|(a, b)| a[row] != b[row]);
            Curve::new(guesses.iter().enumerate().map(|(row, g)| (g.confidence, differ(row))))
        };
        Self {
            curve: differences(Some(&guessed), model),
            dictionary_errors: differences(Some(&guessed), truth),
            model_errors: differences(model, truth),
            unknown_word_share: share(unknown_words, words).unwrap_or(0.0),
            dictionary,
            classes,
            texts,
            guesses,
            model,
            truth,
        }
    }

    pub(crate) fn at(&self, threshold: f64) -> Figures {
        let point = self.curve.at_threshold(threshold);
        let answered_errors = self.dictionary_errors.at_threshold(threshold).losses;
        let rest = if self.model.is_some() { &self.model_errors } else { &self.dictionary_errors };
        let other_errors = rest.at_threshold(0.0).losses - rest.at_threshold(threshold).losses;
        let right = point.texts - answered_errors - other_errors;
        Figures {
            threshold,
            coverage: point.coverage(),
            accuracy: self.truth.and(share(right, point.texts)),
            answered_accuracy: self
                .truth
                .and(share(point.answered - answered_errors, point.answered)),
            agreement: self.model.and(share(point.texts - point.losses, point.texts)),
            disagreement: self.model.map(|_| point.disagreement()),
            speedup: share(point.texts, point.texts - point.answered),
        }
    }

    /// What the dictionary is judged against: the labels, or else the model.
    pub(crate) fn reference(&self) -> &'a [usize] {
        self.truth.or(self.model).unwrap_or_default()
    }

    /// A curve for the texts of each reference class, which counts the dictionary's mistakes.
    pub(crate) fn class_curves(&self) -> Vec<Curve> {
        let mut rows = vec![Vec::new(); self.classes.labels.len()];
        for (guess, &class) in self.guesses.iter().zip(self.reference()) {
            rows[class].push((guess.confidence, guess.class != class));
        }
        rows.into_iter().map(Curve::new).collect()
    }
}

/// Says so if the dictionary was fitted on a notable share of the texts.
pub(crate) fn fitted_warning(fitted_share: f64) -> Option<String> {
    (fitted_share >= NOTABLE_FITTED_SHARE).then(|| {
        format!(
            "the dictionary was fitted on about {:.0}% of these texts, so it does better on them \
             than it will on new ones, and no guarantee holds; use texts that it has not seen",
            100.0 * fitted_share
        )
    })
}

pub(crate) fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
