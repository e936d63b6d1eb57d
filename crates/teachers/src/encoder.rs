//! The encoder that embeds n-grams and words for the cheap tiers.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bert_fallback::{InlineEncoder, ModelOptions, Pooling, TextEncoder};
use emb_gam_cascade::teacher::Facts;
use emb_gam_core::calls::TokenEncoder;
use emb_gam_core::fit::Encoder;

use crate::TeacherConfig;
use crate::language::ENGLISH_ENCODER;

/// A small encoder gains from its middle layer. A large one's last layer is enough.
const TOKEN_WIDTH: usize = 768;

static OPEN: Mutex<Vec<Weak<dyn TokenEncoder>>> = Mutex::new(Vec::new());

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
        config: Option<&TeacherConfig>,
        teacher: &Facts,
        cache_folder: PathBuf,
        options: &ModelOptions,
    ) -> anyhow::Result<Self> {
        let options = config.and_then(TeacherConfig::local).map_or(options, |local| &local.options);
        let load =
            |name, pooling, options| Self::load(name, pooling, cache_folder.clone(), options);
        let could_be_here = config.is_some() && teacher.metered.is_none();
        let is_here = could_be_here
            && bert_fallback::model_labels(&teacher.name, options)
                .is_ok_and(|(labels, _)| labels == teacher.labels);
        match is_here.then(|| load(&teacher.name, Pooling::MeanAndLogits, options)) {
            Some(Ok(own)) => Ok(own),
            _ => Self::load(ENGLISH_ENCODER, Pooling::Mean, cache_folder, &options.unpinned()),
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

pub fn token_encoder(name: &str) -> anyhow::Result<Arc<dyn TokenEncoder>> {
    load_shared(name, TOKEN_WIDTH)
}

fn load_shared(name: &str, room: usize) -> anyhow::Result<Arc<dyn TokenEncoder>> {
    let encoder: Arc<dyn TokenEncoder> = Arc::new(InlineEncoder::load(name, room)?);
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.retain(|other| other.strong_count() > 0);
    open.push(Arc::downgrade(&encoder));
    Ok(encoder)
}

/// Students of one encoder share it, so neither a reload nor a second classifier loads it again.
pub fn shared_encoder(
    name: &str,
    fingerprint: &str,
    width: usize,
) -> anyhow::Result<Arc<dyn TokenEncoder>> {
    let open = OPEN.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let found = open.iter().filter_map(Weak::upgrade).find(|one| one.fingerprint() == fingerprint);
    found.map_or_else(|| load_shared(name, width), Ok)
}
