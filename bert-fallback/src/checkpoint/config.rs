//! What `config.json` says of a model's inputs, whoever built its graph.

use super::JsonSettings;

/// As RoBERTa does, these count positions from after their padding token's id.
const COUNT_AFTER_PADDING: [&str; 9] = [
    "roberta",
    "xlm-roberta",
    "camembert",
    "mpnet",
    "xlm-roberta-xl",
    "roberta-prelayernorm",
    "data2vec-text",
    "longformer",
    "ibert",
];
/// Tables by position are built up to the longest text, so it needs a bound.
const MOST_TOKENS: usize = 1 << 16;

pub(crate) struct ModelConfig {
    pub(super) settings: JsonSettings,
    pub(super) model_type: String,
    pub(super) vocabulary_size: Option<usize>,
    pub(crate) pad_token: u32,
    /// The id after which positions are counted. That token keeps the id as its position.
    pub(crate) positions_after: Option<u32>,
    /// The longest text that it was made for.
    pub(super) usual_tokens: usize,
    /// More than that if no table of positions limits it.
    pub(super) most_tokens: usize,
}

impl ModelConfig {
    pub(super) fn new(settings: JsonSettings) -> Result<Self, String> {
        let model_type = settings.or("model_type", String::new())?;
        let counts_after = COUNT_AFTER_PADDING.contains(&model_type.as_str());
        let pad_token = settings.or("pad_token_id", u32::from(counts_after))?;
        let positions_after =
            counts_after.then_some(if model_type == "mpnet" { 1 } else { pad_token });
        let (usual_positions, has_table) = match model_type.as_str() {
            "modernbert" => (8192, false),
            "bart" => (1024, true),
            "deberta-v2" => (512, settings.or("position_biased_input", true)?),
            _ => (512, true),
        };
        let positions: usize = settings.or("max_position_embeddings", usual_positions)?;
        let skipped = positions_after.map_or(0, |pad| pad as usize + 1);
        let usual_tokens = positions.saturating_sub(skipped).min(MOST_TOKENS);
        Ok(Self {
            vocabulary_size: settings.get("vocab_size")?,
            most_tokens: if has_table { usual_tokens } else { MOST_TOKENS },
            settings,
            model_type,
            pad_token,
            positions_after,
            usual_tokens,
        })
    }
}
