//! Makes new texts from the user's own, for the teacher to label (after Tang et al., 2019).

use std::ops::RangeInclusive;

use emb_gam_core::words::split;
use emb_gam_student::Student;
use rayon::prelude::*;

use super::cost::Price;

/// For each text that is kept. The teacher's time goes to those that the student is least sure of.
const CANDIDATES: usize = 3;
/// A phrase costs the teacher little, and shows which words matter. A few changed texts keep a small
/// file's student from learning phrases alone.
const PHRASE_SHARE: f32 = 0.8;
const PHRASE_WORDS: RangeInclusive<usize> = 3..=11;
/// Longer texts are changed within a window of this many words.
const WINDOW: usize = 64;
const TEXTS_PRICED: usize = 1_000;

type Way = fn(&[&str], &mut fastrand::Rng) -> String;

pub(super) fn make(texts: &[&str], count: usize, student: &Student) -> Vec<String> {
    let made = (0..count as u64).into_par_iter().map_init(
        || student.scorer(),
        |scorer, seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let way = way(&mut random);
            let candidates = (0..CANDIDATES).map(|_| way(texts, &mut random));
            let judged = candidates.map(|text| {
                let (score, _) = scorer.judge(&text);
                (student.head().read(score.class, score.probabilities).1, text)
            });
            judged.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are candidates").1
        },
    );
    made.filter(|text| !text.is_empty()).collect()
}

/// How many made texts cost the teacher as much as one of the user's.
pub(super) fn for_the_price_of_one(texts: &[&str], price: Price) -> f64 {
    let random = &mut fastrand::Rng::with_seed(0);
    let made = (0..TEXTS_PRICED).map(|_| price.of_text(&way(random)(texts, random)));
    price.of_usual(texts) * TEXTS_PRICED as f64 / made.sum::<f64>()
}

fn way(random: &mut fastrand::Rng) -> Way {
    if random.f32() < PHRASE_SHARE { phrase } else { change }
}

fn phrase(texts: &[&str], random: &mut fastrand::Rng) -> String {
    let text = texts[random.usize(..texts.len())];
    let words = split(text);
    // The whole text would teach nothing new.
    let length = random.usize(PHRASE_WORDS).min(words.len().saturating_sub(1));
    let words = &words[random.usize(..=words.len() - length)..][..length];
    let ends = words.first().zip(words.last());
    ends.map_or("", |(first, last)| &text[first.span.start..last.span.end]).to_owned()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_is_a_few_words_of_a_text_with_or_without_spaces() {
        let random = &mut fastrand::Rng::with_seed(1);
        let spaced = "It's a Café that I wouldn't visit again, though the cake there was fine.";
        for text in [spaced, "这家咖啡馆的蛋糕还不错，但是我不会再去了"] {
            for _ in 0..200 {
                let phrase = phrase(&[text], random);
                assert!(text.contains(&phrase) && phrase.len() < text.len(), "{phrase}");
                assert!(PHRASE_WORDS.contains(&split(&phrase).len()), "{phrase}");
            }
        }
        assert_eq!(["", "so", "so so"].map(|text| phrase(&[text], random)), ["", "", "so"]);
    }
}
