//! Feeds a graph that takes `[texts, tokens]`: ours for a GPU, or the user's own, as it declares.

use ort::value::{DynValue, Outlet, Tensor, TensorElementType};

use super::packed::positions;
use crate::checkpoint::Tokenized;
use crate::error::Error;

const KNOWN_INPUTS: [&str; 4] = ["input_ids", "attention_mask", "token_type_ids", "position_ids"];

pub(super) struct Padding {
    pad_token: u32,
    has_mask: bool,
    fixed_texts: Option<usize>,
    pub(super) fixed_tokens: Option<usize>,
}

impl Padding {
    pub(super) fn declared(inputs: &[Outlet], pad_token: u32) -> Result<Self, String> {
        let mut fixed = [None; 2];
        for input in inputs {
            let is_integer = matches!(
                input.dtype().tensor_type(),
                Some(TensorElementType::Int64 | TensorElementType::Int32)
            );
            match input.dtype().tensor_shape().map(|shape| &shape[..]) {
                Some(&[texts, tokens]) if is_integer && KNOWN_INPUTS.contains(&input.name()) => {
                    fixed = [texts, tokens].map(|size| (size > 0).then_some(size as usize));
                }
                _ => {
                    return Err(format!(
                        "its model.onnx takes `{}`; we can feed {}, as integers of [texts, tokens]",
                        input.name(),
                        KNOWN_INPUTS.join(", ")
                    ));
                }
            }
        }
        let has_mask = inputs.iter().any(|input| input.name() == "attention_mask");
        let [fixed_texts, fixed_tokens] = fixed;
        if fixed_tokens.is_some() && !has_mask {
            return Err("its model.onnx has a fixed length but no attention_mask".to_owned());
        }
        Ok(Self { pad_token, has_mask, fixed_texts, fixed_tokens })
    }

    /// The texts' indices in groups that waste at most an eighth on padding, longest first.
    pub(super) fn groups(&self, texts: &[&Tokenized]) -> Vec<Vec<usize>> {
        let length = |text: usize| self.fixed_tokens.unwrap_or(texts[text].ids().len());
        let mut order: Vec<usize> = (0..texts.len()).collect();
        order.sort_by_key(|&text| std::cmp::Reverse(length(text)));
        let fits = |group: &[usize], text| {
            let allowed = if self.has_mask { length(group[0]) / 8 } else { 0 };
            length(group[0]) - length(text) <= allowed && Some(group.len()) != self.fixed_texts
        };
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for text in order {
            match groups.last_mut() {
                Some(group) if fits(group, text) => group.push(text),
                _ => groups.push(vec![text]),
            }
        }
        groups
    }

    /// The rows and columns of a group's inputs.
    pub(super) fn shape(&self, group: &[&Tokenized]) -> [usize; 2] {
        [self.fixed_texts.unwrap_or(group.len()), self.fixed_tokens.unwrap_or(group[0].ids().len())]
    }

    pub(super) fn input(
        &self,
        input: &Outlet,
        group: &[&Tokenized],
        positions_after: Option<u32>,
    ) -> Result<DynValue, Error> {
        let shape @ [rows, columns] = self.shape(group);
        let mut values: Vec<i64> = Vec::with_capacity(rows * columns);
        // Rows that a fixed size leaves over repeat the texts.
        for (row, text) in group.iter().cycle().take(rows).enumerate() {
            let ids = text.ids();
            let mut filler = 0;
            match input.name() {
                "attention_mask" => values.extend(ids.iter().map(|_| 1)),
                "position_ids" => values.extend(positions(ids, positions_after)),
                "token_type_ids" => values.extend(text.types()),
                _ => {
                    values.extend(ids.iter().map(|&id| i64::from(id)));
                    filler = self.pad_token.into();
                }
            }
            values.resize((row + 1) * columns, filler);
        }
        if input.dtype().tensor_type() == Some(TensorElementType::Int32) {
            let narrow: Vec<i32> = values.into_iter().map(|value| value as i32).collect();
            return Ok(Tensor::from_array((shape, narrow))?.into_dyn());
        }
        Ok(Tensor::from_array((shape, values))?.into_dyn())
    }
}
