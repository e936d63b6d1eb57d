//! Whatever answers the texts that the cheap tiers are unsure of.

pub use emb_gam_core::calls::{Answer, Priority};
use emb_gam_core::model::TextSaliency;

#[async_trait::async_trait]
pub trait Teacher: Send + Sync {
    fn status(&self) -> Status;

    /// Every server that answers probes, whether its model is the expected one or not.
    fn seen(&self) -> Vec<Facts>;

    /// From now on, logits come in the order of these labels, and only from a model that fits.
    fn expect(&self, expected: Expected);

    /// One answer per text, with finite logits. Dropping the future drops the work.
    async fn classify(&self, call: Call<'_>) -> Result<Vec<Answer>, Failure>;

    async fn explain(&self, call: Call<'_>) -> Result<Vec<TextSaliency>, Failure>;

    /// How many of its servers are in each state.
    fn replica_counts(&self) -> Vec<(&'static str, usize)>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    /// Each server that takes calls, of which there is at least one.
    Ready(Vec<Facts>),
    Waiting,
    /// Every server has shown another model than the expected one, such as this.
    Unfit(Facts),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// A Hugging Face id or a folder.
    pub name: String,
    /// Changes whenever the answers could: with the weights, tokenizer or precision.
    pub fingerprint: String,
    pub labels: Vec<String>,
    pub max_tokens: usize,
    pub cores: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    pub labels: Vec<String>,
    /// Those that will do; `None` for any.
    pub fingerprints: Option<Vec<String>>,
}

impl Expected {
    pub fn allows(&self, fingerprint: &str) -> bool {
        self.fingerprints.as_ref().is_none_or(|all| all.iter().any(|one| one == fingerprint))
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub texts: &'a [&'a str],
    pub priority: Priority,
    /// Passed on to a remote teacher: the caller's trace context.
    pub headers: &'a http::HeaderMap,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("the fallback's queue is full: retry after a pause")]
    Overloaded,
    #[error("no fallback replica is available: the router's log says why")]
    Unavailable,
    #[error("the fallback did not answer in time")]
    TimedOut,
    #[error("the fallback failed: its log says why")]
    Failed,
}

impl Failure {
    pub const ALL: [Self; 4] = [Self::Overloaded, Self::Unavailable, Self::TimedOut, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Overloaded => "overloaded",
            Self::Unavailable => "unavailable",
            Self::TimedOut => "timed_out",
            Self::Failed => "failed",
        }
    }
}
