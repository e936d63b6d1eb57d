//! What `learn` prints. Its figures are of the certifying texts.

use std::io::{self, Write};
use std::path::Path;

use emb_gam_cascade::Promise;
use emb_gam_cascade::certificate::{Certificate, CertifiedClass, CertifiedTeacher};
use emb_gam_cascade::evaluation::{Class, Summary, TierFigures};
use emb_gam_cascade::learn::{Learned, Rival, Savings};
use serde::Serialize;

use super::Args;
use crate::output::{percent, printable, thousands, write_json};
use crate::promise::warn_if_useless;
use crate::report::Report;
use crate::summary::{savings_in_words, write_misses, write_tiers};

#[derive(Serialize)]
struct Printed<'a> {
    coverage: f64,
    disagreement: f64,
    #[serde(flatten)]
    promise: &'a Promise,
    /// False if the served cascade costs no more, and so stays.
    published: bool,
    /// Whether the served cascade had to go, whatever it cost.
    repaired: bool,
    certifying_texts: usize,
    different_texts: usize,
    unfamiliar_share: f64,
    training_texts: usize,
    teacher: &'a CertifiedTeacher,
    tiers: &'a [TierFigures],
    classes: &'a [Class],
    proven: &'a [CertifiedClass],
    savings: &'a Savings,
}

pub(super) fn show(
    out: &mut impl Write,
    args: &Args,
    learned: &Learned,
    data: &Path,
    rival: Option<Rival>,
) -> anyhow::Result<()> {
    let (Learned { certificate, savings, .. }, evaluation) = (learned, learned.evaluation());
    let summary = Summary::new(&evaluation, 0.0);
    warn_if_useless(certificate);
    let figures = Printed {
        coverage: certificate.coverage,
        disagreement: certificate.disagreement,
        promise: &certificate.promise,
        published: rival != Some(Rival::NoDearer),
        repaired: rival == Some(Rival::Broken),
        different_texts: certificate.different_texts,
        unfamiliar_share: summary.unfamiliar_share,
        proven: &certificate.classes,
        certifying_texts: certificate.texts,
        training_texts: learned.training_texts,
        teacher: &certificate.teacher,
        tiers: &summary.tiers,
        classes: &summary.classes,
        savings,
    };
    let printed = if args.json {
        write_json(out, &figures)
    } else {
        Ok(figures.write(out, args, certificate)?)
    };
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

impl Printed<'_> {
    fn write(
        &self,
        out: &mut impl Write,
        args: &Args,
        certificate: &Certificate,
    ) -> io::Result<()> {
        let [training, certifying] = [self.training_texts, self.certifying_texts].map(thousands);
        writeln!(
            out,
            "Learned from {training} texts that {} labelled.",
            printable(&self.teacher.name)
        )?;
        let sample = match certificate.folds {
            Some(_) => format!("all {certifying}, each judged by a student that had not seen it"),
            None => format!("{certifying} others"),
        };
        writeln!(out, "Certified on {sample}: {}, on traffic like this.", self.promise)?;
        write_tiers(out, self.tiers)?;
        write_misses(out, self.classes, certificate)?;
        let (coverage, disagreement) = (percent(self.coverage), percent(self.disagreement));
        writeln!(out, "\nCoverage is {coverage}, with {disagreement} disagreement.")?;
        writeln!(
            out,
            "Unfamiliar texts, here {}, get no cheap answer.",
            percent(self.unfamiliar_share)
        )?;
        if certificate.familiarity.as_ref().is_some_and(|it| it.admits_only_known_forms()) {
            writeln!(
                out,
                "Your texts are copies or variants of a few, so a text of any other form is unfamiliar."
            )?;
        }
        writeln!(out, "{}", savings_in_words(self.savings))?;
        let config = args.config.display();
        if self.repaired {
            writeln!(out, "\nThe cascade that was in {config} no longer kept the promise.")?;
        }
        match self.published {
            true => writeln!(
                out,
                "\nWrote {config}. A router that follows it switches now; to start one:\n  emb-gam serve --config {config}"
            ),
            false => writeln!(out, "\nThe cascade in {config} costs no more, so it stays."),
        }
    }
}
