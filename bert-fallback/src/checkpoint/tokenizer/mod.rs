//! The checkpoint's tokenizer, which gives the ids that transformers gives.

mod class;
mod load;
mod recipe;
mod steps;
mod vocabulary;

use std::ops::Range;
use std::path::Path;

use serde_json::json;
use tokenizers::{Encoding, PostProcessor, Tokenizer, TruncationDirection, TruncationParams};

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
    /// The side of a long text that is dropped.
    cut: TruncationDirection,
    /// The model's, which may lack some added tokens.
    vocabulary_size: usize,
    /// For the fingerprint: what decides the ids beyond a plain reading of [`FILES`]. Usually empty.
    pub(crate) departures: String,
    /// Those of a zero-shot classifier, which are never cut.
    hypotheses: Vec<Encoding>,
    /// Whether the model is told which tokens are the second text's.
    gives_types: bool,
}

/// All that the model reads to answer one text.
pub(crate) type Passes = Vec<Tokenized>;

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

    /// 1 for the tokens of a hypothesis, and else 0.
    pub(crate) fn types(&self) -> impl Iterator<Item = i64> {
        self.encoding.get_type_ids().iter().map(|&kind| i64::from(kind))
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
        if self.hypotheses.iter().any(|it| self.tokens_beside(Some(it)) >= max_tokens) {
            return Err(format!(
                "it reads {max_tokens} tokens, and a hypothesis leaves no room for a text; shorten \
                 the hypothesis or the labels"
            ));
        }
        Ok(Self { max_tokens, ..self })
    }

    pub(crate) fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// A pass for each hypothesis, or one of the text alone if there are none.
    pub(crate) fn encode(&self, text: &str) -> Result<Passes, Error> {
        let (skipped, whole) = self.readable_part(text)?;
        let pass = |mut encoding: Encoding, hypothesis: Option<&Encoding>| {
            let room = self.max_tokens - self.tokens_beside(hypothesis);
            let truncated = encoding.len() > room;
            encoding.truncate(room, 0, self.cut);
            encoding.take_overflowing();
            let mut encoding =
                self.inner.post_process(encoding, hypothesis.cloned(), true).map_err(failed)?;
            if !self.gives_types {
                encoding.set_type_ids(vec![0; encoding.len()]);
            }
            // Caught here, it fails this text and not its whole batch.
            match encoding.get_ids().iter().find(|&&id| id as usize >= self.vocabulary_size) {
                Some(id) => {
                    Err(failed(format!("{id}, an id beyond the model's vocab_size").into()))
                }
                None => Ok(Tokenized { encoding, skipped, truncated }),
            }
        };
        match &self.hypotheses[..] {
            [] => Ok(vec![pass(whole, None)?]),
            all => all.iter().map(|hypothesis| pass(whole.clone(), Some(hypothesis))).collect(),
        }
    }

    /// The tokens of all of a text's passes, if the text alone would take this many.
    pub(crate) fn tokens_of_passes(&self, alone: usize) -> usize {
        let pass = |more: usize| (alone + more).min(self.max_tokens);
        self.hypotheses.iter().map(|it| pass(it.len())).sum::<usize>().max(pass(0))
    }

    fn tokens_beside(&self, hypothesis: Option<&Encoding>) -> usize {
        let around = self.inner.get_post_processor();
        around.map_or(0, |it| it.added_tokens(hypothesis.is_some()))
            + hypothesis.map_or(0, Encoding::len)
    }

    /// Tokenizes only as much of a long text as the model can read, and says where that starts.
    fn readable_part(&self, text: &str) -> Result<(usize, Encoding), Error> {
        let mut least = (self.max_tokens + SPARE_TOKENS) * BYTES_PER_TOKEN;
        loop {
            let part = self.kept_part(text, least);
            let encoding = self.inner.encode(&text[part.clone()], false).map_err(failed)?;
            if part.len() == text.len() || encoding.len() > self.max_tokens + SPARE_TOKENS {
                return Ok((part.start, encoding));
            }
            least = part.len() * 2;
        }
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
        let mut inputs = vec!["input_ids", "attention_mask"];
        inputs
            .extend((self.gives_types && !self.hypotheses.is_empty()).then_some("token_type_ids"));
        let settings = json!({
            "model_input_names": inputs,
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": max_length,
            "split_special_tokens": self.inner.get_encode_special_tokens(),
        });
        std::fs::write(folder.join(recipe::SETTINGS), settings.to_string()).in_file(folder)
    }
}

fn failed(error: tokenizers::Error) -> Error {
    Error::Inference(format!("its tokenizer says: {error}"))
}
