//! What the commands that embed n-grams share: the encoder and its cache.

use std::path::PathBuf;

use anyhow::{Context, bail};
use bert_fallback::{ModelOptions, Pooling};
use clap::ValueEnum;
use emb_gam_core::Dictionary;
use emb_gam_core::fit::{self, Options};
use emb_gam_teachers::LoadedEncoder;

use crate::progress::Stages;

#[derive(Clone, Default, clap::Args)]
pub(crate) struct CacheArgs {
    /// Where embeddings and the teacher's labels are kept [default: emb-gam/fit in the user's cache]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

impl CacheArgs {
    pub(crate) fn folder(&self) -> PathBuf {
        self.cache_dir.clone().unwrap_or_else(|| emb_gam_core::cache_folder("fit"))
    }
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(crate) enum PoolingArg {
    /// The mean of the last layer
    #[default]
    Mean,
    /// The pooler's output
    Pooler,
}

/// `is_classifier` says that the encoder is the model that the dictionary stands in for.
pub(crate) fn load_encoder(
    name: &str,
    is_classifier: bool,
    pooling: PoolingArg,
    cache: &CacheArgs,
    options: &ModelOptions,
) -> anyhow::Result<LoadedEncoder> {
    let pooling = match pooling {
        PoolingArg::Mean if is_classifier => Pooling::MeanAndLogits,
        PoolingArg::Mean => Pooling::Mean,
        PoolingArg::Pooler => Pooling::Pooler,
    };
    let options = if is_classifier { options.clone() } else { options.unpinned() };
    LoadedEncoder::load(name, pooling, cache.folder(), &options)
}

/// Gives the dictionary the n-grams of `texts` that it lacks, and returns how many those were.
///
/// The encoder is the one that the dictionary names, unless `embedder` says where it is now.
pub(crate) fn extend(
    dictionary: &mut Dictionary,
    texts: &[&str],
    embedder: Option<&str>,
    settings: &Options,
    cache: &CacheArgs,
    options: &ModelOptions,
) -> anyhow::Result<usize> {
    let facts = dictionary.facts();
    let Some(recorded) = &facts.embedder else {
        bail!(
            "the dictionary was not fitted on embeddings, so it cannot infer the weights of new \
             n-grams; fit one with --method served or --method paper"
        );
    };
    let name = embedder.unwrap_or(recorded);
    let is_pooler = facts.pooling.as_deref() == Some("pooler");
    let pooling = if is_pooler { PoolingArg::Pooler } else { PoolingArg::Mean };
    let encoder = load_encoder(name, facts.embedder == facts.model, pooling, cache, options)
        .context("cannot load the dictionary's embedder (if it has moved, pass --embedder)")?;
    Ok(fit::extend(dictionary, texts, &encoder.encoder(), settings, &Stages::default())?)
}
