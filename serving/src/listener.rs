//! Listening sockets, with or without TLS.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use axum::serve::Listener as Accept;
use futures_util::{Stream, stream};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The usual 128 drops connections when a fleet of clients starts at once.
const BACKLOG: u32 = 4096;

/// A bound port. Binding comes before the slow part of a start, so that a taken port fails at once
/// and early callers wait instead of being refused.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// `setting` names the flag or key that changes the address.
    pub fn bind(address: SocketAddr, setting: &str) -> anyhow::Result<Self> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            io::Result::Ok(Self { address: socket.local_addr()?, socket })
        };
        listen().with_context(|| format!("cannot listen on {address} (set with {setting})"))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn with_tls(self, acceptor: TlsAcceptor) -> TlsListener {
        TlsListener { plain: self, acceptor, handshakes: JoinSet::new() }
    }
}

impl Accept for Listener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        let (connection, peer) = Accept::accept(&mut self.socket).await;
        // This fails only if the peer has already gone, which the first read reports.
        let _ = connection.set_nodelay(true);
        (connection, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

pub(crate) struct TlsListener {
    plain: Listener,
    acceptor: TlsAcceptor,
    /// These run side by side, so that a silent peer holds up nobody.
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Accept for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (connection, peer) = self.plain.accept() => {
                    let handshake = self.acceptor.accept(connection);
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake);
                    self.handshakes.spawn(async move { Ok((handshake.await??, peer)) });
                }
                Some(Ok(handshake)) = self.handshakes.join_next() => match handshake {
                    Ok(accepted) => return accepted,
                    Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.plain.local_addr()
    }
}

/// A listener in the shape that tonic takes.
pub(crate) fn connections<L: Accept>(listener: L) -> impl Stream<Item = io::Result<L::Io>> {
    stream::unfold(listener, |mut listener| async {
        let (connection, _) = listener.accept().await;
        Some((Ok(connection), listener))
    })
}

/// Reads `HOST:PORT`, and prefers IPv4.
pub fn listening_address(text: &str) -> Option<SocketAddr> {
    std::net::ToSocketAddrs::to_socket_addrs(text).ok()?.min_by_key(SocketAddr::is_ipv6)
}
