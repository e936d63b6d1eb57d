//! Lets the head see one telling word, which a sum blurs: the tokens that stand out the most.

use crate::matrix::{Matrix, length};

/// For each number of the tokens' vectors, how far the highest is above their mean; then how far
/// the lowest is below it.
pub(super) struct Extremes {
    /// Scaled to a length of one.
    pub(super) values: Vec<f32>,
    /// The token that each comes from.
    tokens: Vec<usize>,
}

impl Extremes {
    pub(super) fn of(vectors: &Matrix, sum: &[f32]) -> Self {
        let (mut values, mut tokens) = (vec![0.0; 2 * sum.len()], vec![0; 2 * sum.len()]);
        let share = (vectors.rows() as f32).recip();
        for token in 0..vectors.rows() {
            for (at, (value, sum)) in vectors.row(token).iter().zip(sum).enumerate() {
                let above = value - share * sum;
                let at = at + usize::from(above < 0.0) * vectors.columns;
                if above.abs() > values[at] {
                    (values[at], tokens[at]) = (above.abs(), token);
                }
            }
        }
        let length = length(&values);
        values.iter_mut().for_each(|value| *value /= length);
        Self { values, tokens }
    }

    /// What a token's extremes add, under a weight for each of the values.
    pub(super) fn push_of(&self, token: usize, weights: &[f32]) -> f32 {
        let all = self.tokens.iter().zip(self.values.iter().zip(weights));
        all.filter(|(from, _)| **from == token).map(|(_, (value, weight))| value * weight).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_extreme_belongs_to_its_token() {
        let vectors = Matrix { values: vec![3.0, 1.0, 0.0, 3.0, 0.0, -1.0], columns: 2 };
        let extremes = Extremes::of(&vectors, &[3.0, 3.0]);
        let pushes = [0, 1, 2].map(|token| extremes.push_of(token, &[1.0, 10.0, 100.0, 1000.0]));
        assert_eq!(pushes.map(|push| (push * 13_f32.sqrt()).round()), [2.0, 120.0, 2000.0]);
    }
}
