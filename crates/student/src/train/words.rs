//! What the student knows of each word before it learns: the encoder's vector, made short.

use emb_gam_core::fit::{Encoder, FitError, Progress};
use emb_gam_core::rare::CommonWords;

use crate::matrix::{Matrix, add_scaled, dot};
use crate::vocabulary::{MARKS, Vocabulary};

/// The principal components that are kept, with a column for each mark.
pub(super) const FEATURES: usize = 256;
/// A mark's feature, against the others' mean square of one.
pub(super) const MARK_VALUE: f32 = 3.0;
const COMPONENTS: usize = FEATURES - MARKS;
/// From the traffic, and again from the encoder's vocabulary. Each costs a call of the encoder.
const MAX_WORDS: usize = 30_000;
const POWER_STEPS: usize = 12;

pub struct Words {
    pub(super) vocabulary: Vocabulary,
    /// A row for each id. The marks' columns come last, and are zero.
    pub(super) features: Matrix,
}

impl Words {
    /// The encoder's own words, and those common in `texts`. The rest teach the unknown word.
    pub fn of(
        texts: &[&str],
        encoder: &Encoder<'_>,
        progress: &dyn Progress,
    ) -> Result<Self, FitError> {
        let mut words = encoder.vocabulary();
        // A multilingual vocabulary is mostly of other languages than the traffic's.
        if words.len() > MAX_WORDS {
            words.clear();
        }
        words.extend(CommonWords::of(texts).commonest_first().take(MAX_WORDS));
        words.sort_unstable();
        words.dedup();
        let values = encoder.embed(&words, progress)?;
        Ok(Self::from_vectors(words, values, encoder.embedder.width()))
    }

    pub fn from_vectors(words: Vec<String>, values: Vec<f32>, width: usize) -> Self {
        let mut vectors = Matrix { values, columns: width };
        let mut mean = vec![0.0; width];
        let rows = 0..vectors.rows();
        rows.clone()
            .for_each(|row| add_scaled(&mut mean, 1.0 / rows.len() as f32, vectors.row(row)));
        rows.clone().for_each(|row| add_scaled(vectors.row_mut(row), -1.0, &mean));
        let mut features = Matrix::zeros(1, FEATURES);
        features.values.extend(vectors.times(&principal_axes(&vectors)).values);
        even_out(&mut features);
        Self { vocabulary: Vocabulary::new(words), features }
    }
}

/// A column for each axis, by orthogonal iteration on a sample of the rows.
fn principal_axes(vectors: &Matrix) -> Matrix {
    let width = vectors.columns;
    let padded = width.next_multiple_of(emb_gam_kernels::floats::COLUMN_STEP);
    let rows = (0..vectors.rows()).step_by(vectors.rows() / 10_000 + 1);
    let mut sample = Matrix::zeros(rows.len(), padded);
    rows.enumerate().for_each(|(at, row)| add_scaled(sample.row_mut(at), 1.0, vectors.row(row)));
    let mut covariance = Matrix::zeros(padded, padded);
    covariance.add_product(sample.strided().transposed(), &sample);

    let (mut axes, mut random) = (Matrix::zeros(FEATURES, padded), fastrand::Rng::with_seed(0));
    let count = COMPONENTS.min(width).min(sample.rows().saturating_sub(1));
    axes.values[..count * padded].fill_with(|| random.f32() - 0.5);
    for _ in 0..POWER_STEPS {
        axes = axes.times(&covariance);
        for at in 0..count {
            let (earlier, rest) = axes.values.split_at_mut(at * padded);
            let axis = &mut rest[..padded];
            earlier.chunks(padded).for_each(|other| add_scaled(axis, -dot(axis, other), other));
            let length = dot(axis, axis).sqrt().max(1e-20);
            axis.iter_mut().for_each(|value| *value /= length);
        }
    }
    let mut axes = axes.transposed();
    axes.values.truncate(width * FEATURES);
    axes
}

/// A finetuned encoder spends nearly all its variance on the classes. This gives the other
/// components a say, and each word about the same length.
fn even_out(features: &mut Matrix) {
    let mut variances = [1e-12; FEATURES];
    for row in features.values.chunks(FEATURES) {
        variances.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
    }
    let scales = variances.map(|variance: f32| variance.powf(-0.25));
    for row in features.values.chunks_mut(FEATURES) {
        row.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
        let scale = (FEATURES as f32 / dot(row, row).max(1e-20)).sqrt();
        row.iter_mut().for_each(|value| *value *= scale);
    }
}

#[cfg(test)]
mod tests {
    use emb_gam_core::model::{Embedder, ModelError};

    use super::*;

    struct Lengths;

    impl Embedder for Lengths {
        fn name(&self) -> &str {
            "lengths"
        }

        fn fingerprint(&self) -> &str {
            "lengths"
        }

        fn width(&self) -> usize {
            1
        }

        fn vocabulary(&self) -> Vec<String> {
            vec!["own".into()]
        }

        fn embed(&self, texts: &[&str]) -> Result<Vec<f32>, ModelError> {
            Ok(texts.iter().map(|text| text.len() as f32).collect())
        }
    }

    #[test]
    fn a_word_is_the_encoders_own_or_in_three_different_texts() {
        let folder = tempfile::tempdir().unwrap();
        let (embedder, cache_folder) = (&Lengths, folder.path());
        let encoder = Encoder { embedder, pooling: "mean", ends_with_logits: false, cache_folder };
        let texts = ["card 4111 4111", "my card 4111", "My card 4111!", "card 5222"];
        let words = Words::of(&texts, &encoder, &()).unwrap();
        assert_eq!(words.vocabulary.words(), ["card", "own"]);
    }
}
