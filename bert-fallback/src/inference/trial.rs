//! Settles `auto` on a CPU: int8 if it keeps a classifier's labels, as tried against fp32.

use super::Model;
use crate::checkpoint::{HeadKind, ONNX};
use crate::error::{Error, InFile};
use crate::graph::{Design, Numbers, Plan};
use crate::onnx::Storage;
use crate::options::ModelOptions;
use crate::runtime::cache_folder;

/// Texts of many kinds. Changing them may change a model's fingerprint, and void its certificates.
const PROBES: &str = include_str!("probes.txt");
const MOST_CHANGED: f32 = 0.01;

/// Tries a design that classifies in int8, or recalls how that went.
pub(super) fn int8_keeps_labels(
    design: Design,
    fingerprint: &str,
    options: &ModelOptions,
) -> Result<bool, Error> {
    let record = cache_folder("trials")?.join(fingerprint);
    if let Some(changed) = std::fs::read_to_string(&record).ok().and_then(|it| it.parse().ok()) {
        return Ok(MOST_CHANGED >= changed);
    }
    // Among the graphs, where what a killed process leaves is removed in time.
    let graphs = cache_folder("graphs")?;
    let staging = tempfile::tempdir_in(&graphs).in_file(&graphs)?;
    let logits = |design: Design, graph: &std::path::Path| {
        let model = Model::open(design, graph, String::new(), options)?;
        let answer = |text| Ok(model.run(&[&model.tokenizer.encode(text)?])?.remove(0).per_text);
        // A text that the tokenizer fails on says nothing of int8.
        let readable = PROBES.lines().filter(|text| model.tokenizer.encode(text).is_ok());
        readable.map(answer).collect::<Result<Vec<_>, Error>>()
    };
    let rounded = logits(design, &design.cached(fingerprint)?)?;
    let exact = Design { plan: Plan { numbers: Numbers::Fp32, ..design.plan }, ..design };
    let graph = staging.path().join(ONNX);
    exact.write(&graph, Storage::Beside)?;
    let changed = share_changed(design.checkpoint.head()?.kind, &logits(exact, &graph)?, &rounded);
    if changed > MOST_CHANGED {
        tracing::warn!(
            "int8 would change about {:.1}% of the labels of {}, so it runs with more precision and \
             more slowly; precision int8 overrules this",
            100.0 * changed,
            design.checkpoint.name
        );
    }
    // Without the record, the next start only tries again.
    let draft = staging.path().join("record");
    let _ = std::fs::write(&draft, changed.to_string()).and(std::fs::rename(&draft, record));
    Ok(MOST_CHANGED >= changed)
}

/// Estimates the share of texts whose labels differ.
///
/// A few dozen texts are too few to count those. So each decision's step at a margin of zero is
/// smoothed into a sigmoid, and a text counts by how far it moved along that.
fn share_changed(head: HeadKind, exact: &[Vec<f32>], rounded: &[Vec<f32>]) -> f32 {
    let mut margins = Vec::new();
    for (exact, rounded) in exact.iter().zip(rounded) {
        if head == HeadKind::MultiLabel {
            margins.extend(exact.iter().zip(rounded).map(|(&one, &other)| [one, other]));
        } else {
            let mut classes = Vec::from_iter(0..exact.len());
            classes.sort_by(|&one, &other| exact[other].total_cmp(&exact[one]));
            margins.push([exact, rounded].map(|logits| logits[classes[0]] - logits[classes[1]]));
        }
    }
    let usual = margins.iter().map(|[margin, _]| margin.abs()).sum::<f32>() / margins.len() as f32;
    let smooth = |margin: f32| (1.0 + (-4.0 * margin / usual.max(1e-6)).exp()).recip();
    let moved = margins.iter().map(|&[one, other]| (smooth(one) - smooth(other)).abs());
    moved.sum::<f32>() / exact.len().max(1) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_is_near_the_count_on_many_texts_whatever_the_logits_scale() {
        for (head, scale) in [(HeadKind::Softmax, 0.01), (HeadKind::MultiLabel, 30.0)] {
            // Margins spread evenly from -1 to 1, of which a shift of 0.04 changes 2%.
            let texts = |shift: f32| -> Vec<Vec<f32>> {
                let other = if head == HeadKind::Softmax { 0.0 } else { -0.5 * scale };
                let margin = |at| scale * (at as f32 / 500.0 - 1.0 + shift);
                (0..1000).map(|at| vec![other, margin(at)]).collect()
            };
            assert!((share_changed(head, &texts(0.0), &texts(0.04)) - 0.02).abs() < 0.001);
            assert_eq!(share_changed(head, &texts(0.0), &texts(0.0)), 0.0);
        }
    }
}
