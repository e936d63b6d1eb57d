//! Calls to one replica, cut to fit its limits.

use std::time::Instant;

use emb_gam_cascade::teacher::{Answer, Call, Failure, Priority, Replies, Reply};
use emb_gam_core::model::{TextSaliency, TokenSaliency};
use emb_gam_proto::fallback::{ClassifyRequest, ExplainRequest, Prediction};
use emb_gam_serving::dial::status_text;
use emb_gam_serving::limits::Limits;
use tonic::{Code, Status};

use super::Replica;
use super::health::Event;

impl Replica {
    /// One call, unless the replica's limits are below the router's.
    pub(crate) async fn classify(&self, call: Call<'_>) -> Result<Replies, Failure> {
        let limits = self.limits();
        let calls = async {
            let mut replies = Vec::with_capacity(call.texts.len());
            for texts in limits.split(call.texts) {
                match self.classify_once(Call { texts, ..call }, limits).await {
                    Ok(more) => replies.extend(more),
                    Err(failure @ Failure::Overloaded) if !replies.is_empty() => {
                        replies.resize(call.texts.len(), Err(failure));
                        break;
                    }
                    Err(failure) => return Err(failure),
                }
            }
            Ok(replies)
        };
        self.attend(call.texts.len(), calls).await
    }

    async fn classify_once(&self, call: Call<'_>, limits: Limits) -> Result<Replies, Failure> {
        let background = matches!(call.priority, Priority::Background);
        let left = call.deadline.map(|end| end.saturating_duration_since(Instant::now()));
        let patience_ms = left.map(|left| left.as_millis() as u64);
        let message = ClassifyRequest { texts: cut(call.texts, limits), background, patience_ms };
        let reply = self.client().classify(self.connector.request(message, call.headers)).await;
        let reply = reply.map_err(|status| self.failure(&status))?.into_inner();
        // A replica that gives its cores knows this field too, so then it cannot be left out.
        let signs = self.described.load().as_ref().is_some_and(|described| described.cores > 0);
        let fingerprint = Some(&*reply.fingerprint).filter(|given| signs || !given.is_empty());
        let order = self.class_order(&reply.labels, fingerprint)?;
        let outcome = |(text, answer): (&str, Prediction)| {
            if answer.logits.is_empty() && call.deadline.is_some() {
                return Ok(Err(Failure::TimedOut));
            }
            let truncated = answer.truncated || text.len() > limits.max_text_bytes;
            let logits = order.apply(&answer.logits).ok_or(Failure::Failed)?;
            Ok(Ok(Reply::of(Answer { logits, truncated })))
        };
        paired(call.texts, reply.predictions)?.map(outcome).collect()
    }

    pub(crate) async fn explain(&self, call: Call<'_>) -> Result<Vec<TextSaliency>, Failure> {
        let limits = self.limits();
        let calls = async {
            let mut all = Vec::with_capacity(call.texts.len());
            for texts in limits.split(call.texts) {
                let message = ExplainRequest { texts: cut(texts, limits) };
                let request = self.connector.request(message, call.headers);
                let reply = self.client().explain(request).await;
                let reply = reply.map_err(|status| self.failure(&status))?.into_inner();
                let order = self.class_order(&reply.labels, None)?;
                for (text, found) in paired(texts, reply.texts)? {
                    let tokens = found.tokens.iter().map(|token| {
                        let span = token.start as usize..token.end as usize;
                        text.get(span.clone()).ok_or(Failure::Failed)?;
                        Ok(TokenSaliency { span, l2: token.l2, sum: token.sum, dot: token.dot })
                    });
                    let tokens = tokens.collect::<Result<_, Failure>>()?;
                    all.push(TextSaliency {
                        logits: order.apply(&found.logits).ok_or(Failure::Failed)?,
                        tokens,
                    });
                }
            }
            Ok(all)
        };
        self.attend(call.texts.len(), calls).await
    }

    fn limits(&self) -> Limits {
        self.described.load_full().map_or_else(Limits::default, |described| Limits {
            max_texts: described.max_texts as usize,
            max_text_bytes: described.max_text_bytes as usize,
            max_message_bytes: described.max_message_bytes as usize,
        })
    }

    fn failure(&self, status: &Status) -> Failure {
        // tonic gives a broken connection several codes, but only its statuses have a source.
        let from_transport = std::error::Error::source(status).is_some();
        match status.code() {
            Code::ResourceExhausted if !from_transport => Failure::Overloaded,
            Code::Internal | Code::InvalidArgument | Code::Unimplemented | Code::OutOfRange
                if !from_transport =>
            {
                Failure::Failed
            }
            _ => {
                self.note(Event::ConnectionFailed, &status_text(status));
                Failure::Unavailable
            }
        }
    }
}

/// The model reads only a text's start, so one that is over the replica's limit loses its end.
fn cut(texts: &[&str], limits: Limits) -> Vec<String> {
    texts
        .iter()
        .map(|text| text[..text.floor_char_boundary(limits.max_text_bytes)].into())
        .collect()
}

fn paired<'a, T>(
    texts: &'a [&'a str],
    results: Vec<T>,
) -> Result<impl Iterator<Item = (&'a str, T)>, Failure> {
    let is_complete = texts.len() == results.len();
    is_complete.then(|| texts.iter().copied().zip(results)).ok_or(Failure::Failed)
}
