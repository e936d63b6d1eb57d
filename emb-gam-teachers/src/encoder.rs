//! The encoder that embeds n-grams and words for the cheap tiers.

use std::path::PathBuf;

use bert_fallback::{ModelOptions, Pooling, TextEncoder};
use emb_gam_cascade::teacher::Facts;
use emb_gam_core::fit::Encoder;

use crate::TeacherConfig;

/// For a teacher whose own weights are not at hand. Small, and made for embedding.
const GENERAL_ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub struct LoadedEncoder {
    model: TextEncoder,
    pooling: Pooling,
    cache_folder: PathBuf,
}

impl LoadedEncoder {
    pub fn load(
        name: &str,
        pooling: Pooling,
        cache_folder: PathBuf,
        options: &ModelOptions,
    ) -> anyhow::Result<Self> {
        Ok(Self { model: TextEncoder::load(name, pooling, options)?, pooling, cache_folder })
    }

    /// The teacher itself where this machine can load it, since it knows its own task best.
    pub fn for_teacher(
        config: &TeacherConfig,
        teacher: &Facts,
        cache_folder: PathBuf,
        options: &ModelOptions,
    ) -> anyhow::Result<Self> {
        let options = config.local().map_or(options, |local| &local.options);
        let load = |name, pooling| Self::load(name, pooling, cache_folder.clone(), options);
        let is_here = bert_fallback::model_labels(&teacher.name).is_ok_and(|l| l == teacher.labels);
        match is_here.then(|| load(&teacher.name, Pooling::MeanAndLogits)) {
            Some(Ok(own)) => Ok(own),
            _ => load(GENERAL_ENCODER, Pooling::Mean),
        }
    }

    pub fn encoder(&self) -> Encoder<'_> {
        Encoder {
            embedder: &self.model,
            pooling: if self.pooling == Pooling::Pooler { "pooler" } else { "mean" },
            ends_with_logits: self.pooling == Pooling::MeanAndLogits,
            cache_folder: &self.cache_folder,
        }
    }
}
