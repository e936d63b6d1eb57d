//! A gRPC port and an HTTP port, each with health, TLS and tokens, that drain together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::http::{Response, StatusCode, header};
use axum::middleware::{from_fn, from_fn_with_state, map_request_with_state};
use axum::routing::get;
use axum::serve::Listener as _;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::service::Routes;
use tonic::transport::server::Connected;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower_http::CompressionLevel::Fastest;
use tower_http::compression::{CompressionLayer, Predicate};

use crate::connection::Port;
use crate::limits::Limits;
use crate::protobuf::CountItems;
use crate::recorder::recorder;
use crate::room::Room;
use crate::uploads::{self, Uploads};
use crate::vital::{IS_LIVE, Vital};
use crate::{Lifecycle, Listener, Security, StopSignals, deadline, tokens};

/// A client's HTTP/2 settings, under which a whole batch travels without waiting for a window update.
pub const STREAM_WINDOW: u32 = 4 << 20;
pub const CONNECTION_WINDOW: u32 = 16 << 20;
pub const MAX_FRAME: u32 = 1 << 20;

/// What a peer may send that we have not asked for yet: on a stream, and on a connection.
const UNASKED_BYTES: (u32, u32) = (1 << 20, 4 << 20);
/// An HTTP/1 connection keeps a buffer of up to this size, which also bounds the headers.
const READ_BUFFER: usize = 128 << 10;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// A caller has this long to read a reply before it may be dropped to make room.
const READING_TIME: Duration = Duration::from_secs(1);

/// A drain gives its last call after the first, and ends after the second more.
const DRAIN_TIME: (Duration, Duration) = (Duration::from_secs(18), Duration::from_secs(2));

/// Bounds the requests that one connection can have half sent.
const MAX_STREAMS: u32 = 1024;

/// How long a drain waits for connections that are open but ask for nothing.
const IDLE_GRACE: Duration = Duration::from_secs(3);

pub struct GrpcServices {
    pub routes: Routes,
    /// Each service's full name, for health, and its encoded descriptors, for reflection.
    pub described: Vec<(&'static str, &'static [u8])>,
}

/// Dropping this stops the listeners without waiting for requests.
pub struct Server {
    lifecycle: Lifecycle,
    ports: JoinSet<()>,
    uploads: Arc<Uploads>,
    unread: Arc<Room>,
}

impl Server {
    /// One that refuses requests past `limits` before its services see them.
    pub fn limited(limits: Limits, count_items: CountItems) -> Self {
        Self {
            lifecycle: Lifecycle::default(),
            ports: JoinSet::new(),
            uploads: Uploads::new(limits, count_items),
            unread: Room::new(limits.transfer_bytes(), READING_TIME),
        }
    }

    pub fn lifecycle(&self) -> &Lifecycle {
        &self.lifecycle
    }

    /// Serves `services` with health and reflection.
    pub async fn serve_grpc(
        &mut self,
        listener: Listener,
        services: GrpcServices,
        security: &Security,
    ) -> anyhow::Result<()> {
        let (names, descriptors): (Vec<_>, Vec<_>) = services.described.into_iter().unzip();
        let reflection = || {
            let all = descriptors.iter().chain([&tonic_health::pb::FILE_DESCRIPTOR_SET]);
            all.fold(tonic_reflection::server::Builder::configure(), |builder, encoded| {
                builder.register_encoded_file_descriptor_set(encoded)
            })
        };
        let (reporter, health) = tonic_health::server::health_reporter();
        self.mirror_readiness(reporter, names).await;
        let routes = (services.routes.add_service(health))
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let routes = (routes.into_axum_router())
            .layer(map_request_with_state(self.uploads.clone(), uploads::of_grpc))
            .layer(from_fn(deadline::enforce));
        let mut protocol = Builder::new(TokioExecutor::new()).http2_only();
        (protocol.http2().timer(TokioTimer::new()))
            .initial_stream_window_size(UNASKED_BYTES.0)
            .initial_connection_window_size(UNASKED_BYTES.1)
            .max_concurrent_streams(MAX_STREAMS)
            // Callers whose deadlines pass together reset many streams; that is no attack.
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            // Finds callers that vanished without closing, so that their work is dropped.
            .keep_alive_interval(Duration::from_secs(60));
        self.open(("gRPC", "h2"), listener, protocol, routes, security);
        Ok(())
    }

    /// Serves `routes` with health and `/metrics`, to which `more_metrics` may append. The bodies
    /// of the `transparent` routes pass as they are, of any size.
    pub fn serve_http(
        &mut self,
        listener: Listener,
        [routes, transparent]: [axum::Router; 2],
        security: &Security,
        more_metrics: impl Fn(&mut String) + Clone + Send + Sync + 'static,
    ) {
        let probe = |passes: fn(&Lifecycle) -> bool| {
            let lifecycle = self.lifecycle.clone();
            get(move || async move {
                if passes(&lifecycle) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
            })
        };
        let scrape = move || async move {
            let mut page = recorder().render();
            more_metrics(&mut page);
            ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
        };
        let routes = routes
            .route("/metrics", get(scrape))
            .route("/healthz", probe(Lifecycle::is_live))
            .route("/readyz", probe(Lifecycle::is_ready))
            .route("/health", probe(Lifecycle::is_ready))
            .layer(map_request_with_state(self.uploads.clone(), uploads::of_http))
            .layer(CompressionLayer::new().quality(Fastest).compress_when(LargeAndWhole))
            .merge(transparent);
        let mut protocol = Builder::new(TokioExecutor::new());
        protocol.http1().max_buf_size(READ_BUFFER);
        self.open(("HTTP", "http/1.1"), listener, protocol, routes, security);
    }

    /// `names` are the protocol's, for people and for TLS.
    fn open(
        &mut self,
        names: (&str, &'static str),
        mut listener: Listener,
        protocol: Builder<TokioExecutor>,
        mut routes: axum::Router,
        security: &Security,
    ) {
        let scheme = if security.tls.is_some() { "https" } else { "http" };
        tracing::info!("{} on {scheme}://{}", names.0, listener.address());
        if security.tokens.is_some() {
            routes = routes.layer(from_fn_with_state(security.clone(), tokens::require));
        }
        let is_guarded = security.tokens.is_some() || security.tls.is_some();
        routes = routes.layer(from_fn_with_state(is_guarded, crate::origin::require_own));
        let (lifecycle, unread) = (self.lifecycle.clone(), self.unread.clone());
        // Otherwise axum builds each handler's layers again for every request.
        let port = Arc::new(Port { protocol, routes: routes.with_state(()), lifecycle, unread });
        let (tls, alpn) = (security.tls.clone(), names.1);
        let mut stopping = Box::pin(self.lifecycle.stopping());
        self.ports.spawn(async move {
            let (_vital, mut connections) = (Vital::new("a port"), JoinSet::new());
            loop {
                let socket = tokio::select! {
                    (socket, _) = listener.accept() => socket,
                    Some(_) = connections.join_next() => continue,
                    () = &mut stopping => break,
                };
                let (port, peer) = (port.clone(), socket.connect_info());
                let tls = tls.as_ref().map(|tls| tls.acceptor(alpn));
                connections.spawn(async move {
                    let Some(tls) = tls else { return port.serve(socket, peer).await };
                    match timeout(HANDSHAKE_TIME, tls.accept(socket)).await {
                        Ok(Ok(socket)) => port.serve(socket, peer).await,
                        Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                        Err(_) => {}
                    }
                });
            }
            drop(listener);
            while connections.join_next().await.is_some() {}
        });
    }

    /// Takes no more requests, and waits for those that it has, for 20 seconds at most.
    pub async fn drain(mut self) {
        self.lifecycle.stop();
        let out_of_time = async {
            sleep(DRAIN_TIME.0).await;
            self.lifecycle.give_last_call();
            sleep(DRAIN_TIME.1).await;
        };
        tokio::select! {
            _ = std::mem::take(&mut self.ports).join_all() => {}
            () = self.lifecycle.idle_for(IDLE_GRACE) => {}
            () = out_of_time => tracing::warn!("some requests did not end in time"),
        }
    }

    /// Drains, unless another signal says not to wait.
    pub async fn drain_or_quit(self, mut signals: StopSignals) {
        tracing::info!("draining; signal again to stop at once");
        tokio::select! {
            () = self.drain() => tracing::info!("stopped"),
            () = signals.next() => tracing::warn!("stopped without waiting for requests"),
        }
    }

    async fn mirror_readiness(&self, reporter: HealthReporter, names: Vec<&'static str>) {
        let mut readiness = self.lifecycle.watch_ready();
        let ready = *readiness.borrow_and_update();
        report(&reporter, &names, ready).await;
        let mut liveness = IS_LIVE.subscribe();
        tokio::spawn(async move {
            while
                tokio::select! { one = readiness.changed() => one, one = liveness.changed() => one }
                    .is_ok()
            {
                let ready = *readiness.borrow_and_update() && *liveness.borrow_and_update();
                report(&reporter, &names, ready).await;
            }
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.lifecycle.stop();
    }
}

/// A smaller reply fits in one packet anyway, and one of no known length is passed on as it comes.
#[derive(Clone, Copy)]
struct LargeAndWhole;

impl Predicate for LargeAndWhole {
    fn should_compress<B: HttpBody>(&self, reply: &Response<B>) -> bool {
        reply.body().size_hint().exact().is_some_and(|bytes| bytes >= 1400)
    }
}

async fn report(reporter: &HealthReporter, names: &[&str], ready: bool) {
    let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
    for name in names.iter().chain([&""]) {
        reporter.set_service_status(name, status).await;
    }
}
