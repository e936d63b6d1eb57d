//! The limits on a request, and the arithmetic which shows that its response fits.

use anyhow::ensure;
use emb_gam_cascade::Head;
use emb_gam_serving::limits::RESPONSE_OVERHEAD;
pub(crate) use emb_gam_serving::limits::{FIELD_OVERHEAD, Limits};

use crate::refusal::Refusal;

/// Tags, lengths and fixed-size fields of a prediction with an explanation that lists nothing.
const PREDICTION_OVERHEAD: usize = 80;

pub(crate) trait LimitChecks {
    fn check_count(&self, count: usize, what: &str) -> Result<(), Refusal>;

    fn check_lengths(&self, texts: &[impl AsRef<str>]) -> Result<(), Refusal>;

    /// Fails unless a full batch of these labels, with probabilities, fits in one message.
    fn check_responses_fit(&self, labels: &[String], head: Head) -> anyhow::Result<()>;

    /// The bytes of a response that are left for contributions and word importances.
    fn room_to_explain(&self, labels: &[String], head: Head, texts: usize, scores: bool) -> usize;
}

impl LimitChecks for Limits {
    fn check_count(&self, count: usize, what: &str) -> Result<(), Refusal> {
        if count <= self.max_texts {
            return Ok(());
        }
        Err(Refusal::TooLarge(format!(
            "the batch has {count} {what}, but limits.max_texts is {}: send smaller batches",
            self.max_texts
        )))
    }

    fn check_lengths(&self, texts: &[impl AsRef<str>]) -> Result<(), Refusal> {
        let mut lengths = texts.iter().map(|text| text.as_ref().len()).enumerate();
        match lengths.find(|(_, bytes)| *bytes > self.max_text_bytes) {
            Some((index, bytes)) => Err(Refusal::TooLarge(format!(
                "the text at index {index} has {bytes} bytes, but limits.max_text_bytes is {}",
                self.max_text_bytes
            ))),
            None => Ok(()),
        }
    }

    fn check_responses_fit(&self, labels: &[String], head: Head) -> anyhow::Result<()> {
        let needed = bare_response_bytes(labels, head, self.max_texts, true);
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

    fn room_to_explain(&self, labels: &[String], head: Head, texts: usize, scores: bool) -> usize {
        self.max_message_bytes.saturating_sub(bare_response_bytes(labels, head, texts, scores))
    }
}

fn bare_response_bytes(labels: &[String], head: Head, texts: usize, probabilities: bool) -> usize {
    let longest = labels.iter().map(String::len).max().unwrap_or(0);
    let all_labels: usize = labels.iter().map(|label| label.len() + FIELD_OVERHEAD).sum();
    let scores = if probabilities { size_of::<f32>() * labels.len() } else { 0 };
    let listed = if head.is_single() { 0 } else { all_labels };
    // The label, and either the runner-up or the label of the saliency.
    RESPONSE_OVERHEAD + all_labels + texts * (PREDICTION_OVERHEAD + 2 * longest + scores + listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_fit_77_classes_and_say_when_more_do_not() {
        let labels = |count| vec!["x".repeat(50); count];
        Limits::default().check_responses_fit(&labels(77), Head::SingleLabel).unwrap();
        let error =
            Limits::default().check_responses_fit(&labels(1000), Head::SingleLabel).unwrap_err();
        assert!(error.to_string().contains("lower limits.max_texts"));
    }
}
