//! Deals the traffic into three parts: to train on, to choose by, and to certify on.
//!
//! Each group of like texts goes where its representative falls, so no template is on two sides,
//! and a message that is sent all day is as likely to be learned as any other.

use anyhow::ensure;
use emb_gam_core::words::spell;
use hashbrown::HashSet;

use super::lesson::Lesson;
use crate::groups::{Unit, representatives};
use crate::promise::{MissBound, Promise};
use crate::teacher::Facts;

/// More would barely change a choice.
const MOST_FOR_TUNING: usize = 5_000;
const FEWEST_FOR_TRAINING: usize = 20;
/// With only the texts that a bound needs, it allows no loss at all.
const COMFORT: usize = 4;

pub(super) struct Parts<'a> {
    /// How many of the first rows are a uniform sample to certify on.
    pub(super) certifying: usize,
    /// For each of those, whether it stands for a group that is in no other part.
    pub(super) is_different: Vec<bool>,
    pub(super) tuning: Vec<Lesson<'a>>,
    pub(super) training: Vec<Lesson<'a>>,
}

/// Fails if so few texts of traffic could certify nothing.
pub fn check_count(texts: usize, promise: &Promise) -> anyhow::Result<()> {
    let needed = (2 * promise.overall().texts_needed()).max(4 * FEWEST_FOR_TRAINING);
    ensure!(
        texts >= needed,
        "certifying {promise} needs at least {needed} texts, half of them to learn from, and there \
         are {texts}; add texts, which need no labels, or allow more disagreement"
    );
    Ok(())
}

pub(super) fn check_training(texts: usize) -> anyhow::Result<()> {
    ensure!(
        texts >= FEWEST_FOR_TRAINING,
        "without their repeats and replies that were no label, only {texts} texts are left to \
         learn from, and at least {FEWEST_FOR_TRAINING} are needed; add texts that differ"
    );
    Ok(())
}

/// How many of so many different texts to certify on. A small sample needs a wide margin, and a
/// large one starves the training. The margin falls as 1 / √(texts × budget), and coverage rises
/// as the logarithm of the rest: this is the peak.
pub fn balanced_sample(texts: usize, promise: &Promise) -> usize {
    (1.8 * texts as f64 / promise.max_disagreement.sqrt()).powf(2.0 / 3.0) as usize
}

impl<'a> Parts<'a> {
    /// The lessons are in random order, but for the first `sampled`, if those alone are a uniform
    /// sample of the traffic. If `were_learned`, an earlier cascade has seen the others.
    pub(super) fn deal(
        lessons: &[Lesson<'a>],
        sampled: Option<usize>,
        were_learned: bool,
        (promise, teacher): (&Promise, &Facts),
        unit: Unit,
    ) -> Self {
        let (texts, answers): (Vec<_>, Vec<_>) =
            lessons.iter().map(|it| (it.text, it.answer())).unzip();
        let groups = unit.of_each(&texts, &answers);
        let mut stands = representatives(&groups);
        let end = sampled.unwrap_or_else(|| certifying(&answers, &stands, promise, teacher));
        if were_learned {
            let learned: HashSet<usize> = groups[end..].iter().copied().collect();
            (0..end).for_each(|at| stands[at] &= !learned.contains(&groups[at]));
        }
        let different = stands[end..].iter().filter(|&&stands| stands).count();
        let for_tuning = (end..lessons.len()).filter(|&at| stands[at]);
        let for_tuning: Vec<usize> =
            for_tuning.take((different / 8).min(MOST_FOR_TUNING)).collect();

        let held_out = (0..end).filter(|&at| stands[at]).chain(for_tuning.iter().copied());
        let held_out: HashSet<usize> = held_out.map(|at| groups[at]).collect();
        let mut spellings = HashSet::new();
        let training = (end..lessons.len()).filter(|at| !held_out.contains(&groups[*at]));
        let training = training.map(|at| lessons[at]).filter(|lesson| lesson.taught.is_some());
        let training: Vec<_> = training.filter(|it| spellings.insert(spell(it.text))).collect();
        Self {
            certifying: end,
            is_different: stands[..end].to_vec(),
            tuning: for_tuning.into_iter().map(|at| lessons[at]).collect(),
            training,
        }
    }
}

/// How many of the first rows to certify on. Only the second half's labels are read.
fn certifying(
    answers: &[Option<usize>],
    stands: &[bool],
    promise: &Promise,
    teacher: &Facts,
) -> usize {
    let (rows, different) = (answers.len(), stands.iter().filter(|&&stands| stands).count());
    let mut wanted = balanced_sample(different, promise).max(promise.overall().texts_needed());
    for (class, bound) in promise.miss_bounds(&teacher.labels).into_iter().enumerate() {
        let MissBound::Stated(share) = bound else { continue };
        let has_it =
            |&at: &usize| stands[at] && answers[at].is_some_and(|it| teacher.head.has(it, class));
        let seen = (rows / 2..rows).filter(has_it).count();
        wanted = wanted
            .max(COMFORT * promise.part(share).texts_needed() * different / (2 * seen).max(1));
    }
    (wanted * rows / different.max(1)).min(rows / 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::promise;

    #[test]
    fn no_text_that_counts_as_different_is_learned_and_frequent_ones_are() {
        let random = &mut fastrand::Rng::with_seed(1);
        let mut word = || (0..8).map(|_| random.lowercase()).collect::<String>();
        let (rare, canned): (Vec<_>, Vec<_>) =
            ((0..2000).map(|_| word()).collect(), (0..20).map(|_| word()).collect());
        let copies = (0..3000).map(|at| format!("{} #{at}", canned[at % 20].to_uppercase()));
        let mut texts: Vec<String> = rare.into_iter().chain(copies).collect();
        random.shuffle(&mut texts);
        let lessons =
            Vec::from_iter(texts.iter().map(|text| Lesson { text, taught: Some((1, &[])) }));
        let parts = Parts::deal(
            &lessons,
            None,
            false,
            (&promise(0.02, &[]), &Facts::default()),
            Unit::Group,
        );

        fn stems<'a>(lessons: impl IntoIterator<Item = &'a Lesson<'a>>) -> HashSet<&'a str> {
            lessons.into_iter().map(|lesson| &lesson.text[..8]).collect()
        }
        let different = lessons.iter().zip(&parts.is_different);
        let different = stems(different.filter_map(|(lesson, is)| is.then_some(lesson)));
        let (tuning, training) = (stems(&parts.tuning), stems(&parts.training));
        assert_eq!(different.len() + tuning.len() + training.len(), 2020);
        assert!(different.is_disjoint(&training) && tuning.is_disjoint(&training));
        assert!(training.iter().filter(|stem| stem.starts_with(char::is_uppercase)).count() >= 5);
        assert!(different.len().abs_diff(870) < 60, "{}", different.len());
    }
}
