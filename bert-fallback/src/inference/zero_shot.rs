//! From an NLI model's pass for each label to one row of logits, as transformers' pipeline does it.

use super::Output;
use crate::checkpoint::Verdicts;

/// The labels compete by their logits of entailment. A lone one competes with its contradiction.
pub(super) fn answer(verdicts: Verdicts, passes: &[Output]) -> Output {
    let per_text = match passes {
        [only] => vec![only.per_text[verdicts.contradiction], only.per_text[verdicts.entailment]],
        _ => passes.iter().map(|pass| pass.per_text[verdicts.entailment]).collect(),
    };
    Output { per_text, truncated: passes.iter().any(|pass| pass.truncated), ..Output::default() }
}

/// For each pass, whether its label is one of several within `close` of the best.
pub(super) fn in_doubt(verdicts: Verdicts, passes: &[Output], close: f32) -> Vec<bool> {
    let logits = answer(verdicts, passes).per_text;
    let best = logits.iter().copied().fold(f32::MIN, f32::max);
    let is_near = |logit: &f32| best - logit < close;
    let is_close_call = logits.iter().filter(|logit| is_near(logit)).count() > 1;
    logits[..passes.len()].iter().map(|logit| is_close_call && is_near(logit)).collect()
}
