//! Shifts the contest of the two leading classes toward the one with the nearer learned text.
//!
//! Only files of format 1 hold such texts. Once the two are found, the shift is linear in the
//! vector, and still splits exactly over the tokens.

use emb_gam_core::model::top_two;
use emb_gam_kernels::vectorized;

use crate::matrix::{Matrix, add_scaled, dot, mean_product};

/// The logits that each class gains or loses for a unit of cosine.
const WEIGHT: f32 = 3.0;

/// For each class, a row for each learned text.
#[derive(Clone)]
pub(super) struct Neighbours(pub(super) Vec<Matrix>);

pub(super) struct Shift {
    /// 1 and -1 for the two classes, and 0 for the others.
    pub(super) sides: Vec<f32>,
    pub(super) direction: Vec<f32>,
}

impl Neighbours {
    /// Does nothing unless both classes have a text.
    pub(super) fn shift(&self, logits: &mut [f32], vector: &[f32]) -> Option<Shift> {
        let (first, second) = top_two(logits);
        let mut shift =
            Shift { sides: vec![0.0; logits.len()], direction: vec![0.0; vector.len()] };
        for (class, side) in [(first, 1.0), (second, -1.0)] {
            add_scaled(&mut shift.direction, side * WEIGHT, self.nearest(class, vector)?);
            shift.sides[class] = side;
        }
        add_scaled(logits, dot(&shift.direction, vector), &shift.sides);
        Some(shift)
    }

    fn nearest(&self, class: usize, vector: &[f32]) -> Option<&[f32]> {
        let (texts, mut scratch) = (self.0.get(class)?, vec![0.0; vector.len()]);
        let mut nearest = (f32::NEG_INFINITY, None);
        vectorized(
            #[inline(always)]
            || {
                for text in texts.values.chunks(vector.len()) {
                    let likeness = mean_product(text, vector, &mut scratch);
                    if likeness >= nearest.0 {
                        nearest = (likeness, Some(text));
                    }
                }
            },
        );
        nearest.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearer_text_wins_a_close_contest_and_no_other_class_moves() {
        let texts = [vec![1.0, 0.0], vec![-1.0, 0.0, 0.0, 1.0], vec![0.6, 0.8], vec![]];
        let neighbours = Neighbours(texts.map(|values| Matrix { values, columns: 2 }).into());
        let shifted = |mut logits: [f32; 4]| {
            neighbours.shift(&mut logits, &[0.5, 0.75]);
            logits
        };
        assert_eq!(shifted([2.0, 1.0, 0.0, 0.0]), [1.25, 1.75, 0.0, 0.0]);
        assert_eq!(shifted([2.0, 0.0, 0.0, 1.0]), [2.0, 0.0, 0.0, 1.0]);
    }
}
