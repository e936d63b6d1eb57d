//! Reads a label, and how sure the model was of it, from a chat completion.

use std::ops::Range;

use emb_gam_cascade::teacher::{RULED_OUT, Reply};
use emb_gam_llm::Usage;
use emb_gam_llm::label::{Named, folded, named};
use serde::Deserialize;
use serde_json::Value;

use crate::web::protocol::{no_label, only};

#[derive(Deserialize)]
pub(super) struct Completion {
    choices: Vec<Choice>,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    message: Value,
    finish_reason: Option<String>,
    #[serde(default)]
    logprobs: Value,
}

#[derive(Deserialize)]
struct Token {
    token: String,
    logprob: f32,
    #[serde(default)]
    top_logprobs: Vec<Token>,
}

impl Completion {
    pub(super) fn usage(&self) -> Usage {
        Usage::read(&self.usage).unwrap_or_default()
    }

    /// Also says whether the reply would do for any text with that label.
    pub(super) fn read(&self, labels: &[String]) -> (Reply, bool) {
        let Some(choice) = self.choices.first() else { return (Reply::Refused, false) };
        let whole = choice.message["content"].as_str();
        let parts = choice.message["content"].as_array().into_iter().flatten();
        let parts =
            parts.filter(|part| part["type"] == "text").filter_map(|part| part["text"].as_str());
        let words: String = whole.into_iter().chain(parts).collect();
        let calls = &choice.message["tool_calls"];
        let arguments = calls[0]["function"]["arguments"].as_str();
        let has_more = arguments.is_some() && (!words.trim().is_empty() || !calls[1].is_null());
        let content = arguments.map_or(words, str::to_owned);
        let found = match (choice.finish_reason.as_deref(), choice.message["refusal"].as_str()) {
            (Some("content_filter" | "error"), _) => Err(Reply::Refused),
            // What was cut short may be the start of another label.
            (Some("length"), _) => {
                Err(no_label(&format!("(cut off by its token limit) {content}")))
            }
            (_, Some(refusal)) if !refusal.is_empty() => Err(no_label(refusal)),
            // Gateways answer so when a provider fails.
            _ if content.trim().is_empty() => Err(Reply::Refused),
            _ => named(&content, labels).ok_or_else(|| no_label(&content)),
        };
        let Named { class, span, is_all } = match found {
            Ok(found) => found,
            Err(reply) => return (reply, false),
        };
        let mut answer = only(class, labels.len());
        let tokens = Vec::<Token>::deserialize(&choice.logprobs["content"]).unwrap_or_default();
        if let Some(shares) = shares(&tokens, &content, span, class, labels) {
            // What it wrote is its answer, even if it was not the likeliest.
            let top = shares[class].max(f32::MIN_POSITIVE).ln();
            for (other, share) in
                shares.into_iter().enumerate().filter(|&(other, _)| other != class)
            {
                answer.logits[other] = (share.ln() - top).clamp(RULED_OUT, -0.01);
            }
        }
        (Reply::Answer(answer), is_all && !has_more)
    }
}

/// Each label's probability. Where the model could have taken another token, that token's share
/// goes to the other labels that it leads to.
fn shares(
    tokens: &[Token],
    content: &str,
    span: Range<usize>,
    class: usize,
    labels: &[String],
) -> Option<Vec<f32>> {
    let written: String = tokens.iter().map(|token| token.token.as_str()).collect();
    // Servers cut reasoning and code fences from the content, but not from the tokens.
    let cut = written.rfind(&content[..span.end]).filter(|_| !span.is_empty())?;
    let span = cut + span.start..cut + span.end;
    let (mut shares, mut so_far, mut start) = (vec![0.0; labels.len()], 1.0, 0);
    let names: Vec<String> = labels.iter().map(|label| folded(label)).collect();
    for token in tokens {
        let end = start + token.token.len();
        if start < span.end && end > span.start {
            let mut turns = vec![0.0; labels.len()];
            for other in token.top_logprobs.iter().filter(|other| other.token != token.token) {
                let instead = [&written[..start], &other.token].concat();
                let begun = instead.get(span.start.min(start)..).unwrap_or_default();
                let begun =
                    folded(begun.trim_start_matches([' ', '"']).trim_end_matches(['"', '}', '.']));
                let led_to: Vec<_> = (0..labels.len())
                    .filter(|&at| !begun.is_empty() && names[at].starts_with(&begun))
                    .collect();
                led_to
                    .iter()
                    .for_each(|&at| turns[at] += other.logprob.exp() / led_to.len() as f32);
            }
            // Tokens that lead to no label do not count: servers list even those that the schema
            // forbids, beside which a forced token looks unlikely.
            let taken = token.logprob.exp().max(f32::MIN_POSITIVE);
            let all = taken + turns.iter().sum::<f32>();
            shares.iter_mut().zip(turns).for_each(|(share, turn)| *share += so_far * (turn / all));
            so_far *= taken / all;
        }
        start = end;
    }
    shares[class] += so_far;
    Some(shares)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn labels() -> Vec<String> {
        ["card_arrival", "card_lost", "other"].map(Into::into).into()
    }

    fn answer(choice: Value) -> Reply {
        Completion::deserialize(json!({"choices": [choice]})).unwrap().read(&labels()).0
    }

    #[test]
    fn a_refusal_that_may_pass_is_not_a_reply_without_a_label() {
        let ended = |content: Value, why: &str| {
            answer(json!({"message": {"content": content}, "finish_reason": why}))
        };
        let parts =
            json!([{"type": "thinking", "text": "card_lost"}, {"type": "text", "text": "other"}]);
        assert_eq!(ended(parts, "stop").under(Default::default()), Some(2));
        assert_eq!(ended(json!("no idea"), "stop"), Reply::NoLabel("no idea".into()));
        assert!(matches!(ended(json!("other"), "length"), Reply::NoLabel(_)));
        let refusal = answer(json!({"message": {"content": null, "refusal": "other"}}));
        assert_eq!(refusal, Reply::NoLabel("other".into()));
        assert_eq!(ended(json!("other"), "content_filter"), Reply::Refused);
        assert_eq!(ended(Value::Null, "stop"), Reply::Refused);
    }

    #[test]
    fn log_probabilities_are_followed_along_the_label() {
        let token = |text: &str, share: f64, others: &[(&str, f64)]| {
            let others: Vec<_> = others
                .iter()
                .map(|(text, share)| json!({"token": text, "logprob": share.ln()}))
                .collect();
            json!({"token": text, "logprob": share.ln(), "top_logprobs": others})
        };
        for cut in ["", "```json\n", "<think>{\"label\":\"card_lost\"}?</think>"] {
            let tokens = [
                token(cut, 0.1, &[]),
                token("{\"label\":\"", 0.5, &[]),
                token("card", 0.4, &[("card", 0.4), ("Sure", 0.4), ("oth", 0.1)]),
                token("_", 0.001, &[("board", 0.9)]),
                token("lost", 0.75, &[("arr", 0.25)]),
                token("\"}", 1.0, &[]),
            ];
            let mut shares = answer(json!({"message": {"content": "{\"label\":\"card_lost\"}"}, "logprobs": {"content": tokens}})).answer().unwrap().logits.clone();
            emb_gam_core::model::softmax(&mut shares);
            assert!(
                shares.iter().zip([0.2, 0.6, 0.2]).all(|(got, due)| (got - due).abs() < 1e-5),
                "{cut}: {shares:?}"
            );
        }
    }
}
