//! Feeds a graph that takes all texts as one row of tokens.

use ort::value::{DynValue, Tensor};

use crate::checkpoint::Tokenized;
use crate::error::Error;
use crate::graph::{OWNERS, POSITIONS, STARTS, TYPES};

pub(super) fn input(
    name: &str,
    texts: &[&Tokenized],
    positions_after: Option<u32>,
) -> Result<DynValue, Error> {
    let mut values: Vec<i64> = Vec::new();
    let mut start = 0;
    for (owner, text) in texts.iter().enumerate() {
        let ids = text.ids();
        match name {
            STARTS => values.push(start),
            OWNERS => values.extend(ids.iter().map(|_| owner as i64)),
            POSITIONS => values.extend(positions(ids, positions_after)),
            TYPES => values.extend(text.types()),
            _ => values.extend(ids.iter().map(|&id| i64::from(id))),
        }
        start += ids.len() as i64;
    }
    Ok(Tensor::from_array(([values.len()], values))?.into_dyn())
}

/// Counts from 0 or, as RoBERTa does, from after its padding token, which is not counted.
pub(super) fn positions(ids: &[u32], after: Option<u32>) -> impl Iterator<Item = i64> {
    let mut last = after.map_or(-1, i64::from);
    ids.iter().map(move |&id| {
        if Some(id) == after {
            return i64::from(id);
        }
        last += 1;
        last
    })
}
