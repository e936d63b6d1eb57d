//! What was learned from one table, as the source of that table's answers.

use std::sync::Arc;

use emb_gam_cascade::Route;
use emb_gam_cascade::table::{Decision, LearnedTable};
use emb_gam_core::model::top_class;

use crate::answer::Probabilities;
use crate::{Asked, Head, RowAnswer, Source};

/// The teacher gets only the unsure share of a step.
const TEACHER_STEPS: usize = 8;

impl Source for LearnedTable<'_> {
    /// Its threshold is the certified one, and it gives no explanations.
    fn answer(&self, texts: &[&str], _: Asked) -> anyhow::Result<Vec<RowAnswer>> {
        let (labels, head): (Arc<[String]>, _) = (self.labels().into(), self.head());
        let answer = |Decision { route, probabilities: values, truncated }| {
            if route == Route::Unanswered {
                return RowAnswer::unanswered();
            }
            let class = top_class(&values);
            let listed = head.listed(head.read(class, &values).0, &labels);
            let probabilities = Probabilities { labels: labels.clone(), values };
            RowAnswer { labels: listed, truncated, ..RowAnswer::new(class, probabilities, route) }
        };
        Ok(self.classify(texts)?.into_iter().map(answer).collect())
    }

    fn labels(&self) -> &[String] {
        &self.teacher().facts().labels
    }

    fn head(&self) -> Head {
        self.teacher().facts().head
    }

    fn step(&self) -> usize {
        TEACHER_STEPS * self.teacher().step()
    }

    fn identity(&self) -> String {
        format!("a table under {:?}, {:?}", self.teacher().facts().fingerprint, self.labels())
    }

    fn is_learned_anew(&self) -> bool {
        true
    }

    fn undelivered(&self) -> Vec<String> {
        self.teacher().undelivered()
    }
}
