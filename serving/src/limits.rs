//! How much one gRPC message may hold.

/// Room for the version, the threshold, and the names and shapes of inference tensors.
pub const RESPONSE_OVERHEAD: usize = 4096;

/// More than the tag and length that precede a string in a message.
pub const FIELD_OVERHEAD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub max_texts: usize,
    pub max_text_bytes: usize,
    pub max_message_bytes: usize,
}

impl Default for Limits {
    /// gRPC clients receive at most 4 MiB unless told otherwise.
    fn default() -> Self {
        Self { max_texts: 2048, max_text_bytes: 64 << 10, max_message_bytes: 4 << 20 }
    }
}

impl Limits {
    /// Cuts `texts` into the fewest runs that each fit in a request.
    pub fn split<T: AsRef<str>>(self, mut texts: &[T]) -> impl Iterator<Item = &[T]> {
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
}
