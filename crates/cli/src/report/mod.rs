//! The page that `--report` writes, for `learn`, `tune` and `eval`.

use std::path::Path;

use emb_gam_cascade::evaluation::{Evaluation, Figures, Summary, share};
use emb_gam_cascade::learn::Savings;
use emb_gam_cascade::{Guess, Promise};
use emb_gam_core::Dictionary;
use emb_gam_core::rare::CommonWords;
use emb_gam_pages::chart::{Chart, Series};
use emb_gam_pages::highlight;
use minijinja::{Value, context};
use serde::Serialize;

use crate::output::readers_of;
use crate::strongest::strongest;
use crate::summary::{fitted_warning, savings_in_words};

/// The slider moves by half a point of coverage, so the page's size does not grow with the data.
const SLIDER_STEPS: usize = 200;
const CALIBRATION_BINS: usize = 10;
const STRONGEST_SHOWN: usize = 12;
const MISTAKES_SHOWN: usize = 20;
const MISTAKE_CHARACTERS: usize = 1_000;

pub(crate) struct Report<'a> {
    /// The dictionary's file, or the configuration's.
    pub(crate) name: &'a Path,
    pub(crate) dictionary: &'a Dictionary,
    pub(crate) model: Option<&'a str>,
    pub(crate) data: &'a Path,
    /// What holds for the cascade's thresholds, where the slider starts, and for stricter ones.
    pub(crate) guarantee: Option<&'a Promise>,
    pub(crate) savings: Option<&'a Savings>,
}

/// One position of the slider.
#[derive(Serialize)]
struct Step {
    #[serde(flatten)]
    figures: Figures,
    /// For each class, the texts that get a cheap answer and the mistakes among them.
    classes: Vec<[usize; 2]>,
}

#[derive(Serialize)]
struct Bin {
    texts: usize,
    confidence: f64,
    right: f64,
}

#[derive(Serialize)]
struct Mistake {
    pieces: Value,
    is_cut: bool,
    confidence: f32,
    answer: String,
    label: Option<String>,
    model: Option<String>,
}

impl Report<'_> {
    pub(crate) fn write(
        &self,
        path: &Path,
        evaluation: &Evaluation<'_>,
        summary: &Summary,
    ) -> anyhow::Result<()> {
        let (cascade, steps) = (&evaluation.cascade, steps(evaluation));
        let bins = calibration(evaluation);
        let points = bins.iter().map(|bin| (bin.confidence, Some(bin.right))).collect();
        let labels = cascade.labels();
        let labels = (0..labels.len()).map(|class| &labels[cascade.stages()[0].class_of(class)]);
        let page = context! {
            name => file_name(self.name),
            data => file_name(self.data),
            model => self.model,
            guarantee => self.guarantee.map(Promise::to_string),
            savings => self.savings.map(savings_in_words),
            has_labels => evaluation.truth.is_some(),
            warning => fitted_warning(summary.fitted_share),
            start => steps.iter().position(|step| step.figures.threshold == cascade.threshold()),
            curve => curve_chart(&steps, self.model.is_some()),
            calibration => Chart::new(vec![Series { name: "", colour: "for", points }], 0.0),
            strongest => labels.zip(strongest(self.dictionary, STRONGEST_SHOWN)).collect::<Vec<_>>(),
            mistakes => mistakes(evaluation, self.dictionary),
            script => include_str!("report.js"),
            summary,
            steps,
            bins,
        };
        emb_gam_pages::write(
            path,
            &readers_of([self.name, self.data]),
            include_str!("report.html"),
            page,
        )
    }
}

/// From strict to loose.
fn steps(evaluation: &Evaluation<'_>) -> Vec<Step> {
    let curve = evaluation.curve();
    let start = curve.at_threshold(evaluation.cascade.threshold());
    let mut points: Vec<_> = (0..=SLIDER_STEPS)
        .map(|step| curve.at_coverage(step as f64 / SLIDER_STEPS as f64))
        .filter(|point| point.answered != start.answered)
        .chain([start])
        .collect();
    points.sort_by_key(|point| point.answered);
    points.dedup_by_key(|point| point.answered);
    let step = |threshold: f64| {
        let classes = evaluation.by_class(threshold, evaluation.reference()).into_iter();
        Step {
            figures: evaluation.at(threshold),
            classes: classes.map(|count| [count.answered, count.mistakes]).collect(),
        }
    };
    points.iter().map(|point| step(point.threshold)).collect()
}

/// Without its folder, since pages get passed around.
fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name == "-" { "standard input".to_owned() } else { name.into_owned() }
}

fn curve_chart(steps: &[Step], has_model: bool) -> Chart {
    let series = |name, colour, value: fn(&Figures) -> Option<f64>| Series {
        name,
        colour,
        points: steps.iter().map(|step| (step.figures.coverage, value(&step.figures))).collect(),
    };
    let lines = if has_model {
        vec![
            series("Agreement with the teacher", "for", |figures| figures.agreement),
            series("Accuracy of the cascade", "third", |figures| figures.accuracy),
        ]
    } else {
        vec![series("Accuracy of the answered texts", "third", |figures| figures.answered_accuracy)]
    };
    Chart::new(lines, 1.0)
}

fn calibration(evaluation: &Evaluation<'_>) -> Vec<Bin> {
    let mut sums = [(0, 0.0, 0); CALIBRATION_BINS];
    for ((_, guess), &class) in evaluation.surest().zip(evaluation.reference()) {
        let bin = (guess.sureness * CALIBRATION_BINS as f32) as usize;
        let (texts, confidence, right) = &mut sums[bin.min(CALIBRATION_BINS - 1)];
        *texts += 1;
        *confidence += f64::from(guess.sureness);
        *right += usize::from(Some(guess.answer) == class);
    }
    let bin = |(texts, confidence, right): (usize, f64, usize)| {
        Some(Bin { texts, right: share(right, texts)?, confidence: confidence / texts as f64 })
    };
    sums.into_iter().filter_map(bin).collect()
}

/// Pages get passed around, so what could identify a text's author is masked.
fn mistakes(evaluation: &Evaluation<'_>, dictionary: &Dictionary) -> Vec<Mistake> {
    let Evaluation { cascade, texts, truth, model, .. } = evaluation;
    let (tiers, guesses): (Vec<usize>, Vec<Guess>) = evaluation.surest().unzip();
    let reference = evaluation.reference();
    let mut rows: Vec<_> =
        (0..texts.len()).filter(|&r| Some(guesses[r].answer) != reference[r]).collect();
    rows.sort_by(|&one, &other| guesses[other].sureness.total_cmp(&guesses[one].sureness));
    let (labels, mut sifter) = (cascade.labels(), cascade.sifter());
    let spell = |answer: Option<usize>| {
        answer.map_or("no label".into(), |one| cascade.head().spell(one, labels))
    };
    let common = CommonWords::of(texts);
    let mistake = |row: usize| {
        let text = texts[row];
        let end = text.char_indices().nth(MISTAKE_CHARACTERS).map_or(text.len(), |(end, _)| end);
        let contributions =
            sifter.explain(text, tiers[row]).into_iter().flat_map(|found| found.contributions);
        let weights: Vec<_> = contributions.map(|found| (found.span, found.weight)).collect();
        let masked = common.mask(text, |word| dictionary.entry(word).is_some());
        Mistake {
            pieces: Value::from_serialize(highlight::pieces(&masked[..end], &weights)),
            is_cut: end < text.len(),
            confidence: guesses[row].sureness,
            answer: spell(Some(guesses[row].answer)),
            label: truth.map(|truth| spell(truth[row])),
            model: model.map(|model| spell(model[row])),
        }
    };
    rows.into_iter().take(MISTAKES_SHOWN).map(mistake).collect()
}
