//! transformers' tokenizer classes. Each takes only the vocabulary from the checkpoint's files.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Bert,
    Mpnet,
    Roberta,
    XlmRoberta,
    Camembert,
    Deberta,
    /// `tokenizer.json` as it is.
    Stored,
}

impl Class {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name.trim_end_matches("Fast").trim_end_matches("Tokenizer") {
            "Bert" | "DistilBert" | "Electra" | "MobileBert" | "SqueezeBert" | "ConvBert" => {
                Self::Bert
            }
            "MPNet" => Self::Mpnet,
            "Roberta" | "Bart" | "Longformer" => Self::Roberta,
            "XLMRoberta" => Self::XlmRoberta,
            "Camembert" => Self::Camembert,
            "DebertaV2" => Self::Deberta,
            "PreTrained" | "TokenizersBackend" => Self::Stored,
            _ => return None,
        })
    }

    pub(super) fn of_model(model_type: &str) -> Option<Self> {
        Some(match model_type {
            "bert" | "distilbert" | "electra" | "mobilebert" | "squeezebert" | "convbert"
            | "ernie" | "megatron-bert" => Self::Bert,
            "mpnet" => Self::Mpnet,
            "roberta" | "bart" | "longformer" | "data2vec-text" => Self::Roberta,
            "xlm-roberta" | "xlm-roberta-xl" => Self::XlmRoberta,
            "camembert" => Self::Camembert,
            "deberta-v2" => Self::Deberta,
            "modernbert" => Self::Stored,
            _ => return None,
        })
    }

    /// Its tokens for each of [`super::recipe::ROLES`]; empty for none.
    pub(super) fn usual_tokens(self) -> [&'static str; 7] {
        match self {
            Self::Bert => ["", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"],
            Self::Deberta => ["[CLS]", "[SEP]", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"],
            Self::Mpnet => ["<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"],
            Self::Roberta | Self::XlmRoberta | Self::Camembert => {
                ["<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"]
            }
            Self::Stored => [""; 7],
        }
    }

    /// Its kind of model, as `tokenizer.json` spells it.
    pub(super) fn model(self) -> &'static str {
        match self {
            Self::Bert | Self::Mpnet => "WordPiece",
            Self::Roberta => "BPE",
            _ => "Unigram",
        }
    }
}
