//! What every gRPC client of ours shares.

use std::time::Duration;

use anyhow::Context;
use tonic::Status;
use tonic::transport::{Endpoint, Uri};

use crate::{CONNECTION_WINDOW, MAX_FRAME, STREAM_WINDOW};

/// Where a gRPC server is.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub uri: Uri,
    /// Without an IPv6 address's brackets.
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

impl Url {
    /// `HOST:PORT` alone means `http://HOST:PORT`.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let parse = || {
            let scheme = if text.contains("://") { "" } else { "http://" };
            let uri: Uri = format!("{scheme}{text}").parse().ok()?;
            let (tls, usual_port) = match uri.scheme_str()? {
                "http" => (false, 80),
                "https" => (true, 443),
                _ => return None,
            };
            let only_a_host = uri.authority()?.as_str() == uri.host()?;
            let port = if only_a_host { usual_port } else { uri.port_u16()? };
            let host = uri.host()?.trim_matches(['[', ']']).to_owned();
            (uri.path() == "/" && !host.is_empty()).then_some(Self { uri, host, port, tls })
        };
        parse()
            .with_context(|| format!("{text:?} is not like http://HOST:PORT or https://HOST:PORT"))
    }
}

/// Calls have no timeout, since a large batch can take minutes. Pings find a dead peer instead.
pub fn endpoint(uri: Uri) -> Endpoint {
    Endpoint::from(uri)
        .connect_timeout(Duration::from_secs(10))
        .http2_keep_alive_interval(Duration::from_secs(30))
        .keep_alive_timeout(Duration::from_secs(30))
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME)
}

/// What the peer said or, for a failed connection, the root cause instead of "transport error".
pub fn status_text(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |error| error.source());
    causes.last().map_or_else(
        || format!("{:?}: {}", status.code(), status.message()),
        |root| root.to_string(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_take_the_usual_forms() {
        let parts = |text| Url::parse(text).map(|url| (url.host, url.port, url.tls)).unwrap();
        assert_eq!(parts("localhost:50051"), ("localhost".into(), 50051, false));
        assert_eq!(parts("https://router.example/"), ("router.example".into(), 443, true));
        assert_eq!(parts("http://[::1]:7"), ("::1".into(), 7, false));
    }
}
