//! True labels. A receipt carries all that is needed to count one for an earlier prediction, so no
//! router remembers anything. One that comes with its text is stored as a correction.

use emb_gam_cascade::Head;
use emb_gam_cascade::buckets::BUCKETS;
use emb_gam_proto::v1::{FeedbackResponse, Outcome, Route};
use tonic::Status;

use super::{Classifier, Snapshot};
use crate::limits::LimitChecks;
use crate::metrics::{ROUTES, route_index};
use crate::refusal::Refusal;
use crate::threads::blocking;

/// Part of every check, so that receipts with another layout are refused.
const FORMAT: &str = "1";
const ANSWER_BITS: u32 = 23;

/// From the highest bit: 32 of check, the route's third, 23 of label, 6 of bucket and 2 of route. The check catches
/// mix-ups and damage; it is no signature.
pub(super) struct Receipts {
    key: u32,
    /// How many answers there can be.
    answers: usize,
}

#[derive(Debug, PartialEq)]
struct Receipt {
    route: usize,
    bucket: usize,
    answer: usize,
}

impl Receipts {
    pub(super) fn new(classifier: &str, sorted_labels: &[String], head: Head) -> Self {
        let identity = [FORMAT, classifier, &sorted_labels.join("\n")].join("\n");
        Self {
            key: crc32fast::hash(identity.as_bytes()),
            answers: if head.is_single() { sorted_labels.len() } else { 1 << ANSWER_BITS },
        }
    }

    pub(super) fn write(&self, route: Route, bucket: usize, answer: usize) -> u64 {
        let route = route_index(route);
        self.seal((route >> 2 << 31 | folded(answer) << 8 | bucket << 2 | route & 3) as u32)
    }

    fn seal(&self, fields: u32) -> u64 {
        let check = (fields ^ self.key).wrapping_mul(0x9e37_79b1);
        u64::from(check) << 32 | u64::from(fields)
    }

    fn read(&self, receipt: u64) -> Option<Receipt> {
        let fields = receipt as u32 as usize;
        let (answer, bucket, route) =
            (fields >> 8 & 0x7f_ffff, fields >> 2 & 63, fields >> 31 << 2 | fields & 3);
        let in_range = answer < self.answers && bucket < BUCKETS && route < ROUTES.len();
        (in_range && self.seal(fields as u32) == receipt).then_some(Receipt {
            route,
            bucket,
            answer,
        })
    }
}

/// A set of over 23 labels does not fit, so two such sets may pass for the same, once in millions.
fn folded(answer: usize) -> usize {
    let high =
        (answer >> ANSWER_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - ANSWER_BITS);
    answer & ((1 << ANSWER_BITS) - 1) ^ high
}

impl Classifier {
    /// Counts and stores every outcome or none.
    pub(crate) async fn feedback(
        &self,
        outcomes: Vec<Outcome>,
    ) -> Result<FeedbackResponse, Status> {
        self.limits.check_count(outcomes.len(), "outcomes")?;
        let texts = outcomes.iter().map(|outcome| outcome.text.as_deref().unwrap_or_default());
        self.limits.check_lengths(&Vec::from_iter(texts))?;
        let (snapshot, mut judged, mut corrected) = (self.snapshot(), Vec::new(), Vec::new());
        for (index, outcome) in outcomes.into_iter().enumerate() {
            let invalid = |why| Refusal::Invalid(format!("the outcome at index {index} has {why}"));
            let (receipt, truth) = self.read_outcome(&snapshot, &outcome).map_err(invalid)?;
            judged.extend(receipt.zip(truth).map(|(Receipt { route, bucket, answer }, truth)| {
                (route, bucket, ROUTES[route] != Route::Unanswered && folded(truth) == answer)
            }));
            corrected.extend(outcome.text.map(|text| (text, truth)));
        }
        let stored = if corrected.is_empty() { 0 } else { store(&snapshot, corrected).await? };
        let mut tally = self.tally();
        for &(route, bucket, correct) in &judged {
            tally.add_feedback(route, bucket, correct);
        }
        let correct = judged.iter().filter(|(_, _, correct)| *correct).count();
        Ok(FeedbackResponse { correct: correct as u32, stored: stored as u32 })
    }

    /// Its receipt and its true answer, or what is wrong with it.
    fn read_outcome(
        &self,
        snapshot: &Snapshot,
        outcome: &Outcome,
    ) -> Result<(Option<Receipt>, Option<usize>), String> {
        let receipt = self.receipts.read(outcome.receipt);
        if receipt.is_none() && (outcome.receipt != 0 || outcome.text.is_none()) {
            return Err(format!("a receipt that the classifier {:?} did not give", self.name));
        }
        if outcome.no_label {
            return match outcome.text.is_some() && outcome.label.is_empty() {
                true => Ok((receipt, None)),
                false => Err("no_label, which goes with a text and without a label".into()),
            };
        }
        let head = snapshot.cascade.head();
        let truth = head.parse(&outcome.label, &snapshot.labels);
        let truth = truth.ok_or("a label that the classifier lacks: Describe lists them")?;
        Ok((receipt, Some(head.reorder(truth, |class| snapshot.class_at(class)))))
    }
}

async fn store(
    snapshot: &Snapshot,
    corrected: Vec<(String, Option<usize>)>,
) -> Result<usize, Status> {
    let corrections = snapshot.corrections.clone().ok_or_else(|| {
        Status::failed_precondition("this classifier keeps no texts, so it has no place for corrections; add `keep_learning: true` or `capture` to its YAML")
    })?;
    let add =
        move || corrections.add(&Vec::from_iter(corrected.iter().map(|(text, it)| (&**text, *it))));
    blocking(add)
        .await
        .map_err(|error| Status::failed_precondition(format!("nothing was stored: {error:#}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Given by the first release; clients may hold such receipts for ever.
    const RELEASED: u64 = 0x31f7_095c_0000_0145;

    fn receipts(classifier: &str) -> Receipts {
        Receipts::new(classifier, &["NEGATIVE".into(), "POSITIVE".into()], Head::SingleLabel)
    }

    #[test]
    fn a_released_receipt_still_reads() {
        assert_eq!(receipts("default").write(Route::Fallback, 17, 1), RELEASED);
        let expected = Receipt { route: 1, bucket: 17, answer: 1 };
        assert_eq!(receipts("default").read(RELEASED), Some(expected));
    }

    #[test]
    fn a_damaged_missing_or_foreign_receipt_is_refused() {
        assert_eq!(receipts("other").read(RELEASED), None);
        assert_eq!(receipts("default").read(0), None);
        for bit in 0..64 {
            assert_eq!(receipts("default").read(RELEASED ^ 1 << bit), None);
        }
    }
}
