//! A tokenizer's vocabulary, from `tokenizer.json` or from the files that came before it.

use std::collections::HashMap;
use std::path::Path;

use prost::Message;
use serde::Deserialize;
use serde_json::Value;
use tokenizers::Result;
use tokenizers::models::{bpe::BPE, wordpiece::WordPiece};
use tokenizers::normalizers::Precompiled;

use super::class::Class;
use super::recipe::Recipe;

pub(super) enum Vocabulary {
    Words(HashMap<String, u32>),
    BytePairs(HashMap<String, u32>, Vec<(String, String)>),
    Pieces(Pieces),
}

pub(super) struct Pieces {
    pub(super) scored: Vec<(String, f64)>,
    pub(super) character_map: Option<Precompiled>,
    /// The rest only a SentencePiece model states.
    pub(super) unknown: Option<usize>,
    pub(super) controls: Option<Vec<String>>,
}

/// The files of a class's vocabulary where there is no `tokenizer.json`.
pub(super) fn files(class: Class) -> &'static [&'static str] {
    match class {
        Class::Bert | Class::Mpnet => &["vocab.txt"],
        Class::Roberta => &["vocab.json", "merges.txt"],
        Class::XlmRoberta | Class::Camembert => &["sentencepiece.bpe.model"],
        Class::Deberta => &["spm.model"],
        Class::Stored => &["tokenizer.json"],
    }
}

/// The step of a stored normalizer that holds SentencePiece's map of characters.
pub(super) fn character_map(normalizer: &Value) -> Option<&Value> {
    let steps = normalizer["normalizers"].as_array().into_iter().flatten();
    steps.chain([normalizer]).find(|step| step["type"] == "Precompiled")
}

/// Through text, since some steps borrow from it.
pub(super) fn step<T: serde::de::DeserializeOwned>(description: Value) -> Result<T> {
    Ok(serde_json::from_str(&description.to_string())?)
}

impl Vocabulary {
    pub(super) fn of_stored(class: Class, stored: &Value) -> Result<Self> {
        let tokens = &stored["model"]["vocab"];
        Ok(match class.model() {
            "WordPiece" => Self::Words(Deserialize::deserialize(tokens)?),
            "BPE" => {
                let pair = |merge: &Value| match merge.as_str().and_then(|it| it.split_once(' ')) {
                    Some((left, right)) => Ok((left.to_owned(), right.to_owned())),
                    None => Deserialize::deserialize(merge),
                };
                let merges = stored["model"]["merges"].as_array().into_iter().flatten().map(pair);
                let merges = merges.collect::<serde_json::Result<_>>()?;
                Self::BytePairs(Deserialize::deserialize(tokens)?, merges)
            }
            _ => Self::Pieces(Pieces {
                scored: Deserialize::deserialize(tokens)?,
                character_map: character_map(&stored["normalizer"])
                    .cloned()
                    .map(step)
                    .transpose()?,
                unknown: None,
                controls: None,
            }),
        })
    }

    pub(super) fn of_files(recipe: &Recipe, folder: &Path) -> Result<Self> {
        let path = |index: usize| folder.join(files(recipe.class)[index]);
        let name = |index| path(index).to_string_lossy().into_owned();
        Ok(match recipe.class.model() {
            "WordPiece" => Self::Words(WordPiece::read_file(&name(0))?.into_iter().collect()),
            "BPE" => {
                let (tokens, merges) = BPE::read_file(&name(0), &name(1))?;
                Self::BytePairs(tokens.into_iter().collect(), merges)
            }
            _ => Self::Pieces(sentence_piece(recipe, &std::fs::read(path(0))?)?),
        })
    }
}

fn sentence_piece(recipe: &Recipe, bytes: &[u8]) -> Result<Pieces> {
    const CONTROL: i32 = 3;
    const UNIGRAM: i32 = 1;
    let model = SentencePieceModel::decode(bytes)?;
    let trainer = model.trainer.unwrap_or_default();
    if trainer.model_type.is_some_and(|kind| kind != UNIGRAM) {
        return Err("its SentencePiece model_type is not unigram".into());
    }
    let special = |role| (recipe.token(role).unwrap_or_default().to_owned(), 0.0);
    let unused = |token: &str, score| (format!("{token}NOTUSED"), score);
    // fairseq put its own tokens first, in place of some of SentencePiece's.
    let (first, replaced) = match recipe.class {
        Class::XlmRoberta => {
            (["bos_token", "pad_token", "eos_token", "unk_token"].map(special).into(), 3)
        }
        Class::Camembert => {
            let (pad, unknown) = (special("pad_token"), special("unk_token"));
            (
                vec![
                    unused("<s>", 0.0),
                    pad,
                    unused("</s>", 0.0),
                    unknown,
                    unused("<unk>", -100.0),
                ],
                1,
            )
        }
        _ => (Vec::new(), 0),
    };
    let own = model.pieces.iter().skip(replaced).map(|one| (one.piece.clone(), one.score.into()));
    let last = (replaced > 0).then(|| special("mask_token"));
    let controls = model.pieces.iter().filter(|one| one.kind == CONTROL);
    let map = model.normalizer.unwrap_or_default().character_map;
    Ok(Pieces {
        scored: first.into_iter().chain(own).chain(last).collect(),
        character_map: (!map.is_empty()).then(|| Precompiled::from(&map)).transpose()?,
        unknown: usize::try_from(trainer.unknown).ok(),
        controls: Some(controls.map(|one| one.piece.clone()).collect()),
    })
}

/// The fields of SentencePiece's protobuf schema that transformers reads.
#[derive(Message)]
struct SentencePieceModel {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    piece: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, tag = "3")]
    kind: i32,
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, optional, tag = "3")]
    model_type: Option<i32>,
    #[prost(int32, tag = "40")]
    unknown: i32,
}

#[derive(Message)]
struct Normalizer {
    #[prost(bytes = "vec", tag = "2")]
    character_map: Vec<u8>,
}
