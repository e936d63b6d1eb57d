//! Picks the pretrained encoder that suits the texts.

use bert_fallback::{ModelOptions, Pooling, TextEncoder};
use emb_gam_cascade::teacher::Facts;
use emb_gam_core::model::Embedder;
use emb_gam_core::words::split;

/// Both are small, and made for embedding.
pub const ENGLISH_ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";
const MULTILINGUAL_ENCODER: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
/// Four times the work, for a tenth to a third fewer calls to the teacher.
const LARGE_ENGLISH_ENCODER: &str = "sentence-transformers/all-mpnet-base-v2";
/// On average. Longer texts would take it too long to read, and phrases tell more of them.
const MOST_WORDS_FOR_LARGE: usize = 40;
/// The English encoder knows over nine tenths of the words of English texts, and about half of
/// those of its nearest neighbours.
const KNOWN_IN_ENGLISH: f64 = 0.75;
const TEXTS_READ: usize = 1_000;

/// For a teacher whose own weights are not at hand. The texts are in a random order.
pub fn general_encoder(texts: &[&str]) -> anyhow::Result<&'static str> {
    let english = TextEncoder::load(ENGLISH_ENCODER, Pooling::Mean, &ModelOptions::default())?;
    Ok(if is_english(texts, english.vocabulary()) { ENGLISH_ENCODER } else { MULTILINGUAL_ENCODER })
}

/// For a student that is served. On a table, the large one saved no calls.
pub fn student_encoder(texts: &[&str], teacher: &Facts) -> anyhow::Result<&'static str> {
    Ok(match general_encoder(texts)? {
        ENGLISH_ENCODER if teacher.is_llm_or_person() && are_short(texts) => LARGE_ENGLISH_ENCODER,
        small => small,
    })
}

fn are_short(texts: &[&str]) -> bool {
    let read = &texts[..texts.len().min(TEXTS_READ)];
    read.iter().map(|text| split(text).len()).sum::<usize>() <= MOST_WORDS_FOR_LARGE * read.len()
}

fn is_english(texts: &[&str], mut vocabulary: Vec<String>) -> bool {
    vocabulary.sort_unstable();
    let words = texts.iter().take(TEXTS_READ).flat_map(|text| split(text));
    let words =
        words.filter(|word| word.text.chars().all(|it| it.is_alphabetic() || !it.is_ascii()));
    // It has many single characters of other scripts, and knows little about them.
    let (known, unknown): (Vec<_>, Vec<_>) =
        words.partition(|it| it.text.is_ascii() && vocabulary.binary_search(&it.text).is_ok());
    known.len() as f64 >= KNOWN_IN_ENGLISH * (known.len() + unknown.len()) as f64
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_and_marks_do_not_count_and_other_scripts_count_against() {
        let judge =
            |text| super::is_english(&[text], ["my", "card", "die", "好"].map(String::from).into());
        let texts = ["My card, my card: 1234 x9!", "die Karte", "好好", "😀 😀 card"];
        assert_eq!(texts.map(judge), [true, false, false, false]);
    }
}
