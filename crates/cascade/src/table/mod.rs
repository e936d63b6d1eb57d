//! Learns from one table, to answer that table. docs/tables.md describes the steps.

mod answers;
mod pool;
mod proof;
mod rounds;
mod student;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::Progress;
use hashbrown::HashSet;

use self::answers::Answers;
pub use self::answers::TooManyCalls;
use self::pool::Pool;
pub use self::pool::hash_of;
use self::proof::{Gate, sampled_share};
use self::rounds::Rounds;
use self::student::Student;
use crate::certificate::CertifiedClass;
use crate::patient::PatientTeacher;
use crate::promise::Promise;
use crate::sift::Route;
use crate::teacher::{Bill, Reply};
use crate::tier::STUDENT;

/// Learning does not pay if it must ask about more than this share of the rows at random,
const MOST_AT_RANDOM: f64 = 0.5;
/// or if the student then seems able to answer less than this share.
const LEAST_COVERAGE: f64 = 0.02;

/// Gives its argument the text of each row that has one, in the same order each time.
pub type Scan<'a> = &'a dyn Fn(&mut dyn FnMut(&str)) -> anyhow::Result<()>;

/// Gives an encoder that suits these texts, or none.
pub type EncoderFor<'a> = &'a dyn Fn(&[&str]) -> anyhow::Result<Option<Arc<dyn TokenEncoder>>>;

/// It works on the rayon pool that it is called in, and stops when its `progress` is cancelled.
pub struct TableLearner<'a> {
    pub teacher: &'a PatientTeacher,
    pub promise: &'a Promise,
    /// Called only if learning may pay. Without an encoder, the student reads only words.
    pub encoder: EncoderFor<'a>,
    /// For the teacher's answers.
    pub cache_folder: &'a Path,
    /// For this run, the answering of the table included.
    pub max_calls: Option<usize>,
    pub forecast: &'a dyn Fn(Forecast),
    pub progress: &'a dyn Progress,
}

/// What the whole job would cost, if nothing were cached.
pub struct Forecast {
    /// Or else it is the cost of asking about every text.
    pub with_student: bool,
    pub calls: usize,
    pub bill: Option<Bill>,
}

/// Answers the rows of the table that it was learned from. It promises nothing about other texts.
pub struct LearnedTable<'a> {
    answers: Answers<'a>,
    student: Option<(Student, Gate)>,
}

pub struct Decision {
    pub route: Route,
    /// Empty if the text is unanswered.
    pub probabilities: Vec<f32>,
    pub truncated: bool,
}

impl<'a> TableLearner<'a> {
    pub fn learn(&self, scan: Scan<'_>) -> anyhow::Result<LearnedTable<'a>> {
        let mut pool = Pool::default();
        scan(&mut |text| pool.add(text))?;
        self.tell(&pool, None);
        let spending = (self.cache_folder, self.max_calls);
        let answers = Answers::open(self.teacher, spending, &pool.texts().0, self.progress)?;
        Ok(LearnedTable { student: self.student(&pool, &answers, scan)?, answers })
    }

    fn student(
        &self,
        pool: &Pool,
        answers: &Answers<'_>,
        scan: Scan<'_>,
    ) -> anyhow::Result<Option<(Student, Gate)>> {
        let (promise, progress, facts) = (self.promise, self.progress, self.teacher.facts());
        let ((texts, copies), size) = (pool.texts(), (pool.rows, &facts.labels[..]));
        let budget = promise.max_disagreement;
        let rounds = Rounds { texts: &texts, copies: &copies, budget, answers, progress };
        let (least_share, random) =
            (sampled_share(promise, size, |_| pool.rows as f64), rounds.random_texts());
        if least_share + random as f64 / texts.len() as f64 > MOST_AT_RANDOM {
            return Ok(None);
        }
        let tell = |coverage| self.tell(pool, Some(coverage * (1.0 - least_share)));
        let (student, taught) = rounds.teach((self.encoder)(&texts)?, tell)?;

        let rows_of = |class| {
            let has = |reply: &&Reply| {
                reply.under(facts.head).is_some_and(|answer| facts.head.has(answer, class))
            };
            let among = |first: usize| taught.replies[..first].iter().flatten().filter(has).count();
            ((among(random) * pool.rows) as f64 / random as f64).max(among(texts.len()) as f64)
        };
        let share = sampled_share(promise, size, rows_of);
        if taught.coverage < LEAST_COVERAGE || share > MOST_AT_RANDOM {
            return Ok(None);
        }
        let asked = texts.iter().zip(&taught.replies).filter(|(_, reply)| reply.is_some());
        let asked: HashSet<&str> = asked.map(|(&text, _)| text).collect();

        // The student is fixed from here on, and this is the only look at the sample.
        let sample = draw(scan, pool.rows, share)?;
        let sample = Vec::from_iter(sample.iter().map(String::as_str));
        let replies = answers.ask(&sample, progress)?;
        let mut rows = student.judge(&sample)?;
        for (row, _) in rows.iter_mut().zip(&sample).filter(|(_, text)| asked.contains(**text)) {
            row.guesses[0].sureness = 0.0;
        }
        let sample = Vec::from_iter(rows.iter().zip(replies.iter().map(|it| it.under(facts.head))));
        let gate = Gate::certify((promise, facts), (pool.rows, share), &sample)?;
        Ok(gate.map(|gate| (student, gate)))
    }

    fn tell(&self, pool: &Pool, coverage: Option<f64>) {
        let calls = pool.different_texts() as f64 * (1.0 - coverage.unwrap_or(0.0));
        let bill = self.teacher.facts().metered.map(|metered| {
            let texts = pool.texts().0;
            metered.bill(&texts).times(calls / texts.len().max(1) as f64)
        });
        (self.forecast)(Forecast { with_student: coverage.is_some(), calls: calls as usize, bill });
    }
}

/// The seed is fixed, so that a resumed run draws the rows that it has paid for.
fn draw(scan: Scan<'_>, rows: usize, share: f64) -> anyhow::Result<Vec<String>> {
    let (mut random, mut sample, mut seen) = (fastrand::Rng::with_seed(0), Vec::new(), 0);
    scan(&mut |text| {
        seen += 1;
        sample.extend((random.f64() < share).then(|| text.to_owned()));
    })?;
    anyhow::ensure!(
        seen == rows,
        "the table changed from {rows} to {seen} texts while it was read"
    );
    Ok(sample)
}

impl LearnedTable<'_> {
    pub fn teacher(&self) -> &PatientTeacher {
        self.answers.teacher
    }

    /// The texts that this run has sent to the teacher so far.
    pub fn calls(&self) -> usize {
        self.answers.calls()
    }

    /// What is proven of each class. `None` if the teacher answers every row.
    pub fn classes(&self) -> Option<&[CertifiedClass]> {
        self.student.as_ref().map(|(_, gate)| &gate.classes[..])
    }

    pub fn classify(&self, texts: &[&str]) -> anyhow::Result<Vec<Decision>> {
        let mut guesses = vec![None; texts.len()];
        if let Some((student, gate)) = &self.student {
            let rows = student.judge(texts)?;
            for ((guess, text), row) in guesses.iter_mut().zip(texts).zip(rows) {
                if gate.admits(&row) && self.answers.known(text)?.is_none() {
                    *guess = Some(row.probabilities);
                }
            }
        }
        let open = texts.iter().zip(&guesses).filter(|(_, guess)| guess.is_none());
        let open = Vec::from_iter(open.map(|(&text, _)| text));
        let mut replies = self.answers.ask(&open, &())?.into_iter();
        let decide = |guess| {
            let (route, probabilities, truncated) = match guess {
                Some(probabilities) => (Route::Tier(STUDENT), probabilities, false),
                None => match replies.next() {
                    Some(Reply::Answer(mut answer)) => {
                        self.teacher().facts().head.activate(&mut answer.logits);
                        (Route::Teacher, answer.logits, answer.truncated)
                    }
                    _ => (Route::Unanswered, Vec::new(), false),
                },
            };
            Decision { route, probabilities, truncated }
        };
        Ok(guesses.into_iter().map(decide).collect())
    }
}
