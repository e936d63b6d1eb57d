//! One connection's life: it is closed once it has long been waiting only on its peer.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::Request;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpConnectInfo;

use crate::Lifecycle;
use crate::listener::is_short_of_descriptors;
use crate::room::{Held, Room};

const TICK: Duration = Duration::from_secs(1);
/// In ticks: before its first request, after one, and while new callers cannot be accepted.
const PATIENCE: [u32; 3] = [10, 60, 1];
/// Ticks between asking a peer to leave and closing its connection.
const FAREWELL: u32 = 2;
/// A smaller part of a reply goes straight into the socket.
const LARGE_FRAME: usize = 64 << 10;

/// What the connections of one port share.
pub(crate) struct Port {
    pub(crate) protocol: Builder<TokioExecutor>,
    pub(crate) routes: axum::Router,
    pub(crate) lifecycle: Lifecycle,
    /// For replies that their callers have not read.
    pub(crate) unread: Arc<Room>,
}

struct Activity {
    /// The requests and replies that wait on us.
    busy: AtomicUsize,
    /// Moves with every sign of life.
    events: AtomicUsize,
    unread: Arc<Room>,
    evicted: CancellationToken,
}

struct Busy(Arc<Activity>);

struct Reply {
    body: Body,
    activity: Arc<Activity>,
    busy: Option<Busy>,
}

/// A part of a reply, until it has been written out.
struct Unread {
    bytes: Bytes,
    _held: Held,
}

impl Port {
    pub(crate) async fn serve(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: TcpConnectInfo,
    ) {
        let (unread, (busy, events, evicted)) = (self.unread.clone(), Default::default());
        let activity = Arc::new(Activity { busy, events, unread, evicted });
        let (routes, watched) = (TowerToHyperService::new(self.routes.clone()), activity.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer.clone());
            let (busy, response) = (Busy::new(&watched), routes.call(request));
            async move {
                let reply = |body| Reply { body, activity: busy.0.clone(), busy: None };
                Ok::<_, Infallible>(response.await?.map(reply))
            }
        });
        let mut connection = pin!(self.protocol.serve_connection(TokioIo::new(socket), service));
        let mut stopping = pin!(futures_util::FutureExt::fuse(self.lifecycle.stopping()));
        let (mut evicted, mut tick) =
            (pin!(activity.evicted.cancelled()), pin!(tokio::time::sleep(TICK)));
        let (mut events, mut idle) = (0, 0);
        loop {
            tokio::select! {
                _ = &mut connection => return,
                () = &mut evicted => return,
                () = &mut stopping => connection.as_mut().graceful_shutdown(),
                () = &mut tick => {
                    tick.set(tokio::time::sleep(TICK));
                    let before = std::mem::replace(&mut events, activity.events.load(Relaxed));
                    idle = if before == events && activity.busy.load(Relaxed) == 0 { idle + 1 } else { 0 };
                    let patience = PATIENCE[if is_short_of_descriptors() { 2 } else { events.min(1) }];
                    if idle >= patience + FAREWELL {
                        return;
                    } else if idle >= patience {
                        connection.as_mut().graceful_shutdown();
                    }
                }
            }
        }
    }
}

impl Busy {
    fn new(activity: &Arc<Activity>) -> Self {
        activity.busy.fetch_add(1, Relaxed);
        Self(activity.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.events.fetch_add(1, Relaxed);
        self.0.busy.fetch_sub(1, Relaxed);
    }
}

impl HttpBody for Reply {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let (busy, polled) =
            (Busy::new(&self.activity), Pin::new(&mut self.body).poll_frame(context));
        // Once it has given a frame, it is polled again only when the peer reads.
        self.busy = polled.is_pending().then_some(busy);
        polled.map_ok(|frame| frame.map_data(|bytes| self.activity.counted(bytes)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Activity {
    fn counted(&self, bytes: Bytes) -> Bytes {
        if bytes.len() < LARGE_FRAME {
            return bytes;
        }
        let mut held = self.unread.enter(self.evicted.clone());
        held.grow_to(bytes.len());
        Bytes::from_owner(Unread { bytes, _held: held })
    }
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
