//! What a proxy has found, and why requests have gone to the LLM.

use emb_gam_pages::thousands;
use serde::Serialize;

use super::words::{Finding, counted};
use crate::passes::Pass;
use crate::service::Service;

#[derive(Serialize)]
pub(super) struct Proxy {
    endpoint: String,
    tasks: usize,
    max_tasks: usize,
    /// These three are of the requests that belong to no task.
    passed: Vec<Pass>,
    tokens_spent: Option<f64>,
    money_spent: Option<f64>,
}

impl Proxy {
    pub(super) fn of(service: &Service) -> Option<Self> {
        let proxy = service.proxy.as_ref()?;
        let bill = proxy.meter.bill();
        Some(Self {
            endpoint: proxy.endpoint.name(),
            tasks: service.classifiers().iter().filter(|it| it.is_task()).count(),
            max_tasks: proxy.config().max_tasks,
            passed: service.passes.of(""),
            tokens_spent: bill.map(|it| it.tokens),
            money_spent: bill.and_then(|it| it.money),
        })
    }

    pub(super) fn in_words(&self) -> Finding {
        let mut answer = Finding::to("proxy", "What has the proxy found?");
        let Self { endpoint, tasks, max_tasks, .. } = self;
        let tasks = counted(*tasks as u64, "classification task");
        answer.say(format!(
            "In front of {endpoint}, it has {tasks}, and room for {max_tasks} in all."
        ));
        let others = self.passed.iter().map(|pass| pass.requests).sum();
        if others > 0 {
            let tokens =
                self.tokens_spent.map(|it| format!(", for {} tokens", thousands(it as usize)));
            let money = self.money_spent.map(|it| format!(" that cost {it:.4}"));
            let spent = String::from_iter([tokens, money].into_iter().flatten());
            answer.say(format!(
                "Outside any task, it has sent on {}{spent}.",
                counted(others, "request")
            ));
            say_each(&mut answer, &self.passed);
        }
        answer
    }
}

/// For one classifier.
pub(super) fn passes_in_words(passes: &[Pass]) -> Option<Finding> {
    let mut answer = Finding::to("passed", "Why did requests go to the LLM?");
    say_each(&mut answer, passes);
    (!passes.is_empty()).then_some(answer)
}

fn say_each(answer: &mut Finding, passes: &[Pass]) {
    for Pass { reason, requests, advice } in passes {
        answer.say(format!("{} ({reason}): {advice}", counted(*requests, "request")));
    }
}
