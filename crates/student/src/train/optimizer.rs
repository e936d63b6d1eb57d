//! Turns gradients into steps.

use crate::matrix::{Matrix, add_scaled};

const FLOOR: f32 = 1e-12;
const OWN_DECAY: f32 = 0.1;

/// The running means of one matrix's gradient and of its square.
pub(super) struct Moments {
    mean: Matrix,
    square: Vec<f32>,
    steps: i32,
}

impl Moments {
    pub(super) fn of(matrix: &Matrix) -> Self {
        let mean = Matrix::zeros(matrix.rows(), matrix.columns);
        Self { square: mean.values.clone(), mean, steps: 0 }
    }

    /// Adam (Kingma and Ba, 2015).
    pub(super) fn adam(&mut self, weights: &mut Matrix, gradient: &Matrix, rate: f32) {
        const KEPT: (f32, f32) = (0.9, 0.99);
        self.steps += 1;
        let rate = rate * (1.0 - KEPT.1.powi(self.steps)).sqrt() / (1.0 - KEPT.0.powi(self.steps));
        let moments = self.mean.values.iter_mut().zip(&mut self.square);
        for ((weight, slope), (mean, square)) in
            weights.values.iter_mut().zip(&gradient.values).zip(moments)
        {
            *mean += (1.0 - KEPT.0) * (slope - *mean);
            *square += (1.0 - KEPT.1) * (slope * slope - *square);
            *weight -= rate * *mean / (square.sqrt() + FLOOR);
        }
    }

    /// Muon (Jordan et al., 2024): the momentum with its singular values brought near one, so
    /// that rare directions are learned as fast as common ones. Needs rows ≥ columns.
    pub(super) fn muon(&mut self, weights: &mut Matrix, gradient: &Matrix, rate: f32) {
        const KEPT: f32 = 0.95;
        let mut step = gradient.clone();
        for (mean, step) in self.mean.values.iter_mut().zip(&mut step.values) {
            *mean = KEPT * *mean + *step;
            *step += KEPT * *mean;
        }
        let length = step.values.iter().map(|value| value * value).sum::<f32>().sqrt();
        step.values.iter_mut().for_each(|value| *value /= length + FLOOR);
        let side = step.columns;
        // Newton-Schulz steps, with the published coefficients.
        for _ in 0..4 {
            let mut gram = Matrix::zeros(side, side);
            gram.add_product(step.strided().transposed(), &step);
            let mut factor = gram.times(&gram);
            factor.values.iter_mut().for_each(|value| *value *= 2.0315);
            add_scaled(&mut factor.values, -4.775, &gram.values);
            factor.values.iter_mut().step_by(side + 1).for_each(|value| *value += 3.4445);
            step = step.times(&factor);
        }
        // As large as Adam's steps usually are.
        add_scaled(&mut weights.values, -rate * 0.2 * (step.rows() as f32).sqrt(), &step.values);
    }
}

/// Each word's own vector, of which a batch touches few.
pub(super) struct OwnVectors {
    pub(super) vectors: Matrix,
    gradient: Matrix,
    touched: Vec<u32>,
    /// The running mean square of each row's gradient, over the steps that touched it.
    squares: Vec<f32>,
}

impl OwnVectors {
    pub(super) fn zeros(ids: usize, width: usize) -> Self {
        let (vectors, gradient) = (Matrix::zeros(ids, width), Matrix::zeros(ids, width));
        Self { vectors, gradient, touched: Vec::new(), squares: vec![0.0; ids] }
    }

    pub(super) fn add_slope(&mut self, id: u32, slope: &[f32]) {
        self.touched.push(id);
        add_scaled(self.gradient.row_mut(id as usize), 1.0, slope);
    }

    pub(super) fn step(&mut self, rate: f32) {
        self.touched.sort_unstable();
        self.touched.dedup();
        let mean_square = |row: &[f32]| row.iter().map(|x| x * x).sum::<f32>() / row.len() as f32;
        let squares: Vec<f32> =
            self.touched.iter().map(|&id| mean_square(self.gradient.row(id as usize))).collect();
        // A rare word's first gradient says little about its scale, so the others' stands in.
        let usual = squares.iter().sum::<f32>() / squares.len() as f32;
        for (id, square) in self.touched.drain(..).zip(squares) {
            let (id, running) = (id as usize, &mut self.squares[id as usize]);
            *running += 0.05 * (square - *running);
            let scale = rate / (*running + usual + FLOOR * FLOOR).sqrt();
            for (weight, slope) in
                self.vectors.row_mut(id).iter_mut().zip(self.gradient.row_mut(id))
            {
                *weight -= scale * std::mem::take(slope) + rate * OWN_DECAY * *weight;
            }
        }
    }
}
