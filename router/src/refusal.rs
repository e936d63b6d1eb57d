//! Why a request got no answer. Each front turns this into its own kind of status.

use emb_gam_cascade::teacher::Failure;

/// No message quotes a caller's text.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{}", unknown(.0))]
    UnknownClassifier(String),
    /// Some texts have no answer, and the protocol cannot say so for them alone.
    #[error("{0}")]
    Unmarked(String),
    #[error(transparent)]
    Fallback(#[from] Failure),
}

fn unknown(names: &str) -> String {
    match names {
        "" => "this router is only a proxy, which an LLM's client calls under /v1".into(),
        names => format!("name one of this router's classifiers: {names}"),
    }
}

impl From<Refusal> for tonic::Status {
    fn from(refusal: Refusal) -> Self {
        use tonic::Code;
        let code = match refusal {
            // Not RESOURCE_EXHAUSTED, which tells a client that a later retry may work.
            Refusal::Invalid(_) | Refusal::TooLarge(_) => Code::InvalidArgument,
            Refusal::Unmarked(_) => Code::FailedPrecondition,
            Refusal::UnknownClassifier(_) => Code::NotFound,
            Refusal::Fallback(Failure::Overloaded) => Code::ResourceExhausted,
            Refusal::Fallback(Failure::Unavailable) => Code::Unavailable,
            Refusal::Fallback(Failure::TimedOut) => Code::DeadlineExceeded,
            Refusal::Fallback(Failure::Failed) => Code::Internal,
        };
        Self::new(code, refusal.to_string())
    }
}
