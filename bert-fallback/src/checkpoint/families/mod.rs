//! Each family of encoders, as its differences from BERT. Defaults are transformers'.

mod bart;
mod modernbert;

use serde_json::Value;

use super::JsonSettings;
use super::architecture::{
    Activation, Architecture, Convolution, Disentangled, Distances, Embeddings, LayerNames, Top,
};

type Described = Result<Architecture, String>;
type Family = fn(&JsonSettings) -> Described;

const FAMILIES: [(&str, Family); 10] = [
    ("bert", bert),
    ("distilbert", distilbert),
    ("roberta", roberta),
    ("xlm-roberta", roberta),
    ("camembert", roberta),
    ("electra", electra),
    ("mpnet", mpnet),
    ("deberta-v2", deberta),
    ("modernbert", modernbert::modernbert),
    ("bart", bart::bart),
];
const LARGEST_SIZE: usize = 1 << 16;

pub(super) fn is_built(model_type: &str) -> bool {
    FAMILIES.iter().any(|(name, _)| *name == model_type)
}

pub(super) fn describe(model_type: &str, config: &JsonSettings) -> Described {
    let (_, family) = FAMILIES.iter().find(|(name, _)| *name == model_type).ok_or(format!(
        "its model_type is `{model_type}`, and graphs are built for {}; to classify with another, \
         put your own model.onnx in its folder",
        FAMILIES.map(|(name, _)| name).join(", ")
    ))?;
    let unbuilt = ["is_decoder", "pruned_heads", "quantization_config"];
    if let Some(key) = unbuilt.into_iter().find(|key| config.is_set(key)) {
        return Err(format!("its config.json sets {key}, and only plain encoders are built"));
    }
    let kind = config.or("position_embedding_type", "absolute".to_owned())?;
    // ModernBERT's files carry the key, and nothing reads it.
    if kind != "absolute" && model_type != "modernbert" {
        return Err(format!("its position_embedding_type is `{kind}`; only absolute is built"));
    }
    let model = family(config)?;
    for key in ["attention_head_size", "head_dim"] {
        if config.get::<usize>(key)?.is_some_and(|size| size != model.width / model.heads) {
            return Err(format!("its {key} is not hidden_size over the number of heads"));
        }
    }
    Ok(model)
}

fn bert(config: &JsonSettings) -> Described {
    let width = size(config, &["hidden_size", "dim", "d_model"])?;
    let heads = size(config, &["num_attention_heads", "n_heads", "encoder_attention_heads"])?;
    if width % heads != 0 {
        return Err(format!("its hidden_size {width} does not divide into {heads} heads"));
    }
    Ok(Architecture {
        width,
        layers: size(config, &["num_hidden_layers", "n_layers", "encoder_layers"])?,
        heads,
        activation: activation(config, "hidden_act", "gelu")?,
        is_gated: false,
        norm_epsilon: config.or("layer_norm_eps", 1e-12)?,
        final_norm: None,
        prefix: "bert.",
        unbiased: Vec::new(),
        embeddings: Embeddings {
            width,
            words: &["embeddings.word_embeddings"],
            positions: Some(("embeddings.position_embeddings", 0)),
            has_types: true,
            norm: "embeddings.LayerNorm",
            before_norm: None,
            after_norm: None,
        },
        names: LayerNames {
            layer: "encoder.layer",
            query_key_value: &[
                "attention.self.query",
                "attention.self.key",
                "attention.self.value",
            ],
            attention_output: "attention.output.dense",
            attention_norm: "attention.output.LayerNorm",
            expand: "intermediate.dense",
            contract: "output.dense",
            feed_forward_norm: "output.LayerNorm",
        },
        distances: Distances::Unseen,
        convolution: None,
        decoder: None,
        top: Top {
            reads_mean: false,
            pooler: &["pooler.dense"],
            activation: Activation::Tanh,
            norm: None,
            classifier: "classifier",
        },
    })
}

fn distilbert(config: &JsonSettings) -> Described {
    let base = bert(config)?;
    Ok(Architecture {
        activation: activation(config, "activation", "gelu")?,
        norm_epsilon: 1e-12,
        prefix: "distilbert.",
        embeddings: Embeddings { has_types: false, ..base.embeddings },
        names: LayerNames {
            layer: "transformer.layer",
            query_key_value: &["attention.q_lin", "attention.k_lin", "attention.v_lin"],
            attention_output: "attention.out_lin",
            attention_norm: "sa_layer_norm",
            expand: "ffn.lin1",
            contract: "ffn.lin2",
            feed_forward_norm: "output_layer_norm",
        },
        top: Top { pooler: &["pre_classifier"], activation: Activation::Relu, ..base.top },
        ..base
    })
}

/// XLM-R and CamemBERT too: only their tokenizers differ.
fn roberta(config: &JsonSettings) -> Described {
    let base = bert(config)?;
    let pooler = &["classifier.dense", "pooler.dense"];
    let top = Top { pooler, classifier: "classifier.out_proj", ..base.top };
    Ok(Architecture { prefix: "roberta.", top, ..base })
}

fn electra(config: &JsonSettings) -> Described {
    let base = roberta(config)?;
    let width = config.or("embedding_size", 128)?;
    let after_norm = (width != base.width).then_some("embeddings_project");
    Ok(Architecture {
        prefix: "electra.",
        embeddings: Embeddings { width, after_norm, ..base.embeddings },
        top: Top { activation: Activation::Gelu, ..base.top },
        ..base
    })
}

fn mpnet(config: &JsonSettings) -> Described {
    let base = roberta(config)?;
    Ok(Architecture {
        prefix: "mpnet.",
        embeddings: Embeddings { has_types: false, ..base.embeddings },
        names: LayerNames {
            query_key_value: &["attention.attn.q", "attention.attn.k", "attention.attn.v"],
            attention_output: "attention.attn.o",
            attention_norm: "attention.LayerNorm",
            ..base.names
        },
        distances: Distances::Biased,
        ..base
    })
}

/// Versions 2 and 3.
fn deberta(config: &JsonSettings) -> Described {
    let base = bert(config)?;
    let width = config.or("embedding_size", base.width)?;
    let has_positions = config.or("position_biased_input", true)?;
    let taps = config.or("conv_kernel_size", 0)?;
    if taps != 0 && taps % 2 == 0 {
        return Err(format!("its conv_kernel_size is {taps}, and must be odd"));
    }
    Ok(Architecture {
        norm_epsilon: config.or("layer_norm_eps", 1e-7)?,
        prefix: "deberta.",
        unbiased: vec!["embed_proj"],
        embeddings: Embeddings {
            width,
            positions: base.embeddings.positions.filter(|_| has_positions),
            has_types: config.or("type_vocab_size", 0)? > 0,
            before_norm: (width != base.width).then_some("embeddings.embed_proj"),
            ..base.embeddings
        },
        names: LayerNames {
            query_key_value: &[
                "attention.self.query_proj",
                "attention.self.key_proj",
                "attention.self.value_proj",
            ],
            ..base.names
        },
        distances: disentangled(config)?,
        convolution: (taps > 0).then_some(Convolution {
            taps,
            groups: config.or("conv_groups", 1)?.max(1),
            activation: activation(config, "conv_act", "tanh")?,
        }),
        top: Top { activation: activation(config, "pooler_hidden_act", "gelu")?, ..base.top },
        ..base
    })
}

fn disentangled(config: &JsonSettings) -> Result<Distances, String> {
    let terms = config.value("pos_att_type").map(Value::to_string).unwrap_or_default();
    let [has_keys, has_queries] = ["c2p", "p2c"].map(|term| terms.to_lowercase().contains(term));
    match (config.or("relative_attention", false)?, has_keys || has_queries) {
        (_, false) => return Ok(Distances::Unseen),
        (false, true) => return Err("it has a pos_att_type but no relative_attention".to_owned()),
        (true, true) => {}
    }
    let positive = |key| {
        let value = usize::try_from(config.or(key, -1_i64)?).ok();
        Ok::<_, String>(value.filter(|&value| value > 0))
    };
    let positions = config.or("max_position_embeddings", 512)?;
    let farthest = positive("max_relative_positions")?.unwrap_or(positions);
    let buckets = positive("position_buckets")?;
    let norms = config.or("norm_rel_ebd", String::new())?;
    Ok(Distances::Disentangled(Disentangled {
        span: buckets.unwrap_or(farthest).clamp(1, LARGEST_SIZE),
        farthest: buckets.map(|_| farthest),
        is_normed: norms.to_lowercase().contains("layer_norm"),
        shares_layers: config.or("share_att_key", false)?,
        has_keys,
        has_queries,
    }))
}

fn size(config: &JsonSettings, keys: &[&str]) -> Result<usize, String> {
    let key = keys.iter().find(|key| config.value(key).is_some()).unwrap_or(&keys[0]);
    let size = config.get(key)?.filter(|size| (1..=LARGEST_SIZE).contains(size));
    size.ok_or(format!("config.json lacks a {key} from 1 to {LARGEST_SIZE}"))
}

fn activation(config: &JsonSettings, key: &str, default: &str) -> Result<Activation, String> {
    match config.or(key, default.to_owned())?.as_str() {
        "gelu" | "gelu_python" => Ok(Activation::Gelu),
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Ok(Activation::GeluTanh),
        "relu" => Ok(Activation::Relu),
        "tanh" => Ok(Activation::Tanh),
        other => Err(format!("its {key} is `{other}`; only gelu, relu and tanh are built")),
    }
}
