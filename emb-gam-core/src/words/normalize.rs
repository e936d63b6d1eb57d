//! Rewrites any text so that the splitter needs to know only ASCII.

use std::ops::Range;

use unicode_normalization::char::{compose, decompose_compatible, is_combining_mark};

/// Appends `text` to `folded`, and for each byte written, the bytes of `text` that it came from.
///
/// Whatever is still not ASCII afterwards is part of a word, and a character that is a word by
/// itself has a space on both sides.
pub(super) fn fold(
    text: &str,
    cuts_syllables: bool,
    folded: &mut String,
    sources: &mut Vec<Range<usize>>,
) {
    let mut writer =
        Writer { cuts_syllables, folded, sources, source: 0..0, last_stands_alone: false };
    for (start, original) in text.char_indices() {
        writer.source = start..start + original.len_utf8();
        match original {
            _ if original.is_ascii() => writer.push(original.to_ascii_lowercase(), false),
            // Decomposed, this would be a space and an accent.
            '´' => writer.push('\'', false),
            _ => decompose_compatible(original, |part| {
                part.to_lowercase().for_each(|lower| writer.write(lower));
            }),
        }
    }
}

struct Writer<'a> {
    cuts_syllables: bool,
    folded: &'a mut String,
    sources: &'a mut Vec<Range<usize>>,
    source: Range<usize>,
    last_stands_alone: bool,
}

impl Writer<'_> {
    fn write(&mut self, character: char) {
        match character {
            // Accents, invisible joiners, variation selectors and skin tones.
            '\u{300}'..='\u{36f}'
            | '\u{ad}'
            | '\u{200c}'..='\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}'
            | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}'
            | '\u{1f3fb}'..='\u{1f3ff}' => self.widen_last(),
            '‘' | '’' | '‚' | '‛' | 'ʼ' | '′' => self.push('\'', false),
            '“' | '”' | '„' | '‟' | '«' | '»' | '‹' | '›' | '「' | '」' | '『' | '』'
            | '\u{200b}' => {
                self.push(' ', false);
            }
            '‐' | '−' => self.push('-', false),
            '‒' | '–' | '—' | '―' => "--".chars().for_each(|dash| self.push(dash, false)),
            '。' => self.push('.', false),
            '、' => self.push(',', false),
            'ς' => self.push('σ', false),
            _ if character.is_ascii() => self.push(character, false),
            _ if character.is_whitespace() || character.is_control() => self.push(' ', false),
            _ => self.write_other(character),
        }
    }

    fn write_other(&mut self, character: char) {
        // Hangul syllables and voiced kana come apart in decomposition; put them together again.
        let last = self.folded.chars().next_back();
        if let Some(whole) = last.and_then(|last| compose(last, character)) {
            self.folded.pop();
            self.source.start = self.sources[self.folded.len()].start;
            self.sources.truncate(self.folded.len());
            return self.append(whole);
        }
        if is_combining_mark(character) {
            return self.append(character);
        }
        let is_unspaced = self.cuts_syllables && is_unspaced_letter(character);
        if is_unspaced && last.is_some_and(|last| are_one_syllable(last, character)) {
            return self.append(character);
        }
        let stands_alone = is_unspaced || is_ideograph_or_kana(character);
        self.push(character, stands_alone || !character.is_alphanumeric());
    }

    fn push(&mut self, character: char, stands_alone: bool) {
        if stands_alone || self.last_stands_alone {
            self.append(' ');
        }
        self.last_stands_alone = stands_alone;
        self.append(character);
    }

    fn append(&mut self, character: char) {
        self.folded.push(character);
        self.sources.resize(self.folded.len(), self.source.clone());
    }

    /// A dropped accent still belongs to its letter's span.
    fn widen_last(&mut self) {
        if let Some(last) = self.sources.last_mut() {
            last.end = self.source.end;
        }
    }
}

/// Of Thai, Lao, Burmese or Khmer, which put no spaces between words.
fn is_unspaced_letter(character: char) -> bool {
    is_in_unspaced_script(character) && character.is_alphabetic()
}

fn is_in_unspaced_script(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
}

/// Some vowels are written before or after their consonant, and a sign may stack two consonants.
fn are_one_syllable(last: char, next: char) -> bool {
    matches!(last, 'เ'..='ไ' | 'ເ'..='ໄ' | '\u{1039}' | '\u{17d2}')
        || (matches!(next, 'ะ' | 'า' | 'ๅ' | 'ະ' | 'າ') && is_in_unspaced_script(last))
}

fn is_ideograph_or_kana(character: char) -> bool {
    matches!(character,
        '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{323af}')
}
