//! Whether the promise holds, in all and in each class, and on what evidence.

use emb_gam_cascade::certificate::Proof;
use emb_gam_core::labels::same;
use emb_gam_pages::percent;
use serde::Serialize;

use super::words::{Finding, counted, fine, listed, stated};
use crate::classifier::{Classifier, Estimate, Snapshot, Standing};

#[derive(Serialize)]
pub(crate) struct Promise {
    state: State,
    /// Why no certificate covers the cascade.
    uncertified: Option<String>,
    pub(crate) max_disagreement: Option<f64>,
    confidence: Option<f64>,
    certified_texts: Option<usize>,
    /// Of the cascade in force.
    audits: u64,
    disagreement: Option<Estimate>,
    classes: Vec<Class>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    /// There are no cheap tiers, so nothing can be lost.
    Exact,
    Holding,
    InDoubt,
    Broken,
    /// It is certified, but nothing checks it on live traffic.
    Unaudited,
    Uncertified,
}

#[derive(Serialize)]
struct Class {
    label: String,
    /// These two are the certificate's.
    max_miss: Option<f64>,
    proof: Option<Proof>,
    /// These two are known once an audit has met the class.
    coverage: Option<f64>,
    missed: Option<Estimate>,
    broken: bool,
}

impl Promise {
    /// Each class goes by the name that is `shown` for its label.
    pub(super) fn of(
        classifier: &Classifier,
        (snapshot, shown): (&Snapshot, &[String]),
        standing: &Standing,
    ) -> Self {
        let (uncertified, broken) = (classifier.certified().err(), snapshot.broken_classes());
        let certificate = snapshot.cover.newest().ok().filter(|_| uncertified.is_none());
        let class = |(position, label): (usize, &String)| {
            let class = snapshot.class_at(position);
            let proven =
                certificate.and_then(|it| it.classes.iter().find(|it| same(&it.label, label)));
            let (coverage, missed) = standing.class(class).unzip();
            let (max_miss, proof) = proven.map(|it| (it.max_miss, it.proof)).unzip();
            Class {
                label: shown[position].clone(),
                max_miss,
                proof,
                coverage,
                missed,
                broken: broken.contains(&class),
            }
        };
        let (promise, disagreement) = (snapshot.promise.as_ref(), standing.disagreement());
        let budget = promise.map(|promise| promise.max_disagreement);
        let seems_over = disagreement.zip(budget).is_some_and(|(it, most)| it.at_least > most);
        let state = match () {
            () if snapshot.dictionary.is_none() => State::Exact,
            () if snapshot.is_broken() => State::Broken,
            () if uncertified.is_some() => State::Uncertified,
            () if snapshot.is_in_doubt() || seems_over => State::InDoubt,
            () if snapshot.settings.audit.share == 0.0 => State::Unaudited,
            () => State::Holding,
        };
        let labels = snapshot.labels.iter().enumerate();
        Self {
            state,
            uncertified,
            max_disagreement: budget,
            confidence: promise.map(|promise| 1.0 - promise.risk),
            certified_texts: certificate.map(|it| it.texts),
            audits: standing.audits,
            disagreement,
            classes: labels.filter(|_| state != State::Exact).map(class).collect(),
        }
    }

    pub(super) fn in_words(&self) -> Finding {
        let mut answer = Finding::to("promise", "Is the promise holding?");
        match self.state {
            State::Exact => answer.say("Yes. There are no cheap tiers yet, so every answer is the teacher's own."),
            State::Holding if self.disagreement.is_none() => answer.say("It is certified, and no answer has been audited yet."),
            State::Holding => answer.say("Yes."),
            State::InDoubt => answer.warn("It is in doubt: recent audits find more disagreement than it allows."),
            State::Broken => answer.alarm("No. Audits have shown it to be broken, so more texts go to the teacher until it holds again. The traffic or the teacher has changed."),
            State::Unaudited => answer.say("It is certified, but there are no audits, so a change in the traffic would go unseen."),
            State::Uncertified => answer.warn("Nothing is promised."),
        }
        if let Some(why) = &self.uncertified {
            answer.warn(format!("The cascade is not certified: {why}."));
        }
        if let (Some(most), Some(confidence), Some(texts)) =
            (self.max_disagreement, self.confidence, self.certified_texts)
        {
            answer.say(format!(
                "At most {} of all texts may get another label than the teacher's, as {} showed with {} confidence.",
                stated(most),
                counted(texts as u64, "sampled text"),
                stated(confidence)
            ));
        }
        if let Some(Estimate { share, at_least, at_most }) = self.disagreement {
            let verdict = match self.max_disagreement {
                Some(most) if at_most <= most => ", which confirms it",
                Some(most) if at_least <= most => ", so they cannot yet confirm it by themselves",
                _ => "",
            };
            let [share, at_least, at_most] = [share, at_least, at_most].map(fine);
            answer.say(format!(
                "By {}, the disagreement is {share}. With 95% confidence it is between {at_least} and {at_most}{verdict}.",
                counted(self.audits, "audit")
            ));
        }
        self.say_classes(&mut answer);
        answer
    }

    fn say_classes(&self, answer: &mut Finding) {
        let named = |is_it: fn(&Class) -> bool| {
            listed(self.classes.iter().filter(|class| is_it(class)).map(|class| &*class.label))
        };
        let is_over = |class: &Class| {
            class.missed.zip(class.max_miss).is_some_and(|(missed, most)| missed.at_least > most)
        };
        let audited = self.classes.iter().filter_map(|class| Some((class, class.missed?.share)));
        let worst = audited.max_by(|one, other| one.1.total_cmp(&other.1));
        if let Some(labels) = named(|class| class.broken) {
            answer.alarm(format!("Too many texts of {labels} have got another label."));
        } else if let Some(labels) = named(is_over) {
            answer.warn(format!(
                "More texts of {labels} seem to get another label than the bound allows."
            ));
        } else if let Some((Class { label, max_miss: Some(most), .. }, missed)) = worst {
            let mut line = "No class is shown to be over its bound.".to_owned();
            if missed > 0.0 {
                let [missed, most] = [missed, *most].map(percent);
                line += &format!(
                    " The most missed is “{label}”, at {missed} beside a bound of {most}."
                );
            }
            answer.say(line);
        }
        if let Some(labels) = named(|class| class.proof == Some(Proof::TooFewTexts)) {
            answer.say(format!(
                "The certificate had too few texts of {labels} to prove the usual bound."
            ));
        }
    }
}
