//! How far to trust a text's margin. It changes the confidence and never the label.

use super::scopes::{MAX_SCOPES, ScopeSet};

/// What is known of a text once its n-grams are summed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    pub(crate) pushes: Pushes,
    pub(crate) words: usize,
    pub(crate) unknown_words: usize,
    pub(crate) opened: ScopeSet,
}

/// The n-grams' pushes toward the answer over the runner-up: [those for it, those against].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pushes {
    sums: [f64; 2],
    squares: [f64; 2],
}

impl Pushes {
    #[inline]
    pub(crate) fn sum(pushes: impl Iterator<Item = f32>) -> Self {
        pushes.map(f64::from).fold(Self::default(), |Self { sums, squares }, push| {
            let sides = [(push.abs() + push) / 2.0, (push.abs() - push) / 2.0];
            Self {
                sums: [0, 1].map(|side| sums[side] + sides[side]),
                squares: [0, 1].map(|side| squares[side] + sides[side] * sides[side]),
            }
        })
    }

    pub(crate) fn net(self) -> f32 {
        (self.sums[0] - self.sums[1]) as f32
    }

    pub(crate) fn reversed(mut self) -> Self {
        self.sums.reverse();
        self.squares.reverse();
        self
    }
}

const STATISTICS: usize = 6;
const LENGTH: usize = 4;
pub(crate) const FEATURES: usize = STATISTICS + MAX_SCOPES;

impl Evidence {
    #[inline]
    pub(crate) fn features(&self) -> [f32; FEATURES] {
        let Pushes { sums: [supporting, opposing], squares: [_, opposing_squares] } = self.pushes;
        let words = self.words.max(1) as f32;
        let mut features = [0.0; FEATURES];
        features[..STATISTICS].copy_from_slice(&[
            1.0,
            (1.0 + supporting as f32).ln(),
            (1.0 + opposing as f32).ln(),
            (1.0 + opposing_squares as f32).ln(),
            words.ln(),
            self.unknown_words as f32 / words,
        ]);
        for (bit, feature) in features[STATISTICS..].iter_mut().enumerate() {
            *feature = f32::from(self.opened >> bit & 1);
        }
        features
    }
}

/// The logarithm of the temperature is linear in the evidence's features. All zeros gives 1.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Temperature(pub(crate) [f32; FEATURES]);

impl Temperature {
    pub(crate) fn root_of_length() -> Self {
        Self(std::array::from_fn(|feature| if feature == LENGTH { 0.5 } else { 0.0 }))
    }

    #[inline]
    pub(crate) fn of(&self, evidence: &Evidence) -> f32 {
        let logarithm: f32 = self.0.iter().zip(evidence.features()).map(|(a, b)| a * b).sum();
        logarithm.clamp(-10.0, 10.0).exp()
    }
}
