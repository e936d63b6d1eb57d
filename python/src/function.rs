//! A Python function as the teacher. `embgam/_teacher.py` calls it and reads what it returns.

use std::sync::Arc;

use anyhow::Context;
use emb_gam_batch::RowAnswer;
use emb_gam_batch::answer::Probabilities;
use emb_gam_cascade::Route;
use emb_gam_cascade::teacher::Failure;
use emb_gam_core::model::top_class;
use emb_gam_teachers::FunctionConfig;
use pyo3::prelude::*;

use crate::threads::Caller;

/// The attributes of `embgam._teacher.Teacher` that a learner needs.
#[derive(FromPyObject)]
pub(crate) struct Described {
    name: String,
    fingerprint: String,
    labels: Vec<String>,
    spare_classes: usize,
}

impl Described {
    pub(crate) fn called_by(self, caller: &Caller) -> FunctionConfig {
        let (Self { name, fingerprint, labels, spare_classes }, caller) = (self, caller.clone());
        let ask = move |texts: &[&str]| Ok(caller.ask(texts).ok_or(Failure::Failed)?.1);
        FunctionConfig::new([name, fingerprint], (labels, spare_classes), Arc::new(ask))
    }
}

/// Has the function answer the rows that the tiers left, and gives the spare classes the names that
/// it has shown by now.
pub(crate) fn complete(
    answers: &mut [Option<RowAnswer>],
    texts: &[Option<&str>],
    caller: &Caller,
) -> anyhow::Result<()> {
    let rows = answers.iter_mut().zip(texts).filter_map(|(row, text)| row.as_mut().zip(*text));
    let (unsure, others): (Vec<_>, Vec<_>) =
        rows.partition(|(answer, _)| answer.route == Route::Abstained.name());
    let texts = Vec::from_iter(unsure.iter().map(|(_, text)| *text));
    let (labels, replies) = caller.ask(&texts).context("it was cancelled")?;
    let labels: Arc<[String]> = labels.into();
    for ((answer, _), reply) in unsure.into_iter().zip(replies) {
        let contributions = answer.contributions.is_some().then(Vec::new);
        *answer = reply.map_or_else(RowAnswer::unanswered, |values| {
            let (class, labels) = (top_class(&values), labels.clone());
            RowAnswer {
                contributions,
                ..RowAnswer::new(class, Probabilities { labels, values }, Route::Teacher)
            }
        });
    }
    for (answer, _) in others {
        if answer.label.as_deref().is_some_and(FunctionConfig::is_spare) {
            let class = answer.probabilities.as_ref().map(|all| top_class(&all.values));
            answer.label = class.and_then(|class| labels.get(class)).cloned();
        }
    }
    Ok(())
}
