//! The operator's token, which shows texts and changes things. A caller's token does neither.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use emb_gam_serving::Tokens;
use emb_gam_site::Config;

use crate::service::{Service, load_operators};
use crate::threads::blocking;

const LOOK_EVERY: Duration = Duration::from_secs(1);

struct TokenFile {
    path: PathBuf,
    /// Otherwise it is made when there are texts to review.
    is_named: bool,
    /// What the log last said of it.
    news: String,
}

/// Keeps the operator's tokens, and every classifier's corrections, as their files have them.
pub(crate) fn follow_files(service: &Arc<Service>, config: &Config, page: String) {
    let usual = config.source.as_ref().map(|(yaml, _)| yaml.with_extension("operator-token"));
    let (is_named, path) =
        (config.operator_token_file.is_some(), config.operator_token_file.clone());
    let mut file = path.or(usual).map(|path| TokenFile { path, is_named, news: String::new() });
    let look = move |service: &Service, file: &mut Option<TokenFile>| {
        file.iter_mut().for_each(|file| file.follow(service, &page));
        service.classifiers().iter().for_each(|it| it.snapshot().refresh_corrections());
    };
    look(service, &mut file);
    let mut state = (service.clone(), file, look);
    service.lifecycle.spawn(async move {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let looking = blocking(move || {
                (state.2)(&state.0, &mut state.1);
                Ok(state)
            });
            let Ok(back) = looking.await else { return };
            state = back;
        }
    });
}

/// 128 bits from the system, in hexadecimal.
pub(crate) fn secret() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    std::fs::File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

impl TokenFile {
    /// A file that cannot be read lets nobody in.
    fn follow(&mut self, service: &Service, page: &str) {
        let (tokens, path) = (self.read(service), self.path.display());
        let news = match &tokens {
            Ok(Some(_)) => {
                format!("its page is {page}, where the token in {path} opens the review")
            }
            Ok(None) => format!("its page is {page}"),
            Err(error) => format!("nobody can review or roll back at {page}: {error:#}"),
        };
        match std::mem::replace(&mut self.news, news) == self.news {
            true => {}
            false if tokens.is_ok() => tracing::info!("{}", self.news),
            false => tracing::warn!("{}", self.news),
        }
        service.security.operators.replace(&tokens.ok().flatten().unwrap_or_default());
    }

    fn read(&self, service: &Service) -> anyhow::Result<Option<Tokens>> {
        if !self.is_named && !self.path.exists() {
            if service.classifiers().iter().all(|it| it.snapshot().settings.capture.is_none()) {
                return Ok(None);
            }
            // The error is left out, since it names another draft each time.
            self.create().ok().with_context(|| {
                format!("cannot write {}; set operator_token_file", self.path.display())
            })?;
        }
        load_operators(&self.path, service.security.tokens.as_ref()).map(Some)
    }

    /// Only its owner can read it. Of several routers that share the folder, the first one wins.
    fn create(&self) -> anyhow::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(self.path.with_file_name("."))?;
        writeln!(draft, "{}", secret()?)?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(&self.path) {
            Err(error) if !self.path.exists() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
