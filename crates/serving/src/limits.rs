//! How much one gRPC message may hold.

/// Room for the version, the threshold, and the names and shapes of inference tensors.
pub const RESPONSE_OVERHEAD: usize = 4096;

/// More than the tag and length that precede a string in a message.
pub const FIELD_OVERHEAD: usize = 8;

/// The items that a request may have beside its texts: options, names and shapes.
const OTHER_ITEMS: usize = 1024;

/// What the uploads under way may hold, and the replies not yet read, unless large messages need more.
const TRANSFER_BYTES: usize = 40 << 20;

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
    pub(crate) fn transfer_bytes(self) -> usize {
        TRANSFER_BYTES.max(4 * self.max_message_bytes)
    }

    /// Refuses a message of far more items than a batch has, before decoding multiplies its size.
    pub fn check_items(self, message: &[u8], count: impl Fn(&[u8]) -> usize) -> Result<(), String> {
        // In JSON, a text may have a list of its own.
        let most = 2 * self.max_texts + OTHER_ITEMS;
        if message.len() <= most || count(message) <= most {
            return Ok(());
        }
        Err(format!(
            "the request has over {most} items, but limits.max_texts is {}: send smaller batches",
            self.max_texts
        ))
    }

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
