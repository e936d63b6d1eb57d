//! Writes the tallies and the settings in force in Prometheus's text format.

use std::fmt::{Display, Write};
use std::iter::Sum;
use std::sync::Arc;

use emb_gam_cascade::Unfamiliar;
use emb_gam_cascade::buckets::{BUCKETS, EDGES};
use emb_gam_proto::v1::Route;

use crate::classifier::{Classifier, Snapshot};
use crate::metrics::{ROUTES, Tally, TierTally, route_index};
use crate::service::Service;

/// One classifier as it was at the scrape.
struct View {
    classifier: Arc<Classifier>,
    snapshot: Arc<Snapshot>,
    tally: Tally,
}

impl View {
    /// The dashboard draws the student's curve wherever there is one, so others must have none.
    fn student(&self) -> Option<&TierTally> {
        let tally = &self.tally.tiers[1];
        let has_one = self.snapshot.cascade.stages().len() > 1;
        (has_one || tally.scored.iter().any(|&count| count > 0)).then_some(tally)
    }

    fn dictionary(&self) -> &TierTally {
        &self.tally.tiers[0]
    }

    fn put_by_label(&self, counts: &[[u64; ROUTES.len()]], out: &mut Samples) {
        // A task's labels are an LLM's replies to one account's texts.
        if self.classifier.is_task() {
            return self.routes().for_each(|(index, route)| {
                let count: u64 = counts.iter().map(|by_route| by_route[index]).sum();
                out.put(&[("route", &route), ("label", &"")], count);
            });
        }
        for (label, by_route) in self.classifier.labels().iter().zip(counts) {
            for (index, route) in self.routes() {
                out.put(&[("route", &route), ("label", label)], by_route[index]);
            }
        }
    }

    /// Those that give a label, each with its index in the tally.
    fn routes(&self) -> impl Iterator<Item = (usize, &'static str)> {
        let routes = ROUTES.into_iter().filter(|&route| route != Route::Unanswered);
        routes.map(|route| (route_index(route), route.name()))
    }
}

/// Writes the samples of one metric for one classifier.
struct Samples<'a> {
    page: &'a mut String,
    metric: &'a str,
    classifier: &'a str,
}

/// A metric's name, type, help and samples.
type Family = (&'static str, &'static str, &'static str, fn(&View, &mut Samples));

const FAMILIES: &[Family] = &[
    ("embgam_texts_total", "counter", "Answers", |view, out| {
        view.put_by_label(&view.tally.texts, out);
        out.put(&[("route", &Route::Unanswered.name()), ("label", &"")], view.tally.unanswered);
    }),
    ("embgam_labels_total", "counter", "The labels of multi-label answers", |view, out| {
        if !view.snapshot.cascade.head().is_single() {
            view.put_by_label(&view.tally.labels, out);
        }
    }),
    ("embgam_confidence", "histogram", "The confidence of answers", |view, out| {
        for (index, ref route) in view.routes() {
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
    ("embgam_truncated_texts_total", "counter", "Texts too long for the teacher", |view, out| {
        out.put(&[], view.tally.truncated)
    }),
    ("embgam_curve_texts_total", "counter", "Texts scored above a threshold", |view, out| {
        out.put_above(view.dictionary().scored)
    }),
    (
        "embgam_curve_disagreements_total",
        "counter",
        "Estimated texts scored above a threshold that the teacher would label otherwise",
        |view, out| out.put_above(view.dictionary().agreement.map(|[disagreed, _]| disagreed)),
    ),
    (
        "embgam_agreement_total",
        "counter",
        "Estimated texts by the dictionary's confidence and whether the teacher agrees",
        |view, out| {
            for (edge, [disagreed, agreed]) in EDGES[1..].iter().zip(view.dictionary().agreement) {
                out.put(&[("bucket", edge), ("agreed", &true)], agreed);
                out.put(&[("bucket", edge), ("agreed", &false)], disagreed);
            }
        },
    ),
    (
        "embgam_disagreements_total",
        "counter",
        "Estimated cheap or degraded answers that the teacher would have changed",
        |view, out| {
            let of_tiers: f64 = view.tally.tiers.iter().map(|tier| tier.changed_answers).sum();
            out.put(&[], of_tiers + view.tally.changed_degraded + view.tally.changed_remembered)
        },
    ),
    ("embgam_tier_disagreements_total", "counter", "The same, by route", |view, out| {
        out.put(&[("route", &Route::Degraded.name())], view.tally.changed_degraded);
        out.put(&[("route", &Route::Remembered.name())], view.tally.changed_remembered);
        for (route, tier) in [Route::Dictionary, Route::Student].iter().zip(&view.tally.tiers) {
            out.put(&[("route", &route.name())], tier.changed_answers);
        }
    }),
    (
        "embgam_student_curve_texts_total",
        "counter",
        "Texts that reached the student and that it scored above a threshold",
        |view, out| view.student().into_iter().for_each(|tier| out.put_above(tier.scored)),
    ),
    (
        "embgam_student_curve_disagreements_total",
        "counter",
        "Estimated texts among those that the teacher would label otherwise",
        |view, out| {
            view.student()
                .inspect(|tier| out.put_above(tier.agreement.map(|[disagreed, _]| disagreed)));
        },
    ),
    ("embgam_shadow", "gauge", "1 while the teacher answers every text", |view, out| {
        out.put(&[], u8::from(view.snapshot.settings.shadow))
    }),
    (
        "embgam_shadow_texts_total",
        "counter",
        "Texts in shadow, by the route that they would have taken and whether its label is the same",
        |view, out| {
            for (index, route) in
                view.routes().filter(|&(_, route)| route != Route::Degraded.name())
            {
                let [disagreed, agreed] = view.tally.shadow[index];
                out.put(&[("route", &route), ("agreed", &true)], agreed);
                out.put(&[("route", &route), ("agreed", &false)], disagreed);
            }
        },
    ),
    (
        "embgam_certified",
        "gauge",
        "1 if a certificate covers what is served, and holds",
        |view, out| {
            out.put(
                &[],
                u8::from(view.classifier.certified().is_ok() && !view.snapshot.is_broken()),
            )
        },
    ),
    (
        "embgam_promise_broken",
        "gauge",
        "1 from an alarm until the thresholds are back",
        |view, out| out.put(&[], u8::from(view.snapshot.is_broken())),
    ),
    ("embgam_unfamiliar_texts_total", "counter", "Texts unlike the certified ones", |view, out| {
        for (why, count) in Unfamiliar::ALL.iter().zip(view.tally.unfamiliar) {
            out.put(&[("reason", &why.name())], count);
        }
    }),
    ("embgam_certified_disagreement", "gauge", "The certificate's budget", |view, out| {
        if let Ok(certificate) = view.snapshot.cover.newest() {
            out.put(&[], certificate.promise.max_disagreement);
        }
    }),
    ("embgam_feedback_total", "counter", "Answers whose true label came back", |view, out| {
        for (index, ref route) in view.routes() {
            for (edge, [wrong, right]) in EDGES[1..].iter().zip(view.tally.feedback[index]) {
                out.put(&[("route", route), ("bucket", edge), ("correct", &true)], right);
                out.put(&[("route", route), ("bucket", edge), ("correct", &false)], wrong);
            }
        }
    }),
    ("embgam_saved", "gauge", "What cheap answers have saved since the start, net", |view, out| {
        for (unit, amount) in crate::status::saved(&view.classifier) {
            amount.inspect(|amount| out.put(&[("unit", &unit)], amount));
        }
    }),
    ("embgam_threshold", "gauge", "The threshold in force", |view, out| {
        out.put(&[], view.snapshot.threshold())
    }),
    ("embgam_class_threshold", "gauge", "The threshold of a class with its own", |view, out| {
        let thresholds = view.snapshot.thresholds(0).filter(|_| !view.classifier.is_task());
        for (label, threshold) in thresholds.unwrap_or_default().class_thresholds {
            out.put(&[("label", &label)], threshold as f32);
        }
    }),
    ("embgam_student_threshold", "gauge", "The student's threshold in force", |view, out| {
        view.snapshot.thresholds(1).inspect(|student| out.put(&[], student.threshold as f32));
    }),
    ("embgam_max_disagreement", "gauge", "The budget that the threshold holds", |view, out| {
        view.snapshot.promise.as_ref().inspect(|promise| out.put(&[], promise.max_disagreement));
    }),
    ("embgam_info", "gauge", "The versions in force", |view, out| {
        let dictionary = view.snapshot.dictionary_version();
        out.put(&[("version", &view.snapshot.version), ("dictionary", &dictionary)], 1)
    }),
    ("embgam_fallback_replicas", "gauge", "Replicas as this router sees them", |view, out| {
        let teacher = view.classifier.fallback().teacher();
        for (state, count) in teacher.map(|one| one.replica_counts()).unwrap_or_default() {
            out.put(&[("state", &state)], count);
        }
    }),
];

pub(crate) fn render(service: &Service, page: &mut String) {
    let views: Vec<View> = (service.classifiers().into_iter())
        .map(|classifier| {
            let tally = classifier.tally().clone();
            View { snapshot: classifier.snapshot(), classifier, tally }
        })
        .collect();
    for &(metric, kind, help, write_samples) in FAMILIES {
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
