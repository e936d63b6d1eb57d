//! Overhears a reply on its way to the client, and learns from it when it ends or the client leaves.

use std::sync::Arc;

use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, HeaderValue};
use emb_gam_cascade::teacher::Prices;
use emb_gam_llm::tasks::Sight;
use emb_gam_llm::{Api, Outcome};

use super::bodies::{MOST_READ_BYTES, unpacked};
use super::choice::Subject;
use crate::proxy::Account;
use crate::service::Service;

/// Of a long stream this much of the end is kept, which has its usage.
const END_BYTES: usize = MOST_READ_BYTES / 4;

pub(super) struct Listener {
    service: Arc<Service>,
    api: Api,
    encoding: Option<HeaderValue>,
    account: Account,
    prices: Option<Prices>,
    subject: Subject,
    reply: Vec<u8>,
    is_whole: bool,
}

impl Listener {
    pub(super) fn new(
        service: Arc<Service>,
        (api, headers): (Api, &HeaderMap),
        account: Account,
        prices: Option<Prices>,
        subject: Subject,
    ) -> Self {
        let encoding = headers.get(CONTENT_ENCODING).cloned();
        Self { service, api, encoding, account, prices, subject, reply: Vec::new(), is_whole: true }
    }

    pub(super) fn hear(&mut self, chunk: &[u8]) {
        self.reply.extend_from_slice(chunk);
        if self.reply.len() > MOST_READ_BYTES {
            self.reply.drain(..self.reply.len() - END_BYTES);
            self.is_whole = false;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let subject = std::mem::replace(&mut self.subject, Subject::Nothing);
        let reply = unpacked(self.encoding.as_ref(), std::mem::take(&mut self.reply));
        let Self { service, api, account, prices, .. } = &*self;
        let (Some(proxy), prices) = (&service.proxy, *prices) else { return };
        let mut heard = api.hear(&api.whole(&reply));
        if !self.is_whole {
            heard.outcome = Outcome::Other;
        }
        let task = subject.classifier().and_then(|it| it.fallback().task()).cloned();
        let meter = task.as_ref().map_or(&proxy.meter, |task| &task.meter);
        heard.usage.inspect(|&usage| meter.count(usage, prices));
        match (subject, task) {
            (Subject::Task(classifier, Some(asked)), Some(task)) if heard.outcome.teaches() => {
                let (request, look) = *asked;
                proxy.trust(account, classifier.name());
                if request.is_stored {
                    proxy.note_response(account, &heard.id, classifier.name());
                }
                let label = task.known().hear(look.text(), &request, &heard);
                classifier.overhear(look, label.as_deref());
            }
            (Subject::Stranger(request), _) => {
                let slots = &request.slots(account.scope);
                proxy.look_for_task(Sight { request: &request, slots }, &heard);
            }
            _ => {}
        }
    }
}
