//! Makes new texts from the user's own, for the teacher to label (after Tang et al., 2019).

use emb_gam_student::Student;
use rayon::prelude::*;

/// For each text that is kept. The teacher's time goes to those that the student is least sure of.
const CANDIDATES: usize = 3;
/// Longer texts are changed within a window of this many words.
const WINDOW: usize = 64;

pub(super) fn make(texts: &[&str], count: usize, student: &Student) -> Vec<String> {
    let made = (0..count as u64).into_par_iter().map_init(
        || student.scorer(),
        |scorer, seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let candidates = (0..CANDIDATES).map(|_| change(texts, &mut random));
            let judged = candidates.map(|text| {
                let (score, _) = scorer.judge(&text);
                (student.head().read(score.class, score.probabilities).1, text)
            });
            judged.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are candidates").1
        },
    );
    made.filter(|text| !text.is_empty()).collect()
}

fn change(texts: &[&str], random: &mut fastrand::Rng) -> String {
    let [mut words, other] = [(); 2].map(|()| {
        let words: Vec<&str> = texts[random.usize(..texts.len())].split_whitespace().collect();
        let start = random.usize(..=words.len().saturating_sub(WINDOW));
        words[start..].iter().copied().take(WINDOW).collect::<Vec<_>>()
    });
    let cut = |words: &[&str], random: &mut fastrand::Rng| random.usize(..=words.len());
    match random.u8(..4) {
        // Mask some words.
        0 => words.retain(|_| random.f32() > 0.25),
        // Swap some for another text's.
        1 => {
            for word in &mut words {
                *word = random.choice(&other).filter(|_| random.f32() < 0.25).unwrap_or(word);
            }
        }
        // Cut out a span.
        2 => {
            let length = cut(&words, random).max(words.len().min(3));
            let start = random.usize(..=words.len() - length);
            words = words[start..start + length].to_vec();
        }
        // Join one's start to another's end.
        _ => {
            words.truncate(cut(&words, random));
            words.extend(&other[cut(&other, random)..]);
        }
    }
    words.join(" ")
}
