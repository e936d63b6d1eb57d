//! The flags of `emb-gam rules`.

use std::path::PathBuf;

use bert_fallback::ModelOptions;
use clap::ValueEnum;
use emb_gam_core::model::Gradient;
use emb_gam_rules::{GradientPooling, Induction, RuleSettings, Skipgrams};

use crate::input::InputArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The classifier to explain: a Hugging Face id or a folder
    #[arg(long, required_unless_present = "saliency")]
    pub(super) model: Option<String>,

    /// Texts to learn the rules from; they need no labels
    #[arg(long, value_name = "FILE", required_unless_present = "saliency")]
    pub(super) train: Option<PathBuf>,

    /// Texts to tune the settings on [default: a fifth of the training texts]
    #[arg(long, value_name = "FILE")]
    pub(super) validation: Option<PathBuf>,

    /// Texts to measure fidelity on [default: a fifth of the training texts, held out]
    #[arg(long, value_name = "FILE")]
    pub(super) test: Option<PathBuf>,

    /// Where to save the rule list
    #[arg(long, value_name = "RULES")]
    pub(super) out: PathBuf,

    /// The most rules in the list, the final "otherwise" among them
    #[arg(long, value_name = "N", default_value_t = RuleSettings::default().max_rules)]
    max_rules: usize,

    /// Print the rules and figures as JSON
    #[arg(long)]
    pub(super) json: bool,

    /// Also write a page with examples of each rule
    #[arg(long, value_name = "HTML")]
    pub(super) report: Option<PathBuf>,

    /// What the rules predict
    #[arg(long, default_value = "model", help_heading = "Targets")]
    pub(super) target: TargetArg,

    /// The router's dictionary, for the targets `forwarded` and `disagreement`
    #[arg(long, value_name = "DICT", help_heading = "Targets")]
    #[arg(required_if_eq_any = [("target", "forwarded"), ("target", "disagreement")])]
    pub(super) dictionary: Option<PathBuf>,

    /// The router's threshold, for the target `forwarded`
    #[arg(long, value_name = "T", required_if_eq("target", "forwarded"), help_heading = "Targets")]
    pub(super) threshold: Option<f32>,

    /// Read words, importances and predictions from JSON Lines, and run no model
    #[arg(long, value_name = "FILE", help_heading = "Saliency")]
    #[arg(conflicts_with_all = ["model", "train", "validation", "test", "gradient", "pooling"])]
    pub(super) saliency: Option<PathBuf>,

    /// Save the model's saliency in that form, to try other settings in seconds
    #[arg(long, value_name = "FILE", conflicts_with = "saliency", help_heading = "Saliency")]
    pub(super) save_saliency: Option<PathBuf>,

    /// The backward pass
    #[arg(long, default_value = "relevance", help_heading = "Saliency")]
    pub(super) gradient: Gradient,

    /// How a token's gradient becomes one number
    #[arg(long, default_value = "dot", help_heading = "Saliency")]
    pub(super) pooling: GradientPooling,

    #[command(flatten)]
    learning: LearningArgs,

    /// Write the tables of levels to train.arff and test.arff, for Weka or another learner
    #[arg(long, value_name = "DIR", help_heading = "Learning")]
    pub(super) save_tables: Option<PathBuf>,

    #[command(flatten)]
    pub(super) model_options: ModelOptions,

    #[command(flatten)]
    pub(super) input: InputArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Learning")]
struct LearningArgs {
    /// How rules are induced
    #[arg(long, default_value = "grouped")]
    method: Induction,

    /// The most words in a skipgram; 1 gives single words
    #[arg(long, value_name = "N", default_value_t = Skipgrams::default().max_words)]
    skipgram_length: usize,

    /// The most words that a skipgram may skip in all
    #[arg(long, value_name = "N", default_value_t = Skipgrams::default().max_skips)]
    skips: usize,

    /// How many of each text's most important skipgrams count
    #[arg(long, value_name = "N", default_value_t = Skipgrams::default().per_text)]
    per_text: usize,

    /// The least importance that counts, as a share of the text's largest [default: 0.2; paper: 0]
    #[arg(long, value_name = "SHARE")]
    min_share: Option<f32>,

    /// How many skipgrams to keep over all training texts
    #[arg(long, value_name = "N", default_value_t = RuleSettings::default().features)]
    features: usize,

    /// The most skipgrams in one "any of"; 1 merges no rules
    #[arg(long, value_name = "N", default_value_t = RuleSettings::default().max_alternatives)]
    max_alternatives: usize,

    /// PART's confidence factor: the lower, the more is pruned [default: tuned]
    #[arg(long, value_name = "C")]
    confidence: Option<f64>,

    /// PART's minimum leaf size [default: tuned]
    #[arg(long, value_name = "N")]
    min_leaf: Option<u32>,

    /// Allow punctuation and words such as "the" in skipgrams, as `--method paper` does
    #[arg(long)]
    function_words: bool,

    /// Keep PART's list as induced: drop no condition, merge no rules, cut only at --max-rules
    #[arg(long)]
    no_simplify: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum TargetArg {
    /// The model's answer
    Model,
    /// The model's answer, on only the texts that the router forwards
    Forwarded,
    /// Whether dictionary and model agree
    Disagreement,
}

impl Args {
    pub(super) fn settings(&self) -> RuleSettings {
        let (learning, method) = (&self.learning, self.learning.method);
        let usual = method.skipgrams();
        RuleSettings {
            method,
            skipgrams: Skipgrams {
                max_words: learning.skipgram_length,
                max_skips: learning.skips,
                per_text: learning.per_text,
                min_share: learning.min_share.unwrap_or(usual.min_share),
                content_words_only: usual.content_words_only && !learning.function_words,
            },
            features: learning.features,
            max_rules: self.max_rules,
            max_alternatives: learning.max_alternatives,
            confidence: learning.confidence,
            min_leaf: learning.min_leaf,
            simplify: !learning.no_simplify,
        }
    }
}
