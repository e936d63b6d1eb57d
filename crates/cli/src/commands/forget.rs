//! `emb-gam forget`: deletes the captured texts.

use std::io::Write;

use emb_gam_site::Config;

use super::serve::ConfigArgs;
use crate::output::thousands;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config.path()?)?;
    for (name, classifier) in &config.classifiers {
        let said = match &classifier.settings.capture {
            Some(capture) => {
                let texts = thousands(capture.forget(name)? as usize);
                format!("deleted {texts} texts from {}", capture.directory.display())
            }
            None => "it captures nothing".to_owned(),
        };
        writeln!(std::io::stdout(), "{name}: {said}")?;
    }
    Ok(())
}
