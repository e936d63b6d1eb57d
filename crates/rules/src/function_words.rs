//! Words that say nothing on their own. They stand in most texts and their importance follows the
//! model's answer, so a rule such as "`.` is `++`" can be faithful and still explain nothing.

use std::sync::LazyLock;

use hashbrown::HashSet;

/// English articles, pronouns, prepositions, conjunctions and auxiliaries. Negations, question
/// words and words of degree or contrast are not here, since they can decide a text's class.
///
/// Saved rules depend on this list, so a change to it needs a new version of the rule file.
const FUNCTION_WORDS: &str = "\
    'd 'll 'm 're 's 've a about also am an and any are as at be been being by ca can could d did \
    do does each for from had has have he her here hers herself him himself his i in into is it \
    its itself ll m may me might my myself of on one onto or our ours re s shall she so some such \
    t than that the their theirs them themselves then there these they this those to upon us ve \
    was we were will with wo would you your yours yourself";

/// Whether any word of a skipgram is more than punctuation or a function word.
pub(crate) fn has_content(skipgram: &str) -> bool {
    skipgram.split(' ').any(|word| !is_punctuation(word) && !is_function_word(word))
}

/// Emoji and currency signs are not punctuation.
fn is_punctuation(word: &str) -> bool {
    word.chars().all(|c| {
        matches!(c, '¡' | '¿' | '«' | '»' | '\u{2010}'..='\u{205e}' | '\u{3001}'..='\u{3003}' | '，')
            || (c.is_ascii_punctuation() && !matches!(c, '$' | '%'))
    })
}

fn is_function_word(word: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| FUNCTION_WORDS.split(' ').collect());
    KNOWN.contains(word.to_ascii_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negations_and_emoji_have_content_and_punctuation_has_none() {
        for skipgram in ["dull", "is not", "n't", "the plot .", "😀", "who"] {
            assert!(has_content(skipgram), "{skipgram}");
        }
        for skipgram in [".", "The", "it 's a", ", and", "--", "…"] {
            assert!(!has_content(skipgram), "{skipgram}");
        }
    }
}
