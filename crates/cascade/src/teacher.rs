//! Whatever answers the texts that the cheap tiers are unsure of.

pub use emb_gam_core::calls::{Answer, Priority, Reply};
use emb_gam_core::head::Head;
use emb_gam_core::model::TextSaliency;

pub type Replies = Vec<Result<Reply, Failure>>;

/// Any teacher that works takes this.
pub const HARMLESS_TEXT: &str = "Hello";

#[async_trait::async_trait]
pub trait Teacher: Send + Sync {
    fn status(&self) -> Status;

    /// Why its calls fail, in its server's own words.
    fn trouble(&self) -> Option<String> {
        None
    }

    /// What it has reported for the calls so far, if it charges for them.
    fn billed(&self) -> Option<Bill> {
        None
    }

    /// Every server that answers probes, whether its model is the expected one or not.
    fn seen(&self) -> Vec<Facts>;

    /// From now on, logits come in the order of these labels, and only from a model that fits.
    fn expect(&self, expected: Expected);

    /// One for each text; an answer has finite logits. It refuses at once what it could
    /// not end by the deadline, and there gives what it has. Dropping the future drops the work.
    async fn classify(&self, call: Call<'_>) -> Result<Replies, Failure>;

    /// Fails unless every text gets a reply.
    async fn classify_whole(&self, call: Call<'_>) -> Result<Vec<Reply>, Failure> {
        self.classify(call).await?.into_iter().collect()
    }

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
    /// It speaks another protocol, refuses our key or has no credit left; this says which.
    Misconfigured(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// A Hugging Face id or a folder.
    pub name: String,
    /// Changes with anything known that could change the answers.
    pub fingerprint: String,
    /// The fingerprint is of the weights themselves, and not of a name whose meaning may change.
    pub is_pinned: bool,
    pub labels: Vec<String>,
    pub head: Head,
    pub max_tokens: usize,
    /// 0 where it does not say.
    pub cores: usize,
    /// Its time does not show what a call costs, so calls are saved wherever they can be.
    pub is_dear: bool,
    /// It cannot be asked. Its answers are overheard in clients' own calls, and its labels grow.
    pub is_overheard: bool,
    /// If it takes one text a call, and charges by the token.
    pub metered: Option<Metered>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metered {
    pub at_once: usize,
    pub prompt_bytes: usize,
    pub prices: Option<Prices>,
}

/// For a million tokens, in any currency.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "`input` and `output` prices for a million tokens")]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    /// For input that the provider had cached, if that costs less.
    pub cached_input: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Bill {
    pub tokens: f64,
    pub money: Option<f64>,
    #[serde(skip)]
    pub calls: usize,
}

impl Bill {
    /// Scales the tokens and the money, for a forecast.
    pub(crate) fn times(self, times: f64) -> Self {
        Self { tokens: self.tokens * times, money: self.money.map(|money| money * times), ..self }
    }
}

impl Facts {
    /// Whether calls are saved wherever they can be, however fast they are.
    pub fn is_expensive(&self) -> bool {
        self.is_dear || self.metered.is_some()
    }

    /// An LLM, or whoever wrote labels that name no model. Any encoder is far quicker than they are.
    pub fn is_llm_or_person(&self) -> bool {
        self.metered.is_some() || self.is_overheard || self.fingerprint.is_empty()
    }
}

impl Prices {
    pub fn of(self, input_tokens: f64, output_tokens: f64) -> f64 {
        (self.input * input_tokens + self.output * output_tokens) / 1e6
    }
}

impl Metered {
    /// By the usual four bytes to a token, with a few for the chat's frame and for the label.
    pub fn bill(self, texts: &[&str]) -> Bill {
        let bytes: usize = texts.iter().map(|text| self.prompt_bytes + text.len()).sum();
        let (input, output) =
            (bytes as f64 / 4.0 + 10.0 * texts.len() as f64, 8.0 * texts.len() as f64);
        let money = self.prices.map(|prices| prices.of(input, output));
        Bill { tokens: input + output, money, calls: texts.len() }
    }
}

/// The logit of a class that an answer without scores rules out.
pub const RULED_OUT: f32 = -20.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    pub labels: Vec<String>,
    pub head: Head,
    /// Those that will do; `None` for any.
    pub fingerprints: Option<Vec<String>>,
}

impl Expected {
    pub fn allows(&self, fingerprint: &str, head: Head) -> bool {
        head == self.head
            && self.fingerprints.as_ref().is_none_or(|all| all.iter().any(|one| one == fingerprint))
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub texts: &'a [&'a str],
    pub priority: Priority,
    pub deadline: Option<std::time::Instant>,
    /// Passed on to a remote teacher: the caller's trace context.
    pub headers: &'a http::HeaderMap,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("the teacher's queue is full: retry after a pause")]
    Overloaded,
    #[error("no server of the teacher is available: the router's log says why")]
    Unavailable,
    #[error("the teacher did not answer in time")]
    TimedOut,
    #[error("the teacher failed: its log says why")]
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
