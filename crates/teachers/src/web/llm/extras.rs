//! What a request asks for beyond a reply. Servers refuse what they lack, and reasoning models
//! refuse it all.

use std::time::{Duration, Instant};

/// A set of the three below.
pub(super) type Extras = u8;
pub(super) const SCHEMA: Extras = 1;
pub(super) const LOGPROBS: Extras = 2;
pub(super) const COLD: Extras = 4;

const ALL: Extras = SCHEMA | LOGPROBS | COLD;
const NAMES: [(Extras, &str, &[&str]); 3] = [
    (SCHEMA, "a schema", &["response_format", "schema", "structured output"]),
    (LOGPROBS, "log-probabilities", &["logprob", "log prob"]),
    (COLD, "a temperature", &["temperature"]),
];
/// What to try in turn, where a refusal does not say what was too much.
const STEPS: [Extras; 5] = [SCHEMA | COLD, SCHEMA, LOGPROBS | COLD, COLD, 0];
/// An unexplained refusal may pass, so it takes this many to give up what shapes the answers.
const REFUSALS: usize = 3;
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(600);

/// What is known of one server.
#[derive(Default)]
pub(super) struct Terms {
    /// It has taken these, so a refusal has another cause.
    taken: Extras,
    refusals: usize,
    given_up: Option<(Extras, Instant)>,
}

/// The attempts at one text.
pub(super) struct Haggle {
    pub(super) asked: Extras,
    first: Extras,
    needed: Extras,
    next_step: usize,
    /// The server has named all that was left out.
    is_explained: bool,
}

impl Terms {
    pub(super) fn begin(&self) -> Haggle {
        let given_up = self.given_up.filter(|(_, when)| when.elapsed() < ASK_AGAIN_AFTER);
        let asked = ALL & !given_up.map_or(0, |(extras, _)| extras);
        Haggle { asked, first: asked, needed: self.taken & asked, next_step: 0, is_explained: true }
    }

    /// Only a success shows that less was needed: the text itself may be what was refused.
    pub(super) fn agree(&mut self, Haggle { asked, first, is_explained, .. }: Haggle) {
        self.taken |= asked;
        let dropped = first & !asked;
        if dropped == 0 || dropped & self.taken & !LOGPROBS != 0 {
            return;
        }
        self.refusals += 1;
        if is_explained || dropped == LOGPROBS || self.refusals >= REFUSALS {
            let lacking = ALL & !asked;
            if self
                .given_up
                .replace((lacking, Instant::now()))
                .is_none_or(|(old, _)| old != lacking)
            {
                let names = NAMES.iter().filter(|one| one.0 & lacking != 0).map(|one| one.1);
                let names = Vec::from_iter(names).join(" or ");
                tracing::warn!("the LLM does not take {names}, so calls go without");
            }
        }
    }
}

impl Haggle {
    /// Asks for less after a refusal with these words, if there is less to ask for.
    pub(super) fn yield_to(&mut self, said: &str) -> bool {
        let said = said.to_lowercase();
        let named = NAMES.iter().filter(|one| one.2.iter().any(|word| said.contains(word)));
        let named = named.fold(0, |all, one| all | one.0) & self.asked;
        // Log-probabilities change no answer, so they can always go.
        if named.count_ones() == 1 && named & self.needed & !LOGPROBS == 0 {
            (self.asked, self.needed) = (self.asked & !named, self.needed & !named);
            return true;
        }
        self.is_explained = false;
        while let Some(step) = STEPS.get(self.next_step) {
            self.next_step += 1;
            let less = step & self.first;
            if less != self.asked && less != self.first && less & self.needed == self.needed {
                self.asked = less;
                return true;
            }
        }
        false
    }
}
