//! L-BFGS over a function that gives its value and gradient in one pass.

use std::cell::RefCell;

use argmin::core::{CostFunction, Error, Executor, Gradient};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;

use super::{FitError, Progress};

const HISTORY: usize = 6;
/// Stop when a step gains less than this share of the first value.
const TOLERANCE: f32 = 2e-6;

/// Returns the best point found. `objective` adds the gradient to its second argument, which
/// starts as zeros, and is called at most `budget` times.
pub fn minimize(
    start: Vec<f32>,
    budget: usize,
    progress: &dyn Progress,
    objective: impl FnMut(&[f32], &mut [f32]) -> f64,
) -> Result<Vec<f32>, FitError> {
    let best = (f32::INFINITY, start.clone());
    let search = RefCell::new(Search { objective, budget, last: None, best });
    let first_value = Problem(&search, progress).cost(&start).unwrap_or_default();
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), HISTORY)
        .with_tolerance_cost(TOLERANCE * first_value.abs().min(f32::MAX))
        .expect("the tolerance is not negative");
    // If the budget is spent or rounding hides the slope, it fails, and the best point stands.
    let _ = Executor::new(Problem(&search, progress), solver)
        .configure(|state| state.param(start))
        .run();
    progress.check().map(|()| search.into_inner().best.1)
}

/// As [`minimize`], where one step moves each parameter in proportion to its scale. That evens out
/// their curvatures, and a scale of zero holds a parameter still.
pub(super) fn minimize_scaled(
    point: &mut [f32],
    scales: &[f32],
    budget: usize,
    progress: &dyn Progress,
    mut objective: impl FnMut(&[f32], &mut [f32]) -> f64,
) -> Result<(), FitError> {
    let start = point.to_vec();
    let mut go = |steps: &[f32]| {
        let moves = steps.iter().zip(scales).map(|(step, scale)| step * scale);
        point.iter_mut().zip(&start).zip(moves).for_each(|((at, start), by)| *at = start + by);
        point.to_vec()
    };
    let steps = minimize(vec![0.0; start.len()], budget, progress, |steps, gradient| {
        let value = objective(&go(steps), gradient);
        gradient.iter_mut().zip(scales).for_each(|(slope, scale)| *slope *= scale);
        value
    })?;
    go(&steps);
    Ok(())
}

struct Search<F> {
    objective: F,
    budget: usize,
    /// The solver asks for a point's value and gradient separately, and more than once.
    last: Option<Evaluation>,
    best: (f32, Vec<f32>),
}

struct Evaluation {
    point: Vec<f32>,
    value: f32,
    gradient: Vec<f32>,
}

impl<F: FnMut(&[f32], &mut [f32]) -> f64> Search<F> {
    fn at(&mut self, point: &[f32]) -> Result<&Evaluation, Error> {
        self.budget = self.budget.checked_sub(1).ok_or_else(|| Error::msg("budget spent"))?;
        let mut gradient = vec![0.0; point.len()];
        let value = (self.objective)(point, &mut gradient) as f32;
        if value < self.best.0 {
            self.best = (value, point.to_vec());
        }
        Ok(self.last.insert(Evaluation { point: point.to_vec(), value, gradient }))
    }
}

struct Problem<'a, F>(&'a RefCell<Search<F>>, &'a dyn Progress);

impl<F: FnMut(&[f32], &mut [f32]) -> f64> Problem<'_, F> {
    fn read<T>(&self, point: &[f32], part: fn(&Evaluation) -> T) -> Result<T, Error> {
        self.1.check()?;
        let mut search = self.0.borrow_mut();
        match &search.last {
            Some(last) if last.point == point => Ok(part(last)),
            _ => search.at(point).map(part),
        }
    }
}

impl<F: FnMut(&[f32], &mut [f32]) -> f64> CostFunction for Problem<'_, F> {
    type Param = Vec<f32>;
    type Output = f32;

    fn cost(&self, point: &Vec<f32>) -> Result<f32, Error> {
        self.read(point, |evaluation| evaluation.value)
    }
}

impl<F: FnMut(&[f32], &mut [f32]) -> f64> Gradient for Problem<'_, F> {
    type Param = Vec<f32>;
    type Gradient = Vec<f32>;

    fn gradient(&self, point: &Vec<f32>) -> Result<Vec<f32>, Error> {
        self.read(point, |evaluation| evaluation.gradient.clone())
    }
}

/// Returns `strength / 2` times the sum of squares, and adds its gradient.
pub(super) fn ridge(strength: f32, point: &[f32], gradient: &mut [f32]) -> f64 {
    add_scaled(gradient, strength, point);
    f64::from(strength / 2.0) * point.iter().map(|&x| f64::from(x * x)).sum::<f64>()
}

#[inline]
pub(super) fn add_scaled(sum: &mut [f32], scale: f32, row: &[f32]) {
    sum.iter_mut().zip(row).for_each(|(sum, number)| *sum += scale * number);
}

#[inline]
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
