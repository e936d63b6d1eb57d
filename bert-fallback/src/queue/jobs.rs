//! Whose text goes next. Knows nothing of threads or models.
//!
//! Jobs of like size share a lane, in which they run in order, so that what was admitted is
//! finished. The lanes share the model, so that a long job does not stall a short one.

use std::collections::{HashMap, VecDeque};

use super::Priority;
use crate::error::ClassifyError;

pub(super) type JobId = u64;
/// A text has no output if its job ran out of time first.
pub(super) type Outputs<T> = Result<Vec<Option<T>>, ClassifyError>;
pub(super) type Reply<T> = Box<dyn FnOnce(Outputs<T>) + Send>;

/// The most tokens of a job in each lane of requests but the last.
const SIZES: [usize; 3] = [128, 2048, 16_384];
const BACKGROUND: usize = SIZES.len() + 1;
/// Background work is charged this many times over, which leaves it a tenth beside a busy lane.
const BACKGROUND_PRICE: usize = 9;
/// A lane that was idle may be this many tokens behind the others, and so goes first.
const CREDIT: usize = 512;

/// One text of a job, on its way to a worker.
pub(super) struct Item {
    pub(super) job: JobId,
    pub(super) index: usize,
    pub(super) text: String,
    /// An estimate, made before it was tokenized.
    pub(super) tokens: usize,
}

struct Job<T> {
    lane: usize,
    waiting: VecDeque<Item>,
    outputs: Vec<Option<T>>,
    unfinished: usize,
    reply: Reply<T>,
}

#[derive(Default)]
struct Lane {
    /// Those with texts waiting.
    jobs: VecDeque<JobId>,
    texts: usize,
    tokens: usize,
    /// The busy lane that has been charged least goes next.
    charged: usize,
}

pub(super) struct Jobs<T> {
    jobs: HashMap<JobId, Job<T>>,
    lanes: [Lane; BACKGROUND + 1],
    /// What the lane that last ran had been charged before.
    clock: usize,
    next_id: JobId,
}

impl<T> Jobs<T> {
    pub(super) fn new() -> Self {
        Self { jobs: HashMap::new(), lanes: Default::default(), clock: 0, next_id: 0 }
    }

    pub(super) fn waiting(&self) -> usize {
        self.lanes.iter().map(|lane| lane.texts).sum()
    }

    /// An empty queue admits a job of any size, which could otherwise never be served.
    /// Background work has a quarter as much room of its own.
    pub(super) fn has_room(&self, texts: usize, priority: Priority, limit: usize) -> bool {
        let background = self.lanes[BACKGROUND].texts;
        let (waiting, limit) = match priority {
            Priority::Request => (self.waiting() - background, limit),
            Priority::Background => (background, limit.div_ceil(4)),
        };
        waiting == 0 || waiting + texts <= limit
    }

    /// The tokens of other jobs that would run before a new one of this many ends.
    pub(super) fn ahead_of(&self, tokens: usize, priority: Priority) -> usize {
        let own = lane_of(tokens, priority);
        let charge = (self.lanes[own].tokens + tokens) * price(own);
        let lanes = self.lanes.iter().enumerate();
        lanes.map(|(at, lane)| lane.tokens.min(charge / price(at))).sum()
    }

    /// `texts` is not empty, and has each one's estimated tokens.
    pub(super) fn add(
        &mut self,
        texts: Vec<(String, usize)>,
        priority: Priority,
        reply: Reply<T>,
    ) -> JobId {
        let (job, count) = (self.next_id, texts.len());
        self.next_id += 1;
        let tokens = texts.iter().map(|(_, tokens)| tokens).sum();
        let lane = lane_of(tokens, priority);
        let outputs = std::iter::repeat_with(|| None).take(count).collect();
        let item = |(index, (text, tokens))| Item { job, index, text, tokens };
        let waiting = texts.into_iter().enumerate().map(item).collect();
        self.jobs.insert(job, Job { lane, waiting, outputs, unfinished: count, reply });
        let lane = &mut self.lanes[lane];
        lane.jobs.push_back(job);
        (lane.texts, lane.tokens) = (lane.texts + count, lane.tokens + tokens);
        lane.charged = lane.charged.max(self.clock.saturating_sub(CREDIT));
        job
    }

    /// The lane whose turn it is, and how many of its texts wait.
    pub(super) fn next_lane(&self) -> Option<(usize, usize)> {
        let busy = self.lanes.iter().enumerate().filter(|(_, lane)| lane.texts > 0);
        busy.min_by_key(|(_, lane)| lane.charged).map(|(at, lane)| (at, lane.texts))
    }

    pub(super) fn take(&mut self, at: usize) -> Option<Item> {
        let lane = &mut self.lanes[at];
        let waiting = &mut self.jobs.get_mut(lane.jobs.front()?)?.waiting;
        let item = waiting.pop_front()?;
        if waiting.is_empty() {
            lane.jobs.pop_front();
        }
        (lane.texts, lane.tokens) = (lane.texts - 1, lane.tokens - item.tokens);
        self.clock = self.clock.max(lane.charged);
        lane.charged += item.tokens * price(at);
        Some(item)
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
            (job.reply)(recorded.map(|()| job.outputs));
        }
    }

    /// Replies with the part that is finished, and says how many texts were never run.
    pub(super) fn cut_short(&mut self, id: JobId) -> usize {
        let Some(job) = self.remove(id) else { return 0 };
        (job.reply)(Ok(job.outputs));
        job.waiting.len()
    }

    fn remove(&mut self, id: JobId) -> Option<Job<T>> {
        let job = self.jobs.remove(&id)?;
        if !job.waiting.is_empty() {
            let lane = &mut self.lanes[job.lane];
            lane.jobs.retain(|&other| other != id);
            lane.texts -= job.waiting.len();
            lane.tokens -= job.waiting.iter().map(|item| item.tokens).sum::<usize>();
        }
        Some(job)
    }
}

fn lane_of(tokens: usize, priority: Priority) -> usize {
    match priority {
        Priority::Request => SIZES.partition_point(|&most| most < tokens),
        Priority::Background => BACKGROUND,
    }
}

fn price(lane: usize) -> usize {
    if lane == BACKGROUND { BACKGROUND_PRICE } else { 1 }
}
