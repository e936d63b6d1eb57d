//! Settles `auto` on a CPU: int8 where it keeps a classifier's labels, as tried against fp32.

use std::path::Path;

use emb_gam_core::write_atomically;

use super::margins::{Margins, Widen};
use super::{Model, gives_logits};
use crate::checkpoint::{ONNX, Passes, digest};
use crate::error::{Error, InFile};
use crate::graph::{Design, Numbers, Plan, Task};
use crate::onnx::Storage;
use crate::options::{ModelOptions, Precision};
use crate::runtime::cache_folder;

/// Texts of many kinds. Changing them may change a model's fingerprint, and void its certificates.
const PROBES: &str = include_str!("probes.txt");
/// A zero-shot classifier's labels take turns at the probes, so that many do not delay its start.
const TRIED_LABELS: usize = 4;

/// A design, with its graph's fingerprint.
pub(super) struct Named<'a> {
    pub(super) design: Design<'a>,
    pub(super) fingerprint: String,
}

pub(super) struct Settled<'a> {
    pub(super) first: Named<'a>,
    /// What runs a text again if the first leaves it a margin under this.
    pub(super) second: Option<(Named<'a>, f32)>,
}

impl<'a> Named<'a> {
    fn of(design: Design<'a>) -> Result<Self, Error> {
        Ok(Self { fingerprint: design.fingerprint()?, design })
    }

    /// Names its answers. One graph serves a zero-shot classifier whatever its labels are.
    fn answers(&self) -> Result<String, Error> {
        match &self.design.checkpoint.zero_shot.hypotheses()[..] {
            [] => Ok(self.fingerprint.clone()),
            all => digest(&serde_json::json!([self.fingerprint, all]).to_string(), []),
        }
    }
}

impl<'a> Settled<'a> {
    /// Whatever gives logits follows the classifier.
    pub(super) fn new(design: Design<'a>, options: &ModelOptions) -> Result<Self, Error> {
        let (plan, first) = (design.plan, Named::of(design)?);
        let classifier = Design { plan: Plan { task: Task::Classify, ..plan }, ..design };
        let is_open =
            options.precision == Precision::Auto && plan.is_int8() && gives_logits(plan.task);
        if !is_open || classifier.own_graph().is_some() {
            return Ok(Self { first, second: None });
        }
        let margins = match plan.task {
            Task::Classify => trial(&first, options)?,
            _ => trial(&Named::of(classifier)?, options)?,
        };
        let wide = || Named::of(Design { plan: plan.widened(), ..design });
        Ok(match margins.verdict(passes_of(design)) {
            Widen::Nothing => Self { first, second: None },
            Widen::CloseCalls(close) => Self { first, second: Some((wide()?, close)) },
            Widen::Everything => Self { first: wide()?, second: None },
        })
    }

    pub(super) fn fingerprint(&self) -> Result<String, Error> {
        match &self.second {
            Some((second, close)) => digest(&format!("{} under {close}", second.answers()?), []),
            None => self.first.answers(),
        }
    }
}

/// Tries a design that classifies in int8, or recalls how that went.
fn trial(named: &Named, options: &ModelOptions) -> Result<Margins, Error> {
    let Named { design, fingerprint } = named;
    let record = cache_folder("trials")?.join(named.answers()?);
    let recalled = std::fs::read(&record).ok().and_then(|it| serde_json::from_slice(&it).ok());
    if let Some(margins) = recalled {
        return Ok(margins);
    }
    // Among the graphs, where what a killed process leaves is removed in time.
    let graphs = cache_folder("graphs")?;
    let staging = tempfile::tempdir_in(&graphs).in_file(&graphs)?;
    let logits = |design: Design, graph: &Path| {
        let model = Model::open(design, graph, options)?;
        let answer = |(probe, mut passes): (usize, Passes)| {
            let first = probe * TRIED_LABELS % passes.len();
            passes.rotate_left(first);
            passes.truncate(TRIED_LABELS);
            Ok(model.run(&[&passes])?.remove(0).per_text)
        };
        // A text that the tokenizer fails on says nothing of int8.
        let readable = PROBES.lines().filter_map(|text| model.tokenizer.encode(text).ok());
        readable.enumerate().map(answer).collect::<Result<Vec<_>, Error>>()
    };
    let rounded = logits(*design, &design.cached(fingerprint)?)?;
    let exact = Design { plan: Plan { numbers: Numbers::Fp32, ..design.plan }, ..*design };
    let graph = staging.path().join(ONNX);
    exact.write(&graph, Storage::Beside)?;
    let margins =
        Margins::new(design.checkpoint.classes()?.kind, &logits(exact, &graph)?, &rounded);
    warn_if_widened(*design, &margins);
    // Without the record, the next start only tries again.
    let _ = write_atomically(record, serde_json::json!(margins).to_string().as_bytes());
    Ok(margins)
}

fn passes_of(design: Design) -> usize {
    design.checkpoint.zero_shot.labels.len().max(1)
}

fn warn_if_widened(design: Design, margins: &Margins) {
    let model = &design.checkpoint.name;
    let remedy = match margins.verdict(passes_of(design)) {
        Widen::Nothing => return,
        Widen::CloseCalls(_) => "its close calls run again",
        Widen::Everything => "it runs",
    };
    tracing::warn!(
        "int8 would change about {:.1}% of the labels of {model}, so {remedy} with more precision, \
         which is slower; precision int8 overrules this",
        100.0 * margins.share_changed(0.0),
    );
}
