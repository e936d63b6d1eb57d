//! True labels for earlier predictions. A receipt carries all that is needed to count one, so no
//! router remembers anything.

use emb_gam_cascade::Head;
use emb_gam_cascade::buckets::BUCKETS;
use emb_gam_proto::v1::{Outcome, Route};

use super::Classifier;
use crate::limits::LimitChecks;
use crate::metrics::{ROUTES, route_index};
use crate::refusal::Refusal;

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
    /// Counts every outcome or none, and returns how many predictions were right.
    pub(crate) fn feedback(&self, outcomes: &[Outcome]) -> Result<usize, Refusal> {
        self.limits.check_count(outcomes.len(), "outcomes")?;
        let snapshot = self.snapshot();
        let (labels, head) = (&snapshot.labels, snapshot.cascade.head());
        let mut judged = Vec::with_capacity(outcomes.len());
        for (index, outcome) in outcomes.iter().enumerate() {
            let invalid = |why| Refusal::Invalid(format!("the outcome at index {index} has {why}"));
            let receipt = self.receipts.read(outcome.receipt).ok_or_else(|| {
                invalid(format!("a receipt that the classifier {:?} did not give", self.name))
            })?;
            let truth = head.parse(&outcome.label, labels).ok_or_else(|| {
                invalid("a label that the classifier lacks: Describe lists them".into())
            })?;
            judged.push((
                receipt.route,
                receipt.bucket,
                ROUTES[receipt.route] != Route::Unanswered
                    && folded(head.reorder(truth, |class| snapshot.class_at(class)))
                        == receipt.answer,
            ));
        }
        let mut tally = self.tally();
        for &(route, bucket, correct) in &judged {
            tally.add_feedback(route, bucket, correct);
        }
        Ok(judged.iter().filter(|(_, _, correct)| *correct).count())
    }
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
