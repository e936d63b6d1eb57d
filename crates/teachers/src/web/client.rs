//! Calls to one HTTP server: bounded, paced and retried.

use std::net::IpAddr;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use emb_gam_cascade::teacher::{Failure, Priority};
use emb_gam_serving::Tokens;
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use metrics::counter;
use reqwest::{Certificate, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::config::WebConfig;
use super::fault::{Fault, status_within};
use super::line::{Line, Ticket};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// With no byte of the reply in this long, a call has failed.
const SILENCE: Duration = Duration::from_secs(120);
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: usize = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// After a 429 that does not say how long to wait.
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A call that would wait longer for its turn is refused at once.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 32 << 20;

pub(super) struct Client {
    pub(super) url: Url,
    pub(super) tokens: Option<Tokens>,
    /// A call has failed in a way that nobody has looked into, so the next probe should.
    pub(super) is_in_doubt: AtomicBool,
    http: reqwest::Client,
    places: Arc<Semaphore>,
    line: Line,
    turns: Mutex<Turns>,
    pace: Duration,
    classifier: String,
}

struct Turns {
    /// When the next call may start, by our own pace and by the server's `Retry-After`.
    next_start: Instant,
    /// The first 429 since the last success.
    throttled_since: Option<Instant>,
}

impl Client {
    /// Reads the key; connects to nothing.
    pub(super) fn new(config: &WebConfig, classifier: &str) -> anyhow::Result<Self> {
        let from_environment = config.api_key_env.as_deref().map(Tokens::from_variable);
        let tokens = from_environment.or(config.token_file.as_deref().map(Tokens::load));
        let client = Self {
            url: config.url.clone(),
            tokens: tokens.transpose()?,
            is_in_doubt: false.into(),
            http: http_client(&config.url, config.ca.as_deref(), Some(SILENCE))?,
            places: Arc::new(Semaphore::new(config.max_concurrent_calls)),
            line: Line::new(config.max_concurrent_calls),
            turns: Mutex::new(Turns { next_start: Instant::now(), throttled_since: None }),
            pace: config
                .max_calls_per_minute
                .map(|calls| Duration::from_secs_f64(60.0 / calls))
                .unwrap_or_default(),
            classifier: classifier.to_owned(),
        };
        metrics::describe_counter!("embgam_teacher_calls_total", "HTTP calls to the teacher");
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
    ) -> Result<Vec<Ticket<'_>>, Failure> {
        let pause = self.turns().next_start.saturating_duration_since(Instant::now());
        self.line.admit(parts, priority, deadline, [self.pace, pause]).ok_or(Failure::Overloaded)
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("it is an HTTP URL").pop_if_empty().extend(path);
        let mut headers = HeaderMap::new();
        if let Some(tokens) = &self.tokens {
            headers.insert(AUTHORIZATION, tokens.authorization());
            // Azure wants a key here, and an Entra token as the bearer.
            let is_azure = url.path().starts_with("/openai/deployments/")
                || url.query_pairs().any(|(name, _)| name == "api-version")
                || url.domain().is_some_and(|host| host.ends_with(".azure.com"));
            if is_azure {
                let mut key = HeaderValue::try_from(self.key()).expect("it is printable ASCII");
                key.set_sensitive(true);
                headers.insert("api-key", key);
            }
        }
        self.http.request(method, url).headers(headers)
    }

    /// Out of turn and with no retry, as a probe must be.
    pub(super) async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Fault> {
        self.read(self.request(Method::GET, path).timeout(PROBE_TIMEOUT).send().await?).await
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
            let outcome = self.read(response).await;
            match (&outcome, &mut *self.turns()) {
                // Waiting as long as it has lasted doubles the pause, however many calls run.
                (Err(Fault::Busy(_)), turns) if turns.next_start <= Instant::now() + self.pace => {
                    let lasted = turns.throttled_since.get_or_insert_with(Instant::now).elapsed();
                    let backoff = Instant::now() + lasted.min(LONGEST_BACKOFF);
                    turns.next_start = turns.next_start.max(backoff);
                }
                (Ok(_), turns) => turns.throttled_since = None,
                _ => {}
            }
            outcome
        };
        let backoff =
            ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_max_times(RETRIES);
        // A call that timed out may still be billed, and would most likely time out again.
        attempt
            .retry(backoff.with_jitter())
            .when(|fault| matches!(fault, Fault::Down(_) | Fault::Erring(_) | Fault::Busy(_)))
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
        let response = self.send_out_of_turn(request).await?;
        if response.status().is_success() {
            self.line.record_call(sent.elapsed());
        } else if let Some(wait) = retry_after(response.headers()) {
            let next_start = &mut self.turns().next_start;
            *next_start = (Instant::now() + wait).max(*next_start);
        }
        Ok((response, place))
    }

    /// It neither waits for other calls, nor holds them back.
    pub(super) async fn send_out_of_turn(
        &self,
        request: RequestBuilder,
    ) -> Result<Response, Fault> {
        let response = request.send().await.inspect_err(|_| self.count("failed", 1))?;
        match response.status() {
            status if status.is_success() => self.count("answered", 1),
            StatusCode::TOO_MANY_REQUESTS => self.count("throttled", 1),
            _ => self.count("failed", 1),
        }
        Ok(response)
    }

    /// `None` if the call may start now; otherwise when to ask again.
    fn take_turn(&self) -> Result<Option<Instant>, Fault> {
        let (mut turns, now) = (self.turns(), Instant::now());
        match turns.next_start {
            start if start > now + LONGEST_WAIT => {
                Err(Fault::Busy("it has asked for a pause of over a minute".into()))
            }
            start if start > now => Ok(Some(start)),
            _ => {
                turns.next_start = now + self.pace;
                Ok(None)
            }
        }
    }

    async fn read<T: DeserializeOwned>(&self, mut response: Response) -> Result<T, Fault> {
        let (status, path) = (response.status(), response.url().path().to_owned());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await?.filter(|_| body.len() <= MAX_REPLY_BYTES) {
            body.extend_from_slice(&chunk);
        }
        let failed = |status| Fault::of_reply(status, &path, &body, &self.key());
        let unreadable = |error: serde_json::Error| match error.to_string() {
            _ if error.is_eof() && !body.is_empty() => {
                Fault::Erring("its reply was cut short".into())
            }
            // Any other message quotes the reply.
            why if why.starts_with("missing field") => {
                Fault::WrongProtocol(format!("the reply of {path} has a {why}"))
            }
            _ => Fault::WrongProtocol(format!("{path} answers with something else")),
        };
        if !status.is_success() {
            return Err(failed(status));
        }
        let reply: Value = serde_json::from_slice(&body).map_err(unreadable)?;
        match status_within(&reply) {
            Some(status) => Err(failed(status)),
            None => serde_json::from_value(reply).map_err(unreadable),
        }
    }

    /// Empty if there is none.
    fn key(&self) -> String {
        let header = self.tokens.as_ref().map(Tokens::authorization);
        let key = header.as_ref().and_then(|header| header.to_str().ok()?.strip_prefix("Bearer "));
        key.unwrap_or_default().to_owned()
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().expect("nothing panics under this lock")
    }

    fn count(&self, outcome: &'static str, calls: u64) {
        counter!("embgam_teacher_calls_total", "classifier" => self.classifier.clone(), "outcome" => outcome).increment(calls);
    }
}

pub(crate) fn http_client(
    url: &Url,
    ca: Option<&Path>,
    silence: Option<Duration>,
) -> anyhow::Result<reqwest::Client> {
    // A redirect would take texts, and the key, somewhere else.
    let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    // So would a proxy, in front of a server on this machine.
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        http = http.no_proxy();
    }
    if let Some(silence) = silence {
        http = http.read_timeout(silence);
    }
    if let Some(path) = ca {
        let file = path.display();
        let pem = std::fs::read(path).with_context(|| format!("cannot read {file}"))?;
        let found = Certificate::from_pem_bundle(&pem).ok().filter(|all| !all.is_empty());
        http = http.tls_certs_only(found.with_context(|| format!("{file} holds no certificate"))?);
    }
    http.connect_timeout(CONNECT_TIMEOUT).build().context("cannot make an HTTP client")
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
