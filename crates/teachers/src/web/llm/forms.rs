//! How the LLM writes each label for a client, so that a cheap answer can look the same.

use std::collections::HashMap;

/// One odd reply, which a text may have talked the LLM into, does not replace the usual one.
const MOST_VOTES: u8 = 3;

#[derive(Default)]
pub(super) struct Forms(HashMap<String, Form>);

#[derive(Default)]
struct Form {
    /// `None` if it says more than the label, such as a reason, which cannot be made up.
    content: Option<String>,
    votes: u8,
}

impl Forms {
    pub(super) fn see(&mut self, label: &str, content: Option<String>) {
        let form = self.0.entry(label.to_owned()).or_default();
        match form.votes {
            votes if form.content == content => form.votes = MOST_VOTES.min(votes + 1),
            0 | 1 => *form = Form { content, votes: 1 },
            _ => form.votes -= 1,
        }
    }

    pub(super) fn of(&self, label: &str) -> Option<String> {
        self.0.get(label)?.content.clone()
    }
}
