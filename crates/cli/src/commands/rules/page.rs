//! The HTML page: each rule with highlighted examples, and fidelity against length.

use std::path::Path;

use emb_gam_core::Readers;
use emb_gam_core::rare::CommonWords;
use emb_gam_rules::{Corpus, Example, Fidelity, LearnedRules, Match};
use minijinja::context;
use serde::Serialize;

use super::report::Report;

const RIGHT_EXAMPLES: usize = 3;
const WRONG_EXAMPLES: usize = 1;
/// A longer text is cut to the words around its first match.
const WORDS_SHOWN: usize = 80;

pub(super) fn write(
    path: &Path,
    readers: &Readers,
    report: &Report,
    learned: &LearnedRules,
    corpus: &Corpus,
) -> anyhow::Result<()> {
    let lines: Vec<_> = report.list.iter().map(|rule| &rule.lines).collect();
    let context = context! {
        report,
        lines,
        subject => report.subject(),
        notes => report.notes(),
        examples => examples(learned, corpus),
        chart => Chart::new(report),
    };
    emb_gam_pages::write(path, readers, include_str!("page.html"), context)
}

#[derive(Serialize)]
struct ShownText<'a> {
    words: Vec<ShownWord>,
    cut_before: bool,
    cut_after: bool,
    from_training: bool,
    /// The right label, where the rule gives another.
    but: Option<&'a str>,
}

#[derive(Serialize)]
struct ShownWord {
    /// Asterisks if it is rare, since pages get passed around.
    word: String,
    importance: f32,
    /// Its absolute importance as a share of the text's largest.
    strength: f32,
    matched: bool,
}

/// For each rule, the first texts that it gets right and wrong; test texts before training texts.
fn examples<'a>(learned: &LearnedRules<'a>, corpus: &'a Corpus) -> Vec<Vec<ShownText<'a>>> {
    let mut by_rule: Vec<Vec<ShownText>> = learned.list.rules().iter().map(|_| vec![]).collect();
    let common = CommonWords::of(&Vec::from_iter(corpus.examples.iter().map(|one| &one.text)));
    let test = learned.test.iter().map(|&example| (example, false));
    for (example, from_training) in test.chain(learned.train.iter().map(|&text| (text, true))) {
        let found = learned.list.explain(example);
        let but = Some(&*corpus.labels[example.class]).filter(|label| *label != found.rule.label);
        let shown = &mut by_rule[found.number - 1];
        let alike = shown.iter().filter(|text| text.but.is_some() == but.is_some()).count();
        if alike < if but.is_some() { WRONG_EXAMPLES } else { RIGHT_EXAMPLES } {
            shown.push(show(example, &found, &common, from_training, but));
        }
    }
    by_rule.iter_mut().for_each(|shown| shown.sort_by_key(|text| text.but.is_some()));
    by_rule
}

fn show<'a>(
    example: &'a Example,
    found: &Match,
    common: &CommonWords,
    from_training: bool,
    but: Option<&'a str>,
) -> ShownText<'a> {
    let matched: Vec<usize> = found.evidence.iter().flat_map(|e| e.positions.clone()).collect();
    let length = example.words.len();
    let around = matched.first().map_or(0, |first| first.saturating_sub(WORDS_SHOWN / 2));
    let start = around.min(length.saturating_sub(WORDS_SHOWN));
    let end = length.min(start + WORDS_SHOWN);
    let largest = example.importances.iter().fold(f32::MIN_POSITIVE, |a, b| a.max(b.abs()));
    let words = (start..end).map(|position| ShownWord {
        word: common.mask(&example.words[position], |_| false),
        importance: example.importances[position],
        strength: example.importances[position].abs() / largest,
        matched: matched.contains(&position),
    });
    ShownText {
        words: words.collect(),
        cut_before: start > 0,
        cut_after: end < length,
        from_training,
        but,
    }
}

/// The two curves, in the units of the page's SVG.
#[derive(Serialize)]
struct Chart {
    rules: String,
    baseline: String,
    chosen: (f64, f64),
    x_ticks: Vec<(f64, usize)>,
    y_ticks: Vec<(f64, usize)>,
}

impl Chart {
    const LEFT: f64 = 44.0;
    const WIDTH: f64 = 940.0;
    const BOTTOM: f64 = 230.0;
    const HEIGHT: f64 = 220.0;

    fn new(report: &Report) -> Self {
        let scores = || report.figures.curve.iter().chain(&report.baseline.curve);
        let longest = scores().map(|score| score.rules).fold(2, usize::max);
        let lowest =
            scores().map(|score| (10.0 * score.fidelity) as usize * 10).fold(90, usize::min);
        let x = |rules: usize| Self::LEFT + Self::WIDTH * rules as f64 / longest as f64;
        let y = |points: f64| {
            Self::BOTTOM - Self::HEIGHT * (points - lowest as f64) / (100 - lowest) as f64
        };
        let point = |score: &Fidelity| (x(score.rules), y(100.0 * score.fidelity));
        let line = |curve: &[Fidelity]| {
            curve.iter().map(point).map(|(x, y)| format!("{x:.1},{y:.1} ")).collect()
        };
        let mut steps = (0..).flat_map(|power| [1, 2, 5].map(|step| step * 10usize.pow(power)));
        let step = steps.find(|step| longest / step <= 10).expect("steps keep growing");
        Self {
            rules: line(&report.figures.curve),
            baseline: line(&report.baseline.curve),
            chosen: point(&report.figures.score),
            x_ticks: (0..=longest).step_by(step).map(|rules| (x(rules), rules)).collect(),
            y_ticks: (lowest..=100).step_by(10).map(|points| (y(points as f64), points)).collect(),
        }
    }
}
