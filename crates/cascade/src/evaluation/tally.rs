//! Counts that add up over the parts of a file.

use super::{Count, Evaluation, Figures, share};

/// At the cascade's own thresholds.
#[derive(Default)]
pub struct Tally {
    pub(super) totals: Totals,
    /// The texts on which the model alone is right.
    pub(super) model_right: usize,
    pub(super) words: usize,
    pub(super) unknown_words: usize,
    pub(super) unfamiliar: usize,
    pub(super) tiers: Vec<TierCount>,
    pub(super) by_reference: Vec<Count>,
    pub(super) by_model: Vec<Count>,
}

/// The cascade at one threshold.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) texts: usize,
    answered: usize,
    losses: usize,
    answered_right: usize,
    right: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct TierCount {
    /// These two are in the cascade.
    pub(super) answered: usize,
    pub(super) losses: usize,
    /// These two are of the tier alone, on every text.
    pub(super) right: usize,
    pub(super) agreeing: usize,
}

impl Tally {
    pub fn add(&mut self, evaluation: &Evaluation<'_>) {
        let Evaluation { cascade, rows, model, truth, .. } = evaluation;
        let threshold = cascade.threshold();
        self.tiers.resize(cascade.stages().len(), TierCount::default());
        self.totals.add(evaluation, threshold);
        for (at, (row, answer)) in rows.iter().zip(evaluation.answers(threshold)).enumerate() {
            let (model, truth) = (model.and_then(|all| all[at]), truth.and_then(|all| all[at]));
            self.model_right += usize::from(model.is_some() && model == truth);
            self.unfamiliar += usize::from(row.is_unfamiliar);
            self.words += row.words;
            self.unknown_words += row.unknown_words;
            for (tier, count) in self.tiers.iter_mut().enumerate() {
                let guess = Some(row.guesses[tier].answer);
                let answers = answer.is_some_and(|(by, _)| by == tier);
                count.answered += usize::from(answers);
                count.losses += usize::from(answers && guess != model);
                count.right += usize::from(guess == truth);
                count.agreeing += usize::from(guess == model);
            }
        }
        let sides = [
            (&mut self.by_reference, evaluation.reference()),
            (&mut self.by_model, model.unwrap_or_default()),
        ];
        for (totals, classes) in sides {
            totals.resize(cascade.labels().len(), Count::default());
            for (total, count) in totals.iter_mut().zip(evaluation.by_class(threshold, classes)) {
                total.texts += count.texts;
                total.answered += count.answered;
                total.mistakes += count.mistakes;
            }
        }
    }
}

impl Totals {
    pub(super) fn add(&mut self, evaluation: &Evaluation<'_>, threshold: f64) {
        let Evaluation { cascade, rows, model, truth, .. } = evaluation;
        let last = cascade.stages().len() - 1;
        for (row, cheap) in evaluation.answers(threshold).enumerate() {
            let cheap = cheap.map(|(_, class)| class);
            let model = model.map(|model| model[row]);
            let given = cheap.map(Some).or(model).unwrap_or(Some(rows[row].guesses[last].answer));
            let is_right = given.is_some() && truth.is_some_and(|truth| truth[row] == given);
            self.texts += 1;
            self.answered += usize::from(cheap.is_some());
            self.losses += usize::from(model.is_some_and(|model| model != given));
            self.answered_right += usize::from(is_right && cheap.is_some());
            self.right += usize::from(is_right);
        }
    }

    /// `like` tells whether there were labels and a model.
    pub(super) fn figures(self, like: &Evaluation<'_>, threshold: f64) -> Figures {
        let Self { texts, answered, losses, answered_right, right } = self;
        Figures {
            threshold,
            coverage: share(answered, texts).unwrap_or(0.0),
            accuracy: like.truth.and(share(right, texts)),
            answered_accuracy: like.truth.and(share(answered_right, answered)),
            agreement: like.model.and(share(texts - losses, texts)),
            disagreement: like.model.map(|_| share(losses, texts).unwrap_or(0.0)),
            speedup: share(texts, texts - answered),
        }
    }
}
