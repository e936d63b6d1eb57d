//! Calls to one HTTP server: bounded, paced and retried.
//!
//! No message quotes a reply's body, which may hold a user's text or part of a key.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use emb_gam_cascade::teacher::{Failure, Priority};
use emb_gam_serving::Tokens;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::{HeaderMap, Method, StatusCode};
use metrics::counter;
use reqwest::{RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::WebConfig;
use super::line::{Line, Ticket};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// With no byte of the reply in this long, a call has failed.
const SILENCE: Duration = Duration::from_secs(120);
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: usize = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A call that would wait longer for its turn is refused at once.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("cannot be reached: {0}")]
    Down(String),
    #[error("did not answer in time")]
    TimedOut,
    #[error("is over its limits, or over fallback.max_calls_per_minute")]
    Busy,
    #[error("refused a request with {0}")]
    Rejected(StatusCode),
    #[error("{0}")]
    WrongProtocol(String),
    /// Until the configuration or the server is changed.
    #[error("{0}")]
    Unusable(String),
}

pub(crate) struct Client {
    pub(super) url: Url,
    pub(super) tokens: Option<Tokens>,
    http: reqwest::Client,
    places: Arc<Semaphore>,
    line: Line,
    /// When the next call may start, by our own pace and by the server's `Retry-After`.
    next_start: Mutex<Instant>,
    pace: Duration,
    classifier: String,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Down(_) => Self::Unavailable,
            Fault::TimedOut => Self::TimedOut,
            Fault::Busy => Self::Overloaded,
            Fault::Rejected(_) | Fault::WrongProtocol(_) | Fault::Unusable(_) => Self::Failed,
        }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(std::error::Error::source(&error), |one| one.source());
        let cause = causes.last().map_or_else(|| "the call failed".into(), ToString::to_string);
        match error.is_timeout() {
            true => Self::TimedOut,
            // What hyper says of an HTTP/2 frame, as a gRPC server sends.
            false if cause.contains("invalid HTTP version") => {
                Self::WrongProtocol("it does not answer HTTP/1.1".into())
            }
            false => Self::Down(cause),
        }
    }
}

impl Client {
    /// Reads the key; connects to nothing.
    pub(crate) fn new(config: &WebConfig, classifier: &str) -> anyhow::Result<Self> {
        let from_environment = config.api_key_env.as_deref().map(Tokens::from_variable);
        let tokens = from_environment.or(config.token_file.as_deref().map(Tokens::load));
        // A redirect would take texts, and the key, somewhere else.
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if let Some(path) = &config.ca {
            let pem =
                std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let found =
                reqwest::Certificate::from_pem_bundle(&pem).ok().filter(|all| !all.is_empty());
            http = http.tls_certs_only(
                found.with_context(|| format!("{} holds no certificate", path.display()))?,
            );
        }
        let http = http.connect_timeout(CONNECT_TIMEOUT).read_timeout(SILENCE).build();
        let client = Self {
            url: config.url.clone(),
            tokens: tokens.transpose()?,
            http: http.context("cannot make an HTTP client")?,
            places: Arc::new(Semaphore::new(config.max_concurrent_calls)),
            line: Line::new(config.max_concurrent_calls),
            next_start: Instant::now().into(),
            pace: config
                .max_calls_per_minute
                .map(|calls| Duration::from_secs_f64(60.0 / calls))
                .unwrap_or_default(),
            classifier: classifier.to_owned(),
        };
        metrics::describe_counter!("embgam_teacher_calls_total", "HTTP calls to the fallback");
        ["answered", "throttled", "failed"]
            .into_iter()
            .for_each(|outcome| client.count(outcome, 0));
        Ok(client)
    }

    /// A ticket for each call, unless they could not end by the deadline.
    pub(super) fn admit(
        &self,
        parts: &[&[&str]],
        priority: Priority,
        deadline: Option<std::time::Instant>,
    ) -> Result<Vec<Ticket<'_>>, Fault> {
        let next_start = *self.next_start.lock().expect("nothing panics under this lock");
        let pause = next_start.saturating_duration_since(Instant::now());
        self.line.admit(parts, priority, deadline, [self.pace, pause]).ok_or(Fault::Busy)
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("it is an HTTP URL").pop_if_empty().extend(path);
        let request = self.http.request(method, url);
        match &self.tokens {
            Some(tokens) => request.header(AUTHORIZATION, tokens.authorization()),
            None => request,
        }
    }

    /// Out of turn and with no retry, as a probe must be.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Fault> {
        read(self.request(Method::GET, path).timeout(PROBE_TIMEOUT).send().await?).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &Value,
        headers: &HeaderMap,
    ) -> Result<T, Fault> {
        let attempt = || async {
            let request = self.request(Method::POST, path).headers(headers.clone()).json(body);
            let (response, _place) = self.send(request).await?;
            read(response).await
        };
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_times(RETRIES);
        // A call that timed out may still be billed, and would most likely time out again.
        attempt
            .retry(backoff.with_jitter())
            .when(|fault| matches!(fault, Fault::Down(_) | Fault::Busy))
            .await
    }

    /// Waits for its turn, and sends once. The place is held until the reply has been read.
    pub(super) async fn send(
        &self,
        request: RequestBuilder,
    ) -> Result<(Response, OwnedSemaphorePermit), Fault> {
        let place = self.places.clone().acquire_owned().await.expect("it is never closed");
        while let Some(start) = self.take_turn()? {
            sleep_until(start).await;
        }
        let sent = Instant::now();
        let response = request.send().await.inspect_err(|_| self.count("failed", 1))?;
        match response.status() {
            status if status.is_success() => {
                self.line.record_call(sent.elapsed());
                self.count("answered", 1);
            }
            StatusCode::TOO_MANY_REQUESTS => self.count("throttled", 1),
            _ => self.count("failed", 1),
        }
        if let Some(wait) =
            retry_after(response.headers()).filter(|_| !response.status().is_success())
        {
            let mut next_start = self.next_start.lock().expect("nothing panics under this lock");
            *next_start = (Instant::now() + wait).max(*next_start);
        }
        Ok((response, place))
    }

    /// `None` if the call may start now; otherwise when to ask again.
    fn take_turn(&self) -> Result<Option<Instant>, Fault> {
        let (mut next_start, now) =
            (self.next_start.lock().expect("nothing panics under this lock"), Instant::now());
        match *next_start {
            start if start > now + LONGEST_WAIT => Err(Fault::Busy),
            start if start > now => Ok(Some(start)),
            _ => {
                *next_start = now + self.pace;
                Ok(None)
            }
        }
    }

    fn count(&self, outcome: &'static str, calls: u64) {
        counter!("embgam_teacher_calls_total", "classifier" => self.classifier.clone(), "outcome" => outcome).increment(calls);
    }
}

async fn read<T: DeserializeOwned>(mut response: Response) -> Result<T, Fault> {
    let (status, path) = (response.status(), response.url().path().to_owned());
    match status.as_u16() {
        200..300 => {}
        401 | 403 => return Err(Fault::Unusable(format!("answers {status}; check its key"))),
        400 | 413 | 422 | 424 => return Err(Fault::Rejected(status)),
        429 => return Err(Fault::Busy),
        408 | 409 | 500 | 502.. => return Err(Fault::Down(format!("it answers {status}"))),
        _ => {
            return Err(Fault::WrongProtocol(format!(
                "{path} answers {status}; check the URL and the model's name"
            )));
        }
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await?.filter(|_| body.len() <= MAX_REPLY_BYTES) {
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).map_err(|error| match error.is_eof() && !body.is_empty() {
        true => Fault::Down("its reply was cut short".into()),
        false => Fault::WrongProtocol(format!("{path} answers with something else")),
    })
}

/// In seconds or as a date, or OpenAI's own header in milliseconds. At most an hour.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let seconds = |name: &str, per_second: f64| {
        Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date = || {
        httpdate::parse_http_date(text(RETRY_AFTER.as_str())?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    let wait = seconds("retry-after-ms", 1000.0)
        .or_else(|| seconds(RETRY_AFTER.as_str(), 1.0))
        .or_else(date);
    wait.map(|wait| wait.min(Duration::from_secs(3600)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_takes_each_of_its_forms() {
        let wait = |name: &'static str, value: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            retry_after(&headers).map(|wait| wait.as_secs_f64().ceil())
        };
        assert_eq!(
            (wait("retry-after", "7"), wait("retry-after-ms", "1500")),
            (Some(7.0), Some(2.0))
        );
        assert_eq!(wait("retry-after", "Tue, 31 Dec 2999 23:59:59 GMT"), Some(3600.0));
        assert_eq!((wait("retry-after", "-1"), wait("retry-after", "soon")), (None, None));
    }
}
