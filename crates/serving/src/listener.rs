//! Listening sockets.

use std::io;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Context;
use axum::serve::Listener as Accept;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

const ACCEPT_AGAIN: Duration = Duration::from_millis(100);
/// A shortage has passed once no accept has failed for this long.
const SHORTAGE: Duration = Duration::from_secs(3);

static LAST_FAILURE: Mutex<Option<Instant>> = Mutex::new(None);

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
}

impl Accept for Listener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            match self.socket.accept().await {
                Ok((connection, peer)) => {
                    // This fails only if the peer has already gone, which the first read reports.
                    let _ = connection.set_nodelay(true);
                    return (connection, peer);
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !is_short_of_descriptors() {
                        tracing::warn!(
                            "cannot accept connections on {} ({error}), so idle ones are closed \
                             early; raise `ulimit -n`",
                            self.address
                        );
                    }
                    drop(LAST_FAILURE.lock().map(|mut last| last.replace(Instant::now())));
                    tokio::time::sleep(ACCEPT_AGAIN).await;
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

pub(crate) fn is_short_of_descriptors() -> bool {
    LAST_FAILURE.lock().is_ok_and(|last| last.is_some_and(|then| then.elapsed() < SHORTAGE))
}

/// Reads `HOST:PORT`, and prefers IPv4.
pub fn listening_address(text: &str) -> Option<SocketAddr> {
    std::net::ToSocketAddrs::to_socket_addrs(text).ok()?.min_by_key(SocketAddr::is_ipv6)
}
