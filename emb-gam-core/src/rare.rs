//! Tells the words that many people write from those that could identify one of them.
//!
//! A card number, an address or a key is in a text or two, so nothing that is learned or reported
//! keeps a string until three different texts hold it.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use crate::words::{Splitter, is_punctuation, split};

/// A string that fewer different texts hold is rare.
pub const FEWEST_HOLDERS: u32 = 3;

/// For each text, whether it is the first with its letters and digits. A message that is sent
/// again, with other case, spacing or punctuation, does not make its secrets common.
pub fn firsts<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> impl Iterator<Item = bool> {
    let (mut seen, mut splitter) = (HashSet::new(), Splitter::default());
    texts.into_iter().map(move |text| {
        splitter.split(text.as_ref());
        let mut hasher = DefaultHasher::new();
        let bytes = splitter.texts().flat_map(str::bytes);
        bytes.filter(|byte| !byte.is_ascii_punctuation()).for_each(|byte| hasher.write_u8(byte));
        seen.insert(hasher.finish())
    })
}

/// The words of some texts that are not rare, each with how many different texts hold it.
pub struct CommonWords(HashMap<String, u32>);

impl CommonWords {
    pub fn of<T: AsRef<str>>(texts: &[T]) -> Self {
        let (mut holders, mut splitter) = (HashMap::<String, u32>::new(), Splitter::default());
        for (text, _) in texts.iter().zip(firsts(texts)).filter(|(_, is_first)| *is_first) {
            splitter.split(text.as_ref());
            let words: HashSet<&str> = splitter.texts().collect();
            words.into_iter().for_each(|word| *holders.entry_ref(word).or_default() += 1);
        }
        holders.retain(|_, count| *count >= FEWEST_HOLDERS);
        Self(holders)
    }

    pub fn commonest_first(self) -> impl Iterator<Item = String> {
        let mut words = Vec::from_iter(self.0);
        words.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        words.into_iter().map(|(word, _)| word)
    }

    fn is_rare(&self, word: &str) -> bool {
        !is_punctuation(word) && !self.0.contains_key(word)
    }

    /// `text` with spaces in place of its rare words.
    pub fn without_rare(&self, text: &str) -> String {
        let rare = split(text).into_iter().filter(|word| self.is_rare(&word.text));
        overwritten(text, rare.map(|word| word.span), " ")
    }

    /// `text` with an asterisk for each byte of its rare words, so that spans still fit.
    ///
    /// A rare word that `is_ordinary` accepts stays, unless it is written like a name or a number.
    /// An e-mail address goes whole, since its parts may each be common.
    pub fn mask(&self, text: &str, is_ordinary: impl Fn(&str) -> bool) -> String {
        let words = split(text).into_iter().enumerate().filter(|(at, word)| {
            let written = &text[word.span.clone()];
            let stands_out = written.contains(char::is_numeric)
                || (*at > 0 && written.starts_with(char::is_uppercase));
            self.is_rare(&word.text) && (stands_out || !is_ordinary(&word.text))
        });
        let is_in_address = |c: char| c.is_ascii_alphanumeric() || "@.-_+".contains(c);
        let runs = text.split(|c| !is_in_address(c));
        let addresses = runs.filter(|run| run.len() > 1 && run.contains('@')).map(|address| {
            let start = address.as_ptr().addr() - text.as_ptr().addr();
            start..start + address.len()
        });
        overwritten(text, words.map(|(_, word)| word.span).chain(addresses), "*")
    }
}

fn overwritten(text: &str, spans: impl Iterator<Item = Range<usize>>, filler: &str) -> String {
    let mut text = text.to_owned();
    spans.for_each(|span| text.replace_range(span.clone(), &filler.repeat(span.len())));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_and_repeats_within_a_text_count_once() {
        let texts = [
            "key zq71 zq71 zq71",
            "My key is ab12cd",
            "my  KEY is ab12cd!",
            "mykey is ab12cd",
            "my key is ab12cd.",
            "a key, zq71",
        ];
        assert_eq!(Vec::from_iter(CommonWords::of(&texts).commonest_first()), ["key"]);
    }

    #[test]
    fn masking_keeps_only_common_and_ordinary_words() {
        let common = CommonWords::of(&["to bob com", "com to bob", "bob to com"]);
        let text = "Send it to Smith (bob@bob.com), qzx 1987 ½ 张.";
        let masked = common.mask(text, |word| !["qzx", "张"].contains(&word));
        assert_eq!(masked, "Send it to ***** (***********), *** **** ** ***.");
    }
}
