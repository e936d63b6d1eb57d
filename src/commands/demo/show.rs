//! What the demo prints.

use std::io::{self, Write};
use std::path::Path;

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
        let route = match prediction.route() {
            Route::Dictionary => "dictionary",
            Route::Fallback => "fallback",
            Route::Degraded | Route::Unspecified => "degraded",
        };
        let Prediction { label, confidence, .. } = prediction;
        writeln!(out, "{label:8} {confidence:.2} {route:10}  {text}")?;
        writeln!(out, "{:26}{}", "", reasons(prediction))?;
    }
    Ok(())
}

/// The strongest pushes toward the answer, or against it.
fn reasons(prediction: &Prediction) -> String {
    let exact = prediction.explanation.iter().flat_map(|explanation| &explanation.contributions);
    let salient = prediction.saliency.iter().flat_map(|saliency| &saliency.words);
    let mut pushes: Vec<(&str, f32)> = exact.map(|part| (&*part.ngram, part.weight)).collect();
    pushes.extend(salient.map(|word| (&*word.word, word.importance)));
    pushes.sort_by(|one, other| other.1.abs().total_cmp(&one.1.abs()));
    let shown = pushes.iter().take(REASONS).map(|(words, push)| format!("{words} {push:+.2}"));
    format!("└ {}", shown.collect::<Vec<_>>().join(", "))
}

pub(super) fn figures(
    out: &mut impl Write,
    trial: &Trial,
    threshold: f64,
    fitted_on: usize,
) -> io::Result<()> {
    let texts = trial.explained.len();
    let share =
        |count: usize| format!("{:.0}% ({count} of {texts})", 100.0 * count as f64 / texts as f64);
    let answered = trial.explained.iter().filter(|one| one.route() == Route::Dictionary).count();
    let [cascade, transformer] =
        [trial.cascade_time, trial.transformer_time].map(|time| time.as_secs_f64() * 1e3);
    writeln!(
        out,
        "\nCoverage   {} answered by the dictionary at threshold {threshold}\n\
         Agreement  {} have the transformer's label\n\
         Speed-up   {:.1}× ({cascade:.0} ms over gRPC; {transformer:.0} ms with every text sent \
         to the transformer)\n\n\
         These figures come from this small sample of plain sentences, with a dictionary fitted \
         on {fitted_on} others\nthat the model labelled. For your own traffic, run `emb-gam fit` \
         and then `emb-gam tune`.",
        share(answered),
        share(trial.agreeing),
        transformer / cascade,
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
  curl http://{http}/metrics"#,
        settings.display()
    )
}
