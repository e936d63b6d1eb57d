//! What a kind of HTTP server must say to be a teacher.

use emb_gam_cascade::teacher::{Answer, Bill, Facts, RULED_OUT, Reply};
use http::HeaderMap;
use sha2::{Digest, Sha256};

use super::client::Client;
use super::fault::Fault;

/// Of a reply that is no label.
const SHOWN_BYTES: usize = 200;

/// What a server has said of itself.
pub(super) struct Served {
    pub(super) facts: Facts,
    pub(super) texts_per_call: usize,
    /// The name of its input, where the protocol has one.
    pub(super) input: String,
}

#[async_trait::async_trait]
pub(super) trait Protocol: Send + Sync {
    /// For messages.
    fn name(&self) -> &'static str;

    /// Once the server is `known`, this must cost nothing.
    async fn describe(&self, client: &Client, known: Option<&Served>) -> Result<Served, Fault>;

    /// In the order of the server's labels.
    async fn classify(
        &self,
        client: &Client,
        served: &Served,
        texts: &[&str],
        headers: &HeaderMap,
    ) -> Result<Vec<Reply>, Fault>;

    fn billed(&self) -> Option<Bill> {
        None
    }
}

pub(super) fn fingerprint(of: &serde_json::Value) -> String {
    Sha256::digest(of.to_string())[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// For a teacher that gives no scores.
pub(super) fn only(class: usize, classes: usize) -> Answer {
    let logits = (0..classes).map(|at| if at == class { 0.0 } else { RULED_OUT });
    Answer { logits: logits.collect(), truncated: false }
}

pub(super) fn no_label(said: &str) -> Reply {
    Reply::NoLabel(said[..said.floor_char_boundary(SHOWN_BYTES)].to_owned())
}

/// The server may be another router, whose guess is no answer to learn from.
pub(super) fn is_guess(route: &str) -> bool {
    ["degraded", "abstained", "unanswered"].contains(&route)
}
