//! A loaded model: tokens in, numbers out, on the caller's thread.

mod custom;
mod margins;
mod operators;
mod packed;
mod padded;
mod session;
mod trial;
mod zero_shot;

use std::ops::Range;
use std::path::Path;

use ort::value::DynValue;

use self::padded::Padding;
use self::session::SharedSession;
use self::trial::{Named, Settled};
use crate::checkpoint::{Checkpoint, HeadKind, Passes, TextTokenizer, Tokenized, Use, Verdicts};
use crate::error::Error;
use crate::graph::{Design, Layout, PER_TEXT, PER_TOKEN, Plan, Pooling, Task};
use crate::onnx::Storage;
use crate::options::{Device, ModelOptions, Precision};

/// The fingerprint that the classifier would have.
pub fn model_fingerprint(model: &str, options: &ModelOptions) -> Result<String, Error> {
    let checkpoint = &Checkpoint::open(model, options, Use::Classify)?;
    let plan = plan(checkpoint, Task::Classify, options)?;
    let tokenizer = &TextTokenizer::load(checkpoint)?;
    Settled::new(Design { checkpoint, tokenizer, plan }, options)?.fingerprint()
}

/// Refuses the classifier if loading would, whatever devices and runtime this machine has.
pub fn check_model(model: &str, options: &ModelOptions) -> Result<(), Error> {
    let checkpoint = &Checkpoint::open(model, options, Use::Classify)?;
    let plan = plan(checkpoint, Task::Classify, options)?;
    if checkpoint.own_graph().is_some() {
        // Only running a user's graph shows what it takes and gives.
        let options = ModelOptions { device: Device::Cpu, ..options.clone() };
        return Model::load(checkpoint, Task::Classify, &options)?.probe_classifier(checkpoint);
    }
    let design = Design { checkpoint, tokenizer: &TextTokenizer::load(checkpoint)?, plan };
    design.write(&checkpoint.folder, Storage::Nowhere)
}

fn plan(checkpoint: &Checkpoint, task: Task, options: &ModelOptions) -> Result<Plan, Error> {
    if (options.device, options.precision) == (Device::Cuda, Precision::Int8) {
        return Err(checkpoint.refuse("int8 is for CPUs; on CUDA use --precision fp16 or fp32"));
    }
    if checkpoint.reads_pairs() && task != Task::Classify {
        return Err(checkpoint.refuse(match task {
            Task::Explain(_) => "a zero-shot classifier gives no word importances",
            _ => "a zero-shot classifier embeds no n-grams; name an encoder with --embedder",
        }));
    }
    Plan::new(task, options.precision, options.device)
}

fn gives_logits(task: Task) -> bool {
    !matches!(task, Task::Embed(Pooling::Mean | Pooling::Pooler) | Task::TwoLayers)
}

/// What the graph gave for one text.
#[derive(Clone, Default)]
pub(crate) struct Output {
    pub(crate) per_text: Vec<f32>,
    /// A row per token or, when embedding, their mean.
    pub(crate) per_token: Vec<f32>,
    /// Each token's bytes in the text, if it has a row.
    pub(crate) spans: Vec<Range<usize>>,
    pub(crate) truncated: bool,
}

pub(crate) struct Model {
    pub(crate) name: String,
    pub(crate) fingerprint: String,
    pub(crate) tokenizer: TextTokenizer,
    session: SharedSession,
    /// Whether an output has a row for each token, and not their mean.
    pub(crate) keeps_tokens: bool,
    /// Whether a logit of 0 goes before the graph's.
    has_one_logit: bool,
    /// Of a zero-shot classifier.
    verdicts: Option<Verdicts>,
    /// About the most that it is given at once.
    run_tokens: usize,
    /// `None` for a packed graph.
    padding: Option<Padding>,
    positions_after: Option<u32>,
    per_text: Option<usize>,
    per_token: Option<usize>,
    second_look: Option<Box<SecondLook>>,
}

/// A model with more precision, for the texts that are left a margin under `close`.
struct SecondLook {
    model: Model,
    head: HeadKind,
    close: f32,
}

impl Model {
    pub(crate) fn load(
        checkpoint: &Checkpoint,
        task: Task,
        options: &ModelOptions,
    ) -> Result<Self, Error> {
        let (plan, tokenizer) =
            (plan(checkpoint, task, options)?, &TextTokenizer::load(checkpoint)?);
        // A missing runtime should not wait behind the building of a graph.
        crate::runtime::environment(options)?;
        let settled = Settled::new(Design { checkpoint, tokenizer, plan }, options)?;
        let mut model = Self::open_named(&settled.first, options)?;
        model.fingerprint = settled.fingerprint()?;
        if let Some((wide, close)) = settled.second {
            let (wide, head) = (Self::open_named(&wide, options)?, checkpoint.classes()?.kind);
            wide.probe()?;
            model.second_look = Some(Box::new(SecondLook { model: wide, head, close }));
        }
        Ok(model)
    }

    fn open_named(named: &Named, options: &ModelOptions) -> Result<Self, Error> {
        let design @ Design { checkpoint, .. } = named.design;
        let Some(graph) = design.own_graph() else {
            return Self::open(design, &design.cached(&named.fingerprint)?, options);
        };
        if checkpoint.weight_files().is_ok() && checkpoint.architecture().is_ok() {
            let shown = graph.display();
            tracing::warn!(
                "{shown} classifies, whatever the precision and the weights beside it are"
            );
        }
        Self::open(design, &graph, options)
    }

    fn open(design: Design, graph: &Path, options: &ModelOptions) -> Result<Self, Error> {
        let Design { checkpoint, plan: plan @ Plan { task, .. }, .. } = design;
        let (tokenizer, own_graph) = (design.tokenizer.clone(), design.own_graph());
        let session = SharedSession::open(graph, options, own_graph.is_none())?;
        let (config, refuse) = (&checkpoint.config, |reason| checkpoint.refuse(reason));
        let padding = (own_graph.is_some() || plan.layout == Layout::Padded)
            .then(|| Padding::declared(session.inputs(), config.pad_token))
            .transpose()
            .map_err(refuse)?;
        let fixed_tokens = padding.as_ref().and_then(|padding| padding.fixed_tokens);
        let output = |name| session.outputs().iter().position(|output| output.name() == name);
        Ok(Self {
            name: checkpoint.name.clone(),
            fingerprint: String::new(),
            tokenizer: tokenizer.limited(fixed_tokens.unwrap_or(usize::MAX)).map_err(refuse)?,
            per_text: output(PER_TEXT).or(own_graph.map(|_| 0)),
            per_token: output(PER_TOKEN),
            session,
            keeps_tokens: matches!(task, Task::Explain(_)),
            has_one_logit: gives_logits(task) && checkpoint.classes()?.kind == HeadKind::OneLogit,
            verdicts: checkpoint.classes().ok().and_then(|classes| classes.verdicts),
            run_tokens: 2 * options.batch_tokens(),
            padding,
            positions_after: config.positions_after,
            second_look: None,
        })
    }

    /// Warms the session up, and refuses a graph whose logits are not those of its labels.
    pub(crate) fn probe_classifier(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        let logits = self.probe()?.per_text.len() - usize::from(self.has_one_logit);
        checkpoint.classes()?.check_logits(logits).map_err(|reason| checkpoint.refuse(reason))
    }

    /// Runs one pass, which warms the session up and shows the sizes of its outputs.
    pub(crate) fn probe(&self) -> Result<Output, Error> {
        Ok(self.run_once(&[&self.tokenizer.encode("a")?[0]])?.remove(0))
    }

    pub(crate) fn run(&self, texts: &[&Passes]) -> Result<Vec<Output>, Error> {
        let passes = Vec::from_iter(texts.iter().copied().flatten());
        let mut outputs = self.run_passes(&passes)?;
        let each = texts.first().map_or(1, |passes| passes.len());
        if let Some(SecondLook { model, head, close }) = self.second_look.as_deref() {
            let in_doubt = outputs.chunks(each).flat_map(|of_text| match self.verdicts {
                Some(verdicts) => zero_shot::in_doubt(verdicts, of_text, *close),
                None => vec![margins::is_close_call(*head, &of_text[0].per_text, *close)],
            });
            let doubted =
                Vec::from_iter((0..).zip(in_doubt).filter_map(|(at, is)| is.then_some(at)));
            let again = model.run_passes(&Vec::from_iter(doubted.iter().map(|&at| passes[at])))?;
            doubted.into_iter().zip(again).for_each(|(at, new)| outputs[at] = new);
        }
        let Some(verdicts) = self.verdicts else { return Ok(outputs) };
        Ok(outputs.chunks(each).map(|of_text| zero_shot::answer(verdicts, of_text)).collect())
    }

    /// One text may have a thousand passes, which would fit neither the cache nor the memory.
    fn run_passes(&self, passes: &[&Tokenized]) -> Result<Vec<Output>, Error> {
        let Some(longest) = passes.iter().map(|pass| pass.ids().len()).max() else {
            return Ok(Vec::new());
        };
        let at_once = self.verdicts.map_or(passes.len(), |_| self.run_tokens.div_ceil(longest));
        let runs = passes.chunks(passes.len().div_ceil(passes.len().div_ceil(at_once)));
        Ok(runs.map(|run| self.run_once(run)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn run_once(&self, texts: &[&Tokenized]) -> Result<Vec<Output>, Error> {
        let Some(padding) = &self.padding else {
            let feed = |input: &ort::value::Outlet| {
                packed::input(input.name(), texts, self.positions_after)
            };
            let inputs: Vec<_> =
                self.session.inputs().iter().map(feed).collect::<Result<_, _>>()?;
            let lengths: Vec<usize> = texts.iter().map(|text| text.ids().len()).collect();
            return self.split(&self.session.run(&inputs)?, texts, &lengths);
        };
        let mut outputs = vec![Output::default(); texts.len()];
        for indices in padding.groups(texts) {
            let group: Vec<&Tokenized> = indices.iter().map(|&index| texts[index]).collect();
            let feed = |input| padding.input(input, &group, self.positions_after);
            let inputs: Vec<_> =
                self.session.inputs().iter().map(feed).collect::<Result<_, _>>()?;
            let [rows, columns] = padding.shape(&group);
            let results = self.split(&self.session.run(&inputs)?, &group, &vec![columns; rows])?;
            indices.into_iter().zip(results).for_each(|(index, output)| outputs[index] = output);
        }
        Ok(outputs)
    }

    /// Gives each text its part of a run in which the rows took up `lengths` tokens.
    fn split(
        &self,
        results: &[DynValue],
        texts: &[&Tokenized],
        lengths: &[usize],
    ) -> Result<Vec<Output>, Error> {
        let (per_text, text_width) =
            matrix(self.per_text.map(|index| &results[index]), lengths.len())?;
        let (per_token, token_width) =
            matrix(self.per_token.map(|index| &results[index]), lengths.iter().sum())?;
        let mut start = 0;
        let output = |(row, (text, length)): (usize, (&&Tokenized, &usize))| {
            let tokens = &per_token[start * token_width..][..text.ids().len() * token_width];
            start += length;
            let (per_token, spans) = match self.keeps_tokens {
                true => (tokens.to_vec(), text.spans()),
                false => (mean_row(tokens, token_width), Vec::new()),
            };
            let own = per_text[row * text_width..][..text_width].iter().copied();
            let per_text = self.has_one_logit.then_some(0.0).into_iter().chain(own).collect();
            Output { per_text, per_token, spans, truncated: text.truncated }
        };
        Ok(texts.iter().zip(lengths).enumerate().map(output).collect())
    }
}

/// An output's numbers and width; none for an output that the graph lacks.
fn matrix(output: Option<&DynValue>, rows: usize) -> Result<(&[f32], usize), Error> {
    let Some(output) = output else { return Ok((&[], 0)) };
    let (shape, values) = output.try_extract_tensor::<f32>()?;
    match shape[..] {
        _ if !values.iter().all(|value| value.is_finite()) => {
            Err(Error::Inference("it gave NaN or infinity".to_owned()))
        }
        [found, width] if found as usize == rows => Ok((values, width as usize)),
        _ => Err(Error::Inference(format!(
            "its output has the shape {shape}, not a row per text; a token classification model or \
             one with no classifier head cannot be served"
        ))),
    }
}

fn mean_row(rows: &[f32], width: usize) -> Vec<f32> {
    let mut mean = vec![0.0; width];
    let share = width as f32 / rows.len() as f32;
    for row in rows.chunks(width.max(1)) {
        mean.iter_mut().zip(row).for_each(|(mean, value)| *mean += value * share);
    }
    mean
}
