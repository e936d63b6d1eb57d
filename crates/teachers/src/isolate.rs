//! Finds the texts that a model fails on, so that they do not fail the others.

use emb_gam_cascade::teacher::{Call, Failure, HARMLESS_TEXT, Priority, Replies, Reply};

/// Halves a failed call for as long as the model answers a harmless text.
pub(crate) async fn isolating<'c, F: Future<Output = Result<Replies, Failure>>>(
    call: Call<'c>,
    ask: impl Fn(Call<'c>) -> F,
) -> Result<Replies, Failure> {
    let outcome = ask(call).await;
    // A lone text of a request has no neighbours to spare, and its caller is waiting.
    let is_lone = call.texts.len() == 1 && call.priority == Priority::Request;
    if outcome != Err(Failure::Failed) || is_lone {
        return outcome;
    }
    let (mut replies, mut parts) = (Vec::new(), Vec::new());
    let mut failed = Some(call.texts);
    loop {
        if let Some(texts) = failed.take() {
            ask(Call { texts: &[HARMLESS_TEXT], ..call }).await?;
            match texts.split_at(texts.len() / 2) {
                ([], _) => replies.push(Ok(Reply::Refused)),
                (first, second) => parts.extend([second, first]),
            }
        }
        let Some(texts) = parts.pop() else { return Ok(replies) };
        match ask(Call { texts, ..call }).await {
            Err(Failure::Failed) => failed = Some(texts),
            more => replies.extend(more?),
        }
    }
}
