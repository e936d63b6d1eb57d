//! Follows the configuration, the tiers, their certificates and the credentials on disk.
//!
//! It polls what each path leads to. That treats a write in place, an editor's rename and a
//! ConfigMap's symlink swap alike, and works on network file systems, where inotify is silent.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use emb_gam_site::stamp::{Stamp, Stamps, stamps};
use emb_gam_site::{Config, about};
use metrics::{counter, gauge};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::classifier::{Classifier, Snapshot};
use crate::service::{Service, assemble};
use crate::threads::blocking;

const LONGEST_OPENING: Duration = Duration::from_secs(600);

const POLL: Duration = Duration::from_millis(250);

/// Half of a YAML file is often valid, so a file must rest this long before it is read.
const REST: Duration = Duration::from_millis(1500);

/// SIGHUP says that the writer has finished; this only catches one that plainly has not.
const REST_AFTER_SIGNAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Reloader {
    service: Arc<Service>,
    /// A reload differs from it only in what may change.
    in_force: Arc<Config>,
    /// The files of the last attempt, as they were then.
    tried: Stamps,
}

/// Read, but not yet published. A classifier with no new snapshot is itself new.
type Prepared = (Config, Vec<(Arc<Classifier>, Option<Snapshot>)>);

impl Reloader {
    /// `credentials` are those files as they were before the service read them.
    pub(crate) fn new(service: Arc<Service>, config: Config, credentials: Stamps) -> Self {
        let snapshots = service.classifiers().into_iter().map(|classifier| classifier.snapshot());
        let cascades = snapshots.flat_map(|snapshot| snapshot.stamps.clone());
        let tried = cascades.chain(config.source.clone()).chain(credentials).collect();
        for outcome in ["applied", "rejected", "unsettled"] {
            counter!("embgam_reloads_total", "outcome" => outcome).increment(0);
        }
        gauge!("embgam_reload_ok").set(1);
        Self { service, in_force: Arc::new(config), tried }
    }

    pub(crate) async fn run(mut self, asked: Arc<Notify>) {
        let (mut was_asked, mut warned, mut new_teachers) = (false, false, Vec::new());
        loop {
            was_asked = was_asked || timeout(POLL, asked.notified()).await.is_ok();
            // A replica may have come with another model.
            if self.service.lifecycle.is_ready() {
                self.service
                    .classifiers()
                    .iter()
                    .for_each(|classifier| classifier.warn_if_uncertified());
            }
            let classifiers = self.service.classifiers();
            let now: Vec<_> = classifiers.iter().filter_map(|it| it.new_teacher()).collect();
            was_asked |= !now.is_empty() && now != new_teachers;
            new_teachers = now;
            let seen = restamped(&self.tried).await;
            if !was_asked && seen == self.tried {
                continue;
            }
            // Whoever asks has finished writing, so the files are looked at anew.
            if !was_asked && timeout(REST, asked.notified()).await.is_ok() {
                was_asked = true;
                continue;
            }
            if was_asked {
                sleep(REST_AFTER_SIGNAL).await;
            }
            was_asked = false;
            let rested = restamped(&seen).await;
            // A revoked token must go, whatever the state of the other files.
            let mut credentials = Ok(());
            if self.in_force.credential_files().all(|file| rested.get(file) == seen.get(file)) {
                let (service, config) = (self.service.clone(), self.in_force.clone());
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
        self.service.note_reload(credentials.is_err() || prepared.is_err());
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
    fn prepare(&self, read: &mut Stamps) -> anyhow::Result<Prepared> {
        let config = self.in_force.reread()?;
        let cascades: Vec<_> =
            config.classifiers.values().flat_map(|one| one.settings.files()).collect();
        let source = config.source.iter().map(|(path, _)| path);
        let paths = cascades
            .iter()
            .chain(source)
            .chain(self.in_force.credential_files())
            .chain(config.credential_files());
        let stamp = |path| read.get(path).copied().unwrap_or_else(|| Stamp::of(path));
        *read = paths.map(|path| (path.clone(), stamp(path))).collect();

        if let Some(key) = self.in_force.key_needing_restart(&config) {
            bail!("a change to `{key}` needs a restart");
        }
        let served = |name: &str| self.service.named(name);
        let prepared = assemble(&config, served)?.into_iter().map(|(name, assembly)| {
            if let Some(classifier) = served(&name)
                && let Some(snapshot) =
                    classifier.prepare(assembly.clone()).map_err(about(&name))?
            {
                return Ok((classifier, Some(snapshot)));
            }
            // A teacher that never says what its labels are must not stop every later reload.
            let opening =
                async { timeout(LONGEST_OPENING, self.service.open(&name, assembly)).await };
            let opened = Handle::current().block_on(opening).context("the teacher does not answer");
            Ok((opened.map_err(about(&name))??, None))
        });
        let prepared = prepared.collect::<anyhow::Result<_>>()?;
        Ok((config, prepared))
    }

    fn publish(&mut self, (config, classifiers): Prepared) {
        self.service.follow(&config);
        self.in_force = config.into();
        for (classifier, snapshot) in classifiers {
            match snapshot {
                Some(snapshot) => classifier.publish(snapshot),
                None => self.service.add(classifier.clone()),
            }
            let snapshot = classifier.snapshot();
            let (version, threshold) = (&snapshot.version, snapshot.threshold());
            tracing::info!(classifier = classifier.name(), version, %threshold, "reloaded");
            classifier.warn_if_uncertified();
        }
    }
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
