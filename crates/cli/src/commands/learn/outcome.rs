//! What `learn` prints. Its figures are of the certifying texts.

use std::io::{self, Write};
use std::path::Path;

use emb_gam_cascade::Promise;
use emb_gam_cascade::certificate::CertifiedTeacher;
use emb_gam_cascade::evaluation::{Class, Summary, TierFigures};
use emb_gam_cascade::learn::{Learned, Savings};
use serde::Serialize;

use super::Args;
use crate::output::{percent, printable, write_json};
use crate::pages::report::Report;
use crate::pages::thousands;
use crate::promise::warn_of_gaps;
use crate::summary::{savings_in_words, write_misses, write_tiers};

#[derive(Serialize)]
struct Outcome<'a> {
    coverage: f64,
    disagreement: f64,
    #[serde(flatten)]
    promise: &'a Promise,
    /// False if the served cascade costs no more, and so stays.
    published: bool,
    certifying_texts: usize,
    training_texts: usize,
    teacher: &'a CertifiedTeacher,
    tiers: &'a [TierFigures],
    classes: &'a [Class],
    savings: &'a Savings,
}

pub(super) fn show(
    args: &Args,
    learned: &Learned<'_>,
    data: &Path,
    published: bool,
    earlier: Option<&Promise>,
) -> anyhow::Result<()> {
    let (Learned { certificate, savings, .. }, evaluation) = (learned, learned.evaluation());
    let summary = Summary::new(&evaluation, 0.0);
    warn_of_gaps(&summary, &certificate.promise, earlier);
    let outcome = Outcome {
        coverage: certificate.coverage,
        disagreement: certificate.disagreement,
        promise: &certificate.promise,
        published,
        certifying_texts: certificate.texts,
        training_texts: learned.training_texts,
        teacher: &certificate.teacher,
        tiers: &summary.tiers,
        classes: &summary.classes,
        savings,
    };
    let out = &mut io::stdout().lock();
    let printed = if args.json { write_json(out, &outcome) } else { Ok(outcome.write(out, args)?) };
    if let Some(path) = &args.report {
        let report = Report {
            name: &args.config,
            dictionary: &learned.dictionary,
            model: Some(&certificate.teacher.name),
            data,
            guarantee: Some(&certificate.promise),
            savings: Some(savings),
        };
        report.write(path, &evaluation, &summary)?;
    }
    printed
}

impl Outcome<'_> {
    fn write(&self, out: &mut impl Write, args: &Args) -> io::Result<()> {
        let [training, certifying] = [self.training_texts, self.certifying_texts].map(thousands);
        writeln!(
            out,
            "Learned from {training} texts that {} labelled.",
            printable(&self.teacher.name)
        )?;
        writeln!(out, "Certified on {certifying} others: {}, on traffic like this.", self.promise)?;
        write_tiers(out, self.tiers)?;
        write_misses(out, self.classes)?;
        let (coverage, disagreement) = (percent(self.coverage), percent(self.disagreement));
        writeln!(out, "\nCoverage is {coverage}, with {disagreement} disagreement.")?;
        writeln!(out, "{}", savings_in_words(self.savings))?;
        let config = args.config.display();
        match self.published {
            true => writeln!(
                out,
                "\nWrote {config}. A router that follows it switches now; to start one:\n  emb-gam serve --config {config}"
            ),
            false => writeln!(out, "\nThe cascade in {config} costs no more, so it stays."),
        }
    }
}
