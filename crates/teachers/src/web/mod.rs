//! Teachers behind HTTP. Another kind of server is a module that implements [`Protocol`].

mod client;
mod config;
mod fault;
mod kserve;
mod line;
pub(crate) mod llm;
mod protocol;
mod teacher;
mod tei;
mod undelivered;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use emb_gam_cascade::teacher::{Expected, Facts};

use self::client::Client;
pub(crate) use self::client::http_client;
pub use self::config::{LlmConfig, ProtocolConfig, WebConfig};
pub(crate) use self::fault::Fault;
use self::llm::Chat;
use self::protocol::Protocol;
use self::teacher::Web;
use crate::{Kind, LocalModels, Opened};

#[async_trait::async_trait]
impl Kind for WebConfig {
    async fn open(
        &self,
        classifier: &str,
        expected: Option<Expected>,
        _: &mut LocalModels,
    ) -> anyhow::Result<Opened> {
        let client = Arc::new(Client::new(self, classifier).context("fallback")?);
        let mut chat = None;
        let protocol: Arc<dyn Protocol> = match &self.protocol {
            ProtocolConfig::Llm(llm) => {
                chat.insert(Arc::new(Chat::new(self, llm, client.clone(), classifier)?)).clone()
            }
            ProtocolConfig::Tei => Arc::new(tei::Tei),
            ProtocolConfig::Kserve { model, labels } => {
                Arc::new(kserve::Kserve { model: model.clone(), labels: labels.clone() })
            }
        };
        let tokens = client.tokens.clone().filter(|_| self.token_file.is_some());
        Ok(Opened { tokens, chat, ..Opened::of(Web::start(protocol, client, expected)) })
    }

    fn check_files(&self) -> anyhow::Result<()> {
        Client::new(self, "").map(drop).context("fallback")
    }

    fn token_file(&self) -> Option<&PathBuf> {
        self.token_file.as_ref()
    }

    fn facts(&self, _: bool) -> anyhow::Result<Option<Facts>> {
        let ProtocolConfig::Llm(llm) = &self.protocol else { return Ok(None) };
        Ok(Some(llm.facts(self, &llm.prompt()?)))
    }
}
