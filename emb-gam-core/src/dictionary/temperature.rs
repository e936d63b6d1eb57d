//! How far to trust a text's margin. It changes the confidence and never the label.

use super::scopes::{MAX_SCOPES, ScopeSet};

/// What is known of a text once its n-grams are summed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    /// The sum of the pushes toward the answer over the runner-up.
    pub(crate) supporting: f32,
    /// The size of the sum of the pushes the other way.
    pub(crate) opposing: f32,
    pub(crate) words: usize,
    pub(crate) unknown_words: usize,
    pub(crate) opened: ScopeSet,
}

pub(crate) const FEATURES: usize = 5 + MAX_SCOPES;

impl Evidence {
    /// Takes the sum of the pushes toward the answer, and the sum of their sizes.
    #[inline]
    pub(crate) fn weigh(&mut self, net: f32, size: f32) {
        self.supporting = ((size + net) / 2.0).max(0.0);
        self.opposing = ((size - net) / 2.0).max(0.0);
    }

    #[inline]
    pub(crate) fn features(&self) -> [f32; FEATURES] {
        let words = self.words.max(1) as f32;
        let mut features = [0.0; FEATURES];
        features[..5].copy_from_slice(&[
            1.0,
            (1.0 + self.supporting).ln(),
            (1.0 + self.opposing).ln(),
            words.ln(),
            self.unknown_words as f32 / words,
        ]);
        for (bit, feature) in features[5..].iter_mut().enumerate() {
            *feature = f32::from(self.opened >> bit & 1);
        }
        features
    }
}

/// The logarithm of the temperature is linear in the evidence's features. All zeros gives 1.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Temperature(pub(crate) [f32; FEATURES]);

impl Temperature {
    #[inline]
    pub(crate) fn of(&self, evidence: &Evidence) -> f32 {
        let logarithm: f32 = self.0.iter().zip(evidence.features()).map(|(a, b)| a * b).sum();
        logarithm.clamp(-10.0, 10.0).exp()
    }
}
