//! Calls to one replica, cut to fit its limits.

use bert_fallback::{Answer, Priority};
use emb_gam_core::model::{TextSaliency, TokenSaliency};
use emb_gam_proto::fallback::{ClassifyRequest, ExplainRequest};
use tonic::{Code, Status};

use super::{Event, Replica};
use crate::client::status_text;
use crate::fallback::{Call, Failure};
use crate::limits::Limits;

impl Replica {
    /// One call, unless the replica's limits are below the router's.
    pub(in crate::fallback) async fn classify(
        &self,
        call: Call<'_>,
    ) -> Result<Vec<Answer>, Failure> {
        let limits = self.limits();
        let background = matches!(call.priority, Priority::Background);
        let calls = async {
            let mut answers = Vec::with_capacity(call.texts.len());
            for texts in limits.split(call.texts) {
                let message = ClassifyRequest { texts: cut(texts, limits), background };
                let request = self.connector.request(message, call.trace);
                let reply = self.client.clone().classify(request).await;
                let reply = reply.map_err(|status| self.failure(&status))?.into_inner();
                let order = self.class_order(&reply.labels)?;
                for (text, answer) in paired(texts, reply.predictions)? {
                    let truncated = answer.truncated || text.len() > limits.max_text_bytes;
                    answers.push(Answer { logits: order.apply(&answer.logits)?, truncated });
                }
            }
            Ok(answers)
        };
        self.attend(call.texts.len(), calls).await
    }

    pub(in crate::fallback) async fn explain(
        &self,
        call: Call<'_>,
    ) -> Result<Vec<TextSaliency>, Failure> {
        let limits = self.limits();
        let calls = async {
            let mut all = Vec::with_capacity(call.texts.len());
            for texts in limits.split(call.texts) {
                let message = ExplainRequest { texts: cut(texts, limits) };
                let request = self.connector.request(message, call.trace);
                let reply = self.client.clone().explain(request).await;
                let reply = reply.map_err(|status| self.failure(&status))?.into_inner();
                let order = self.class_order(&reply.labels)?;
                for (text, found) in paired(texts, reply.texts)? {
                    let tokens = found.tokens.iter().map(|token| {
                        let span = token.start as usize..token.end as usize;
                        text.get(span.clone()).ok_or(Failure::Failed)?;
                        Ok(TokenSaliency { span, l2: token.l2, sum: token.sum, dot: token.dot })
                    });
                    let tokens = tokens.collect::<Result<_, Failure>>()?;
                    all.push(TextSaliency { logits: order.apply(&found.logits)?, tokens });
                }
            }
            Ok(all)
        };
        self.attend(call.texts.len(), calls).await
    }

    fn limits(&self) -> Limits {
        self.described().map_or_else(Limits::default, |described| Limits {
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
            Code::Internal | Code::InvalidArgument | Code::Unimplemented if !from_transport => {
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
