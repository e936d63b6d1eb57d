//! The checkpoint's tokenizer, in whichever form it was published.

use std::collections::HashMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::models::{bpe::BPE, wordpiece::WordPiece};
use tokenizers::normalizers::{BertNormalizer, NormalizerWrapper};
use tokenizers::pre_tokenizers::{bert::BertPreTokenizer, byte_level::ByteLevel};
use tokenizers::processors::{bert::BertProcessing, roberta::RobertaProcessing};
use tokenizers::{AddedToken, Encoding, Tokenizer, TruncationDirection, TruncationParams};

use super::Checkpoint;
use crate::error::{Error, InFile};

/// More than nearly any text needs per token; one that needs more is read further.
const BYTES_PER_TOKEN: usize = 12;

pub(crate) struct TextTokenizer {
    inner: Tokenizer,
    max_tokens: usize,
    /// Tokens left for the text beside the special ones.
    room: usize,
}

pub(crate) struct Tokens {
    pub(crate) encoding: Encoding,
    pub(crate) truncated: bool,
}

impl Tokens {
    pub(crate) fn ids(&self) -> &[u32] {
        self.encoding.get_ids()
    }
}

impl TextTokenizer {
    pub(crate) fn load(checkpoint: &Checkpoint, max_tokens: usize) -> Result<Self, Error> {
        let file = |name| checkpoint.folder.join(name);
        let settings: Value = read_optional(&file("tokenizer_config.json"))?;
        let whole = file("tokenizer.json");
        let mut inner = if whole.exists() {
            read_whole(&whole, &settings).in_file(&whole)?
        } else {
            let class = settings["tokenizer_class"].as_str().unwrap_or_default();
            let known = ["BertTokenizer", "DistilBertTokenizer", "RobertaTokenizer"];
            let is_known = class.is_empty() || known.iter().any(|known| class.starts_with(known));
            let mut built = if is_known && file("vocab.txt").exists() {
                word_piece(&file("vocab.txt"), &settings).in_file(&file("vocab.txt"))?
            } else if is_known && file("merges.txt").exists() {
                byte_pairs(&checkpoint.folder, &settings).in_file(&file("vocab.json"))?
            } else {
                return Err(checkpoint.refuse(
                    "it has no tokenizer.json, nor BERT's vocab.txt, nor RoBERTa's vocab.json and \
                     merges.txt; save its fast tokenizer beside it with `save_pretrained`",
                ));
            };
            let added = read_optional(&file("added_tokens.json"))?;
            add_tokens(&mut built, added, &settings).in_file(&checkpoint.folder)?;
            built
        };
        inner.with_padding(None).with_truncation(None).in_file(&whole)?;
        let special = inner.encode_fast("", true).in_file(&checkpoint.folder)?.len();
        if special == 0 || special >= max_tokens {
            return Err(checkpoint.refuse(format!(
                "its tokenizer adds {special} special tokens to a text of at most {max_tokens}, \
                 and the classifier reads the first one; check tokenizer.json's post_processor"
            )));
        }
        Ok(Self { inner, max_tokens, room: max_tokens - special })
    }

    pub(crate) fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// Tokenizes only as much of a long text as the model can read.
    pub(crate) fn encode(&self, text: &str) -> Result<Tokens, Error> {
        let failed = |error| Error::Inference(format!("its tokenizer says: {error}"));
        let mut limit = self.max_tokens * BYTES_PER_TOKEN;
        let mut encoding = loop {
            // No token reaches across a space, so cutting at one changes none before it.
            let space = text.bytes().skip(limit).position(|byte| byte == b' ');
            let head = space.map_or(text, |offset| &text[..limit + offset]);
            let encoding = self.inner.encode(head, false).map_err(failed)?;
            if head.len() == text.len() || encoding.len() > self.max_tokens {
                break encoding;
            }
            limit = head.len() * 2;
        };
        let truncated = encoding.len() > self.room;
        encoding.truncate(self.room, 0, TruncationDirection::Right);
        encoding.take_overflowing();
        let encoding = self.inner.post_process(encoding, None, true).map_err(failed)?;
        Ok(Tokens { encoding, truncated })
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

    /// With its limit, so that other programs cut a long text too.
    pub(crate) fn save(mut self, path: &Path) -> Result<(), Error> {
        let limit = TruncationParams { max_length: self.max_tokens, ..Default::default() };
        self.inner.with_truncation(Some(limit)).in_file(path)?;
        self.inner.save(path, false).in_file(path)
    }
}

fn read_optional<T: DeserializeOwned + Default>(path: &Path) -> Result<T, Error> {
    if !path.exists() {
        return Ok(T::default());
    }
    serde_json::from_slice(&std::fs::read(path).in_file(path)?).in_file(path)
}

fn read_whole(path: &Path, settings: &Value) -> tokenizers::Result<Tokenizer> {
    let mut tokenizer = Tokenizer::from_file(path)?;
    // transformers lets tokenizer_config.json overrule the stored normalizer.
    if let Some(&NormalizerWrapper::BertNormalizer(stored)) = tokenizer.get_normalizer() {
        tokenizer.with_normalizer(Some(configured(stored, settings)))?;
    }
    Ok(tokenizer)
}

fn configured(base: BertNormalizer, settings: &Value) -> BertNormalizer {
    BertNormalizer::new(
        base.clean_text,
        settings["tokenize_chinese_chars"].as_bool().unwrap_or(base.handle_chinese_chars),
        settings["strip_accents"].as_bool().or(base.strip_accents),
        settings["do_lower_case"].as_bool().unwrap_or(base.lowercase),
    )
}

/// Registers the special tokens, and returns the opening and closing ones with their ids.
fn add_special(
    tokenizer: &mut Tokenizer,
    names: [&str; 5],
) -> tokenizers::Result<[(String, u32); 2]> {
    let present = names.into_iter().filter(|name| tokenizer.token_to_id(name).is_some());
    let special: Vec<_> =
        present.map(|name| AddedToken::from(name, true).lstrip(name == "<mask>")).collect();
    tokenizer.add_special_tokens(special)?;
    let with_id = |name: &str| {
        let id = tokenizer.token_to_id(name).ok_or(format!("the vocabulary lacks {name}"));
        id.map(|id| (name.to_owned(), id))
    };
    Ok([with_id(names[0])?, with_id(names[1])?])
}

fn word_piece(vocabulary: &Path, settings: &Value) -> tokenizers::Result<Tokenizer> {
    let mut tokenizer =
        Tokenizer::new(WordPiece::from_file(&vocabulary.to_string_lossy()).build()?);
    tokenizer.with_normalizer(Some(configured(BertNormalizer::default(), settings)))?;
    let [open, close] =
        add_special(&mut tokenizer, ["[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]"])?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    tokenizer.with_post_processor(Some(BertProcessing::new(close, open)));
    Ok(tokenizer)
}

fn byte_pairs(folder: &Path, settings: &Value) -> tokenizers::Result<Tokenizer> {
    let file = |name| folder.join(name).to_string_lossy().into_owned();
    let mut tokenizer =
        Tokenizer::new(BPE::from_file(&file("vocab.json"), &file("merges.txt")).build()?);
    let [open, close] = add_special(&mut tokenizer, ["<s>", "</s>", "<pad>", "<unk>", "<mask>"])?;
    let prefix_space = settings["add_prefix_space"].as_bool().unwrap_or(false);
    let bytes = ByteLevel::default().add_prefix_space(prefix_space);
    tokenizer.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
    tokenizer.with_post_processor(Some(
        RobertaProcessing::new(close, open).add_prefix_space(prefix_space),
    ));
    Ok(tokenizer)
}

/// Adds the tokens that finetuning put after the vocabulary, in the order that gives them their ids.
fn add_tokens(
    tokenizer: &mut Tokenizer,
    listed: HashMap<String, u32>,
    settings: &Value,
) -> tokenizers::Result<()> {
    let mut added: std::collections::BTreeMap<u32, AddedToken> =
        listed.into_iter().map(|(token, id)| (id, AddedToken::from(token, false))).collect();
    for (id, token) in settings["added_tokens_decoder"].as_object().into_iter().flatten() {
        added.insert(id.parse()?, serde_json::from_value(token.clone())?);
    }
    tokenizer.add_tokens(added.into_values())?;
    Ok(())
}
