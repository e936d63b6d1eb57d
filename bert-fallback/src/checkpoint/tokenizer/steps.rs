//! Builds a class's steps anew from its settings, around the checkpoint's vocabulary.

use std::collections::HashMap;

use serde_json::json;
use tokenizers::models::{bpe::BPE, unigram::Unigram, wordpiece::WordPiece};
use tokenizers::normalizers::{BertNormalizer, NormalizerWrapper, Precompiled, Sequence};
use tokenizers::pre_tokenizers::{
    PreTokenizerWrapper, bert::BertPreTokenizer, byte_level::ByteLevel,
};
use tokenizers::processors::{bert::BertProcessing, roberta::RobertaProcessing};
use tokenizers::{Result, Tokenizer};

use super::class::Class;
use super::recipe::Recipe;
use super::vocabulary::{Pieces, Vocabulary, step};

/// All but the added tokens, and those that go around a text.
pub(super) fn build(recipe: &Recipe, vocabulary: Vocabulary) -> Result<Tokenizer> {
    match vocabulary {
        Vocabulary::Words(words) => word_pieces(recipe, words),
        Vocabulary::BytePairs(tokens, merges) => {
            let model = BPE::builder().vocab_and_merges(
                tokens.into_iter().collect::<tokenizers::models::bpe::Vocab>(),
                merges,
            );
            let mut tokenizer = Tokenizer::new(model.build()?);
            let prefix_space = recipe.settings.or("add_prefix_space", false)?;
            let bytes = ByteLevel::default().add_prefix_space(prefix_space);
            tokenizer.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
            Ok(tokenizer)
        }
        Vocabulary::Pieces(pieces) => sentence_pieces(recipe, pieces),
    }
}

/// Puts the opening and closing tokens around each text, once they have ids.
pub(super) fn enclose(recipe: &Recipe, tokenizer: &mut Tokenizer) -> Result<()> {
    let with_id = |role: &str| {
        let token = recipe.token(role).ok_or(format!("its {role} is null"))?;
        let id = tokenizer.token_to_id(token).ok_or(format!("the vocabulary lacks {token}"))?;
        Ok::<_, String>((token.to_owned(), id))
    };
    let [open, close] = match recipe.class {
        Class::XlmRoberta | Class::Camembert => [with_id("bos_token")?, with_id("eos_token")?],
        _ => [with_id("cls_token")?, with_id("sep_token")?],
    };
    if recipe.class == Class::Roberta {
        let prefix_space = recipe.settings.or("add_prefix_space", false)?;
        let processing = RobertaProcessing::new(close, open).add_prefix_space(prefix_space);
        tokenizer.with_post_processor(Some(processing));
    } else if matches!(recipe.class, Class::Mpnet | Class::XlmRoberta | Class::Camembert) {
        // These too close twice between a pair of texts.
        tokenizer
            .with_post_processor(Some(RobertaProcessing::new(close, open).trim_offsets(false)));
    } else {
        tokenizer.with_post_processor(Some(BertProcessing::new(close, open)));
    }
    Ok(())
}

fn word_pieces(recipe: &Recipe, words: HashMap<String, u32>) -> Result<Tokenizer> {
    let (settings, unknown) = (&recipe.settings, recipe.token("unk_token").unwrap_or_default());
    if !words.contains_key(unknown) {
        return Err(format!("the vocabulary lacks its unk_token, `{unknown}`").into());
    }
    let words: tokenizers::models::bpe::Vocab = words.into_iter().collect();
    let mut tokenizer =
        Tokenizer::new(WordPiece::builder().vocab(words).unk_token(unknown.into()).build()?);
    tokenizer.with_normalizer(Some(BertNormalizer::new(
        true,
        settings.or("tokenize_chinese_chars", true)?,
        settings.get("strip_accents")?,
        settings.or("do_lower_case", true)?,
    )))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}

fn sentence_pieces(recipe: &Recipe, pieces: Pieces) -> Result<Tokenizer> {
    let Pieces { scored, unknown: stated_unknown, character_map, .. } = pieces;
    let (settings, unknown) = (&recipe.settings, recipe.token("unk_token"));
    let place = scored.iter().position(|(piece, _)| Some(piece.as_str()) == unknown);
    let unknown = match recipe.class {
        Class::XlmRoberta => 3,
        Class::Camembert => place.unwrap_or(0),
        _ => (place.filter(|&place| scored[place].1 == 0.0).or(stated_unknown))
            .unwrap_or(settings.or("unk_id", 1)?),
    };
    let prefix_space =
        !settings.0.contains_key("add_prefix_space") || settings.is_set("add_prefix_space");
    let mark = |otherwise| {
        let scheme = if prefix_space { "always" } else { otherwise };
        json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme })
    };
    let (normalizers, splits) = if recipe.class == Class::Deberta {
        let punctuation = json!({ "type": "Punctuation", "behavior": "Isolated" });
        let punctuation = settings.is_set("split_by_punct").then_some(punctuation);
        let splits = punctuation.into_iter().chain([mark("first")]).collect();
        (deberta_normalizers(settings.is_set("do_lower_case"), character_map)?, splits)
    } else {
        let splits = vec![json!({ "type": "WhitespaceSplit" }), mark("never")];
        (character_map.into_iter().map(Into::into).collect(), splits)
    };
    let mut tokenizer = Tokenizer::new(Unigram::from(scored, Some(unknown), false)?);
    tokenizer.with_normalizer(Some(Sequence::new(normalizers)))?;
    let splits: PreTokenizerWrapper = step(json!({ "type": "Sequence", "pretokenizers": splits }))?;
    tokenizer.with_pre_tokenizer(Some(splits));
    Ok(tokenizer)
}

fn deberta_normalizers(
    lowers: bool,
    character_map: Option<Precompiled>,
) -> Result<Vec<NormalizerWrapper>> {
    let to_space = |pattern| {
        step(json!({ "type": "Replace", "pattern": { "Regex": pattern }, "content": " " }))
    };
    let strip = step(json!({ "type": "Strip", "strip_left": false, "strip_right": true }))?;
    let rest = match character_map {
        Some(map) => [map.into(), strip, to_space(" {2,}")?],
        None => [to_space(r"\s{2,}|[\n\r\t]")?, step(json!({ "type": "NFC" }))?, strip],
    };
    let lower = lowers.then(|| step(json!({ "type": "Lowercase" }))).transpose()?;
    Ok(lower.into_iter().chain(rest).collect())
}
