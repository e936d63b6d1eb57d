//! Deals the traffic into three parts: to train on, to choose by, and to certify on.

use anyhow::ensure;
use emb_gam_core::words::spell;
use hashbrown::HashSet;

use super::Lesson;
use crate::Promise;
use crate::teacher::Facts;

/// More would barely change a choice.
const MOST_FOR_TUNING: usize = 5_000;
const FEWEST_FOR_TRAINING: usize = 20;
/// With only the texts that a bound needs, it allows no loss at all.
pub const COMFORT: usize = 4;

/// Fails if so few texts of traffic could certify nothing.
pub fn check_count(texts: usize, promise: &Promise) -> anyhow::Result<()> {
    let needed = (2 * promise.overall().texts_needed()).max(4 * FEWEST_FOR_TRAINING);
    ensure!(
        texts >= needed,
        "certifying {promise} needs at least {needed} texts, half of them to learn from, and there \
         are {texts}; add texts, which need no labels, or raise --max-disagreement"
    );
    Ok(())
}

/// How many of the first shuffled lessons to certify on. Only the others' labels are read.
pub(super) fn certifying(
    lessons: &[Lesson<'_>],
    promise: &Promise,
    teacher: &Facts,
) -> anyhow::Result<usize> {
    let (most, others) = (lessons.len() / 2, &lessons[lessons.len() / 2..]);
    // A small sample needs a wide margin, and a large one starves the training. The margin falls
    // as 1 / √(texts × budget), and coverage rises as the logarithm of the rest: this is the peak.
    let balanced = (1.8 * lessons.len() as f64 / promise.max_disagreement.sqrt()).powf(2.0 / 3.0);
    let mut wanted = (balanced as usize).max(promise.overall().texts_needed());
    for (class, guarantee) in promise.by_class(&teacher.labels)? {
        let seen = others.iter().filter_map(Lesson::answer);
        let seen = seen.filter(|&answer| teacher.head.has(answer, class)).count();
        wanted = wanted.max(COMFORT * guarantee.texts_needed() * others.len() / seen.max(1));
    }
    Ok(wanted.min(most))
}

/// The lessons to tune on, and those to train on. No text is in two parts, in any spelling.
pub(super) fn tuning_and_training<'a>(
    lessons: &[Lesson<'a>],
    certifying: &[Lesson<'a>],
) -> anyhow::Result<(Vec<Lesson<'a>>, Vec<Lesson<'a>>)> {
    let mut seen: HashSet<String> = certifying.iter().map(|lesson| spell(lesson.text)).collect();
    let mut tuning: Vec<_> =
        lessons.iter().copied().filter(|l| seen.insert(spell(l.text))).collect();
    let mut training = tuning.split_off((tuning.len() / 8).min(MOST_FOR_TUNING));
    training.retain(|lesson| lesson.taught.is_some());
    ensure!(
        training.len() >= FEWEST_FOR_TRAINING,
        "without their repeats and replies that were no label, only {} texts are left to learn from, and at least \
         {FEWEST_FOR_TRAINING} are needed; add texts that differ",
        training.len()
    );
    Ok((tuning, training))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_is_in_two_parts() {
        let texts: Vec<_> =
            (0..900).map(|at| format!("{} {}", ["Text", "text"][at % 2], at % 301)).collect();
        let lessons: Vec<_> =
            texts.iter().map(|text| Lesson { text, taught: Some((1, &[0.0, 1.0])) }).collect();
        let (tuning, training) = tuning_and_training(&lessons[100..], &lessons[..100]).unwrap();
        let all = lessons[..100].iter().chain(&tuning).chain(&training);
        assert_eq!(all.map(|lesson| spell(lesson.text)).collect::<HashSet<_>>().len(), 301);
        assert_eq!((tuning.len(), training.len()), (25, 176));
    }
}
