//! A proxied request's way through its task's cascade. Nobody but the client can ask the LLM, so an
//! audit, or a text for the sample, is a request that is sent on although a tier was sure of it.

use emb_gam_cascade::teacher::{Answer, RULED_OUT, Reply};
use emb_gam_cascade::{Route, Scores};

use super::audit::Audit;
use super::{Batch, Classifier, Sifted};
use crate::refusal::Refusal;

/// What the tiers make of one text, and what chance has picked it for.
pub(crate) struct Look {
    text: String,
    sifted: Sifted,
    is_sampled: bool,
    /// If it is an audit, how many cheap answers it stands for.
    audit_weight: Option<f64>,
}

impl Look {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn route(&self) -> Route {
        self.sifted.verdicts[0].route
    }

    /// If it need not go to the LLM.
    pub(crate) fn label(&self) -> Option<&str> {
        let label = || &*self.sifted.snapshot.cascade.labels()[self.sifted.verdicts[0].class];
        self.sifted.unsure.is_empty().then(label)
    }

    pub(crate) fn has_tiers(&self) -> bool {
        self.sifted.snapshot.dictionary.is_some()
    }

    pub(crate) fn is_audit(&self) -> bool {
        self.audit_weight.is_some()
    }
}

impl Classifier {
    pub(crate) async fn look_at(&self, text: &str) -> Result<Look, Refusal> {
        let mut batch = Batch { texts: vec![text.to_owned()], ..Batch::default() };
        let sifted = self.sift_unsampled(&batch).await?;
        let (snapshot, route) = (&sifted.snapshot, sifted.verdicts[0].route);
        let is_learned = snapshot.settings.keep_learning && !route.is_looked_up();
        let (draw, sampled) =
            (fastrand::f64(), if is_learned { snapshot.sample_share() } else { 0.0 });
        let audited = match route {
            Route::Tier(_) | Route::Remembered => sampled.max(snapshot.audit_share()),
            _ => 0.0,
        };
        Ok(Look {
            text: batch.texts.remove(0),
            is_sampled: draw < sampled,
            audit_weight: (draw < audited).then(|| 1.0 / audited - 1.0),
            sifted,
        })
    }

    pub(crate) fn count_cheap_answer(&self, Look { sifted, .. }: Look) {
        self.record(&sifted.snapshot, &sifted.verdicts);
    }

    /// Takes the label of the LLM's reply, which may not be one of the cascade's yet.
    pub(crate) fn overhear(&self, look: Look, label: Option<&str>) {
        let Look { text, sifted: Sifted { snapshot, mut verdicts, .. }, is_sampled, audit_weight } =
            look;
        let classes = snapshot.cascade.labels();
        let logit = |one: &String| if Some(&**one) == label { 0.0 } else { RULED_OUT };
        let reply = match Vec::from_iter(classes.iter().map(logit)) {
            logits if logits.contains(&0.0) => Reply::Answer(Answer { logits, truncated: false }),
            _ => Reply::NoLabel(String::new()),
        };
        if let Some(files) = snapshot.recorder.as_ref().filter(|_| snapshot.settings.keep_learning)
        {
            files.overhear(&text, label, is_sampled);
            let answer = reply.answer().map(|answer| (&*text, answer));
            snapshot.memory.iter().for_each(|memory| files.remember(answer.into_iter(), memory));
        }
        if let Some(weight) = audit_weight {
            let audit = Audit::of(&snapshot, &text, &verdicts[0], is_sampled);
            self.count_audits(&[audit], std::slice::from_ref(&reply), weight);
        }
        verdicts[0].settle(Some(reply), Scores::None);
        self.record(&snapshot, &verdicts);
    }
}
