//! Pooling that sums each text by itself, so that its batch cannot change the rounding.

use crate::attention::texts;

/// Gives `output` the mean of each text's rows. `starts` has each text's first.
pub fn mean_of_texts(rows: &[f32], starts: &[i64], output: &mut [f32]) {
    let width = output.len() / starts.len();
    for (text, mean) in texts(starts, rows.len() / width).zip(output.chunks_exact_mut(width)) {
        mean.fill(0.0);
        for row in rows[text.start * width..text.end * width].chunks_exact(width) {
            mean.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        mean.iter_mut().for_each(|sum| *sum /= text.len() as f32);
    }
}
