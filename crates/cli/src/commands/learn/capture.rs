//! `learn --from-capture`: one attempt, or one every so often.

use std::path::Path;

use anyhow::anyhow;
use emb_gam_cascade::Terms;
use emb_gam_site::learning::{Rounds, Urgency, Wait, Workshop, reviewer_of};
use emb_gam_site::{Assembly, Site};
use emb_gam_teachers::TeacherConfig;

use super::watch::Watch;
use super::{Args, NEVER_CANCELLED, outcome, teacher_config};

pub(super) fn run(args: &Args, site: &mut Site) -> anyhow::Result<()> {
    let abstains = !site.keys()?["on_unsure"].is_null() && args.model.is_none();
    let mut teacher = if abstains { None } else { teacher_config(args, site)? };
    let open = |site: &Site, teacher: Option<&TeacherConfig>| match teacher {
        Some(teacher) => Workshop::open(teacher, args.recipe()),
        None => {
            let served = Assembly::open(site.path(), Some(site.name()))?;
            Workshop::without_teacher(reviewer_of(&served), args.recipe())
        }
    };
    let mut rounds = Rounds::of(site.clone())?;
    let mut workshop = open(site, teacher.as_ref())?;
    // From here on the file alone holds the promise, so that a later change to it stands.
    if args.promise.terms() != Terms::default() {
        site.state(&args.promise.terms(), &workshop.facts.labels)?;
    }
    // Says why there was none.
    let mut attempt = |workshop: &Workshop, pace| {
        if let Some(wait) = rounds.wait(&workshop.facts, pace)? {
            return anyhow::Ok(Some(in_words(wait, pace, &args.config)));
        }
        let watch = Watch::new(args.max_calls, &NEVER_CANCELLED);
        let round = rounds.run(workshop, &watch);
        watch.finish(workshop.teacher.as_ref());
        let (learned, rival) = round?;
        outcome::show(
            &mut std::io::stdout(),
            args,
            &learned,
            Path::new("the captured sample"),
            Some(rival),
        )
        .map(|()| None)
    };
    let Some(period) = args.every else {
        return attempt(&workshop, Urgency::Now)?.map_or(Ok(()), |why| Err(anyhow!(why)));
    };
    let mut last_said = None;
    loop {
        let round = attempt(&workshop, Urgency::WhenWorthIt);
        let has_failed = round.is_err();
        let next = humantime::format_duration(period);
        let said = round.unwrap_or_else(|error| {
            Some(format!("warning: this attempt failed, and the next is in {next}: {error:#}"))
        });
        if let Some(said) = said.as_ref().filter(|_| said != last_said) {
            eprintln!("{said}");
        }
        last_said = said;
        std::thread::sleep(period);
        // The teacher may have a new model by now.
        if has_failed || site.teacher_with(&args.options).is_ok_and(|now| now != teacher) {
            teacher = site.teacher_with(&args.options).unwrap_or(teacher);
            workshop = open(site, teacher.as_ref()).unwrap_or(workshop);
        }
    }
}

fn in_words(wait: Wait, pace: Urgency, config: &Path) -> String {
    match wait {
        Wait::ForSample { texts, wanted, promise } if pace == Urgency::Now => format!(
            "certifying {promise} needs at least {wanted} sampled texts that no attempt has used, \
             and the capture has {texts}; wait for traffic, or raise capture.sample_share"
        ),
        Wait::ForSample { texts, wanted, .. } => {
            format!("Waiting for a sample of {wanted} texts; there are {texts}")
        }
        Wait::ForLabels { labelled, drawn, wanted } => format!(
            "a round needs {wanted} sampled texts that people have labelled on the router's page; \
             {drawn} are drawn for them, and they have labelled {labelled}"
        ),
        Wait::ForOperator => format!(
            "{0} was rolled back, so nothing is learned until `emb-gam rollback --lift --config {0}`",
            config.display()
        ),
        Wait::ForLead => format!("another process is already learning for {}", config.display()),
    }
}
