//! An evaluation's figures, for a terminal.

use std::io::{self, Write};

use emb_gam_cascade::certificate::{Certificate, Proof};
use emb_gam_cascade::evaluation::{Class, Summary, TierFigures};
use emb_gam_cascade::learn::Savings;
use emb_gam_cascade::teacher::Bill;

use crate::output::{percent, printable, thousands};

/// A few texts come twice in any data, so a smaller overlap with the fit's is no news.
const NOTABLE_FITTED_SHARE: f64 = 0.05;

pub(crate) fn write(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let cascade = &summary.cascade;
    let has_model = cascade.agreement.is_some();
    let unknown = percent(summary.unknown_word_share);
    writeln!(out, "{} texts; {unknown} of their words are unknown", thousands(summary.texts))?;

    if let [_] = summary.tiers[..] {
        writeln!(out, "\nAt threshold {}", cascade.threshold)?;
        row(out, "answered by the dictionary", Some(percent(cascade.coverage)))?;
    } else {
        write_tiers(out, &summary.tiers)?;
        writeln!(out, "\nTogether")?;
        row(out, "answered by a cheap tier", Some(percent(cascade.coverage)))?;
    }
    row(out, "accuracy of those answers", cascade.answered_accuracy.map(percent))?;
    let unfamiliar = Some(summary.unfamiliar_share).filter(|&share| share > 0.0);
    row(out, "sent on as unfamiliar", unfamiliar.map(percent))?;
    if has_model {
        row(out, "accuracy of the cascade", cascade.accuracy.map(percent))?;
        row(out, "agreement with the teacher", cascade.agreement.map(percent))?;
        row(out, "speed-up", cascade.speedup.map(|times| format!("{times:.2}×")))?;
    }

    writeln!(out, "\nEach alone")?;
    row(out, "dictionary's accuracy", summary.dictionary_accuracy.map(percent))?;
    row(out, "teacher's accuracy", summary.model_accuracy.map(percent))?;
    row(out, "their agreement", summary.dictionary_agreement.map(percent))?;
    for tier in &summary.tiers[1..] {
        row(out, &format!("{}'s accuracy", tier.tier), tier.accuracy.map(percent))?;
        row(out, "its agreement with the teacher", tier.agreement.map(percent))?;
    }

    if has_model {
        writeln!(out, "\nBest on these texts (`emb-gam tune` gives a certificate for others)")?;
    }
    for (rate, coverage, threshold) in [
        (1, summary.coverage_at_1_percent, summary.threshold_at_1_percent),
        (2, summary.coverage_at_2_percent, summary.threshold_at_2_percent),
    ] {
        let Some((coverage, threshold)) = coverage.zip(threshold) else { continue };
        let name = format!("coverage at {rate}% disagreement");
        writeln!(out, "  {name:<30}{:>8}  at threshold {threshold}", percent(coverage))?;
    }
    let lost = summary.accuracy_lost_at_half_coverage.map(percent);
    row(out, "accuracy lost at 50% coverage", lost)?;
    write_classes(summary, out)
}

fn write_classes(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let (heading, last) = match summary.cascade.accuracy {
        Some(_) => ("By label", "right"),
        None => ("By the teacher's label", "same"),
    };
    let widest = summary.classes.iter().map(|class| class.label.chars().count()).max();
    let width = widest.unwrap_or(0).max(30);
    writeln!(out, "\n{heading:<width$}  {:>8} {:>9} {last:>9}", "texts", "answered")?;
    for class in &summary.classes {
        let [coverage, recall] = [class.coverage, class.answered_recall]
            .map(|share| share.map_or_else(|| "-".to_owned(), percent));
        let (label, texts) = (printable(&class.label), thousands(class.texts));
        writeln!(out, "  {label:<width$}{texts:>8} {coverage:>9} {recall:>9}")?;
    }
    Ok(())
}

fn row(out: &mut impl Write, name: &str, value: Option<String>) -> io::Result<()> {
    value.map_or(Ok(()), |value| writeln!(out, "  {name:<30}{value:>8}"))
}

pub(crate) fn write_tiers(out: &mut impl Write, tiers: &[TierFigures]) -> io::Result<()> {
    writeln!(out, "\n{:<14}{:>10}{:>10}{:>10}", "Of all texts", "threshold", "answers", "differs")?;
    for TierFigures { tier, thresholds, coverage, disagreement, .. } in tiers {
        let (name, threshold, coverage) = (tier, thresholds.threshold, percent(*coverage));
        let disagreement = disagreement.map_or_else(|| "-".to_owned(), percent);
        writeln!(out, "  {name:<12}{threshold:>10}{coverage:>10}{disagreement:>10}")?;
    }
    Ok(())
}

/// How much of each of the model's classes gets another label, and what is proven of it.
pub(crate) fn write_misses(
    out: &mut impl Write,
    classes: &[Class],
    certificate: &Certificate,
) -> io::Result<()> {
    let widest = classes.iter().map(|class| class.label.chars().count()).max();
    let width = widest.unwrap_or(0).max(22);
    writeln!(
        out,
        "\n{:<width$}  {:>10}{:>10}  proven",
        "By the teacher's label", "texts", "missed"
    )?;
    for (Class { label, model_texts, miss, .. }, class) in classes.iter().zip(&certificate.classes)
    {
        let (label, miss) = (printable(label), miss.map_or_else(|| "-".to_owned(), percent));
        let (most, confidence) = (percent(class.max_miss), percent(1.0 - certificate.promise.risk));
        let proven = match class.proof {
            Proof::WithConfidence => format!("at most {most}, with {confidence} confidence"),
            Proof::OnAverage => format!("at most {most} on average"),
            Proof::TooFewTexts if class.texts == 0 => "nothing: it has no texts here".into(),
            Proof::TooFewTexts => format!("at most {most} on average: too few texts for more"),
            Proof::Lifted => "nothing: its bound is lifted".into(),
        };
        writeln!(out, "  {label:<width$}{:>10}{miss:>10}  {proven}", thousands(*model_texts))?;
    }
    Ok(())
}

pub(crate) fn savings_in_words(savings: &Savings) -> String {
    let saved = thousands((savings.calls_saved * 1e6).round() as usize);
    let mut words = format!("Each million texts saves {saved} calls to the teacher.");
    if let Some((with, without)) = savings.cores_with.zip(savings.cores_without) {
        let [with, without] =
            [with, without].map(|cores| format!("{cores:.0$}", if cores < 1.0 { 3 } else { 1 }));
        let rate = thousands(savings.texts_per_second as usize);
        words += &format!(
            " {rate} texts a second need {with} cores with the cascade, and {without} without."
        );
    }
    if let Some((with, without)) = savings.bill_with.zip(savings.bill_without) {
        let [with, without] = [with, without].map(bill_in_words);
        words += &format!(" They take {with} with the cascade, and {without} without.");
    }
    words
}

pub(crate) fn bill_in_words(Bill { tokens, money, .. }: Bill) -> String {
    let money = money.map_or(String::new(), |money| format!(" ({money:.2} at your prices)"));
    format!("about {} tokens{money}", thousands(tokens as usize))
}

/// Says so if the dictionary was fitted on a notable share of the texts.
pub(crate) fn fitted_warning(fitted_share: f64) -> Option<String> {
    (fitted_share >= NOTABLE_FITTED_SHARE).then(|| {
        format!(
            "the dictionary was fitted on about {:.0}% of these texts, so it does better on them \
             than it will on new ones. That is fair if they are a fresh random sample of traffic \
             that repeats itself; if they were taken from the fit's, a certificate needs others",
            100.0 * fitted_share
        )
    })
}
