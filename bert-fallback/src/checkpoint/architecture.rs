//! The terms in which a family of encoders is described. The graph's builders know only these.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activation {
    Gelu,
    GeluTanh,
    Relu,
    Tanh,
}

#[derive(Clone)]
pub(crate) struct Architecture {
    pub(crate) width: usize,
    pub(crate) layers: usize,
    pub(crate) heads: usize,
    pub(crate) activation: Activation,
    /// Whether the feed-forward block multiplies its activated half by the other.
    pub(crate) is_gated: bool,
    pub(crate) norm_epsilon: f32,
    /// The norm after the last layer, in a family that norms each block's input and not its sum.
    pub(crate) final_norm: Option<&'static str>,
    /// Of the encoder's tensors in a classifier. A bare encoder has none.
    pub(crate) prefix: &'static str,
    /// The endings of the names of the layers and norms that have no bias.
    pub(crate) unbiased: Vec<&'static str>,
    pub(crate) embeddings: Embeddings,
    pub(crate) names: LayerNames,
    pub(crate) distances: Distances,
    pub(crate) convolution: Option<Convolution>,
    pub(crate) decoder: Option<Box<Decoder>>,
    pub(crate) top: Top,
}

/// BART's. Each layer attends to the tokens before it, and then to the encoder's states.
#[derive(Clone)]
pub(crate) struct Decoder {
    pub(crate) stack: Architecture,
    /// Of the attention to the encoder.
    pub(crate) cross_names: LayerNames,
    pub(crate) start_token: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Embeddings {
    pub(crate) width: usize,
    /// The first of these that the checkpoint has.
    pub(crate) words: &'static [&'static str],
    /// The table, and how many rows at its start are unused.
    pub(crate) positions: Option<(&'static str, usize)>,
    pub(crate) has_types: bool,
    pub(crate) norm: &'static str,
    /// The layers that widen narrow embeddings.
    pub(crate) before_norm: Option<&'static str>,
    pub(crate) after_norm: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(crate) struct LayerNames {
    /// Followed by the layer's number.
    pub(crate) layer: &'static str,
    /// Three layers, or one that holds all three.
    pub(crate) query_key_value: &'static [&'static str],
    pub(crate) attention_output: &'static str,
    pub(crate) attention_norm: &'static str,
    pub(crate) expand: &'static str,
    pub(crate) contract: &'static str,
    pub(crate) feed_forward_norm: &'static str,
}

/// How attention learns how far apart two tokens are.
#[derive(Clone)]
pub(crate) enum Distances {
    Unseen,
    /// MPNet's: a learned bias for each head and bucket of distances.
    Biased,
    Disentangled(Disentangled),
    /// For each layer.
    Rotary(Vec<Rotary>),
}

/// DeBERTa's: a distance has an embedding, which queries and keys attend to as well.
#[derive(Clone, Copy)]
pub(crate) struct Disentangled {
    /// Half the number of embeddings.
    pub(crate) span: usize,
    /// If set, the outer half of the span is logarithmic, and ends at this distance.
    pub(crate) farthest: Option<usize>,
    pub(crate) is_normed: bool,
    /// Whether the tokens' own query and key layers read these embeddings too.
    pub(crate) shares_layers: bool,
    pub(crate) has_keys: bool,
    pub(crate) has_queries: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Rotary {
    pub(crate) theta: f64,
    /// The farthest that a token sees, if not the whole text.
    pub(crate) window: Option<usize>,
}

/// DeBERTa-v2 adds a convolution of the embeddings to its first layer's output.
#[derive(Clone, Copy)]
pub(crate) struct Convolution {
    pub(crate) taps: usize,
    pub(crate) groups: usize,
    pub(crate) activation: Activation,
}

/// From the last layer to the logits.
#[derive(Clone, Copy)]
pub(crate) struct Top {
    /// Whether it reads the tokens' mean, and not the first.
    pub(crate) reads_mean: bool,
    /// The first of these that the checkpoint has.
    pub(crate) pooler: &'static [&'static str],
    pub(crate) activation: Activation,
    pub(crate) norm: Option<&'static str>,
    pub(crate) classifier: &'static str,
}
