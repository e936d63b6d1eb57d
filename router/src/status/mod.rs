//! `GET /status`: what every classifier is doing, in figures and in plain words. `emb-gam status`
//! and the page show those words as they are. Nothing here holds a caller's text.

mod learner;
mod promise;
mod proxy;
mod review;
mod savings;
mod teacher;
mod words;

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use emb_gam_proto::v1::Route;
use serde::Serialize;

use self::learner::Learner;
use self::promise::Promise;
use self::proxy::{Proxy, passes_in_words};
use self::review::Review;
use self::savings::{Budgets, Savings};
use self::teacher::Teacher;
pub use self::words::{Finding, Severity};
use crate::classifier::Classifier;
use crate::metrics::{ROUTES, route_index};
use crate::passes::Pass;
use crate::service::Service;

#[derive(Serialize)]
pub(crate) struct Status {
    version: &'static str,
    ready: bool,
    /// About the router as a whole.
    pub(crate) answers: Vec<Finding>,
    proxy: Option<Proxy>,
    pub(crate) classifiers: BTreeMap<String, Report>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    version: String,
    labels: Vec<String>,
    multi_label: bool,
    /// These figures, and the savings, are of the time since it started.
    seconds: u64,
    pub(crate) texts: u64,
    coverage: f64,
    routes: BTreeMap<&'static str, u64>,
    recent_coverage: f64,
    pub(crate) growth: Vec<GrowthPoint>,
    savings: Savings,
    pub(crate) promise: Promise,
    teacher: Teacher,
    learner: Learner,
    review: Option<Review>,
    passed: Vec<Pass>,
    #[serde(flatten)]
    pub(crate) budgets: Budgets,
    /// The worst among the answers.
    level: Severity,
    pub(crate) answers: Vec<Finding>,
}

/// The coverage of the texts since the point before.
#[derive(Serialize)]
pub(crate) struct GrowthPoint {
    pub(crate) texts: u64,
    pub(crate) coverage: f64,
}

impl Status {
    /// It reads files, so it must stay off the async workers.
    pub(crate) fn of(service: &Service, headers: &HeaderMap) -> Self {
        let (classifiers, proxy) = (service.classifiers(), Proxy::of(service));
        let is_operator = service.security.is_operator(headers);
        let report = |one: &Classifier| Report::of(one, service.passes.of(one.name()), is_operator);
        Self {
            version: env!("CARGO_PKG_VERSION"),
            ready: service.lifecycle.is_ready(),
            answers: trouble(service)
                .into_iter()
                .chain(proxy.as_ref().map(Proxy::in_words))
                .collect(),
            proxy,
            classifiers: classifiers
                .iter()
                .map(|one| (one.name().to_owned(), report(one)))
                .collect(),
        }
    }
}

/// The calls, tokens and money that a classifier has saved, as far as each is known.
pub(crate) fn saved(classifier: &Classifier) -> [(&'static str, Option<f64>); 3] {
    let ledger = classifier.ledger().clone();
    Savings::of(classifier, &ledger, &routes(classifier)).saved()
}

fn trouble(service: &Service) -> Option<Finding> {
    let mut answer = Finding::to("router", "Is the router well?");
    if !service.lifecycle.is_ready() {
        answer.alarm("It is not ready, so a load balancer sends it nothing.");
    }
    if service.has_rejected_reload() {
        answer.warn("Its files have changed, but cannot be put in force, so it serves the earlier settings. Its log says why.");
    }
    (!answer.lines.is_empty()).then_some(answer)
}

impl Report {
    fn of(classifier: &Classifier, passed: Vec<Pass>, is_operator: bool) -> Self {
        let (snapshot, ledger) = (classifier.snapshot(), classifier.ledger().clone());
        let (standing, routes) = (snapshot.standing().clone(), routes(classifier));
        let savings = Savings::of(classifier, &ledger, &routes);
        let labels = match classifier.is_task() && !is_operator {
            true => (1..=snapshot.labels.len()).map(|number| format!("reply {number}")).collect(),
            false => snapshot.labels.clone(),
        };
        let promise = Promise::of(classifier, (&snapshot, &labels), &standing);
        let (teacher, learner) =
            (Teacher::of(classifier, &ledger), Learner::of(classifier, &ledger));
        let budgets = Budgets::of(&snapshot, &standing);
        let review = Review::of(classifier);
        let mut answers = vec![
            savings.in_words(&ledger, &routes, &snapshot),
            promise.in_words(),
            teacher.in_words(),
            learner.in_words(),
            learner.published_in_words(),
            budgets.in_words(&snapshot),
            Review::in_words(review.as_ref()),
        ];
        answers.extend(passes_in_words(&passed));
        let growth = &ledger.growth;
        Self {
            version: snapshot.version.clone(),
            labels,
            multi_label: !snapshot.cascade.head().is_single(),
            seconds: ledger.started.elapsed().as_secs(),
            texts: growth.texts(),
            coverage: growth.covered() as f64 / growth.texts().max(1) as f64,
            routes,
            recent_coverage: growth.coverage_lately(),
            growth: growth
                .points()
                .map(|(texts, coverage)| GrowthPoint { texts, coverage })
                .collect(),
            savings,
            promise,
            teacher,
            learner,
            review,
            passed,
            budgets,
            level: answers.iter().map(|answer| answer.level).max().unwrap_or_default(),
            answers,
        }
    }
}

fn routes(classifier: &Classifier) -> BTreeMap<&'static str, u64> {
    let tally = classifier.tally();
    let count = |route| match route {
        Route::Unanswered => tally.unanswered,
        route => tally.texts.iter().map(|by_route| by_route[route_index(route)]).sum(),
    };
    ROUTES.map(|route| (route.name(), count(route))).into()
}
