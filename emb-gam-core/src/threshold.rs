//! A threshold with a guarantee, by Learn then Test (Angelopoulos et al., 2021).
//!
//! Thresholds are tested in a fixed order, from strict to loose, and the walk stops at the first
//! that fails. So the grid can be as fine as we like without weakening the guarantee.

use statrs::distribution::{Binomial, DiscreteCDF};

use crate::curve::{Curve, Point};

/// "At most `max_disagreement` of all texts are losses", wrong with probability `risk` at most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guarantee {
    max_disagreement: f64,
    risk: f64,
}

/// Even without a single loss, this sample could certify nothing.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("this guarantee needs at least {needed} texts, and there are {texts}")]
pub struct TooFewTexts {
    pub texts: usize,
    pub needed: usize,
}

impl Guarantee {
    /// `None` unless both lie strictly between 0 and 1. A risk of 0.05 is 95% confidence.
    pub fn new(max_disagreement: f64, risk: f64) -> Option<Self> {
        let is_inside = |share: f64| share > 0.0 && share < 1.0;
        (is_inside(max_disagreement) && is_inside(risk)).then_some(Self { max_disagreement, risk })
    }

    /// The exact binomial test: would so few losses be rare if the true rate were the limit?
    pub fn holds(&self, losses: usize, texts: usize) -> bool {
        let at_the_limit =
            Binomial::new(self.max_disagreement, texts as u64).expect("`new` checked the rate");
        at_the_limit.cdf(losses as u64) <= self.risk
    }

    /// The opposite test: would so many losses be rare if the true rate were the limit?
    pub fn is_broken(&self, losses: usize, texts: usize) -> bool {
        let rest = Self { max_disagreement: 1.0 - self.max_disagreement, ..*self };
        rest.holds(texts - losses, texts)
    }

    pub fn texts_needed(&self) -> usize {
        (self.risk.ln() / (-self.max_disagreement).ln_1p()).ceil() as usize
    }

    /// The most losses among `texts` that pass the test; `None` if not even zero does.
    pub fn allowed_losses(&self, texts: usize) -> Option<usize> {
        (0..texts).take_while(|&losses| self.holds(losses, texts)).last()
    }

    /// The loosest threshold of [`grid`] that is certified; 1, which answers nothing, if none is.
    ///
    /// The curve's texts must be a random sample of the traffic, and new to the dictionary.
    pub fn loosest_threshold(&self, curve: &Curve) -> Result<Point, TooFewTexts> {
        let texts = curve.texts();
        let too_few = TooFewTexts { texts, needed: self.texts_needed() };
        let allowed = self.allowed_losses(texts).ok_or(too_few)?;
        let points = grid().map(|threshold| curve.at_threshold(threshold));
        let loosest = points.take_while(|point| point.losses <= allowed).last();
        Ok(loosest.expect("the grid starts at 1, where nothing is lost"))
    }
}

/// Short decimals from 1 down to 0: in steps of 0.001, and ten times finer with each leading 9.
pub fn grid() -> impl Iterator<Item = f64> {
    const ONE: u32 = 1_000_000;
    let next = |&millionths: &u32| match ONE - millionths {
        0..100 => millionths.checked_sub(1),
        100..1_000 => millionths.checked_sub(10),
        1_000..10_000 => millionths.checked_sub(100),
        _ => millionths.checked_sub(1_000),
    };
    std::iter::successors(Some(ONE), next).map(|millionths| f64::from(millionths) / f64::from(ONE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(max_disagreement: f64) -> Guarantee {
        Guarantee::new(max_disagreement, 0.05).unwrap()
    }

    #[test]
    fn sample_sizes_and_allowances_are_the_binomial_ones() {
        for (rate, needed) in [(0.02, 149), (0.01, 299), (0.005, 598)] {
            assert_eq!(at(rate).texts_needed(), needed);
            assert_eq!(at(rate).allowed_losses(needed), Some(0));
            assert_eq!(at(rate).allowed_losses(needed - 1), None);
        }
        let allowed = [872, 2_000, 10_000].map(|texts| at(0.01).allowed_losses(texts));
        assert_eq!(allowed, [Some(3), Some(12), Some(83)]);
        assert_eq!(at(0.02).allowed_losses(872), Some(10));
    }

    #[test]
    fn the_grid_falls_from_one_to_zero() {
        let grid: Vec<_> = grid().collect();
        assert_eq!((grid[0], grid[1], grid[grid.len() - 1]), (1.0, 0.999_999, 0.0));
        assert!(grid.windows(2).all(|pair| pair[0] as f32 > pair[1] as f32));
    }

    #[test]
    fn losses_at_full_confidence_leave_only_a_threshold_of_one() {
        let curve = Curve::new((0..200).map(|text| (1.0, text < 20)));
        assert_eq!(at(0.02).loosest_threshold(&curve).unwrap().threshold, 1.0);
    }

    /// Confidence is uniform above `floor`, and a text is a loss with probability `slope` times
    /// (1 − confidence), so the true loss rate of any threshold is known exactly.
    #[test]
    fn the_guarantee_holds_in_simulation_and_reading_off_the_curve_does_not() {
        const RUNS: usize = 2_000;
        let mut random = fastrand::Rng::with_seed(7);
        for (floor, slope, limit, texts) in
            [(0.5, 1.0, 0.02, 872), (1.0 / 77.0, 0.1, 0.01, 2_000), (0.99, 50.0, 0.02, 500)]
        {
            let true_rate = |point: Point| {
                slope * (1.0 - point.threshold.max(floor)).powi(2) / (2.0 * (1.0 - floor))
            };
            let (mut broken, mut broken_naively, mut spent) = (0, 0, 0.0);
            for _ in 0..RUNS {
                let curve = Curve::new((0..texts).map(|_| {
                    let confidence = floor + (1.0 - floor) * random.f64();
                    (confidence as f32, random.f64() < slope * (1.0 - confidence))
                }));
                let rate = true_rate(at(limit).loosest_threshold(&curve).unwrap());
                broken += usize::from(rate > limit);
                broken_naively += usize::from(true_rate(curve.at_disagreement(limit)) > limit);
                spent += rate / limit / RUNS as f64;
            }
            assert!(broken <= RUNS / 20, "{broken} of {RUNS} runs passed the limit");
            assert!(broken_naively > RUNS / 3, "only {broken_naively} naive runs passed it");
            assert!(spent > 0.45, "the thresholds use only {spent} of the budget");
        }
    }
}
