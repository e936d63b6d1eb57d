//! `learn --from-capture`: one attempt, or one every so often.

use std::path::Path;

use anyhow::{Context, bail};
use emb_gam_cascade::Terms;
use emb_gam_cascade::learn::Rival;
use emb_gam_site::Site;
use emb_gam_site::learning::{Round, Rounds, Workshop};

use super::watch::Watch;
use super::{Args, NEVER_CANCELLED, outcome, teacher_config};

/// A larger sample certifies looser thresholds. So after an attempt that did not pay, the next
/// waits for twice the sample, up to this many times the least that could do.
const LONGEST_WAIT: usize = 64;

pub(super) fn run(args: &Args, site: &mut Site) -> anyhow::Result<()> {
    let teacher =
        teacher_config(args, site)?.context("learning from a capture needs a fallback")?;
    let rounds = Rounds::of(site)?;
    let mut workshop = Workshop::open(&teacher, args.recipe())?;
    // From here on the file alone holds the promise, so that a later change to it stands.
    if args.promise.terms() != Terms::default() {
        site.state(&args.promise.terms(), &workshop.facts.labels)?;
    }
    let attempt = |workshop: &Workshop, patience: usize| {
        let watch = Watch::new(args.max_calls, &NEVER_CANCELLED);
        let round = rounds.run(workshop, &watch, patience)?;
        if let Round::Done(learned, rival) = &round {
            watch.finish(workshop);
            outcome::show(
                &mut std::io::stdout(),
                args,
                learned,
                Path::new("the captured sample"),
                Some(*rival),
            )?;
        }
        anyhow::Ok(round)
    };
    let paused = format!(
        "{0} was rolled back, so nothing is learned until `emb-gam rollback --lift --config {0}`",
        args.config.display()
    );
    let Some(period) = args.every else {
        return match attempt(&workshop, 1)? {
            Round::Done(..) => Ok(()),
            Round::Paused => bail!(paused),
            Round::Waiting { texts, wanted, promise } => bail!(
                "certifying {promise} needs at least {wanted} sampled texts that no attempt has \
                 used, and the capture has {texts}; wait for traffic, or raise capture.sample_share"
            ),
        };
    };
    let (mut patience, mut last_said) = (2, String::new());
    loop {
        let round = attempt(&workshop, patience);
        if matches!(round, Ok(Round::Done(_, Rival::NoDearer)) | Err(_)) {
            patience = (2 * patience).min(LONGEST_WAIT);
        }
        let said = match &round {
            Ok(Round::Done(..)) => String::new(),
            Ok(Round::Paused) => paused.clone(),
            Ok(Round::Waiting { texts, wanted, .. }) => {
                format!("Waiting for a sample of {wanted} texts; there are {texts}")
            }
            Err(error) => format!(
                "warning: this attempt failed, and the next is in {}: {error:#}",
                humantime::format_duration(period)
            ),
        };
        if !said.is_empty() && said != last_said {
            eprintln!("{said}");
        }
        last_said = said;
        std::thread::sleep(period);
        // The replicas may have a new model by now.
        if round.is_err() {
            workshop = Workshop::open(&teacher, args.recipe()).unwrap_or(workshop);
        }
    }
}
