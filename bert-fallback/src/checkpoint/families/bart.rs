//! BART: an encoder like BERT's, and a decoder behind it.

use super::{Described, activation, bert, size};
use crate::checkpoint::JsonSettings;
use crate::checkpoint::architecture::{Architecture, Decoder, Embeddings, LayerNames, Top};

pub(super) fn bart(config: &JsonSettings) -> Described {
    let base = bert(config)?;
    if config.is_set("scale_embedding") || !config.or("tie_word_embeddings", true)? {
        return Err(
            "it scales its word embeddings or has two tables of them, which is not built".into()
        );
    }
    let encoder = Architecture {
        layers: size(config, &["encoder_layers"])?,
        activation: activation(config, "activation_function", "gelu")?,
        norm_epsilon: 1e-5,
        prefix: "model.",
        embeddings: Embeddings {
            words: &["shared", "encoder.embed_tokens", "decoder.embed_tokens"],
            positions: Some(("encoder.embed_positions", 2)),
            has_types: false,
            norm: "encoder.layernorm_embedding",
            ..base.embeddings
        },
        names: LayerNames {
            layer: "encoder.layers",
            query_key_value: &["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
            attention_output: "self_attn.out_proj",
            attention_norm: "self_attn_layer_norm",
            expand: "fc1",
            contract: "fc2",
            feed_forward_norm: "final_layer_norm",
        },
        top: Top {
            pooler: &["classification_head.dense"],
            classifier: "classification_head.out_proj",
            ..base.top
        },
        ..base
    };
    let stack = Architecture {
        layers: size(config, &["decoder_layers"])?,
        heads: size(config, &["decoder_attention_heads"])?,
        embeddings: Embeddings {
            positions: Some(("decoder.embed_positions", 2)),
            norm: "decoder.layernorm_embedding",
            ..encoder.embeddings
        },
        names: LayerNames { layer: "decoder.layers", ..encoder.names },
        ..encoder.clone()
    };
    if !stack.width.is_multiple_of(stack.heads) {
        return Err("its d_model does not divide into its decoder_attention_heads".to_owned());
    }
    let cross_names = LayerNames {
        query_key_value: &["encoder_attn.q_proj", "encoder_attn.k_proj", "encoder_attn.v_proj"],
        attention_output: "encoder_attn.out_proj",
        attention_norm: "encoder_attn_layer_norm",
        ..stack.names
    };
    let start_token = config.or("decoder_start_token_id", 2)?;
    let decoder = Some(Box::new(Decoder { stack, cross_names, start_token }));
    Ok(Architecture { decoder, ..encoder })
}
