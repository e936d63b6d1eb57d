//! Whether a request gets a cheap answer. When in doubt, it goes to the LLM.

use std::sync::Arc;

use emb_gam_cascade::Route;
use emb_gam_llm::tasks::Sight;
use emb_gam_llm::{PassReason, Passed, Request, Said, Written};
use emb_gam_teachers::Task;

use crate::classifier::{Classifier, Look};
use crate::proxy::{Account, Proxy};
use crate::service::Service;

pub(super) enum Choice {
    Answer(Arc<Classifier>, Route, Written),
    SendOn(Passed, Subject),
}

/// What the reply to a request that is sent on can teach.
pub(super) enum Subject {
    Nothing,
    /// Whether requests like it are a task.
    Stranger(Box<Request>),
    /// It has no look if the task learns nothing from it.
    Task(Arc<Classifier>, Option<Box<(Request, Look)>>),
}

impl Subject {
    pub(super) fn classifier(&self) -> Option<&Arc<Classifier>> {
        if let Self::Task(classifier, _) = self { Some(classifier) } else { None }
    }
}

pub(super) async fn choose(
    service: &Service,
    proxy: &Proxy,
    account: &Account,
    request: Result<Request, PassReason>,
) -> Choice {
    let request = match request {
        Ok(request) => request,
        Err(reason) => return Choice::SendOn(reason.into(), Subject::Nothing),
    };
    let slots = request.slots(account.scope);
    let own = service.classifiers().into_iter().filter_map(|classifier| {
        let task = classifier.fallback().task()?.clone();
        let text = task.known().text_in(&slots)?;
        Some((classifier, task, text))
    });
    // Of two templates that fit, the longer says more.
    let Some((classifier, task, text)) = own.min_by_key(|(.., text)| text.len()) else {
        let why = proxy.why_no_task(Sight { request: &request, slots: &slots });
        return Choice::SendOn(why, Subject::Stranger(request.into()));
    };
    if classifier.snapshot().settings.is_off {
        return Choice::SendOn(PassReason::SwitchedOff.into(), Subject::Task(classifier, None));
    }
    let Ok(look) = classifier.look_at(text).await else {
        return Choice::SendOn(PassReason::TooLarge.into(), Subject::Task(classifier, None));
    };
    // Only a caller whose key counts may know what the tiers make of a text.
    let said = match proxy.trusts(account, classifier.name()) {
        true => usual_reply(&task, &request, &look),
        false => Err(PassReason::KeyCheck),
    };
    match said {
        Ok(said) => {
            let (route, written) = (look.route(), request.answer(&said));
            classifier.count_cheap_answer(look);
            if request.is_stored {
                proxy.note_response(account, &written.id, classifier.name());
            }
            Choice::Answer(classifier, route, written)
        }
        Err(reason) => {
            Choice::SendOn(reason.into(), Subject::Task(classifier, Some((request, look).into())))
        }
    }
}

fn usual_reply(task: &Task, request: &Request, look: &Look) -> Result<Said, PassReason> {
    let known = task.known();
    if request.is_stored && known.is_followed_up {
        return Err(PassReason::FollowedUp);
    }
    let label = look.label().ok_or(if look.has_tiers() {
        PassReason::Unsure
    } else {
        PassReason::Learning
    })?;
    let (said, tokens) = known.classes.reply(label).ok_or(PassReason::NoReplyYet)?;
    if request.limit.is_some_and(|limit| limit < tokens) {
        return Err(PassReason::TokenLimit);
    }
    if look.is_audit() {
        return Err(PassReason::Audit);
    }
    let model = if said.model.is_empty() { &request.model } else { &said.model };
    Ok(Said { model: model.clone(), ..said.clone() })
}
