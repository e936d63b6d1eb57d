//! How to reach the replicas of one pool.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::http::header::AUTHORIZATION;
use emb_gam_serving::{ClientTls, Tokens, TraceContext};
use tonic::transport::{Channel, Endpoint};

use crate::client::endpoint;
use crate::config::{RemoteConfig, Url};

pub(crate) struct Connector {
    /// Sorted. A replica with others is not used.
    pub(crate) labels: Vec<String>,
    pub(crate) tokens: Option<Tokens>,
    pub(super) hung_after: Duration,
    tls: Option<ClientTls>,
    server_name: Option<String>,
}

impl Connector {
    /// Reads the certificates and the token; connects to nothing.
    pub(crate) fn load(config: &RemoteConfig, labels: Vec<String>) -> anyhow::Result<Self> {
        let identity = config.identity.as_ref().map(|(cert, key)| (cert.as_path(), key.as_path()));
        let uses_tls = config.endpoints.iter().any(|url| url.tls);
        let connector = Self {
            labels,
            tokens: config.token_file.as_deref().map(Tokens::load).transpose()?,
            hung_after: config.hung_after,
            tls: uses_tls.then(|| ClientTls::load(config.ca.as_deref(), identity)).transpose()?,
            server_name: config.server_name.clone(),
        };
        // A name that no certificate can have is better refused now than at every lookup.
        for url in &config.endpoints {
            connector.secure(endpoint(url.uri.clone()), url).map(drop)?;
        }
        Ok(connector)
    }

    /// A channel to one of the addresses of `url`, which connects when first used.
    pub(super) fn channel(&self, url: &Url, address: SocketAddr) -> anyhow::Result<Channel> {
        let scheme = if url.tls { "https" } else { "http" };
        let direct = endpoint(format!("{scheme}://{address}").parse()?).origin(url.uri.clone());
        Ok(self.secure(direct, url)?.connect_lazy())
    }

    pub(super) fn request<T>(&self, message: T, trace: &TraceContext) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        let headers = request.metadata_mut().as_mut();
        trace.write(headers);
        if let Some(tokens) = &self.tokens {
            headers.insert(AUTHORIZATION, tokens.authorization());
        }
        request
    }

    fn secure(&self, endpoint: Endpoint, url: &Url) -> anyhow::Result<Endpoint> {
        let Some(tls) = self.tls.as_ref().filter(|_| url.tls) else { return Ok(endpoint) };
        let name = self.server_name.as_deref().unwrap_or(&url.host);
        endpoint.tls_config(tls.for_server(name)).with_context(|| format!("TLS to {name:?}"))
    }
}
