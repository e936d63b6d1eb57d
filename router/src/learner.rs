//! Learns in the background, for each classifier that has `keep_learning`, and deletes old texts.
//!
//! One thread serves all the classifiers in turn. It and its pool run at a low priority, on a
//! quarter of the cores.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use emb_gam_cascade::PatientTeacher;
use emb_gam_cascade::learn::Rival;
use emb_gam_cascade::teacher::{Facts, Status};
use emb_gam_core::fit::Progress;
use emb_gam_serving::{Lifecycle, Vital};
use emb_gam_site::Site;
use emb_gam_site::capture::CaptureConfig;
use emb_gam_site::learning::{Observer, Recipe, Rounds, Urgency, Wait, Workshop, reviewer_of};
use emb_gam_teachers::ModelOptions;
use metrics::{counter, gauge};
use tokio::runtime::Handle;
use tokio::sync::Notify;

use crate::classifier::{Activity, Classifier};
use crate::service::Service;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// After a failure, doubling up to the second.
const RESTS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(600));
/// A router whose teacher takes every core is the one that most needs to learn, so it is no lower.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 4;

struct Learner {
    config: PathBuf,
    runtime: Handle,
    lifecycle: Lifecycle,
    reload: Arc<Notify>,
    threads: usize,
}

/// What is kept about one classifier from one look to the next.
struct Pupil {
    classifier: Weak<Classifier>,
    capture: CaptureConfig,
    rounds: Option<Rounds>,
    /// Only while there is no cascade yet, when the first round should not wait for its encoder.
    workshop: Option<Workshop>,
    was_broken: bool,
    last_wait: Option<std::mem::Discriminant<Wait>>,
    rest: Option<(Instant, Duration)>,
}

/// A round in progress, which the classifier's status shows.
struct Round<'a> {
    classifier: &'a Classifier,
    lifecycle: &'a Lifecycle,
}

/// It ends when the router begins to drain. `reload` is told of each cascade that it publishes.
pub(crate) fn start(
    service: &Arc<Service>,
    config: PathBuf,
    reload: Arc<Notify>,
) -> anyhow::Result<()> {
    let threads = (ModelOptions::default().workers() / 4).max(1);
    let (runtime, lifecycle) = (Handle::current(), service.lifecycle.clone());
    let (learner, service) =
        (Learner { config, runtime, lifecycle, reload, threads }, Arc::downgrade(service));
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads).start_handler(|_| yield_to_serving());
    let pool = pool.thread_name(|_| "learner".into()).build()?;
    let run = move || {
        let (_vital, mut pupils) = (Vital::new("the learner"), HashMap::new());
        while let Some(classifiers) = service
            .upgrade()
            .map(|it| it.classifiers())
            .filter(|_| !learner.lifecycle.is_stopping())
        {
            for classifier in classifiers {
                pool.install(|| learner.look_after(&classifier, &mut pupils));
            }
            std::thread::sleep(LOOK_EVERY);
        }
    };
    Ok(std::thread::Builder::new().name("learner".into()).spawn(run).map(drop)?)
}

/// Threads that this one starts inherit it. Elsewhere than on Linux, it would slow the whole process.
fn yield_to_serving() {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes and gives plain numbers.
    unsafe {
        libc::nice(NICENESS);
    }
}

impl Learner {
    fn look_after(&self, classifier: &Arc<Classifier>, pupils: &mut HashMap<String, Pupil>) {
        let (name, snapshot) = (classifier.name(), classifier.snapshot());
        let Some(capture) = &snapshot.settings.capture else {
            classifier.ledger().activity = Activity::Off;
            return drop(pupils.remove(name));
        };
        let is_the_same = |it: &Pupil| {
            it.capture == *capture && it.classifier.as_ptr() == Arc::as_ptr(classifier)
        };
        let pupil = pupils.remove(name).filter(is_the_same).unwrap_or_else(|| Pupil {
            classifier: Arc::downgrade(classifier),
            capture: capture.clone(),
            rounds: None,
            workshop: None,
            // Its sample was begun anew when that alarm rang.
            was_broken: classifier.began_broken,
            last_wait: None,
            rest: None,
        });
        let pupil = pupils.entry(name.to_owned()).or_insert(pupil);
        if pupil.rest.is_some_and(|(since, rest)| since.elapsed() < rest) {
            return;
        }
        match capture.expire(name).and_then(|()| self.teach(classifier, pupil)) {
            Err(error) if !self.lifecycle.is_stopping() => {
                let rest = pupil.rest.map_or(RESTS.0, |(_, rest)| (2 * rest).min(RESTS.1));
                tracing::warn!(
                    classifier = name,
                    "learning failed, and is tried again in {rest:?}: {error:#}"
                );
                count_round(name, "failed");
                // What it quotes may be a teacher's reply, and so hold a caller's text.
                let why = format!("{error:#}");
                let why = why.split_once('"').map_or(why.clone(), |(start, _)| format!("{start}…"));
                classifier.ledger().activity = Activity::Failed { why };
                (pupil.rest, pupil.workshop) = (Some((Instant::now(), rest)), None);
            }
            _ => pupil.rest = None,
        }
    }

    fn teach(&self, classifier: &Classifier, pupil: &mut Pupil) -> anyhow::Result<()> {
        let (name, snapshot) = (classifier.name(), classifier.snapshot());
        let leads = gauge!("embgam_learner", "classifier" => name.to_owned());
        if !snapshot.settings.keep_learning {
            (pupil.rounds, pupil.workshop) = (None, None);
            leads.set(0);
            classifier.ledger().activity = Activity::Off;
            return Ok(());
        }
        let reviewer = snapshot.cascade.abstains().then(|| reviewer_of(&snapshot));
        let (Some(facts), Status::Ready(_)) =
            (reviewer.as_ref().or(snapshot.teacher_facts.as_ref()), classifier.fallback().status())
        else {
            classifier.ledger().activity = Activity::WaitingForTeacher;
            return Ok(());
        };
        let rounds = match &mut pupil.rounds {
            Some(rounds) => rounds,
            none => none.insert(Rounds::of(Site::open(&self.config, Some(name), None)?)?),
        };
        let wait = rounds.wait(facts, Urgency::WhenWorthIt)?;
        leads.set(u8::from(wait != Some(Wait::ForLead)));
        classifier.ledger().activity = match wait {
            Some(Wait::ForSample { texts, wanted, .. }) => {
                Activity::WaitingForSample { texts, wanted }
            }
            Some(Wait::ForLabels { labelled, drawn, wanted }) => {
                Activity::WaitingForLabels { labelled, drawn, wanted }
            }
            Some(Wait::ForLead) => Activity::Following,
            Some(Wait::ForOperator) => Activity::Paused,
            None => Activity::Starting,
        };
        let is_news =
            std::mem::replace(&mut pupil.last_wait, wait.as_ref().map(std::mem::discriminant))
                != pupil.last_wait;
        if let Some(wait) = wait.as_ref().filter(|_| is_news) {
            tracing::info!(classifier = name, "{}", in_words(wait, &self.config));
        }
        if matches!(wait, Some(Wait::ForLead | Wait::ForOperator)) {
            return Ok(());
        }
        if !std::mem::replace(&mut pupil.was_broken, snapshot.is_broken()) && snapshot.is_broken() {
            return rounds.start_again(facts);
        }
        if wait.is_some() && (snapshot.dictionary.is_some() || facts.is_overheard) {
            return Ok(());
        }
        let workshop = match pupil.workshop.take().filter(|it| it.facts == *facts) {
            Some(workshop) => workshop,
            None => self.workshop(classifier, facts)?,
        };
        if wait.is_some() {
            pupil.workshop = Some(workshop);
            return Ok(());
        }
        self.learn(classifier, rounds, &workshop)
    }

    fn learn(
        &self,
        classifier: &Classifier,
        rounds: &mut Rounds,
        workshop: &Workshop,
    ) -> anyhow::Result<()> {
        let (name, started) = (classifier.name(), Instant::now());
        tracing::info!(classifier = name, "learning");
        let round = rounds.run(workshop, &Round { classifier, lifecycle: &self.lifecycle });
        let mut ledger = classifier.ledger();
        ledger.learning_seconds += self.threads as f64 * started.elapsed().as_secs_f64();
        ledger.learner_calls += workshop.teacher.as_ref().map_or(0, PatientTeacher::asked) as u64;
        ledger.activity = Activity::Starting;
        drop(ledger);
        let (learned, rival) = round?;
        let (certificate, seconds) = (&learned.certificate, started.elapsed().as_secs());
        let found = format!(
            "a cascade from {} texts that covers {:.1}%, certified on {} {} for {}",
            learned.training_texts,
            100.0 * certificate.coverage,
            certificate.texts,
            certificate.folds.map_or("others", |_| "of them by cross-fitting"),
            certificate.promise
        );
        classifier.ledger().last_round = (rival == Rival::NoDearer)
            .then(|| format!("it found {found}, which would save no more than what is served"));
        if rival == Rival::NoDearer {
            tracing::info!(classifier = name, seconds, "what is served costs no more than {found}");
            count_round(name, "kept");
        } else {
            tracing::info!(classifier = name, seconds, "published {found}");
            count_round(name, "published");
            self.reload.notify_one();
        }
        Ok(())
    }

    /// It shares the router's teacher, whose limits and queue then hold for both.
    fn workshop(&self, classifier: &Classifier, facts: &Facts) -> anyhow::Result<Workshop> {
        let options = ModelOptions { threads: Some(self.threads), ..ModelOptions::default() };
        let Some(mut config) =
            classifier.snapshot().teacher.clone().filter(|_| !facts.is_overheard)
        else {
            return Workshop::without_teacher(
                facts.clone(),
                Recipe { options, ..Recipe::default() },
            );
        };
        let (teacher, runtime) = (classifier.fallback().teacher()?.clone(), self.runtime.clone());
        let teacher =
            PatientTeacher::sharing(teacher, runtime, facts.clone(), classifier.labels())?;
        config.override_options(&options);
        Workshop::with_teacher(&config, teacher, Recipe { options, ..Recipe::default() })
    }
}

impl Progress for Round<'_> {
    fn start(&self, stage: &str, steps: usize) {
        tracing::debug!(steps, "{stage}");
        self.classifier.ledger().activity =
            Activity::Learning { stage: stage.into(), done: 0, steps };
    }

    fn advance(&self, steps: usize) {
        if let Activity::Learning { done, .. } = &mut self.classifier.ledger().activity {
            *done += steps;
        }
    }

    fn is_cancelled(&self) -> bool {
        self.lifecycle.is_stopping()
    }
}

impl Observer for Round<'_> {}

fn in_words(wait: &Wait, config: &Path) -> String {
    match wait {
        Wait::ForSample { wanted, .. } => {
            format!("it learns next when it has sampled {wanted} texts")
        }
        Wait::ForLabels { wanted, .. } => {
            format!("it learns next when people have labelled {wanted} sampled texts on its page")
        }
        Wait::ForLead => {
            "another process is the learner, and this one follows what it publishes".into()
        }
        Wait::ForOperator => format!(
            "it learns nothing until `emb-gam rollback --lift --config {}`",
            config.display()
        ),
    }
}

fn count_round(classifier: &str, outcome: &'static str) {
    counter!("embgam_learning_rounds_total", "classifier" => classifier.to_owned(), "outcome" => outcome).increment(1);
}
