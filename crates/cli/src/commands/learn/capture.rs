//! `learn --from-capture`: one attempt, or one every so often.

use std::path::Path;

use anyhow::bail;
use emb_gam_cascade::Promise;
use emb_gam_cascade::learn::COMFORT;
use emb_gam_router::rollout::{Attempt, Captured, Served, Site};

use super::{Args, DEFAULT_BUDGET, Models, outcome, teacher_config};

/// A larger sample certifies looser thresholds. So after an attempt that did not pay, the next
/// waits for twice the sample, up to this many times the least that could do.
const LONGEST_WAIT: usize = 64;

pub(super) fn run(args: &Args, site: &mut Site) -> anyhow::Result<()> {
    let served = Served::load(site.path(), Some(site.name()))?;
    let teacher = teacher_config(args, site)?;
    let captured = Captured::of(site, &served)?;
    let mut models = Models::load(args, teacher.as_ref(), Vec::new())?;
    let promise = promise(args, served.promise(), &models.facts.labels)?;
    let (needed, earlier) = (promise.overall().texts_needed(), served.promise().cloned());
    drop(served);

    // Whether it published, or how many texts the sample has if they are too few.
    let attempt = |models: &Models, fewest: usize| {
        let sample =
            match models.with_learner(args, &promise, |one| captured.take_sample(one, fewest))? {
                Ok(sample) => sample,
                Err(texts) => return anyhow::Ok(Err(texts)),
            };
        let sample: Vec<&str> = sample.iter().map(String::as_str).collect();
        let (learned, is_published) =
            match models.with_learner(args, &promise, |one| captured.attempt(one, &sample))? {
                Attempt::Published(learned) => (learned, true),
                Attempt::NotCheaper(learned) => (learned, false),
            };
        outcome::show(
            args,
            &learned,
            Path::new("the captured sample"),
            is_published,
            earlier.as_ref(),
        )?;
        Ok(Ok(is_published))
    };
    let Some(period) = args.every else {
        return match attempt(&models, needed)? {
            Ok(_) => Ok(()),
            Err(texts) => bail!(
                "certifying {promise} needs at least {needed} sampled texts that no attempt has \
                 used, and the capture has {texts}; wait for traffic, or raise capture.sample_share"
            ),
        };
    };
    let (mut fewest, mut last_count) = (COMFORT * needed, None);
    loop {
        let outcome = attempt(&models, fewest);
        match &outcome {
            Ok(Ok(true)) => {}
            Ok(Ok(false)) => fewest = (2 * fewest).min(LONGEST_WAIT * needed),
            Ok(Err(texts)) if last_count.replace(*texts) == Some(*texts) => {}
            Ok(Err(texts)) => {
                eprintln!("Waiting for a sample of {fewest} texts; there are {texts}")
            }
            Err(error) => {
                eprintln!(
                    "warning: this attempt failed, and the next is in {}: {error:#}",
                    humantime::format_duration(period)
                );
                fewest = (2 * fewest).min(LONGEST_WAIT * needed);
            }
        }
        std::thread::sleep(period);
        // The replicas may have a new model by now.
        if outcome.is_err() {
            models = Models::load(args, teacher.as_ref(), Vec::new()).unwrap_or(models);
        }
    }
}

/// What the flags leave out stays as the served certificate has it.
fn promise(args: &Args, served: Option<&Promise>, labels: &[String]) -> anyhow::Result<Promise> {
    let budget = args.max_disagreement.or(served.map(|served| served.max_disagreement));
    let mut promise = args.promise.promise(budget.unwrap_or(DEFAULT_BUDGET), labels)?;
    if let Some(served) = served {
        promise.risk = promise.risk.min(served.risk);
        promise.max_miss = served.max_miss.clone().into_iter().chain(promise.max_miss).collect();
    }
    Ok(promise)
}
