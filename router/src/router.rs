//! Starting, running and stopping a router.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use emb_gam_cascade::teacher::Status;
use emb_gam_serving::{Listener, Server, StopSignals};
use emb_gam_site::capture::CaptureConfig;
use emb_gam_site::config::OnFailure;
use emb_gam_site::stamp::stamps;
use emb_gam_site::{Assembly, Config, about};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::classifier::Classifier;
use crate::proxy::Proxy;
use crate::reload::Reloader;
use crate::service::{PAGE, Service, assemble, load_security};
use crate::{fronts, learner, metrics, operator, scrape, tasks};

/// A router that may degrade is ready after this long, even if no replica has appeared.
const WAIT_FOR_REPLICAS: Duration = Duration::from_secs(15);

/// Another model ends a start only after this long, in case the next replica to answer has ours.
const WAIT_FOR_OUR_MODEL: Duration = Duration::from_secs(1);

const FOLLOW_EVERY: Duration = Duration::from_millis(250);

/// A running router. Dropping it stops it without waiting for requests.
pub struct Router {
    server: Server,
    service: Arc<Service>,
    grpc: SocketAddr,
    http: SocketAddr,
    reload: Arc<Notify>,
}

impl Router {
    /// Returns once the router is ready. Port 0 in `listen` picks a free one. Metrics about
    /// requests belong to the process, so routers in one process add to the same series.
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        let router = Self::launch(config).await?;
        router.become_ready().await?;
        Ok(router)
    }

    pub fn grpc_address(&self) -> SocketAddr {
        self.grpc
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http
    }

    /// Takes no more requests, and waits for those that it has.
    pub async fn stop(self) {
        self.server.drain().await;
    }

    async fn launch(config: Config) -> anyhow::Result<Self> {
        emb_gam_serving::install_recorder();
        metrics::describe();
        let grpc_port = Listener::bind(config.grpc, "listen.grpc")?;
        let http_port = Listener::bind(config.http, "listen.http")?;
        let (grpc, http) = (grpc_port.address(), http_port.address());
        let mut server = Server::limited(config.limits, fronts::count_items);
        let lifecycle = server.lifecycle().clone();
        let credentials = stamps(config.credential_files());
        let service = Arc::new(Service::load(&config, lifecycle.clone()).await?);

        let mut teachers = config.classifiers.values().filter_map(|one| one.fallback.as_ref());
        let has_remote_teacher = teachers.any(|teacher| teacher.local().is_none());
        let reload = Arc::new(Notify::new());
        if let Some((path, _)) = &config.source {
            learner::start(&service, path.clone(), reload.clone())?;
        }
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        if let Some(proxy) = &service.proxy {
            tracing::info!("clients of {} can now use {scheme}://{http}/v1", proxy.endpoint.name());
            let path = config.source.as_ref().map(|(path, _)| path.clone());
            lifecycle.spawn(tasks::keep(service.clone(), path, reload.clone()));
        }
        operator::follow_files(&service, &config, format!("{scheme}://{http}{PAGE}"));
        lifecycle.spawn(Reloader::new(service.clone(), config, credentials).run(reload.clone()));
        lifecycle.set_ready(!has_remote_teacher);

        server.serve_grpc(grpc_port, fronts::grpc(&service), &service.security).await?;
        let scraped = service.clone();
        let render = move |page: &mut String| scrape::render(&scraped, page);
        server.serve_http(http_port, fronts::http(&service), &service.security, render);
        Ok(Self { server, service, grpc, http, reload })
    }

    async fn become_ready(&self) -> anyhow::Result<()> {
        let started = Instant::now();
        for classifier in &self.service.classifiers() {
            wait_for_replica(classifier, started).await.map_err(about(classifier.name()))?;
            let snapshot = classifier.snapshot();
            let (version, threshold) = (&snapshot.version, snapshot.threshold());
            tracing::info!(classifier = classifier.name(), version, %threshold, "serving");
            classifier.warn_if_uncertified();
        }
        self.service.lifecycle.set_ready(true);
        tracing::info!("ready");
        self.service.lifecycle.spawn(follow_teachers(self.service.clone()));
        Ok(())
    }
}

/// A router stays ready through its teacher's outage, which the other routers share, since the cheap
/// tiers can still answer. It does not with a key or a setting that no longer works.
async fn follow_teachers(service: Arc<Service>) {
    loop {
        sleep(FOLLOW_EVERY).await;
        let is_of_use = |classifier: &Arc<Classifier>| {
            classifier.snapshot().settings.on_failure == OnFailure::Degrade
                || !matches!(classifier.fallback().status(), Status::Misconfigured(_))
        };
        let is_ready = service.proxy.is_some() || service.classifiers().iter().any(is_of_use);
        if is_ready != service.lifecycle.is_ready() {
            service.lifecycle.set_ready(is_ready);
        }
    }
}

async fn wait_for_replica(classifier: &Classifier, started: Instant) -> anyhow::Result<()> {
    let mut unfit_since = None;
    loop {
        let snapshot = classifier.snapshot();
        let may_degrade = snapshot.settings.on_failure == OnFailure::Degrade;
        match classifier.fallback().status() {
            Status::Ready(_) => return Ok(()),
            Status::Unfit(model) => {
                if unfit_since.get_or_insert_with(Instant::now).elapsed() > WAIT_FOR_OUR_MODEL {
                    Assembly::clone(&snapshot).under(&model)?;
                }
            }
            Status::Waiting if may_degrade && started.elapsed() > WAIT_FOR_REPLICAS => {
                tracing::warn!("no replica has answered, so unsure texts get degraded answers");
                return Ok(());
            }
            // Its log says how. Degrading every unsure text would only hide that.
            Status::Waiting | Status::Misconfigured(_) => {}
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Runs a router until SIGTERM or SIGINT, then drains it. SIGHUP reloads.
pub async fn serve(config: Config) -> anyhow::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    let mut stop = StopSignals::install()?;
    let router = tokio::select! {
        launched = Router::launch(config) => launched?,
        // While a model loads there is nothing to drain.
        () = stop.next() => return Ok(()),
    };
    let run = async {
        let reload_on_signal = async {
            while hangups.recv().await.is_some() {
                router.reload.notify_one();
            }
            Ok(())
        };
        tokio::try_join!(router.become_ready(), reload_on_signal)
    };
    tokio::select! {
        failed = run => drop(failed?),
        () = stop.next() => {}
    }
    router.server.drain_or_quit(stop).await;
    Ok(())
}

/// Reads all that a start would, and returns a line about each classifier. It runs no model, opens
/// no port, calls no replica, and writes nothing but a model's files into the cache.
pub fn check(config: &Config) -> anyhow::Result<Vec<String>> {
    load_security(config)?;
    config.proxy.clone().map(Proxy::new).transpose()?;
    let line =
        |(name, assembly): (String, Assembly)| describe(&name, assembly).map_err(about(&name));
    assemble(config, |_| None)?.into_iter().map(line).collect()
}

fn describe(name: &str, mut assembly: Assembly) -> anyhow::Result<String> {
    assembly.settings.capture.iter().try_for_each(CaptureConfig::check)?;
    let model = assembly.check_teacher_files()?;
    let fallback = match (&model, &assembly.teacher) {
        (Some(model), _) => format!("the same labels as {}", model.name),
        (None, Some(_)) => "endpoints not called".into(),
        (None, None) => "no teacher".into(),
    };
    let certificate = match assembly.certified(model.as_slice()) {
        Ok(Some(certificate)) => format!("certified for {}", certificate.promise),
        Ok(None) => {
            let why = assembly.set_aside.as_ref().map_or(String::new(), |why| format!(" ({why})"));
            format!("it has no cheap tiers{why}, so the teacher answers every text")
        }
        Err(why) => format!("not certified: {why}"),
    };
    let (version, threshold) =
        (&assembly.version, assembly.cascade_for(None)?.needed(0, None, Default::default()) as f32);
    Ok(format!("{name}: version {version}, threshold {threshold}, {fallback}; {certificate}"))
}
