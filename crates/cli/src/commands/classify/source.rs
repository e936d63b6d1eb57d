//! Who answers: a router, a configuration, or the cascade that flags describe.

use emb_gam_batch::{Asked, Head, Local, Remote, RowAnswer, Source};
use emb_gam_site::Assembly;

use super::Args;
use super::explainer::{Explainer, Rules};
use crate::cascade::{from_config, from_flags};

/// Also gives what to ask of it.
pub(super) fn open(args: &Args) -> anyhow::Result<(Box<dyn Source>, Asked)> {
    let asked = Asked { explain: args.explain, at_least: args.threshold.unwrap_or(0.0) };
    if let Some(address) = &args.addr {
        let router = Remote::connect(address, &args.client.options())?;
        let in_force = router.threshold();
        if args.threshold.is_some_and(|asked| (asked as f32) < in_force) {
            eprintln!("warning: the router's threshold is {in_force}; --threshold cannot lower it");
        }
        return Ok((Box::new(router), asked));
    }
    if let Some(path) = &args.config {
        let mut assembly = Assembly::open(path, args.client.classifier())?;
        return Ok((Box::new(from_config(&mut assembly, &args.options)?), asked));
    }
    let rules = args.rules.as_deref().map(Rules::load).transpose()?;
    let model = args.model.clone().or_else(|| rules.as_ref().map(|r| r.model().to_owned()));
    let model = model.as_deref();
    let mut assembly =
        from_flags(args.dictionary.as_deref(), model, &args.options, args.threshold)?;
    let teacher = assembly.connect(&args.options)?;
    let cascade = assembly.cascade_for(teacher.as_ref().map(|teacher| teacher.facts()))?;
    let explainer = model.map(|name| Explainer::load(name, &args.options, args.explain, rules));
    let explainer = explainer.transpose()?.flatten();
    Ok((Box::new(FromFlags { local: Local::new(cascade, teacher), explainer }), asked))
}

struct FromFlags {
    local: Local,
    explainer: Option<Explainer>,
}

impl Source for FromFlags {
    fn answer(&self, texts: &[&str], asked: Asked) -> anyhow::Result<Vec<RowAnswer>> {
        let mut answers = self.local.answer(texts, asked)?;
        if let Some(explainer) = &self.explainer {
            explainer.add_to(&mut answers, texts)?;
        }
        Ok(answers)
    }

    fn labels(&self) -> &[String] {
        self.local.labels()
    }

    fn head(&self) -> Head {
        self.local.head()
    }

    fn step(&self) -> usize {
        self.local.step()
    }

    fn identity(&self) -> String {
        self.local.identity()
    }
}
