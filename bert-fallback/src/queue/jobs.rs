//! Whose text goes next. Knows nothing of threads or models.

use std::collections::{HashMap, VecDeque};

use super::Priority;
use crate::error::ClassifyError;

pub(super) type JobId = u64;
pub(super) type Reply<T> = Box<dyn FnOnce(Result<Vec<T>, ClassifyError>) + Send>;

/// One text of a job, on its way to a worker.
pub(super) struct Item {
    pub(super) job: JobId,
    pub(super) index: usize,
    pub(super) text: String,
}

struct Job<T> {
    priority: Priority,
    waiting: std::iter::Enumerate<std::vec::IntoIter<String>>,
    outputs: Vec<Option<T>>,
    unfinished: usize,
    reply: Reply<T>,
}

/// Jobs take turns text by text, so a long batch does not stall a short one.
pub(super) struct Jobs<T> {
    jobs: HashMap<JobId, Job<T>>,
    /// Per priority, the jobs with texts waiting, and how many texts those are.
    turns: [VecDeque<JobId>; 2],
    waiting: [usize; 2],
    next_id: JobId,
}

impl<T> Jobs<T> {
    pub(super) fn new() -> Self {
        Self { jobs: HashMap::new(), turns: Default::default(), waiting: [0; 2], next_id: 0 }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.iter().sum()
    }

    /// An empty queue admits a request of any size, which could otherwise never be served.
    /// Background work gets a quarter of the room, and takes none from requests.
    pub(super) fn has_room(&self, texts: usize, priority: Priority, limit: usize) -> bool {
        let requests = self.waiting[Priority::Request as usize];
        match priority {
            Priority::Request => requests == 0 || requests + texts <= limit,
            Priority::Background => self.waiting() + texts <= limit.div_ceil(4),
        }
    }

    /// `texts` is not empty.
    pub(super) fn add(&mut self, texts: Vec<String>, priority: Priority, reply: Reply<T>) -> JobId {
        let (id, count) = (self.next_id, texts.len());
        self.next_id += 1;
        let outputs = std::iter::repeat_with(|| None).take(count).collect();
        let waiting = texts.into_iter().enumerate();
        self.jobs.insert(id, Job { priority, waiting, outputs, unfinished: count, reply });
        self.turns[priority as usize].push_back(id);
        self.waiting[priority as usize] += count;
        id
    }

    /// The priority whose turn it is, and how many of its texts wait.
    pub(super) fn most_urgent(&self) -> Option<(Priority, usize)> {
        let waiting =
            [Priority::Request, Priority::Background].map(|p| (p, self.waiting[p as usize]));
        waiting.into_iter().find(|&(_, texts)| texts > 0)
    }

    pub(super) fn take(&mut self, priority: Priority) -> Option<Item> {
        let turns = &mut self.turns[priority as usize];
        let job = turns.pop_front()?;
        let waiting = &mut self.jobs.get_mut(&job)?.waiting;
        let (index, text) = waiting.next()?;
        if waiting.len() > 0 {
            turns.push_back(job);
        }
        self.waiting[priority as usize] -= 1;
        Some(Item { job, index, text })
    }

    /// Records a text's outcome, and replies once its job is whole or has failed.
    pub(super) fn finish(&mut self, item: &Item, outcome: Result<T, ClassifyError>) {
        let Some(job) = self.jobs.get_mut(&item.job) else { return };
        let recorded = outcome.map(|output| {
            job.outputs[item.index] = Some(output);
            job.unfinished -= 1;
        });
        if (recorded.is_err() || job.unfinished == 0)
            && let Some(job) = self.remove(item.job)
        {
            (job.reply)(recorded.map(|()| job.outputs.into_iter().flatten().collect()));
        }
    }

    /// Forgets a job whose caller has gone, and says how many of its texts were never run.
    pub(super) fn abandon(&mut self, id: JobId) -> usize {
        self.remove(id).map_or(0, |job| job.waiting.len())
    }

    fn remove(&mut self, id: JobId) -> Option<Job<T>> {
        let job = self.jobs.remove(&id)?;
        if job.waiting.len() > 0 {
            self.turns[job.priority as usize].retain(|&other| other != id);
            self.waiting[job.priority as usize] -= job.waiting.len();
        }
        Some(job)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, channel};

    use super::Priority::{Background, Request};
    use super::*;

    type Replies = Receiver<Result<Vec<String>, ClassifyError>>;

    fn add(jobs: &mut Jobs<String>, texts: &str, priority: Priority) -> (JobId, Replies) {
        let (sender, replies) = channel();
        let texts = texts.split(' ').map(str::to_owned).collect();
        (jobs.add(texts, priority, Box::new(move |reply| sender.send(reply).unwrap())), replies)
    }

    fn take_all(jobs: &mut Jobs<String>) -> Vec<Item> {
        std::iter::from_fn(|| jobs.take(jobs.most_urgent()?.0)).collect()
    }

    fn texts(items: &[Item]) -> Vec<&str> {
        items.iter().map(|item| item.text.as_str()).collect()
    }

    #[test]
    fn requests_take_turns_before_background_work_and_replies_keep_their_order() {
        let mut jobs = Jobs::new();
        let (_, _audit) = add(&mut jobs, "z", Background);
        let (_, long) = add(&mut jobs, "a1 a2 a3", Request);
        let (_, _short) = add(&mut jobs, "b", Request);
        let items = take_all(&mut jobs);
        assert_eq!(texts(&items), ["a1", "b", "a2", "a3", "z"]);
        items.iter().rev().for_each(|item| jobs.finish(item, Ok(item.text.to_uppercase())));
        assert_eq!(long.try_recv().unwrap().unwrap(), ["A1", "A2", "A3"]);
    }

    #[test]
    fn a_departed_or_failed_job_costs_no_more_work() {
        let mut jobs = Jobs::new();
        let (departed, _replies) = add(&mut jobs, "a1 a2 a3", Request);
        let (_, failed) = add(&mut jobs, "b1 b2", Request);
        let (_, _kept) = add(&mut jobs, "c", Request);
        let (first, second) = (jobs.take(Request).unwrap(), jobs.take(Request).unwrap());
        assert_eq!(jobs.abandon(departed), 2);
        jobs.finish(&first, Ok(String::new()));
        jobs.finish(&second, Err(ClassifyError::Failed("broken".to_owned())));
        assert!(failed.try_recv().unwrap().is_err());
        assert_eq!(texts(&take_all(&mut jobs)), ["c"]);
    }

    #[test]
    fn background_work_is_refused_first() {
        let mut jobs = Jobs::new();
        assert!(jobs.has_room(100, Request, 8));
        let _queued = add(&mut jobs, "a b", Request);
        assert!(!jobs.has_room(1, Background, 8));
        assert!(jobs.has_room(6, Request, 8));
        assert!(!jobs.has_room(7, Request, 8));
    }
}
