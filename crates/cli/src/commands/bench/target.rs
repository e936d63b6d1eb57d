//! The router under test: found or started, and connected to.

use std::path::Path;

use anyhow::{Context, ensure};
use emb_gam_client::Client;
use emb_gam_router::Router;
use emb_gam_site::Config;
use serde_json::json;

use super::Args;

const USUAL_SWEEP: [f64; 5] = [0.7, 0.8, 0.9, 0.95, 1.0];

pub(super) struct Target {
    /// A connection each.
    pub(super) clients: Vec<Client>,
    pub(super) thresholds: Vec<f64>,
    _started: Option<Router>,
}

impl Target {
    pub(super) async fn open(args: &Args) -> anyhow::Result<Self> {
        let mut thresholds = args.thresholds.clone();
        if thresholds.is_empty() && args.model.is_some() {
            thresholds = USUAL_SWEEP.to_vec();
        }
        let lowest = thresholds.iter().copied().reduce(f64::min);
        let started = match (&args.config, &args.dictionary) {
            (Some(path), _) => Some(Router::start(Config::load(path)?).await?),
            (_, Some(path)) => Some(Router::start(default_config(args, path, lowest)?).await?),
            _ => None,
        };
        let own_address = started.as_ref().map(|router| router.grpc_address().to_string());
        let address = own_address.or(args.addr.clone()).context("name a router with --addr")?;
        let mut clients = Vec::new();
        for _ in 0..args.callers {
            clients.push(Client::connect(&address, &args.client.options()).await?);
        }
        let in_force = clients[0].described().threshold;
        match lowest {
            // Through its shortest decimal, so that 0.9 is not shown as 0.8999999761581421.
            None => thresholds.push(in_force.to_string().parse()?),
            Some(lowest) => ensure!(
                lowest as f32 >= in_force,
                "a request can only raise the router's threshold, which is {in_force}; leave \
                 {lowest} out of --thresholds, or lower `threshold` in the router's YAML"
            ),
        }
        Ok(Self { clients, thresholds, _started: started })
    }
}

/// The router runs at the lowest threshold, and each run's requests raise it.
fn default_config(args: &Args, dictionary: &Path, lowest: Option<f64>) -> anyhow::Result<Config> {
    let mut settings = json!({
        "listen": { "grpc": "127.0.0.1:0", "http": "127.0.0.1:0" },
        "dictionary": dictionary,
        "threshold": lowest.unwrap_or(0.0),
    });
    match &args.model {
        Some(model) => {
            let options = &args.options;
            ensure!(
                options.ort_library.is_none(),
                "a router takes ORT_DYLIB_PATH, not --ort-library"
            );
            settings["fallback"] = json!({
                "model": model,
                "precision": options.precision,
                "device": options.device,
                "threads": options.threads,
            });
        }
        None => ensure!(
            args.thresholds.iter().all(|&threshold| threshold == 0.0),
            "a threshold above 0 sends texts to a teacher; add --model"
        ),
    }
    Config::parse(&settings.to_string(), Path::new(""))
}
