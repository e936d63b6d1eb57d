//! Certificates and keys from PEM files, checked when they are read.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tonic::transport::{ClientTlsConfig, Identity};

/// A server's certificate and, for mutual TLS, who may sign its clients'. Clones share renewals.
#[derive(Clone)]
pub struct ServerTls {
    cert: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
    config: Arc<ArcSwap<ServerConfig>>,
}

impl ServerTls {
    pub fn load(cert: &Path, key: &Path, client_ca: Option<&Path>) -> anyhow::Result<Self> {
        let config = Arc::new(ArcSwap::from_pointee(Self::read(cert, key, client_ca)?));
        Ok(Self {
            cert: cert.into(),
            key: key.into(),
            client_ca: client_ca.map(Into::into),
            config,
        })
    }

    /// New connections get what the files hold now.
    pub fn reread(&self) -> anyhow::Result<()> {
        self.config.store(Self::read(&self.cert, &self.key, self.client_ca.as_deref())?.into());
        Ok(())
    }

    fn read(cert: &Path, key: &Path, client_ca: Option<&Path>) -> anyhow::Result<ServerConfig> {
        let provider = Arc::new(default_provider());
        let clients = match client_ca {
            Some(ca) => {
                WebPkiClientVerifier::builder_with_provider(roots(ca)?.into(), provider.clone())
                    .build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let (chain, key) = key_pair(cert, key)?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, key)?;
        Ok(config)
    }

    pub(crate) fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let mut config = ServerConfig::clone(&self.config.load());
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}

/// Whom a client trusts and, for mutual TLS, who it is.
#[derive(Clone)]
pub struct ClientTls(ClientTlsConfig);

impl ClientTls {
    /// Without `ca`, trusts the system's authorities. `identity` is a certificate and its key.
    pub fn load(ca: Option<&Path>, identity: Option<(&Path, &Path)>) -> anyhow::Result<Self> {
        let trusted = match ca {
            Some(ca) => roots(ca)?,
            None => {
                let mut system = RootCertStore::empty();
                system.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                system
            }
        };
        let mut config = ClientTlsConfig::new().trust_anchors(trusted.roots);
        if let Some((cert, key)) = identity {
            key_pair(cert, key)?;
            config = config.identity(Identity::from_pem(std::fs::read(cert)?, std::fs::read(key)?));
        }
        Ok(Self(config))
    }

    /// Settings for a server whose certificate must be for `name`.
    pub fn for_server(&self, name: &str) -> ClientTlsConfig {
        self.0.clone().domain_name(name)
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!chain.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(chain)
}

fn roots(path: &Path) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).with_context(|| format!("bad certificate in {}", path.display()))?;
    }
    Ok(roots)
}

fn key_pair(
    cert: &Path,
    key: &Path,
) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let chain = certificates(cert)?;
    let private = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a PEM private key from {}", key.display()))?;
    CertifiedKey::from_der(chain.clone(), private.clone_key(), &default_provider()).with_context(
        || format!("cannot use {} as the key of {}", key.display(), cert.display()),
    )?;
    Ok((chain, private))
}
