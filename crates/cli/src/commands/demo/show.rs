//! What the demo prints.

use std::io::{self, Write};
use std::path::Path;

use emb_gam_cascade::certificate::Certificate;
use emb_gam_proto::v1::{Prediction, Route};
use emb_gam_router::Router;

use super::trial::Trial;

const REASONS: usize = 3;

pub(super) fn answers(
    out: &mut impl Write,
    texts: &[&str],
    predictions: &[Prediction],
) -> io::Result<()> {
    for (text, prediction) in texts.iter().zip(predictions) {
        let route = prediction.route().name();
        let Prediction { label, confidence, .. } = prediction;
        writeln!(out, "{label:8} {confidence:.2} {route:10}  {text}")?;
        writeln!(out, "{:26}{}", "", reasons(text, prediction))?;
    }
    Ok(())
}

/// The largest shares of the evidence: for the answer, or against it.
fn reasons(text: &str, prediction: &Prediction) -> String {
    let phrases = emb_gam_router::reasons(text, prediction).unwrap_or_default().phrases;
    let shown = phrases
        .iter()
        .take(REASONS)
        .map(|one| format!("\"{}\" {:+.0}%", one.text, 100.0 * one.share));
    format!("└ {}", shown.collect::<Vec<_>>().join(", "))
}

pub(super) fn figures(
    out: &mut impl Write,
    trial: &Trial,
    certificate: &Certificate,
    learned_from: usize,
) -> io::Result<()> {
    let texts = trial.explained.len();
    let share =
        |count: usize| format!("{:.0}% ({count} of {texts})", 100.0 * count as f64 / texts as f64);
    let answered = trial
        .explained
        .iter()
        .filter(|one| matches!(one.route(), Route::Dictionary | Route::Student))
        .count();
    let [cascade, transformer] =
        [trial.cascade_time, trial.transformer_time].map(|time| time.as_secs_f64() * 1e3);
    writeln!(
        out,
        "\nCoverage   {} answered without the teacher\n\
         Agreement  {} have the teacher's label\n\
         Speed-up   {:.1}× ({cascade:.0} ms over gRPC; {transformer:.0} ms with every text sent \
         to the teacher)\n\n\
         These figures come from this small sample of plain sentences. The cascade was learned \
         from {learned_from} others,\nand certified for {}. For your own traffic, run \
         `emb-gam serve --model MODEL`.",
        share(answered),
        share(trial.agreeing),
        transformer / cascade,
        certificate.promise,
    )
}

pub(super) fn ways_to_call(
    out: &mut impl Write,
    router: &Router,
    settings: &Path,
) -> io::Result<()> {
    let (grpc, http) = (router.grpc_address(), router.http_address());
    writeln!(
        out,
        r#"
The router stays up until Ctrl-C, and follows changes to {}. Try:
  grpcurl -plaintext -d '{{"texts": ["A wonderful film.", "Is that all?"]}}' {grpc} embgam.v1.RouterService/Classify
  curl -d '{{"inputs": "A wonderful film."}}' http://{http}/predict
  curl http://{http}/metrics
Its page is at http://{http}/ui"#,
        settings.display()
    )
}
