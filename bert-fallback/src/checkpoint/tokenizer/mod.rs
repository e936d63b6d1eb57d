//! The checkpoint's tokenizer, which gives the ids that transformers gives.

mod class;
mod load;
mod recipe;
mod steps;
mod vocabulary;

use std::ops::Range;
use std::path::Path;

use serde_json::json;
use tokenizers::{Encoding, Tokenizer, TruncationDirection, TruncationParams};

pub(super) use self::load::{FILES, download, is_in};
use crate::error::{Error, InFile};

/// More than nearly any text needs per token; one that needs more is read further.
const BYTES_PER_TOKEN: usize = 12;
/// The tokens next to a cut may not be those of the whole text, so this many more are read.
const SPARE_TOKENS: usize = 16;

#[derive(Clone)]
pub(crate) struct TextTokenizer {
    inner: Tokenizer,
    max_tokens: usize,
    /// Tokens left for the text beside the special ones.
    room: usize,
    /// The side of a long text that is dropped.
    cut: TruncationDirection,
    /// The model's, which may lack some added tokens.
    vocabulary_size: usize,
    /// For the fingerprint: what decides the ids beyond a plain reading of [`FILES`]. Usually empty.
    pub(crate) departures: String,
}

pub(crate) struct Tokenized {
    encoding: Encoding,
    /// The bytes of the text before those that were read.
    skipped: usize,
    pub(crate) truncated: bool,
}

impl Tokenized {
    pub(crate) fn ids(&self) -> &[u32] {
        self.encoding.get_ids()
    }

    /// Each token's bytes in the text.
    pub(crate) fn spans(&self) -> Vec<Range<usize>> {
        let span = |&(start, end): &(usize, usize)| match end {
            0 => 0..0,
            _ => self.skipped + start..self.skipped + end,
        };
        self.encoding.get_offsets().iter().map(span).collect()
    }
}

impl TextTokenizer {
    /// Cuts texts at `most` tokens, if that is sooner.
    pub(crate) fn limited(self, most: usize) -> Result<Self, String> {
        let max_tokens = self.max_tokens.min(most);
        let around = self.inner.encode_fast("", true).map_err(|error| error.to_string())?;
        let special = around.len();
        if special == 0 || special >= max_tokens {
            return Err(format!(
                "its tokenizer adds {special} special tokens to a text of at most {max_tokens}, and \
                 the classifier reads the first one; check post_processor and model_max_length"
            ));
        }
        let sample = self.inner.encode_fast("a", true).map_err(|error| error.to_string())?;
        if sample.get_type_ids().iter().any(|&kind| kind != 0) {
            return Err("its post_processor gives a single text a type_id other than 0".to_owned());
        }
        Ok(Self { max_tokens, room: max_tokens - special, ..self })
    }

    pub(crate) fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// Tokenizes only as much of a long text as the model can read.
    pub(crate) fn encode(&self, text: &str) -> Result<Tokenized, Error> {
        let failed = |error| Error::Inference(format!("its tokenizer says: {error}"));
        let mut least = (self.max_tokens + SPARE_TOKENS) * BYTES_PER_TOKEN;
        let (skipped, mut encoding) = loop {
            let part = self.kept_part(text, least);
            let encoding = self.inner.encode(&text[part.clone()], false).map_err(failed)?;
            if part.len() == text.len() || encoding.len() > self.max_tokens + SPARE_TOKENS {
                break (part.start, encoding);
            }
            least = part.len() * 2;
        };
        let truncated = encoding.len() > self.room;
        encoding.truncate(self.room, 0, self.cut);
        encoding.take_overflowing();
        let encoding = self.inner.post_process(encoding, None, true).map_err(failed)?;
        // Caught here, it fails this text and not its whole batch.
        if let Some(id) = encoding.get_ids().iter().find(|&&id| id as usize >= self.vocabulary_size)
        {
            return Err(failed(format!("{id}, an id beyond the model's vocab_size").into()));
        }
        Ok(Tokenized { encoding, skipped, truncated })
    }

    /// At least `least` bytes from the side that is kept, up to a space, which no word crosses.
    fn kept_part(&self, text: &str, least: usize) -> Range<usize> {
        let (bytes, is_space) = (text.as_bytes(), |byte: &u8| *byte == b' ');
        match self.cut {
            TruncationDirection::Right => {
                0..bytes.iter().skip(least).position(is_space).map_or(bytes.len(), |at| least + at)
            }
            TruncationDirection::Left => {
                let dropped = &bytes[..bytes.len().saturating_sub(least)];
                dropped.iter().rposition(is_space).unwrap_or(0)..bytes.len()
            }
        }
    }

    /// The tokens that start a word and are all letters and digits.
    pub(crate) fn words(&self) -> Vec<String> {
        let mut tokens: Vec<(String, u32)> = self.inner.get_vocab(true).into_iter().collect();
        tokens.sort_unstable_by_key(|&(_, id)| id);
        let marks_starts =
            !matches!(self.inner.get_model(), tokenizers::ModelWrapper::WordPiece(_));
        let word = |(token, id): (String, u32)| match token.chars().next()? {
            '▁' => Some(token['▁'.len_utf8()..].to_owned()),
            'Ġ' if marks_starts => Some(self.inner.decode(&[id], true).ok()?.trim().to_owned()),
            _ => (!marks_starts).then_some(token),
        };
        let is_word = |word: &String| !word.is_empty() && word.chars().all(char::is_alphanumeric);
        tokens.into_iter().filter_map(word).filter(is_word).collect()
    }

    /// With its limit, and settings that have transformers take it as it is.
    pub(crate) fn save(mut self, folder: &Path) -> Result<(), Error> {
        let (max_length, direction) = (self.max_tokens, self.cut);
        let limit = TruncationParams { max_length, direction, ..Default::default() };
        self.inner.with_truncation(Some(limit)).in_file(folder)?;
        self.inner.save(folder.join(load::WHOLE), false).in_file(folder)?;
        let settings = json!({
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": max_length,
            "split_special_tokens": self.inner.get_encode_special_tokens(),
        });
        std::fs::write(folder.join(recipe::SETTINGS), settings.to_string()).in_file(folder)
    }
}
