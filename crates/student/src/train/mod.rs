//! Teaches a student the teacher's probabilities, on the CPU.

mod backward;
mod learner;
mod lessons;
mod optimizer;
mod plan;
mod words;
mod worker;

use emb_gam_core::fit::{FitError, Progress};
use rayon::prelude::*;

use self::backward::Reversed;
use self::learner::Learner;
pub use self::lessons::Lessons;
use self::optimizer::Moments;
pub use self::plan::Plan;
pub use self::words::Words;
use self::worker::Worker;
use crate::Student;

/// A batch is too small to keep more busy.
const MAX_WORKERS: usize = 8;
/// The share of the steps over which the rates rise. Then they fall to zero.
const WARM_UP: f32 = 0.02;
/// So that no single text decides the temperature.
const WORST_LOSS: f64 = 20.7;

/// Advances `progress` by one for each text of each epoch.
pub fn train(
    lessons: &Lessons<'_>,
    plan: Plan,
    progress: &dyn Progress,
) -> Result<Student, FitError> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut learner = Learner::new(lessons, plan.size, &mut random);
    lessons.earlier.filter(|it| it.size() == plan.size).inspect(|it| learner.resume(it, lessons));
    let matrices = learner.network.matrices().chain([&learner.projection]);
    let mut moments: Vec<_> = matrices.map(Moments::of).collect();
    let targets = lessons.targets();
    let threads = rayon::current_num_threads().min(MAX_WORKERS);
    let mut workers: Vec<_> =
        (0..threads).map(|_| Worker::new(&learner.network, &targets, random.fork())).collect();

    // Few texts need small batches, to have enough steps.
    let batch = (3 * lessons.texts().isqrt() / 4).clamp(8, 256);
    let steps = (plan.epochs * lessons.texts().div_ceil(batch)) as f32;
    let mut order: Vec<usize> = (0..lessons.texts()).collect();
    let mut step = 0.0_f32;
    for _ in 0..plan.epochs {
        random.shuffle(&mut order);
        for batch in order.chunks_mut(batch) {
            progress.check()?;
            // Dealt like cards, from the shortest up, so that the workers end together.
            batch.sort_by_key(|&text| lessons.tokens(text).len());
            let reversed = Reversed::of(&learner.network);
            let weights = (&learner.network, &learner.projection, &learner.own.vectors);
            workers.par_iter_mut().enumerate().for_each(|(at, worker)| {
                let texts: Vec<_> = batch.iter().skip(at).step_by(threads).copied().collect();
                worker.run(&texts, lessons, weights, &reversed);
            });
            step += 1.0;
            let pace = (step / (WARM_UP * steps)).min(1.0) * (1.0 - (step - 1.0) / steps);
            learner.step(&workers, &mut moments, pace);
            progress.advance(batch.len());
        }
    }
    Ok(learner.graduate(lessons))
}

impl Student {
    /// Makes the confidence the chance of agreeing with the teacher, on texts that are new to it.
    pub fn calibrate<'t>(&mut self, answers: impl Iterator<Item = (&'t str, usize)>) {
        let mut scorer = self.scorer();
        let scored = answers.map(|(text, answer)| {
            (scorer.logits(text).to_vec(), self.head.target(answer, self.labels.len()))
        });
        let scored: Vec<_> = scored.collect();
        let loss = |temperature: f32| {
            let losses = scored.iter().map(|(logits, target)| {
                let mut logits: Vec<f32> = logits.iter().map(|logit| logit / temperature).collect();
                self.head.cross_entropy(&mut logits, target).min(WORST_LOSS)
            });
            losses.sum::<f64>()
        };
        // Any colder, and confidences would round to one, where no threshold can part them.
        let temperatures = (0..40).map(|step| 0.3 * 1.07_f32.powi(step));
        let losses = temperatures.map(|temperature| (temperature, loss(temperature)));
        self.temperature = losses.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are forty").0;
        self.version = Default::default();
    }
}
