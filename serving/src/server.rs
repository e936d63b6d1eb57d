//! A gRPC port and an HTTP port, each with health, TLS and tokens, that drain together.

use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::task::JoinSet;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::listener::connections;
use crate::recorder::recorder;
use crate::{Lifecycle, Listener, ServerTls, StopSignals, Tokens, tokens};

/// HTTP/2 settings under which a whole batch travels without waiting for a window update.
pub const STREAM_WINDOW: u32 = 4 << 20;
pub const CONNECTION_WINDOW: u32 = 16 << 20;
pub const MAX_FRAME: u32 = 1 << 20;

/// Bounds the requests that one connection can have half sent.
const MAX_STREAMS: u32 = 1024;

/// How long a drain waits for connections that are open but ask for nothing.
const IDLE_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Security {
    pub tls: Option<ServerTls>,
    pub tokens: Option<Tokens>,
}

pub struct GrpcServices {
    pub routes: Routes,
    /// Each service's full name, for health, and its encoded descriptors, for reflection.
    pub described: Vec<(&'static str, &'static [u8])>,
}

/// Dropping this stops the listeners without waiting for requests.
#[derive(Default)]
pub struct Server {
    lifecycle: Lifecycle,
    ports: JoinSet<()>,
}

impl Server {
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
        let routes = Routes::from(guarded(routes.into_axum_router(), security)).prepare();
        let server = tonic::transport::Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .max_concurrent_streams(MAX_STREAMS)
            // Callers whose deadlines pass together reset many streams; that is no attack.
            .http2_max_pending_accept_reset_streams(Some(MAX_STREAMS as usize))
            // Finds callers that vanished without closing, so that their work is dropped.
            .http2_keepalive_interval(Some(Duration::from_secs(60)));

        announce("gRPC", &listener, security);
        let (tls, stop) = (security.tls.clone(), self.lifecycle.stopping());
        self.ports.spawn(async move {
            let served = match tls {
                Some(tls) => {
                    let incoming = connections(listener.with_tls(tls.acceptor("h2")));
                    server.serve_with_incoming_shutdown(routes, incoming, stop).await
                }
                None => {
                    server.serve_with_incoming_shutdown(routes, connections(listener), stop).await
                }
            };
            served.unwrap_or_else(|error| tracing::error!(%error, "the gRPC port failed"));
        });
        Ok(())
    }

    /// Serves `routes` with health and `/metrics`, to which `more_metrics` may append.
    pub fn serve_http(
        &mut self,
        listener: Listener,
        routes: axum::Router,
        security: &Security,
        more_metrics: impl Fn(&mut String) + Clone + Send + Sync + 'static,
    ) {
        let lifecycle = self.lifecycle.clone();
        let ready = move || async move {
            if lifecycle.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
        };
        let scrape = move || async move {
            let mut page = recorder().render();
            more_metrics(&mut page);
            ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
        };
        let routes = routes
            .route("/metrics", get(scrape))
            .route("/healthz", get(StatusCode::OK))
            .route("/readyz", get(ready.clone()))
            .route("/health", get(ready));
        let routes = guarded(routes, security);

        announce("HTTP", &listener, security);
        let (tls, stop) = (security.tls.clone(), self.lifecycle.stopping());
        self.ports.spawn(async move {
            let served = match tls {
                Some(tls) => {
                    let listener = listener.with_tls(tls.acceptor("http/1.1"));
                    axum::serve(listener, routes).with_graceful_shutdown(stop).await
                }
                None => axum::serve(listener, routes).with_graceful_shutdown(stop).await,
            };
            served.unwrap_or_else(|error| tracing::error!(%error, "the HTTP port failed"));
        });
    }

    /// Takes no more requests, and waits for those that it has.
    pub async fn drain(mut self) {
        self.lifecycle.stop();
        tokio::select! {
            _ = std::mem::take(&mut self.ports).join_all() => {}
            () = self.lifecycle.idle_for(IDLE_GRACE) => {}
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
        tokio::spawn(async move {
            while readiness.changed().await.is_ok() {
                let ready = *readiness.borrow_and_update();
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

async fn report(reporter: &HealthReporter, names: &[&str], ready: bool) {
    let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
    for name in names.iter().chain([&""]) {
        reporter.set_service_status(name, status).await;
    }
}

fn guarded(routes: axum::Router, security: &Security) -> axum::Router {
    match security.tokens.clone() {
        Some(tokens) => routes.layer(axum::middleware::from_fn_with_state(tokens, tokens::require)),
        None => routes,
    }
}

fn announce(protocol: &str, listener: &Listener, security: &Security) {
    let scheme = if security.tls.is_some() { "https" } else { "http" };
    tracing::info!("{protocol} on {scheme}://{}", listener.address());
}
