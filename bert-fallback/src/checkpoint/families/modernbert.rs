//! ModernBERT: rotated positions, windows, gates, and norms before each block.

use serde_json::Value;

use super::{Described, LARGEST_SIZE, activation, bert};
use crate::checkpoint::JsonSettings;
use crate::checkpoint::architecture::{
    Architecture, Distances, Embeddings, LayerNames, Rotary, Top,
};

pub(super) fn modernbert(config: &JsonSettings) -> Described {
    let base = bert(config)?;
    if base.width / base.heads % 2 != 0 {
        return Err("its heads have an odd size, which cannot be rotated".to_owned());
    }
    let mut unbiased = Vec::new();
    for (key, names) in [
        ("attention_bias", &["attn.Wqkv", "attn.Wo"][..]),
        ("mlp_bias", &["mlp.Wi", "mlp.Wo"]),
        ("norm_bias", &["norm"]),
        ("classifier_bias", &["head.dense"]),
    ] {
        unbiased.extend(if config.or(key, false)? { &[] } else { names });
    }
    let reads_mean = match config.or("classifier_pooling", "cls".to_owned())?.as_str() {
        "cls" => false,
        "mean" => true,
        other => return Err(format!("its classifier_pooling is `{other}`, not cls or mean")),
    };
    let layers = (0..base.layers).map(|layer| rotary(config, layer));
    Ok(Architecture {
        activation: activation(config, "hidden_activation", "gelu")?,
        is_gated: true,
        norm_epsilon: config.or("norm_eps", 1e-5)?,
        final_norm: Some("final_norm"),
        prefix: "model.",
        unbiased,
        embeddings: Embeddings {
            words: &["embeddings.tok_embeddings"],
            positions: None,
            has_types: false,
            norm: "embeddings.norm",
            ..base.embeddings
        },
        names: LayerNames {
            layer: "layers",
            query_key_value: &["attn.Wqkv"],
            attention_output: "attn.Wo",
            attention_norm: "attn_norm",
            expand: "mlp.Wi",
            contract: "mlp.Wo",
            feed_forward_norm: "mlp_norm",
        },
        distances: Distances::Rotary(layers.collect::<Result<_, _>>()?),
        top: Top {
            reads_mean,
            pooler: &["head.dense"],
            activation: activation(config, "classifier_activation", "gelu")?,
            norm: Some("head.norm"),
            ..base.top
        },
        ..base
    })
}

/// transformers 4 and 5 have different keys for all of this.
fn rotary(config: &JsonSettings, layer: usize) -> Result<Rotary, String> {
    let slides = match config.get::<Vec<String>>("layer_types")? {
        None => !layer.is_multiple_of(config.or("global_attn_every_n_layers", 3)?),
        Some(kinds) => match kinds.get(layer).map(String::as_str) {
            Some("sliding_attention") => true,
            Some("full_attention") => false,
            _ => return Err(format!("its layer_types has no known kind for layer {layer}")),
        },
    };
    let (kind, old_key, usual_theta) = match slides {
        true => ("sliding_attention", "local_rope_theta", 10_000.0),
        false => ("full_attention", "global_rope_theta", 160_000.0),
    };
    let rope = &config.or("rope_parameters", Value::Null)?[kind];
    let is_plain =
        ["rope_type", "type"].iter().all(|key| rope[key].is_null() || rope[key] == "default");
    if !is_plain || config.is_set("rope_scaling") {
        return Err(
            "its rope_type or rope_scaling asks for scaled rotations, which are not built".into()
        );
    }
    let window = config.or("sliding_window", config.or("local_attention", 128)? / 2)?;
    Ok(Rotary {
        theta: rope["rope_theta"].as_f64().unwrap_or(config.or(old_key, usual_theta)?),
        window: slides.then_some(window.min(LARGEST_SIZE)),
    })
}
