//! Batches texts across callers for a worker per core.
//!
//! A batch is formed only when a worker is free, so batches grow with load and a lone text does not
//! wait.

mod jobs;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread::JoinHandle;
use std::time::Instant;

use metrics::{counter, gauge, histogram};

use emb_gam_core::calls::Priority;
use emb_gam_serving::Vital;
use emb_gam_serving::pace::{Pace, is_worth_beginning};

use self::jobs::{Item, JobId, Jobs, Outputs};
use crate::checkpoint::Passes;
use crate::error::{ClassifyError, Error};
use crate::inference::{Model, Output};
use crate::options::ModelOptions;

/// A text is admitted before it is tokenized, so its tokens are estimated.
const BYTES_PER_TOKEN: usize = 4;
const SPECIAL_TOKENS: usize = 2;

pub(crate) struct Queue {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

struct Shared {
    model: Model,
    batch_tokens: usize,
    state: Mutex<State>,
    work_arrived: Condvar,
}

struct State {
    jobs: Jobs<Output>,
    /// Of one worker, by estimated tokens.
    pace: Pace,
    idle_workers: usize,
    closed: bool,
}

impl Queue {
    pub(crate) fn start(model: Model, options: &ModelOptions) -> Self {
        let (batch_tokens, pace) = (options.batch_tokens(), first_pace(&model));
        let state = Mutex::new(State { jobs: Jobs::new(), pace, idle_workers: 0, closed: false });
        let shared = Arc::new(Shared { model, batch_tokens, state, work_arrived: Condvar::new() });
        let spawn = |_| {
            let shared = Arc::clone(&shared);
            let thread = std::thread::Builder::new().name("bert-worker".to_owned());
            thread.spawn(move || shared.work()).expect("a thread can be started")
        };
        Self { workers: (0..options.workers()).map(spawn).collect(), shared }
    }

    pub(crate) fn model(&self) -> &Model {
        &self.shared.model
    }

    pub(crate) fn waiting(&self) -> usize {
        self.shared.lock().jobs.waiting()
    }

    /// Refuses at once when full, or too busy to end by the deadline. At the deadline, it gives the
    /// part that is finished. Dropping the future drops the texts that have not started.
    pub(crate) async fn run(
        &self,
        texts: Vec<String>,
        priority: Priority,
        deadline: Option<Instant>,
        most_waiting: usize,
    ) -> Outputs<Output> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let texts: Vec<_> = texts.into_iter().map(|text| estimated(self.model(), text)).collect();
        let tokens = texts.iter().map(|(_, tokens)| tokens).sum();
        let each = self.shared.lock().pace.seconds_each() / self.workers.len() as f64;
        let (sender, mut reply) = tokio::sync::oneshot::channel();
        let job = self.shared.change(|jobs| {
            let [ahead, own] = [jobs.ahead_of(tokens, priority), tokens].map(|n| n as f64 * each);
            let fits = jobs.has_room(texts.len(), priority, most_waiting)
                && is_worth_beginning(ahead, own, deadline);
            fits.then(|| jobs.add(texts, priority, Box::new(|outputs| drop(sender.send(outputs)))))
        });
        let caller = Caller { shared: &self.shared, job: job.ok_or(ClassifyError::Overloaded)? };
        self.shared.work_arrived.notify_one();
        if let Some(deadline) = deadline {
            match tokio::time::timeout_at(deadline.into(), &mut reply).await {
                Ok(outputs) => return outputs.expect("every job is answered"),
                Err(_) => drop(caller),
            }
        }
        reply.await.expect("every job is answered")
    }

    /// Waits its turn however long the queue is.
    pub(crate) fn run_blocking(&self, texts: &[&str]) -> Result<Vec<Output>, ClassifyError> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let (sender, reply) = mpsc::channel();
        let texts = texts.iter().map(|&text| estimated(self.model(), text.to_owned())).collect();
        let answer = Box::new(move |outputs| drop(sender.send(outputs)));
        self.shared.change(|jobs| jobs.add(texts, Priority::Request, answer));
        self.shared.work_arrived.notify_one();
        Ok(reply.recv().expect("every job is answered")?.into_iter().flatten().collect())
    }
}

fn estimated(model: &Model, text: String) -> (String, usize) {
    let tokens = text.len() / BYTES_PER_TOKEN + SPECIAL_TOKENS;
    (text, model.tokenizer.tokens_of_passes(tokens))
}

fn tokens_in(passes: &Passes) -> usize {
    passes.iter().map(|pass| pass.ids().len()).sum()
}

/// So that even the first burst of calls is admitted by its deadlines.
fn first_pace(model: &Model) -> Pace {
    let text = "the ".repeat(48);
    let (started, mut pace) = (Instant::now(), Pace::default());
    let one_pass = || {
        let mut passes = model.tokenizer.encode(&text)?;
        passes.truncate(1);
        model.run(&[&passes]).map(|_| passes[0].ids().len())
    };
    if let Ok(tokens) = contained(one_pass) {
        pace.record(tokens, started.elapsed());
    }
    pace
}

impl Drop for Queue {
    /// Waits for the workers: ONNX Runtime must not be running when the process exits.
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.work_arrived.notify_all();
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}

/// Takes its job out of the queue when dropped.
struct Caller<'a> {
    shared: &'a Shared,
    job: JobId,
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        let dropped = self.shared.change(|jobs| jobs.cut_short(self.job));
        counter!("embgam_fallback_abandoned_texts_total").increment(dropped as u64);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    /// Keeps the gauge in step. It moves by differences, because a process may have several queues.
    fn change<R>(&self, change: impl FnOnce(&mut Jobs<Output>) -> R) -> R {
        let jobs = &mut self.lock().jobs;
        let before = jobs.waiting();
        let result = change(jobs);
        gauge!("embgam_fallback_queue_texts").increment(jobs.waiting() as f64 - before as f64);
        result
    }

    fn work(&self) {
        let _vital = Vital::new("a worker of the model");
        while let Some((lane, share)) = self.wait_for_work() {
            let started = Instant::now();
            let (items, tokens) = self.form_batch(lane, share);
            if self.lock().jobs.waiting() > 0 {
                self.work_arrived.notify_one();
            }
            if !items.is_empty() {
                self.run_batch(&items, &tokens.iter().collect::<Vec<_>>());
                let work = items.iter().map(|item| item.tokens).sum();
                self.lock().pace.record(work, started.elapsed());
            }
        }
    }

    /// The lane to take from next, and how many texts, so that the idle workers get as many.
    fn wait_for_work(&self) -> Option<(usize, usize)> {
        let mut state = self.lock();
        while !state.closed {
            if let Some((lane, texts)) = state.jobs.next_lane() {
                return Some((lane, texts.div_ceil(state.idle_workers + 1)));
            }
            state.idle_workers += 1;
            state = self.work_arrived.wait(state).expect("nothing panics under this lock");
            state.idle_workers -= 1;
        }
        None
    }

    fn form_batch(&self, lane: usize, share: usize) -> (Vec<Item>, Vec<Passes>) {
        let (mut items, mut batch, mut length) = (Vec::new(), Vec::new(), 0);
        while items.len() < share
            && length < self.batch_tokens
            && let Some(item) = self.change(|jobs| jobs.take(lane))
        {
            match contained(|| self.model.tokenizer.encode(&item.text)) {
                Ok(tokens) => {
                    length += tokens_in(&tokens);
                    items.push(item);
                    batch.push(tokens);
                }
                Err(error) => self.change(|jobs| jobs.finish(&item, Err(error))),
            }
        }
        (items, batch)
    }

    fn run_batch(&self, items: &[Item], batch: &[&Passes]) {
        let started = Instant::now();
        let outcome = contained(|| self.model.run(batch));
        let length: usize = batch.iter().map(|passes| tokens_in(passes)).sum();
        histogram!("embgam_fallback_inference_seconds").record(started.elapsed());
        histogram!("embgam_fallback_batch_texts").record(batch.len() as f64);
        histogram!("embgam_fallback_batch_tokens").record(length as f64);
        match (outcome, items) {
            (Ok(outputs), _) => self.change(|jobs| {
                items.iter().zip(outputs).for_each(|(item, output)| jobs.finish(item, Ok(output)));
            }),
            (Err(error), [item]) => self.change(|jobs| jobs.finish(item, Err(error))),
            // One caller's text must not fail the others that shared its batch.
            (Err(_), _) => {
                let singles = items.chunks(1).zip(batch.chunks(1));
                singles.for_each(|(item, one)| self.run_batch(item, one));
            }
        }
    }
}

/// A panic would end the worker and leave its callers waiting for ever.
fn contained<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, ClassifyError> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    let outcome = outcome.unwrap_or_else(|_| Err(Error::Inference("it panicked".to_owned())));
    outcome.map_err(|error| ClassifyError::Failed(error.to_string()))
}
