//! What the dictionary's share of the traffic costs, at every threshold.
//!
//! A *loss* is a text that the dictionary answers and the fallback would have answered otherwise.
//! Rates are shares of all texts, not of the answered ones.

/// Whether the dictionary answers. A threshold of 0 takes every text, and 1 takes none.
pub fn answers(confidence: f32, threshold: f64) -> bool {
    // In `f32`, so that a confidence which prints as 0.9 does not clear a threshold of 0.9.
    confidence > threshold as f32
}

/// The cascade at one threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub threshold: f64,
    pub texts: usize,
    pub answered: usize,
    pub losses: usize,
}

impl Point {
    pub fn coverage(&self) -> f64 {
        self.answered as f64 / self.texts.max(1) as f64
    }

    pub fn disagreement(&self) -> f64 {
        self.losses as f64 / self.texts.max(1) as f64
    }
}

/// Texts in the order in which a falling threshold hands them to the dictionary.
#[derive(Clone, Debug)]
pub struct Curve {
    /// From the highest down.
    confidences: Vec<f32>,
    /// Entry `n` counts the losses among the first `n` texts.
    losses: Vec<usize>,
}

impl Curve {
    /// Takes each text's confidence, and whether answering it would be a loss.
    pub fn new(texts: impl IntoIterator<Item = (f32, bool)>) -> Self {
        let mut texts: Vec<_> = texts.into_iter().collect();
        texts.sort_by(|one, other| other.0.total_cmp(&one.0));
        let mut losses = vec![0];
        for (count, &(_, lost)) in texts.iter().enumerate() {
            losses.push(losses[count] + usize::from(lost));
        }
        Self { confidences: texts.into_iter().map(|(confidence, _)| confidence).collect(), losses }
    }

    pub fn texts(&self) -> usize {
        self.confidences.len()
    }

    pub fn at_threshold(&self, threshold: f64) -> Point {
        let answered = self.confidences.partition_point(|&c| answers(c, threshold));
        Point { threshold, texts: self.texts(), answered, losses: self.losses[answered] }
    }

    /// The most coverage whose losses stay within `rate` of these same texts. This compares
    /// dictionaries, and promises nothing about other texts.
    pub fn at_disagreement(&self, rate: f64) -> Point {
        let allowed = self.share(rate);
        self.answering_at_most(self.losses.partition_point(|&losses| losses <= allowed) - 1)
    }

    /// The most coverage that does not pass `share`.
    pub fn at_coverage(&self, share: f64) -> Point {
        self.answering_at_most(self.share(share))
    }

    fn share(&self, share: f64) -> usize {
        // 0.29 × 100 is a hair under 29.
        (share * self.texts() as f64 + 1e-9) as usize
    }

    /// No threshold parts texts of equal confidence, so they are answered all or none.
    fn answering_at_most(&self, count: usize) -> Point {
        let Some(&first_left) = self.confidences.get(count) else { return self.at_threshold(0.0) };
        let answered = self.confidences.partition_point(|&confidence| confidence > first_left);
        // The shortest decimal that gives the same split is the one that a user can copy.
        let shortest = (0..=9).map(|digits| {
            let scale = 10f64.powi(digits);
            self.at_threshold((f64::from(first_left) * scale).ceil() / scale)
        });
        let exact = self.at_threshold(f64::from(first_left));
        shortest.into_iter().find(|point| point.answered == answered).unwrap_or(exact)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confidence_equal_to_the_threshold_is_sent_on() {
        let curve = Curve::new([(1.0, false), (0.9, false), (0.5, true)]);
        let answered = [0.0, 0.5, 0.9, 1.0].map(|at| curve.at_threshold(at).answered);
        assert_eq!(answered, [3, 2, 1, 0]);
    }

    #[test]
    fn equal_confidences_are_answered_all_or_none() {
        let curve = Curve::new([(0.99, false), (0.8, false), (0.8, false), (0.8, true)]);
        assert_eq!(curve.at_disagreement(0.0).answered, 1);
        assert_eq!(curve.at_coverage(0.5).answered, 1);
        assert_eq!(curve.at_disagreement(0.25).answered, 4);
    }

    #[test]
    fn no_texts_give_no_coverage() {
        assert_eq!(Curve::new([]).at_disagreement(0.01).coverage(), 0.0);
    }

    #[test]
    fn coverage_at_a_rate_is_the_best_of_all_thresholds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let texts: Vec<_> =
                (0..100).map(|_| (random.u8(1..=40) as f32 / 40.0, random.f32() < 0.3)).collect();
            let allowed = random.usize(0..40);
            let above = |cut: f32| texts.iter().filter(move |text| text.0 > cut);
            let best = (0..=40)
                .map(|step| step as f32 / 40.0)
                .filter(|&cut| above(cut).filter(|text| text.1).count() <= allowed)
                .map(|cut| above(cut).count())
                .max();
            let point = Curve::new(texts.clone()).at_disagreement(allowed as f64 / 100.0);
            assert_eq!(Some(point.answered), best);
            assert_eq!(above(point.threshold as f32).count(), point.answered);
        }
    }
}
