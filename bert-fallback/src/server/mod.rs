//! `bert-fallback serve`, and the model as both it and the router's own process hold it.

mod grpc;
mod model;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use emb_gam_serving::{Listener, LogArgs, Security, Server, ServerTls, StopSignals, Tokens};
use tokio::signal::unix::{SignalKind, signal};

pub use self::model::{ExplainError, MAX_EXPLAINED_TEXTS, Model};
use crate::ModelOptions;

const REREAD_CREDENTIALS: Duration = Duration::from_secs(2);
/// Long enough for every router's probes to see that it is draining, before its port closes.
const NOTICE: Duration = Duration::from_millis(600);

#[derive(clap::Args, Debug)]
pub struct ServeArgs {
    /// A Hugging Face id or a folder
    #[arg(long)]
    model: String,
    /// Where to serve gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50052", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve /metrics, /healthz and /readyz [default: nowhere]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,
    /// Texts that may wait for the model before calls are refused
    #[arg(long, value_name = "N", default_value_t = model::USUAL_QUEUED_TEXTS)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 24))]
    max_queued_texts: usize,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require of gRPC clients a certificate that this authority signed
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Require a bearer token from this file, which has one a line
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    logs: LogArgs,
    #[command(flatten)]
    options: ModelOptions,
}

/// Serves until SIGTERM or SIGINT, then drains.
pub fn serve(args: ServeArgs) -> anyhow::Result<()> {
    args.logs.install();
    emb_gam_serving::install_recorder();
    emb_gam_serving::run_server(run(args))
}

async fn run(args: ServeArgs) -> anyhow::Result<()> {
    // There is nothing to reload, but a SIGHUP meant for a whole deployment must not kill.
    let _hangups = signal(SignalKind::hangup())?;
    let mut stop = StopSignals::install()?;
    let tokens = args.token_file.as_deref().map(Tokens::load).transpose()?;
    let security = |client_ca| {
        let files = args.tls_cert.as_deref().zip(args.tls_key.as_deref());
        let tls = files.map(|(cert, key)| ServerTls::load(cert, key, client_ca)).transpose()?;
        anyhow::Ok(Security { tls, tokens: tokens.clone(), ..Security::default() })
    };
    // Probes and scrapes have no client certificate, and that port classifies nothing.
    let (grpc_security, http_security) =
        (security(args.tls_client_ca.as_deref())?, security(None)?);
    let grpc_port = Listener::bind(args.listen, "--listen")?;
    let http_port = args.http.map(|address| Listener::bind(address, "--http")).transpose()?;

    tracing::info!("loading {}", args.model);
    let (name, options) = (args.model.clone(), args.options.clone());
    let load = move || Model::load(&name, &options, Some(args.max_queued_texts));
    let model = tokio::select! {
        loaded = tokio::task::spawn_blocking(load) => Arc::new(loaded??),
        () = stop.next() => return Ok(()),
    };

    let mut server = Server::limited(grpc::LIMITS, emb_gam_serving::protobuf::top_level_fields);
    let lifecycle = server.lifecycle().clone();
    lifecycle.set_ready(true);
    if let Some((path, in_force)) = args.token_file.zip(tokens) {
        let reread = move || Tokens::load(&path).map(|tokens| in_force.replace(&tokens));
        lifecycle.spawn(keep_rereading("tokens", reread));
    }
    for tls in [&grpc_security, &http_security].into_iter().filter_map(|one| one.tls.clone()) {
        lifecycle.spawn(keep_rereading("TLS files", move || tls.reread()));
    }
    server.serve_grpc(grpc_port, grpc::services(model, lifecycle.clone()), &grpc_security).await?;
    if let Some(port) = http_port {
        server.serve_http(port, Default::default(), &http_security, |_| {});
    }
    tracing::info!(threads = args.options.workers(), "ready");
    stop.next().await;
    lifecycle.set_ready(false);
    tokio::time::sleep(NOTICE).await;
    server.drain_or_quit(stop).await;
    Ok(())
}

/// Lets credentials rotate without a restart. While their files are unusable, the old ones stay.
async fn keep_rereading(what: &str, reread: impl Fn() -> anyhow::Result<()>) {
    let mut was_usable = true;
    loop {
        tokio::time::sleep(REREAD_CREDENTIALS).await;
        let read = tokio::task::block_in_place(&reread);
        if let (Err(error), true) = (&read, was_usable) {
            tracing::error!("the old {what} stay: {error:#}");
        }
        was_usable = read.is_ok();
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    emb_gam_serving::listening_address(text).ok_or("it must be like 127.0.0.1:50052")
}
