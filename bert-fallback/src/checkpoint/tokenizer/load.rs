//! Finds a tokenizer's files and puts it together.

use std::path::Path;

use serde_json::Value;
use tokenizers::normalizers::{BertNormalizer, NormalizerWrapper};
use tokenizers::pre_tokenizers::PreTokenizerWrapper;
use tokenizers::{Tokenizer, TruncationDirection};

use super::class::Class;
use super::recipe::{Recipe, SETTINGS, SPECIAL_TOKENS};
use super::vocabulary::{self, Vocabulary, character_map};
use super::{TextTokenizer, steps};
use crate::checkpoint::hub::Snapshot;
use crate::checkpoint::{Checkpoint, JsonSettings, digest};
use crate::error::{Error, InFile};

pub(super) const WHOLE: &str = "tokenizer.json";
/// Those that every fingerprint covers, in its order.
pub(in crate::checkpoint) const FILES: [&str; 6] =
    [WHOLE, SETTINGS, "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt"];

/// Whether the folder has a vocabulary, which is downloaded after the settings.
pub(in crate::checkpoint) fn is_in(folder: &Path) -> bool {
    let last_files = [WHOLE, "vocab.txt", "merges.txt", "sentencepiece.bpe.model", "spm.model"];
    last_files.iter().any(|name| folder.join(name).exists())
}

pub(in crate::checkpoint) fn download(
    checkpoint: &Checkpoint,
    snapshot: &Snapshot,
) -> Result<(), Error> {
    for name in [SETTINGS, SPECIAL_TOKENS, "added_tokens.json"] {
        snapshot.fetch(name)?;
    }
    let class = Recipe::read(checkpoint)?.class;
    let own = if snapshot.fetch(WHOLE)? { &[] } else { vocabulary::files(class) };
    FILES[3..].iter().chain(own).try_for_each(|name| snapshot.fetch(name).map(drop))?;
    TextTokenizer::load(checkpoint).map(drop)
}

impl TextTokenizer {
    pub(crate) fn load(checkpoint: &Checkpoint) -> Result<Self, Error> {
        let (mut recipe, whole) = (Recipe::read(checkpoint)?, checkpoint.folder.join(WHOLE));
        let stored = match whole.exists() {
            true => {
                serde_json::from_slice(&std::fs::read(&whole).in_file(&whole)?).in_file(&whole)?
            }
            false => Value::Null,
        };
        settle_class(&mut recipe, checkpoint, &stored).map_err(|why| checkpoint.refuse(why))?;
        let mut inner = assemble(&recipe, &checkpoint.folder, &stored)
            .map_err(|error| checkpoint.refuse(format!("its tokenizer cannot be read: {error}")))?;
        inner.with_padding(None).with_truncation(None).in_file(&whole)?;
        inner.set_encode_special_tokens(recipe.settings.is_set("split_special_tokens"));

        let (config, settings) = (&checkpoint.config, &recipe.settings);
        let refuse = |reason| checkpoint.refuse(reason);
        let cut = cut_side(settings, &stored).map_err(refuse)?;
        let stated = stated_limit(settings).map_err(refuse)?;
        let max_tokens = stated.map_or(config.usual_tokens, |it| it.min(config.most_tokens));

        let mut departures = recipe.renamed.clone();
        if !whole.exists() && recipe.class.model() == "Unigram" {
            departures
                .push(digest("", [checkpoint.folder.join(vocabulary::files(recipe.class)[0])])?);
        }
        let more = [
            ("cuts the start", cut == TruncationDirection::Left),
            ("has its own limit", max_tokens != config.usual_tokens),
            ("splits special tokens", inner.get_encode_special_tokens()),
            ("overrules tokenizer.json", overrules(&recipe, &stored)),
        ];
        departures
            .extend(more.iter().filter(|(_, holds)| *holds).map(|(what, _)| what.to_string()));
        let departures = departures.concat();
        let vocabulary_size = config.vocabulary_size.unwrap_or(usize::MAX);
        let hypotheses = checkpoint.zero_shot.hypotheses().into_iter();
        let hypotheses = hypotheses.map(|it| inner.encode(it, false)).collect::<Result<_, _>>();
        let hypotheses =
            hypotheses.map_err(|error| refuse(format!("its tokenizer says: {error}")))?;
        let inputs = settings.get::<Vec<String>>("model_input_names").map_err(refuse)?;
        let gives_types = inputs
            .map_or(matches!(recipe.class, Class::Bert | Class::Deberta), |all| {
                all.iter().any(|name| name == "token_type_ids")
            });
        Self { inner, max_tokens, cut, vocabulary_size, departures, hypotheses, gives_types }
            .limited(max_tokens)
            .map_err(refuse)
    }
}

/// A `tokenizer.json` with no settings beside it is read as it is stored where the family's class
/// would spoil it, or beside a bare graph, which is how other runtimes read it.
fn settle_class(
    recipe: &mut Recipe,
    checkpoint: &Checkpoint,
    stored: &Value,
) -> Result<(), String> {
    let has = |name: &&str| checkpoint.folder.join(name).exists();
    if stored.is_null() {
        let files = vocabulary::files(recipe.class);
        let others =
            if files == [WHOLE] { String::new() } else { format!(", nor {}", files.join(" and ")) };
        return files.iter().all(has).then_some(()).ok_or(format!(
            "it has no {WHOLE}{others}; save its tokenizer beside it with `save_pretrained`"
        ));
    }
    let (due, normalizer) = (recipe.class.model(), &stored["normalizer"]);
    let misfit = stored["model"]["type"].as_str().filter(|&kind| kind != due);
    let loses_steps =
        due == "Unigram" && !normalizer.is_null() && character_map(normalizer).is_none();
    if !has(&SETTINGS) && (misfit.is_some() || loses_steps || checkpoint.weight_files().is_err()) {
        recipe.class = Class::Stored;
    }
    match misfit.filter(|_| recipe.class != Class::Stored) {
        Some(kind) => Err(format!(
            "its {WHOLE} is {kind}, and its tokenizer_class reads {due}; to use the file as it is, \
             set tokenizer_class to PreTrainedTokenizerFast in {SETTINGS}"
        )),
        None => Ok(()),
    }
}

fn assemble(recipe: &Recipe, folder: &Path, stored: &Value) -> tokenizers::Result<Tokenizer> {
    if recipe.class == Class::Stored {
        let mut tokenizer = Tokenizer::from_file(folder.join(WHOLE))?;
        if recipe.is_foreign {
            apply_to_foreign(&recipe.settings, &mut tokenizer)?;
        }
        recipe.add_tokens(&mut tokenizer, stored, None)?;
        return Ok(tokenizer);
    }
    let mut vocabulary = match stored {
        Value::Null => Vocabulary::of_files(recipe, folder)?,
        _ => Vocabulary::of_stored(recipe.class, stored)?,
    };
    let controls = match &mut vocabulary {
        Vocabulary::Pieces(pieces) => pieces.controls.take(),
        _ => None,
    };
    let mut tokenizer = steps::build(recipe, vocabulary)?;
    recipe.add_tokens(&mut tokenizer, stored, controls)?;
    steps::enclose(recipe, &mut tokenizer)?;
    Ok(tokenizer)
}

/// The settings that every class gives the same meaning.
fn apply_to_foreign(settings: &JsonSettings, tokenizer: &mut Tokenizer) -> tokenizers::Result<()> {
    if let Some(&NormalizerWrapper::BertNormalizer(stored)) = tokenizer.get_normalizer() {
        tokenizer.with_normalizer(Some(BertNormalizer::new(
            stored.clean_text,
            settings.or("tokenize_chinese_chars", stored.handle_chinese_chars)?,
            settings.get("strip_accents")?.or(stored.strip_accents),
            settings.or("do_lower_case", stored.lowercase)?,
        )))?;
    }
    if let Some(&PreTokenizerWrapper::ByteLevel(stored)) = tokenizer.get_pre_tokenizer() {
        let prefix_space = settings.or("add_prefix_space", stored.add_prefix_space)?;
        tokenizer.with_pre_tokenizer(Some(stored.add_prefix_space(prefix_space)));
    }
    Ok(())
}

fn cut_side(settings: &JsonSettings, stored: &Value) -> Result<TruncationDirection, String> {
    let stored = stored["truncation"]["direction"].as_str().unwrap_or("right").to_lowercase();
    match settings.or("truncation_side", stored)?.as_str() {
        "left" => Ok(TruncationDirection::Left),
        "right" => Ok(TruncationDirection::Right),
        other => Err(format!("its truncation_side is `{other}`, not left or right")),
    }
}

fn stated_limit(settings: &JsonSettings) -> Result<Option<usize>, String> {
    /// transformers writes a number above this for no limit.
    const NONE_ABOVE: f64 = 1e20;
    let key =
        if settings.0.contains_key("model_max_length") { "model_max_length" } else { "max_len" };
    Ok(settings.get::<f64>(key)?.filter(|&limit| limit <= NONE_ABOVE).map(|limit| limit as usize))
}

/// Whether ordinary texts get other tokens than the stored steps and the stated keys would give.
fn overrules(recipe: &Recipe, stored: &Value) -> bool {
    let settings = &recipe.settings;
    match recipe.class {
        Class::Bert | Class::Mpnet => {
            settings.value("do_lower_case").is_none() && stored["normalizer"]["lowercase"] == false
        }
        Class::Roberta => {
            stored["pre_tokenizer"]["add_prefix_space"] == !settings.is_set("add_prefix_space")
        }
        Class::Stored => false,
        _ => settings.value("add_prefix_space") == Some(&false.into()),
    }
}
