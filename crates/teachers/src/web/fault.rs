//! Why a call to an HTTP server failed, in the server's own words.
//!
//! Those words may quote the text that was sent, so only a probe's are shown as they are.

use emb_gam_cascade::teacher::Failure;
use http::StatusCode;
use serde_json::Value;

const SHOWN_BYTES: usize = 300;
/// With a 429, these tell an account that is spent from a limit that passes.
const SPENT: [&str; 9] = [
    "insufficient_quota",
    "insufficient balance",
    "exceeded_current_quota",
    "credit",
    "budget",
    "spend limit",
    "spending limit",
    "hard_limit",
    "billing_not_active",
];
/// These say that the text itself is refused.
const OF_THE_TEXT: [&str; 5] =
    ["content_filter", "content_policy", "contentpolicy", "flagged", "context_length_exceeded"];

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("cannot be reached: {0}")]
    Down(String),
    #[error("did not answer in time")]
    TimedOut,
    /// A limit that passes.
    #[error("is over its limits: {0}")]
    Busy(String),
    /// It took the call, and failed.
    #[error("fails: {0}")]
    Erring(String),
    /// The cause may be the text, the request or the account.
    #[error("refuses requests: {0}")]
    Rejected(String),
    #[error("refuses a text")]
    Filtered,
    #[error("{0}")]
    WrongProtocol(String),
    /// Until the configuration, the account or the server is changed.
    #[error("{0}")]
    Unusable(String),
}

impl Fault {
    /// `key` is ours, and is left out of the server's words.
    pub(super) fn of_reply(status: StatusCode, path: &str, body: &[u8], key: &str) -> Self {
        let said = format!("it answers {status}{}", words(body, key));
        let whole = String::from_utf8_lossy(body).to_lowercase();
        let mentions = |all: &[&str]| all.iter().any(|one| whole.contains(one));
        let spent = || Self::Unusable(format!("has no credit left: {said}"));
        match status.as_u16() {
            401 => Self::Unusable(format!("refuses the caller: {said}; check its key")),
            402 => spent(),
            // A passing limit often suggests buying credit too.
            429 if mentions(&SPENT)
                && !mentions(&["rate limit exceeded", "rate_limit_exceeded"]) =>
            {
                spent()
            }
            429 => Self::Busy(said),
            400 | 403 | 422 | 451 if mentions(&OF_THE_TEXT) => Self::Filtered,
            403 => Self::Rejected(format!("{said}; check its key")),
            400 | 413 | 422 | 424 | 451 => Self::Rejected(said),
            408 | 409 | 500 | 502.. => Self::Erring(said),
            _ => {
                Self::WrongProtocol(format!("at {path} {said}; check the URL and the model's name"))
            }
        }
    }

    /// Waiting will not mend it.
    pub(super) fn is_lasting(&self) -> bool {
        !matches!(self, Self::Down(_) | Self::TimedOut | Self::Busy(_) | Self::Erring(_))
    }
}

/// Gateways send a 200 first, and then an error in the body. This gives the status that it stands for.
pub(super) fn status_within(reply: &Value) -> Option<StatusCode> {
    let choice = &reply["choices"][0];
    let error = [reply, choice].map(|one| &one["error"]).into_iter().find(|one| !one.is_null());
    let error = error.or((choice["finish_reason"] == "error").then_some(&Value::Null))?;
    let code = error["code"].as_u64().filter(|code| (400..600).contains(code));
    StatusCode::from_u16(code.unwrap_or(502) as u16).ok()
}

/// The message of an error, wherever its server puts it.
fn words(body: &[u8], key: &str) -> String {
    let json = serde_json::from_slice::<Value>(body);
    let places = [
        "/error/message",
        "/0/error/message",
        "/choices/0/error/message",
        "/error",
        "/message",
        "/detail",
    ];
    let message = match &json {
        Ok(json) => places.iter().find_map(|place| json.pointer(place)?.as_str()),
        Err(_) => str::from_utf8(body).ok().filter(|text| !text.trim_start().starts_with('<')),
    };
    let code = json.as_ref().ok().and_then(|json| json["error"]["code"].as_str());
    let code = code.map(|code| format!("({code})"));
    let ends = [&key[..key.len().min(6)], &key[key.len().saturating_sub(4)..]];
    let is_secret = |word: &str| !key.is_empty() && ends.iter().any(|end| word.contains(end));
    let all = message.unwrap_or_default().split_whitespace().chain(code.as_deref());
    let all =
        Vec::from_iter(all.map(|word| if is_secret(word) { "[key]" } else { word })).join(" ");
    let shown = &all[..all.floor_char_boundary(SHOWN_BYTES)];
    if shown.is_empty() { String::new() } else { format!(", {shown:?}") }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Down(_) | Fault::Erring(_) => Self::Unavailable,
            Fault::TimedOut => Self::TimedOut,
            Fault::Busy(_) => Self::Overloaded,
            _ => Self::Failed,
        }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(std::error::Error::source(&error), |one| one.source());
        let cause = causes.last().map_or_else(|| "the call failed".into(), ToString::to_string);
        // What hyper says of an HTTP/2 frame, as a gRPC server sends.
        if cause.contains("invalid HTTP version") {
            Self::WrongProtocol("it does not answer HTTP/1.1".into())
        } else if error.is_connect() {
            Self::Down(cause)
        } else if error.is_timeout() {
            Self::TimedOut
        } else {
            Self::Erring(cause)
        }
    }
}
