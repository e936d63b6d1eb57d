//! How to reach the replicas of one pool.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use emb_gam_cascade::teacher::Expected;
use emb_gam_serving::dial::{Url, endpoint};
use emb_gam_serving::{ClientTls, Tokens};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use tonic::transport::{Channel, Endpoint};

#[derive(Clone, Debug, PartialEq)]
pub struct RemoteConfig {
    pub endpoints: Vec<Url>,
    pub ca: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub server_name: Option<String>,
    pub token_file: Option<PathBuf>,
    pub hung_after: Duration,
}

pub(crate) struct Connector {
    /// A replica with another model is not used.
    pub(crate) expected: ArcSwapOption<Expected>,
    pub(crate) tokens: Option<Tokens>,
    pub(super) hung_after: Duration,
    tls: Option<ClientTls>,
    server_name: Option<String>,
}

impl Connector {
    /// Reads the certificates and the token; connects to nothing.
    pub(crate) fn load(config: &RemoteConfig, expected: Option<Expected>) -> anyhow::Result<Self> {
        let identity = config.identity.as_ref().map(|(cert, key)| (cert.as_path(), key.as_path()));
        let uses_tls = config.endpoints.iter().any(|url| url.tls);
        let connector = Self {
            expected: expected.map(Arc::new).into(),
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

    pub(super) fn request<T>(&self, message: T, passed_on: &HeaderMap) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        let headers = request.metadata_mut().as_mut();
        headers.clone_from(passed_on);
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
