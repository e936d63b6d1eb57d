//! Follows the configuration, the tiers, their certificates and the credentials on disk.
//!
//! It polls what each path leads to. That treats a write in place, an editor's rename and a
//! ConfigMap's symlink swap alike, and works on network file systems, where inotify is silent.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use metrics::{counter, gauge};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::classifier::Tuning;
use crate::config::Config;
use crate::service::{Service, about, blocking, load_tunings};

const POLL: Duration = Duration::from_millis(250);

/// Half of a YAML file is often valid, so a file must rest this long before it is read.
const REST: Duration = Duration::from_millis(1500);

/// SIGHUP says that the writer has finished; this only catches one that plainly has not.
const REST_AFTER_SIGNAL: Duration = Duration::from_millis(50);

/// Changes whenever a path leads to another file or the file is written. `None` if it is missing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp(Option<(u64, u64, u64, [i64; 4])>);

impl Stamp {
    pub(crate) fn of(path: &Path) -> Self {
        Self(path.metadata().ok().map(|file| {
            let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
            (file.dev(), file.ino(), file.size(), times)
        }))
    }
}

pub(crate) type Stamps = BTreeMap<PathBuf, Stamp>;

#[derive(Clone)]
pub(crate) struct Reloader {
    service: Arc<Service>,
    /// As at the start. A reload differs from it only in what may change.
    started_with: Arc<Config>,
    /// The files of the last attempt, as they were then.
    tried: Stamps,
}

/// Read, but not yet published.
type Tunings = Vec<(String, Tuning)>;

impl Reloader {
    /// `credentials` are those files as they were before the service read them.
    pub(crate) fn new(service: Arc<Service>, config: Config, credentials: Stamps) -> Self {
        let tunings = service.classifiers().map(|classifier| classifier.tuning());
        let cascades = tunings.flat_map(|tuning| tuning.stamps.clone());
        let tried = cascades.chain(config.source.clone()).chain(credentials).collect();
        for outcome in ["applied", "rejected", "unsettled"] {
            counter!("embgam_reloads_total", "outcome" => outcome).increment(0);
        }
        gauge!("embgam_reload_ok").set(1);
        Self { service, started_with: Arc::new(config), tried }
    }

    pub(crate) async fn run(mut self, asked: Arc<Notify>) {
        let (mut was_asked, mut warned) = (false, false);
        loop {
            was_asked = was_asked || timeout(POLL, asked.notified()).await.is_ok();
            // A replica may have come with another model.
            if self.service.lifecycle.is_ready() {
                self.service.classifiers().for_each(|classifier| classifier.warn_if_uncertified());
            }
            let seen = restamped(&self.tried).await;
            if !was_asked && seen == self.tried {
                continue;
            }
            if was_asked || timeout(REST, asked.notified()).await.is_ok() {
                sleep(REST_AFTER_SIGNAL).await;
            }
            was_asked = false;
            let rested = restamped(&seen).await;
            // A revoked token must go, whatever the state of the other files.
            let mut credentials = Ok(());
            if self.started_with.credential_files().all(|file| rested.get(file) == seen.get(file)) {
                let (service, config) = (self.service.clone(), self.started_with.clone());
                credentials = blocking(move || service.reread_credentials(&config)).await;
            }
            if rested == seen && self.attempt(seen, credentials).await {
                warned = false;
                continue;
            }
            count("unsettled");
            if !std::mem::replace(&mut warned, true) {
                tracing::warn!("a file is still changing, so the old settings stay until it rests");
            }
        }
    }

    /// Returns false if a file changed while it was read.
    async fn attempt(&mut self, rested: Stamps, credentials: anyhow::Result<()>) -> bool {
        let reloader = self.clone();
        let outcome = blocking(move || {
            let mut read = rested;
            let prepared = reloader.prepare(&mut read);
            Ok((prepared, read))
        });
        let Ok((prepared, read)) = outcome.await else { return false };
        if restamped(&read).await != read {
            return false;
        }
        self.tried = read;
        match credentials.and(prepared) {
            Ok(prepared) => {
                self.publish(prepared);
                count("applied");
            }
            Err(error) => {
                tracing::error!("reload rejected, so the old settings stay: {error:#}");
                count("rejected");
            }
        }
        true
    }

    /// Leaves in `read` the files that this attempt depends on, even if it fails: a dictionary
    /// that is missing now then causes another attempt when it appears.
    fn prepare(&self, read: &mut Stamps) -> anyhow::Result<Tunings> {
        let config = match &self.started_with.source {
            Some((path, _)) => Config::load(path)?,
            None => (*self.started_with).clone(),
        };
        let cascades: Vec<_> =
            config.classifiers.values().flat_map(|one| one.settings.files()).collect();
        let source = config.source.iter().map(|(path, _)| path);
        let paths = cascades.iter().chain(source).chain(self.started_with.credential_files());
        let stamp = |path| read.get(path).copied().unwrap_or_else(|| Stamp::of(path));
        *read = paths.map(|path| (path.clone(), stamp(path))).collect();

        if let Some(key) = self.started_with.key_needing_restart(&config) {
            bail!("a change to `{key}` needs a restart");
        }
        let previous = |name: &str| Some(self.service.classifier(name).ok()?.tuning());
        let tunings = load_tunings(&config, previous)?;
        for (name, tuning) in &tunings {
            // One fitting replica is enough, so that a new model can be rolled out with its cascade.
            let models = self.service.classifier(name)?.fallback().seen();
            let checks = models.iter().map(|model| tuning.check_teacher(model)).reduce(Result::or);
            if let Some(checked) = checks.filter(|_| tuning.settings.require_certificate) {
                checked.map_err(about(name))?;
            }
            tuning.prepare_capture().map_err(about(name))?;
        }
        Ok(tunings)
    }

    fn publish(&self, tunings: Tunings) {
        for (classifier, (name, tuning)) in self.service.classifiers().zip(tunings) {
            let (version, threshold) = (tuning.version.clone(), tuning.threshold());
            classifier.publish(tuning);
            tracing::info!(classifier = name, version, %threshold, "reloaded");
            classifier.warn_if_uncertified();
        }
    }
}

pub(crate) fn stamps<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Stamps {
    paths.map(|path| (path.clone(), Stamp::of(path))).collect()
}

/// Off the runtime's threads, since a network file system can stall.
async fn restamped(files: &Stamps) -> Stamps {
    let paths: Vec<PathBuf> = files.keys().cloned().collect();
    blocking(move || Ok(stamps(paths.iter()))).await.unwrap_or_else(|_| files.clone())
}

fn count(outcome: &'static str) {
    gauge!("embgam_reload_ok").set(u8::from(outcome == "applied"));
    counter!("embgam_reloads_total", "outcome" => outcome).increment(1);
}
