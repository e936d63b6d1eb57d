//! One named classifier: its tiers and settings, its fallback, and its counts.

mod alarms;
mod audit;
mod cascade;
mod explain;
mod feedback;
mod ledger;
mod memory;
mod overheard;
mod recorder;
mod review;
mod sampling;
mod snapshot;
mod standing;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use emb_gam_cascade::teacher::{Facts, Status, Teacher};
use emb_gam_serving::Lifecycle;
use emb_gam_site::capture::CaptureConfig;
use emb_gam_site::{Assembly, Site};
use emb_gam_teachers::LocalModels;
use tokio_util::sync::CancellationToken;

use self::audit::AuditQueue;
pub(crate) use self::cascade::{Batch, Caller, Sifted};
pub(crate) use self::explain::MAX_SALIENCY_TEXTS;
use self::feedback::Receipts;
use self::ledger::Calling;
pub(crate) use self::ledger::{Activity, Ledger};
pub(crate) use self::overheard::Look;
pub(crate) use self::snapshot::Snapshot;
pub(crate) use self::standing::{CurvePoint, Estimate, Standing};
use crate::fallback::Fallback;
use crate::limits::{LimitChecks, Limits};
use crate::metrics::{RequestMetrics, Tally};
use crate::threads::locked;

const ASK_FOR_LABELS_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct Classifier {
    name: String,
    /// Sorted, so that they are the same on every router and after every reload.
    labels: Vec<String>,
    limits: Limits,
    snapshot: ArcSwap<Snapshot>,
    fallback: Fallback,
    audits: AuditQueue,
    receipts: Receipts,
    tally: Mutex<Tally>,
    ledger: Mutex<Ledger>,
    backlog: Mutex<Option<review::Backlog>>,
    pub(crate) requests: RequestMetrics,
    /// Why the cascade was last said to be uncertified, so that only news is logged.
    last_warning: Mutex<Option<String>>,
    /// By an alarm from before it was opened.
    pub(crate) began_broken: bool,
    /// Cancelled when another has taken its place.
    pub(crate) retired: CancellationToken,
}

impl Classifier {
    /// Loads or reaches its teacher. With no tiers, it waits for that to say what the labels are.
    pub(crate) async fn open(
        name: &str,
        mut assembly: Assembly,
        models: &mut LocalModels,
        limits: Limits,
        lifecycle: &Lifecycle,
    ) -> anyhow::Result<Self> {
        assembly.settings.capture.iter().try_for_each(CaptureConfig::prepare)?;
        let mut opened = None;
        if let Some(config) = assembly.teacher.clone() {
            // Where the labels are known at once, other ones are a new start for a router that learns.
            let may_differ = assembly.settings.keep_learning && config.facts(false)?.is_some();
            let expected = assembly.expected().filter(|_| !may_differ);
            let teacher = &opened.insert(config.open(name, expected, models).await?).teacher;
            let known =
                if config.local().is_some() { teacher.seen().pop() } else { config.facts(true)? };
            let known = match known {
                None if assembly.labels.is_empty() => Some(first_facts(&**teacher).await),
                known => known,
            };
            assembly = known.iter().try_fold(assembly, Assembly::under)?;
            teacher.expect(assembly.expected().expect("it has its labels now"));
        }
        let (labels, head) = (assembly.cascade.labels().to_vec(), assembly.cascade.head());
        // A task answers one text at a time.
        if opened.as_ref().is_none_or(|it| it.task.is_none()) {
            limits.check_responses_fit(&labels, head)?;
        }
        let snapshot = Snapshot::new(name, assembly, None);
        Ok(Self {
            name: name.to_owned(),
            limits,
            began_broken: alarms::restore(name, &snapshot),
            snapshot: ArcSwap::from_pointee(snapshot),
            fallback: Fallback::new(opened, limits, lifecycle.clone()),
            audits: AuditQueue::new(name),
            receipts: Receipts::new(name, &labels, head),
            tally: Mutex::new(Tally::new(labels.len())),
            ledger: Mutex::new(Ledger::new()),
            backlog: Mutex::default(),
            requests: RequestMetrics::new(name),
            last_warning: Mutex::default(),
            retired: CancellationToken::new(),
            labels,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn labels(&self) -> &[String] {
        &self.labels
    }

    pub(crate) fn fallback(&self) -> &Fallback {
        &self.fallback
    }

    /// A proxy's task is one account's own, so other callers may neither call it nor see its labels.
    pub(crate) fn is_task(&self) -> bool {
        self.fallback.task().is_some()
    }

    /// A task whose labels have grown is the same task, so its counts go on.
    pub(crate) fn carry_on_from(&self, earlier: &Self) {
        *self.ledger() = earlier.ledger().clone();
        *self.tally() = earlier.tally().relabelled(&earlier.labels, &self.labels);
    }

    /// A request takes this once and uses it to the end.
    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Where it keeps learning: the model that its servers have, if none has the one it knows.
    pub(crate) fn new_teacher(&self) -> Option<Facts> {
        let snapshot = self.snapshot();
        let mut seen = snapshot.settings.keep_learning.then(|| self.fallback.seen())?;
        let is_known = |model: &Facts| {
            snapshot.teacher_facts.as_ref().is_some_and(|own| is_same_model(own, model))
        };
        if seen.iter().any(is_known) { None } else { seen.pop() }
    }

    /// Fails unless this can take the place of the present cascade. `None` if only a new classifier
    /// can serve it, since it keeps learning and has another teacher or other labels.
    pub(crate) fn prepare(&self, mut assembly: Assembly) -> anyhow::Result<Option<Snapshot>> {
        let served = self.snapshot();
        if assembly.settings.keep_learning {
            let prompt = |it: &Assembly| it.stamps.get(it.settings.prompt_file.as_ref()?).copied();
            if assembly.teacher != served.teacher || prompt(&assembly) != prompt(&served) {
                return Ok(None);
            }
            let seen = self.fallback.seen();
            let is_own = |model: &&Facts| {
                served.teacher_facts.as_ref().is_some_and(|own| is_same_model(own, model))
            };
            let fitting = seen.iter().filter(|model| assembly.check_teacher(model).is_ok());
            let model = fitting.clone().find(is_own).or(fitting.clone().next()).or(seen.last());
            assembly = model
                .or(served.teacher_facts.as_ref())
                .into_iter()
                .try_fold(assembly, Assembly::under)?;
            if (assembly.cascade.labels(), assembly.cascade.head())
                != (served.cascade.labels(), served.cascade.head())
            {
                return Ok(None);
            }
        } else if assembly.labels.is_empty() {
            let (labels, head) = (served.labels.clone(), served.cascade.head());
            assembly = assembly.under(&Facts {
                labels,
                head,
                ..served.teacher_facts.clone().unwrap_or_default()
            })?;
        }
        assembly.teacher_facts = assembly.teacher_facts.or(served.teacher_facts.clone());
        let [ours, theirs] =
            [&served.cascade, &assembly.cascade].map(|it| (it.head().name(), it.labels()));
        ensure!(
            ours == theirs,
            "the dictionary is {} with the labels {:?}, but this classifier serves {:?}, {}",
            theirs.0,
            theirs.1,
            ours.1,
            ours.0
        );
        if assembly.settings.require_certificate {
            // One fitting replica is enough, so that a new model can be rolled out with its cascade.
            let models = self.fallback.seen();
            models
                .iter()
                .map(|model| assembly.check_teacher(model))
                .reduce(Result::or)
                .transpose()?;
        }
        assembly.settings.capture.iter().try_for_each(CaptureConfig::prepare)?;
        Ok(Some(Snapshot::new(&self.name, assembly, Some(&served))))
    }

    pub(crate) fn publish(&self, snapshot: Snapshot) {
        if let (Ok(teacher), Some(expected)) = (self.fallback.teacher(), snapshot.expected()) {
            teacher.expect(expected);
        }
        self.snapshot.store(Arc::new(snapshot));
    }

    /// Says why not, unless a certificate covers the cascade and every server that it calls.
    pub(crate) fn certified(&self) -> Result<(), String> {
        let servers = match self.fallback.status() {
            Status::Ready(servers) => servers,
            _ => self.fallback.seen(),
        };
        self.snapshot().certified(&servers).map(drop)
    }

    pub(crate) fn warn_if_uncertified(&self) {
        let why = self.certified().err();
        let before = std::mem::replace(&mut *locked(&self.last_warning), why.clone());
        if let Some(why) = why.filter(|why| before.as_ref() != Some(why)) {
            tracing::warn!(
                classifier = self.name,
                "the cascade is not certified, so nothing bounds its disagreement: {why}; run \
                 `emb-gam learn` or `emb-gam tune --config`"
            );
        }
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        locked(&self.tally)
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        locked(&self.ledger)
    }

    /// Times a call to the teacher.
    fn calling(&self, texts: usize) -> Calling<'_> {
        let cores = match self.fallback.status() {
            Status::Ready(servers) => servers.iter().map(|server| server.cores).sum(),
            _ => 0,
        };
        Calling::begin(&self.ledger, texts, cores)
    }

    /// Its part of the YAML, as the file is now.
    pub(crate) fn site(&self) -> anyhow::Result<Site> {
        let path = self.snapshot().source.clone().context("this router has no YAML file")?;
        Site::open(&path, Some(&self.name), None)
    }
}

fn is_same_model(one: &Facts, other: &Facts) -> bool {
    (&one.fingerprint, &one.labels, one.head) == (&other.fingerprint, &other.labels, other.head)
}

async fn first_facts(teacher: &dyn Teacher) -> Facts {
    tracing::info!("asking the teacher for its labels");
    loop {
        match teacher.seen().pop() {
            Some(facts) => return facts,
            None => tokio::time::sleep(ASK_FOR_LABELS_EVERY).await,
        }
    }
}
