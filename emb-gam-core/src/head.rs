//! What turns logits into an answer.
//!
//! An *answer* is one number: a class's position or, under a multi-label head, a bit for each class
//! that applies. Either way, two answers agree only if they are equal.

use serde::{Deserialize, Serialize};

use crate::labels::find_or_index;
use crate::model::{softmax, top_class, top_two};

/// An answer is a 64-bit number.
const MOST_INDEPENDENT_LABELS: usize = 63;
/// Far smaller odds would be subnormal, which makes every later product slow.
const LEAST_LOGIT: f32 = -30.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Head {
    /// A softmax.
    #[default]
    SingleLabel,
    /// A sigmoid for each label, which applies above one half.
    MultiLabel,
}

use Head::{MultiLabel, SingleLabel};

impl Head {
    pub fn of(is_multi_label: bool) -> Self {
        if is_multi_label { MultiLabel } else { SingleLabel }
    }

    pub fn is_single(&self) -> bool {
        *self == SingleLabel
    }

    pub fn name(self) -> &'static str {
        match self {
            SingleLabel => "single-label",
            MultiLabel => "multi-label",
        }
    }

    /// Fails if its answers have no room for so many labels.
    pub fn check(self, labels: usize) -> Result<Self, String> {
        (self.is_single() || labels <= MOST_INDEPENDENT_LABELS).then_some(self).ok_or(format!(
            "the teacher is multi-label with {labels} labels, and a cascade takes at most \
             {MOST_INDEPENDENT_LABELS}"
        ))
    }

    /// Turns logits into probabilities, in place.
    #[inline]
    pub fn activate(self, logits: &mut [f32]) {
        match self {
            SingleLabel => softmax(logits),
            MultiLabel => logits.iter_mut().for_each(|logit| *logit = sigmoid(*logit)),
        }
    }

    /// A logit that gives this probability back.
    pub fn logit(self, probability: f32) -> f32 {
        let ln = |share: f32| share.max(f32::MIN_POSITIVE).ln();
        match self {
            SingleLabel => ln(probability),
            MultiLabel => ln(probability) - ln((1.0 - probability).max(f32::EPSILON / 2.0)),
        }
    }

    pub fn answer(self, logits: &[f32]) -> usize {
        match self {
            SingleLabel => top_class(logits),
            MultiLabel => bits_above(0.0, logits),
        }
    }

    /// The answer, and the probability of exactly that. `top` is the likeliest class.
    #[inline]
    pub fn read(self, top: usize, probabilities: &[f32]) -> (usize, f32) {
        match self {
            SingleLabel => (top, probabilities[top]),
            MultiLabel => {
                let each = probabilities.iter().map(|&share| share.max(1.0 - share));
                (bits_above(0.5, probabilities), each.product())
            }
        }
    }

    pub fn has(self, answer: usize, class: usize) -> bool {
        match self {
            SingleLabel => answer == class,
            MultiLabel => answer >> class & 1 == 1,
        }
    }

    /// In ascending order.
    pub fn classes(self, answer: usize) -> impl Iterator<Item = usize> {
        let candidates = match self {
            SingleLabel => answer..answer + 1,
            MultiLabel => 0..MOST_INDEPENDENT_LABELS,
        };
        candidates.filter(move |&class| self.has(answer, class))
    }

    /// The same answer, with each class at its position in another order.
    #[inline]
    pub fn reorder(self, answer: usize, position: impl Fn(usize) -> usize) -> usize {
        match self {
            SingleLabel => position(answer),
            MultiLabel => self.classes(answer).fold(0, |bits, class| bits | 1 << position(class)),
        }
    }

    /// The answer's labels, if there can be several.
    pub fn listed(self, answer: usize, labels: &[String]) -> Option<Vec<String>> {
        let named = self.classes(answer).map(|class| labels[class].clone());
        (self == MultiLabel).then(|| named.collect())
    }

    /// For people.
    pub fn spell(self, answer: usize, labels: &[String]) -> String {
        let named: Vec<&str> =
            self.classes(answer).filter_map(|class| Some(&**labels.get(class)?)).collect();
        if named.is_empty() { "no label".to_owned() } else { named.join(", ") }
    }

    /// Reads a label's name or index or, if there can be several, a list of them in any usual form.
    pub fn parse(self, given: &str, labels: &[String]) -> Option<usize> {
        let whole = find_or_index(labels, given);
        if self == SingleLabel {
            return whole;
        }
        let parts = given.trim().trim_matches(['[', ']']).split([',', ';', '|']);
        let parts = parts.map(|part| part.trim().trim_matches(['"', '\'']));
        let mut parts = parts.filter(|part| !part.is_empty());
        // As a list of indices, a row of three or more zeros and ones would repeat itself.
        let flags: Option<Vec<f32>> = parts.clone().map(|part| part.parse().ok()).collect();
        let is_a_row = |flags: &Vec<f32>| {
            flags.len() == labels.len().max(3) && flags.iter().all(|flag| [0.0, 1.0].contains(flag))
        };
        if let Some(flags) = flags.filter(is_a_row) {
            return Some(bits_above(0.5, &flags)).filter(|_| flags.len() == labels.len());
        }
        let add = |bits, part| Some(bits | 1 << find_or_index(labels, part)?);
        whole.map(|class| 1 << class).or_else(|| parts.try_fold(0, add))
    }

    /// The likeliest class, and its rival: the runner-up, or itself where that is its own absence.
    /// The logits end as they began.
    pub fn contest(self, logits: &mut [f32]) -> (usize, usize) {
        match self {
            SingleLabel => top_two(logits),
            MultiLabel => (top_class(logits), top_class(logits)),
        }
    }

    /// The largest push that a row of weights can give an answer over another.
    pub fn strength(self, weights: &[f32]) -> f32 {
        let absence = (self == MultiLabel).then_some(0.0);
        let all = || weights.iter().copied().chain(absence);
        all().fold(f32::MIN, f32::max) - all().fold(f32::MAX, f32::min)
    }

    /// Returns the cross-entropy, and turns `logits` into its gradient.
    pub fn cross_entropy(self, logits: &mut [f32], target: &[f32]) -> f64 {
        if self == MultiLabel {
            let losses = logits.iter_mut().zip(target).map(|(logit, share)| {
                let loss = logit.max(0.0) - *logit * share + (-logit.abs()).exp().ln_1p();
                *logit = sigmoid(*logit) - share;
                f64::from(loss)
            });
            return losses.sum();
        }
        let largest = logits.iter().copied().fold(f32::MIN, f32::max);
        let aimed: f32 =
            logits.iter().zip(target).map(|(logit, share)| (logit - largest) * share).sum();
        logits.iter_mut().for_each(|logit| *logit = (*logit - largest).max(LEAST_LOGIT).exp());
        let total: f32 = logits.iter().sum();
        logits.iter_mut().zip(target).for_each(|(odds, share)| *odds = *odds / total - share);
        f64::from(total.ln() - aimed)
    }

    /// The probabilities of an answer that is certain.
    pub fn target(self, answer: usize, classes: usize) -> Vec<f32> {
        (0..classes).map(|class| f32::from(self.has(answer, class))).collect()
    }
}

/// The push of a row of weights toward a class over its rival from [`Head::contest`].
#[inline]
pub fn lead(weights: &[f32], (class, rival): (usize, usize)) -> f32 {
    if class == rival { weights[class] } else { weights[class] - weights[rival] }
}

pub fn name_of_rival(labels: &[String], (class, rival): (usize, usize)) -> String {
    if class == rival { format!("not {}", labels[class]) } else { labels[rival].clone() }
}

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit.max(LEAST_LOGIT)).exp())
}

fn bits_above(cut: f32, scores: &[f32]) -> usize {
    scores.iter().rev().fold(0, |bits, &score| bits << 1 | usize::from(score > cut))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_multi_label_answer_is_every_label_above_one_half() {
        let (labels, mut scores) = (["a", "b, c", "d"].map(String::from), [0.5, -1.0, 3.0]);
        let answer = MultiLabel.answer(&scores);
        MultiLabel.activate(&mut scores);
        let (read, sureness) = MultiLabel.read(2, &scores);
        assert_eq!((read, MultiLabel.spell(answer, &labels)), (answer, "a, d".into()));
        assert!((sureness - 0.6225 * 0.7311 * 0.9526).abs() < 1e-3);
        assert!((MultiLabel.logit(scores[1]) + 1.0).abs() < 1e-5);
        assert_eq!(MultiLabel.reorder(answer, |class| (class + 1) % 3), 0b011);
        for given in ["a,d", "D | A", "['a', 'd']", "[0, 2]", "[1.0, 0.0, 1.0]"] {
            assert_eq!(MultiLabel.parse(given, &labels), Some(answer), "{given}");
        }
        let others = ["", "[]", "b, c", "a,e"].map(|given| MultiLabel.parse(given, &labels));
        assert_eq!(others, [Some(0), Some(0), Some(0b010), None]);
    }

    #[test]
    fn each_gradient_is_that_of_its_loss() {
        for head in [SingleLabel, MultiLabel] {
            let (logits, target) = ([0.5, -1.0, 3.0], [0.2, 0.7, 0.1]);
            let mut gradient = logits;
            head.cross_entropy(&mut gradient, &target);
            for at in 0..3 {
                let [below, above] = [-0.01, 0.01].map(|step| {
                    let mut moved = logits;
                    moved[at] += step;
                    head.cross_entropy(&mut moved, &target)
                });
                assert!(((above - below) / 0.02 - f64::from(gradient[at])).abs() < 1e-3);
            }
        }
    }
}
