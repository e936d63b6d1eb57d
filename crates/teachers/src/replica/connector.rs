//! How to reach the replicas of one pool.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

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
    config: RemoteConfig,
}

pub(super) struct Dialled {
    pub(super) channel: Channel,
    /// When each of the TLS files that it was made from had been written.
    written: Vec<Option<SystemTime>>,
}

impl Connector {
    /// Reads the certificates and the token; connects to nothing.
    pub(crate) fn load(config: &RemoteConfig, expected: Option<Expected>) -> anyhow::Result<Self> {
        let connector = Self {
            expected: expected.map(Arc::new).into(),
            tokens: config.token_file.as_deref().map(Tokens::load).transpose()?,
            hung_after: config.hung_after,
            config: config.clone(),
        };
        // A name that no certificate can have is better refused now than at every lookup.
        for url in &config.endpoints {
            connector.secure(endpoint(url.uri.clone()), url).map(drop)?;
        }
        Ok(connector)
    }

    /// A channel to one of the addresses of `url`, which connects when first used.
    pub(super) fn dial(&self, url: &Url, address: SocketAddr) -> anyhow::Result<Dialled> {
        let scheme = if url.tls { "https" } else { "http" };
        let direct = endpoint(format!("{scheme}://{address}").parse()?).origin(url.uri.clone());
        Ok(Dialled { written: self.written(), channel: self.secure(direct, url)?.connect_lazy() })
    }

    /// Whether the TLS files have changed since.
    pub(super) fn is_renewed(&self, since: &Dialled) -> bool {
        self.written() != since.written
    }

    fn written(&self) -> Vec<Option<SystemTime>> {
        let identity = self.config.identity.iter().flat_map(|(cert, key)| [cert, key]);
        identity.chain(&self.config.ca).map(|file| file.metadata().ok()?.modified().ok()).collect()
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
        if !url.tls {
            return Ok(endpoint);
        }
        let RemoteConfig { ca, identity, server_name, .. } = &self.config;
        let identity = identity.as_ref().map(|(cert, key)| (cert.as_path(), key.as_path()));
        let tls = ClientTls::load(ca.as_deref(), identity)?;
        let name = server_name.as_deref().unwrap_or(&url.host);
        endpoint.tls_config(tls.for_server(name)).with_context(|| format!("TLS to {name:?}"))
    }
}
