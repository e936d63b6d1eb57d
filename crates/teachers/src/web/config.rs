//! The settings of a teacher behind HTTP.

use std::path::PathBuf;

use emb_gam_cascade::teacher::Prices;
use emb_gam_llm::tasks::Template;
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct WebConfig {
    pub url: reqwest::Url,
    pub protocol: ProtocolConfig,
    /// Who may sign its certificate, in place of the system's authorities.
    pub ca: Option<PathBuf>,
    /// At most one of these holds the bearer token.
    pub token_file: Option<PathBuf>,
    pub api_key_env: Option<String>,
    pub max_concurrent_calls: usize,
    pub max_calls_per_minute: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProtocolConfig {
    Llm(Box<LlmConfig>),
    Tei,
    Kserve { model: String, labels: Option<Vec<String>> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct LlmConfig {
    pub model: String,
    pub labels: Vec<String>,
    pub prompt_file: Option<PathBuf>,
    /// What stands around the text in the user's message.
    pub template: Template,
    pub prices: Option<Prices>,
    /// More keys for each request, such as `reasoning_effort`.
    pub options: Map<String, Value>,
}
