//! Turns a text into what the network reads: an id and a few marks for each word.

use emb_gam_core::words::Splitter;
use hashbrown::HashMap;

/// The student reads no further. A BERT stops sooner, and the cost of a text stays bounded.
pub(crate) const MAX_WORDS: usize = 512;
pub(crate) const UNKNOWN: u32 = 0;
/// How many bits of [`Token::marks`] are in use.
pub(crate) const MARKS: usize = 8;
/// An unknown word is read as its longest known start, as a word-piece tokenizer would begin.
const START_BYTES: std::ops::Range<usize> = 3..20;
const IS_ONLY_A_START: u8 = 1 << 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token {
    pub(crate) id: u32,
    /// What the splitter drops and a teacher may notice, a bit each.
    pub(crate) marks: u8,
}

impl Token {
    pub(crate) fn is_known(self) -> bool {
        self.id != UNKNOWN && self.marks & IS_ONLY_A_START == 0
    }

    pub(crate) fn marks(self) -> impl Iterator<Item = usize> {
        (0..MARKS).filter(move |mark| self.marks >> mark & 1 == 1)
    }
}

#[derive(Clone)]
pub(crate) struct Vocabulary {
    /// The first has the id 1.
    words: Vec<String>,
    ids: HashMap<Box<str>, u32>,
}

impl Vocabulary {
    pub(crate) fn new(words: Vec<String>) -> Self {
        Self { ids: words.iter().map(|word| word.as_str().into()).zip(1..).collect(), words }
    }

    pub(crate) fn words(&self) -> &[String] {
        &self.words
    }

    /// One more than the largest id.
    pub(crate) fn ids(&self) -> usize {
        self.words.len() + 1
    }

    /// Appends the text's tokens, and leaves its words in `splitter`.
    pub(crate) fn read(&self, text: &str, splitter: &mut Splitter, tokens: &mut Vec<Token>) {
        splitter.split(text);
        // One character can hold several words, whose spans then overlap.
        let gap = |start: usize, end: usize| text.get(start..end).unwrap_or_default();
        let mut before = if splitter.is_empty() { "" } else { gap(0, splitter.span(0).start) };
        for at in 0..splitter.len().min(MAX_WORDS) {
            let span = splitter.span(at);
            let next =
                if at + 1 < splitter.len() { splitter.span(at + 1).start } else { text.len() };
            let after = gap(span.end, next);
            let mut token = self.find(splitter.text(at));
            token.marks |= marks(before, &text[span], after);
            tokens.push(token);
            before = after;
        }
    }

    pub(crate) fn find(&self, word: &str) -> Token {
        if let Some(&id) = self.ids.get(word) {
            return Token { id, marks: 0 };
        }
        let mut starts = START_BYTES.rev().filter_map(|end| self.ids.get(word.get(..end)?));
        Token { id: starts.next().copied().unwrap_or(UNKNOWN), marks: IS_ONLY_A_START }
    }
}

fn marks(before: &str, word: &str, after: &str) -> u8 {
    let is_quote = |mark| matches!(mark, '"' | '\'' | '`' | '“' | '”' | '‘' | '’' | '«' | '»');
    let mut capitals = word.chars().map(char::is_uppercase);
    let marks = [
        before.ends_with(is_quote),
        after.starts_with(is_quote),
        before.contains('-'),
        after.contains('-'),
        after.contains(['.', '!', '?', '*']),
        capitals.next() == Some(true),
        capitals.next() == Some(true),
    ];
    marks.iter().rev().fold(0, |bits, &mark| bits << 1 | u8::from(mark))
}
