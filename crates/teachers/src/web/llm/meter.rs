//! Adds up the usage that an LLM's replies report.

use std::sync::Mutex;

use emb_gam_cascade::teacher::{Bill, Prices};
use emb_gam_llm::Usage;
use metrics::{Counter, Gauge, counter, describe_counter, describe_gauge, gauge};

use crate::watch::locked;

pub struct Meter {
    billed: Mutex<Bill>,
    /// Input, then output.
    tokens: [Counter; 2],
    /// A gauge that only rises, since the recorder's counters are whole numbers.
    spent: Gauge,
}

impl Meter {
    pub fn new(classifier: &str) -> Self {
        describe_counter!("embgam_teacher_tokens_total", "Tokens that the LLM has reported");
        describe_gauge!("embgam_teacher_spent", "What those tokens have cost since the start");
        let of_kind = |kind: &str| [("classifier", classifier.to_owned()), ("kind", kind.into())];
        Self {
            billed: Mutex::default(),
            tokens: ["input", "output"]
                .map(|it| counter!("embgam_teacher_tokens_total", &of_kind(it))),
            spent: gauge!("embgam_teacher_spent", "classifier" => classifier.to_owned()),
        }
    }

    /// At the user's prices, or else at the cost that a gateway has stated.
    pub fn count(&self, Usage { input, cached, output, cost }: Usage, prices: Option<Prices>) {
        let priced = |prices: Prices| {
            let of_cached = prices.cached_input.unwrap_or(prices.input) * cached as f64 / 1e6;
            prices.of((input - cached) as f64, output as f64) + of_cached
        };
        let mut billed = locked(&self.billed);
        billed.calls += 1;
        billed.tokens += (input + output) as f64;
        self.tokens[0].increment(input);
        self.tokens[1].increment(output);
        if let Some(money) = prices.map(priced).or(cost) {
            *billed.money.get_or_insert(0.0) += money;
            self.spent.increment(money);
        }
    }

    pub fn bill(&self) -> Option<Bill> {
        Some(*locked(&self.billed)).filter(|bill| bill.tokens > 0.0)
    }
}
