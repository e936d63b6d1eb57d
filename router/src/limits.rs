//! The limits on a request, and the arithmetic which shows that its response fits.

use anyhow::ensure;

use crate::refusal::Refusal;

/// Room for the version, the threshold, and the names and shapes of inference tensors.
const RESPONSE_OVERHEAD: usize = 4096;

/// Tags, lengths and fixed-size fields of a prediction with an explanation that lists nothing.
const PREDICTION_OVERHEAD: usize = 80;

/// More than the tag and length that precede a string in a message.
pub(crate) const FIELD_OVERHEAD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limits {
    pub(crate) max_texts: usize,
    pub(crate) max_text_bytes: usize,
    pub(crate) max_message_bytes: usize,
}

impl Default for Limits {
    /// gRPC clients receive at most 4 MiB unless told otherwise.
    fn default() -> Self {
        Self { max_texts: 2048, max_text_bytes: 64 << 10, max_message_bytes: 4 << 20 }
    }
}

impl Limits {
    pub(crate) fn check_count(&self, count: usize, what: &str) -> Result<(), Refusal> {
        if count <= self.max_texts {
            return Ok(());
        }
        Err(Refusal::TooLarge(format!(
            "the batch has {count} {what}, but limits.max_texts is {}: send smaller batches",
            self.max_texts
        )))
    }

    pub(crate) fn check_lengths(&self, texts: &[impl AsRef<str>]) -> Result<(), Refusal> {
        let mut lengths = texts.iter().map(|text| text.as_ref().len()).enumerate();
        match lengths.find(|(_, bytes)| *bytes > self.max_text_bytes) {
            Some((index, bytes)) => Err(Refusal::TooLarge(format!(
                "the text at index {index} has {bytes} bytes, but limits.max_text_bytes is {}",
                self.max_text_bytes
            ))),
            None => Ok(()),
        }
    }

    /// Fails unless a full batch of these labels, with probabilities, fits in one message.
    pub(crate) fn check_responses_fit(&self, labels: &[String]) -> anyhow::Result<()> {
        let needed = bare_response_bytes(labels, self.max_texts, true);
        ensure!(
            needed <= self.max_message_bytes,
            "{} answers with {} classes can take {needed} bytes, but limits.max_message_bytes is \
             {}: raise it, or lower limits.max_texts",
            self.max_texts,
            labels.len(),
            self.max_message_bytes
        );
        Ok(())
    }

    /// The bytes of a response that are left for contributions and word importances.
    pub(crate) fn room_to_explain(&self, labels: &[String], texts: usize, scores: bool) -> usize {
        self.max_message_bytes.saturating_sub(bare_response_bytes(labels, texts, scores))
    }

    /// Cuts `texts` into the fewest runs that each fit in a request.
    pub(crate) fn split<T: AsRef<str>>(self, mut texts: &[T]) -> impl Iterator<Item = &[T]> {
        std::iter::from_fn(move || {
            let mut bytes = RESPONSE_OVERHEAD;
            let fitting = texts.iter().take(self.max_texts).take_while(|text| {
                bytes += text.as_ref().len() + FIELD_OVERHEAD;
                bytes <= self.max_message_bytes
            });
            texts.split_off(..fitting.count().max(1))
        })
    }
}

fn bare_response_bytes(labels: &[String], texts: usize, probabilities: bool) -> usize {
    let longest = labels.iter().map(String::len).max().unwrap_or(0);
    let all_labels: usize = labels.iter().map(|label| label.len() + FIELD_OVERHEAD).sum();
    let scores = if probabilities { size_of::<f32>() * labels.len() } else { 0 };
    // The label, and either the runner-up or the label of the saliency.
    RESPONSE_OVERHEAD + all_labels + texts * (PREDICTION_OVERHEAD + 2 * longest + scores)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splitting_respects_both_limits_and_loses_nothing() {
        let limits = Limits { max_texts: 3, max_text_bytes: 9000, max_message_bytes: 16_384 };
        let texts = [1, 1, 1, 1, 9000, 9000, 1].map(|bytes| "x".repeat(bytes));
        let runs: Vec<usize> = limits.split(&texts).map(<[_]>::len).collect();
        assert_eq!(runs, [3, 2, 2]);
        assert_eq!(limits.split::<&str>(&[]).count(), 0);
    }

    #[test]
    fn the_defaults_fit_77_classes_and_say_when_more_do_not() {
        let labels = |count| vec!["x".repeat(50); count];
        Limits::default().check_responses_fit(&labels(77)).unwrap();
        let error = Limits::default().check_responses_fit(&labels(1000)).unwrap_err();
        assert!(error.to_string().contains("lower limits.max_texts"));
    }
}
