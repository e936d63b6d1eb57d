//! A set of rows seen as a leaf: its class, its entropy and C4.5's pessimistic error estimate.

use statrs::distribution::{ContinuousCDF, Normal};

#[derive(Clone, Debug)]
pub(super) struct Leaf {
    pub rows: usize,
    /// The weight of its rows in each class.
    pub weights: Vec<u32>,
}

impl Leaf {
    pub(super) fn class(&self) -> usize {
        heaviest(&self.weights)
    }

    pub(super) fn is_pure(&self) -> bool {
        self.weights.iter().filter(|&&weight| weight > 0).count() <= 1
    }

    pub(super) fn entropy(&self) -> f64 {
        let shares = self.weights.iter().filter(|&&w| w > 0).map(|&w| f64::from(w) / self.weight());
        shares.map(|share| -share * share.ln()).sum()
    }

    fn weight(&self) -> f64 {
        self.weights.iter().copied().map(f64::from).sum()
    }
}

/// The first of equals.
pub(crate) fn heaviest(weights: &[u32]) -> usize {
    (1..weights.len())
        .fold(0, |best, class| if weights[class] > weights[best] { class } else { best })
}

pub(super) struct Pessimism {
    confidence: f64,
    z: f64,
}

impl Pessimism {
    pub(super) fn new(confidence: f64) -> Self {
        Self { confidence, z: Normal::standard().inverse_cdf(1.0 - confidence) }
    }

    /// The leaf's weight times an upper bound on its error rate. The bound rests on the number of
    /// rows, so that giving a class more weight does not pass for more evidence.
    pub(super) fn errors(&self, leaf: &Leaf) -> f64 {
        if leaf.rows == 0 {
            return 0.0;
        }
        let (n, weight, z) = (leaf.rows as f64, leaf.weight(), self.z);
        if leaf.is_pure() {
            return weight * (1.0 - self.confidence.powf(1.0 / n));
        }
        let wrong = n * (1.0 - f64::from(leaf.weights[leaf.class()]) / weight);
        let f = ((wrong + 0.5) / n).min(1.0);
        let spread = z * (f * (1.0 - f) / n + z * z / (4.0 * n * n)).sqrt();
        weight * (f + z * z / (2.0 * n) + spread) / (1.0 + z * z / n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_match_the_worked_example_of_c45() {
        let errors = |right: u32, wrong: u32| {
            let leaf = Leaf { rows: (right + wrong) as usize, weights: vec![right, wrong] };
            Pessimism::new(0.25).errors(&leaf)
        };
        assert!((errors(6, 0) + errors(9, 0) + errors(0, 1) - 3.27).abs() < 0.005);
        assert!((errors(15, 1) - 2.48).abs() < 0.005);
        assert_eq!(errors(0, 0), 0.0);
    }
}
