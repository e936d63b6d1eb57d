//! BART's decoder, which reads the text once more beside the encoder's states.

use super::network::{Blocks, Network, look_up};
use super::texts::Texts;
use crate::checkpoint::architecture::{Architecture, Decoder};
use crate::error::Error;
use crate::onnx::Value;

/// The last state of each text's last token, which stands for the text.
pub(super) fn decode<B: Blocks>(
    encoder: &Network<B>,
    (decoder, encoded): (&Decoder, Value),
    texts: Texts,
    half_table: bool,
) -> Result<Value, Error> {
    let Decoder { stack, cross_names, start_token } = decoder;
    let own = encoder.parameters.under(stack.clone());
    let cross = encoder.parameters.under(Architecture { names: *cross_names, ..stack.clone() });
    let [own, cross] = [&own, &cross].map(|parameters| Network { parameters, ..*encoder });
    let (words, places) =
        look_up(texts.graph, own.parameters, &texts.shifted(*start_token), half_table)?;
    let mut hidden = own.embed(words, places)?;
    for index in 0..stack.layers {
        let norm = |name, change, skip| {
            own.norm(&own.parameters.in_layer(index, name), change, Some(skip))
        };
        // Only last tokens leave the last layer, and those see their whole text.
        let is_short = index + 1 == stack.layers;
        let rows = if is_short { texts.last_tokens(hidden) } else { hidden };
        let attended = own.attend(index, [rows, hidden], is_short, !is_short)?;
        let rows = norm(stack.names.attention_norm, attended, rows)?;
        let attended = cross.attend(index, [rows, encoded], is_short, false)?;
        let rows = norm(cross_names.attention_norm, attended, rows)?;
        hidden = norm(stack.names.feed_forward_norm, own.feed_forward(index, rows)?, rows)?;
    }
    Ok(hidden)
}
