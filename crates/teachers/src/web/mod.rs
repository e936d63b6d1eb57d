//! Teachers behind HTTP. Another kind of server is a module that implements [`Protocol`].

mod client;
mod config;
mod fault;
mod kserve;
mod line;
mod llm;
mod protocol;
mod teacher;
mod tei;
mod undelivered;

use std::sync::Arc;

use emb_gam_cascade::teacher::{Expected, Facts};

use self::client::Client;
pub use self::config::{LlmConfig, ProtocolConfig, WebConfig};
pub use self::llm::{Chat, Recognised, Relayed};
use self::protocol::Protocol;
use self::teacher::Web;
use crate::Opened;

impl WebConfig {
    pub(crate) fn open(
        &self,
        classifier: &str,
        expected: Option<Expected>,
    ) -> anyhow::Result<Opened> {
        let client = Arc::new(Client::new(self, classifier)?);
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
        Ok(Opened { teacher: Web::start(protocol, client, expected), tokens, chat })
    }

    pub(crate) fn check_files(&self) -> anyhow::Result<()> {
        Client::new(self, "").map(drop)
    }

    /// What is known of it with no call.
    pub(crate) fn facts(&self) -> anyhow::Result<Option<Facts>> {
        let ProtocolConfig::Llm(llm) = &self.protocol else { return Ok(None) };
        Ok(Some(llm.facts(self, &llm.prompt()?)))
    }
}
