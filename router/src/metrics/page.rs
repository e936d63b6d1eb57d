//! Writes the tallies and the settings in force in Prometheus's text format.

use std::fmt::{Display, Write};
use std::iter::Sum;
use std::sync::Arc;

use super::buckets::{BUCKETS, EDGES};
use super::{ROUTES, Tally};
use crate::classifier::{Classifier, Tuning};
use crate::service::Service;

/// One classifier as it was at the scrape.
struct View<'a> {
    classifier: &'a Classifier,
    tuning: Arc<Tuning>,
    tally: Tally,
}

/// Writes the samples of one metric for one classifier.
struct Samples<'a> {
    page: &'a mut String,
    metric: &'a str,
    classifier: &'a str,
}

/// A metric's name, type, help and samples.
type Family = (&'static str, &'static str, &'static str, fn(&View, &mut Samples));

const FAMILIES: [Family; 15] = [
    ("embgam_texts_total", "counter", "Answers", |view, out| {
        for (label, by_route) in view.classifier.labels().iter().zip(&view.tally.texts) {
            for (route, count) in ROUTES.iter().zip(by_route) {
                out.put(&[("route", &route.name()), ("label", label)], count);
            }
        }
    }),
    ("embgam_confidence", "histogram", "The confidence of answers", |view, out| {
        for (index, route) in ROUTES.map(|route| route.name()).iter().enumerate() {
            let mut count = 0;
            for (edge, in_bucket) in EDGES[1..].iter().zip(view.tally.confidence[index]) {
                count += in_bucket;
                out.put_part("_bucket", &[("route", route), ("le", edge)], count);
            }
            out.put_part("_bucket", &[("route", route), ("le", &"+Inf")], count);
            out.put_part("_sum", &[("route", route)], view.tally.confidence_sum[index]);
            out.put_part("_count", &[("route", route)], count);
        }
    }),
    ("embgam_words_total", "counter", "Words in all texts", |view, out| {
        out.put(&[], view.tally.words)
    }),
    ("embgam_unknown_words_total", "counter", "Words that the dictionary lacks", |view, out| {
        out.put(&[], view.tally.unknown_words)
    }),
    ("embgam_truncated_texts_total", "counter", "Texts too long for the model", |view, out| {
        out.put(&[], view.tally.truncated)
    }),
    ("embgam_curve_texts_total", "counter", "Texts scored above a threshold", |view, out| {
        out.put_above(view.tally.scored)
    }),
    (
        "embgam_curve_disagreements_total",
        "counter",
        "Estimated texts scored above a threshold that the fallback would label otherwise",
        |view, out| out.put_above(view.tally.agreement.map(|[disagreed, _]| disagreed)),
    ),
    (
        "embgam_agreement_total",
        "counter",
        "Estimated texts by the dictionary's confidence and whether the fallback agrees",
        |view, out| {
            for (edge, [disagreed, agreed]) in EDGES[1..].iter().zip(view.tally.agreement) {
                out.put(&[("bucket", edge), ("agreed", &true)], agreed);
                out.put(&[("bucket", edge), ("agreed", &false)], disagreed);
            }
        },
    ),
    (
        "embgam_disagreements_total",
        "counter",
        "Estimated dictionary answers that the fallback would have changed",
        |view, out| out.put(&[], view.tally.changed_answers),
    ),
    ("embgam_feedback_total", "counter", "Answers whose true label came back", |view, out| {
        for (route, by_bucket) in ROUTES.map(|route| route.name()).iter().zip(view.tally.feedback) {
            for (edge, [wrong, right]) in EDGES[1..].iter().zip(by_bucket) {
                out.put(&[("route", route), ("bucket", edge), ("correct", &true)], right);
                out.put(&[("route", route), ("bucket", edge), ("correct", &false)], wrong);
            }
        }
    }),
    ("embgam_threshold", "gauge", "The threshold in force", |view, out| {
        out.put(&[], view.tuning.threshold())
    }),
    ("embgam_class_threshold", "gauge", "The threshold of a class with its own", |view, out| {
        for (label, threshold) in view.tuning.class_thresholds() {
            out.put(&[("label", &label)], threshold);
        }
    }),
    ("embgam_max_disagreement", "gauge", "The budget that the threshold holds", |view, out| {
        if let Some(budget) = view.tuning.settings.budget {
            out.put(&[], budget.max_disagreement);
        }
    }),
    ("embgam_info", "gauge", "The versions in force", |view, out| {
        let Tuning { version, dictionary, .. } = &*view.tuning;
        out.put(&[("version", version), ("dictionary", &dictionary.version())], 1)
    }),
    ("embgam_fallback_replicas", "gauge", "Replicas as this router sees them", |view, out| {
        for (state, count) in view.classifier.fallback().replica_counts() {
            out.put(&[("state", &state)], count);
        }
    }),
];

pub(crate) fn render(service: &Service, page: &mut String) {
    let views: Vec<View> = (service.classifiers())
        .map(|classifier| {
            let tally = classifier.tally().clone();
            View { classifier, tuning: classifier.tuning(), tally }
        })
        .collect();
    for (metric, kind, help, write_samples) in FAMILIES {
        let _ = writeln!(page, "# HELP {metric} {help}\n# TYPE {metric} {kind}");
        for view in &views {
            write_samples(view, &mut Samples { page, metric, classifier: view.classifier.name() });
        }
    }
}

impl Samples<'_> {
    fn put(&mut self, labels: &[(&str, &dyn Display)], value: impl Display) {
        self.put_part("", labels, value);
    }

    fn put_part(&mut self, suffix: &str, labels: &[(&str, &dyn Display)], value: impl Display) {
        let _ = write!(self.page, "{}{suffix}{{classifier=\"{}\"", self.metric, self.classifier);
        for (key, text) in labels {
            let text = text.to_string().replace('\\', r"\\").replace('"', "\\\"");
            let _ = write!(self.page, ",{key}=\"{}\"", text.replace('\n', r"\n"));
        }
        let _ = writeln!(self.page, "}} {value}");
    }

    /// PromQL has no running sum, so the curve's series are cumulative already.
    fn put_above<T: Copy + Display + Sum>(&mut self, by_bucket: [T; BUCKETS]) {
        for (bucket, edge) in EDGES[..BUCKETS].iter().enumerate() {
            self.put(&[("threshold", edge)], by_bucket[bucket..].iter().copied().sum::<T>());
        }
    }
}
