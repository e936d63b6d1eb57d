//! The flags of every command that calls a router.

use std::path::PathBuf;

use emb_gam_client::ClientOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Calling a router")]
pub(crate) struct ClientArgs {
    /// One of the router's named classifiers [default: its default one]
    #[arg(long, value_name = "NAME")]
    classifier: Option<String>,

    /// Send this file's first bearer token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Who signed an https:// router's certificate [default: the system's authorities]
    #[arg(long, value_name = "PEM")]
    ca_file: Option<PathBuf>,
}

impl ClientArgs {
    pub(crate) fn options(&self) -> ClientOptions {
        ClientOptions {
            classifier: self.classifier.clone().unwrap_or_default(),
            token_file: self.token_file.clone(),
            ca_file: self.ca_file.clone(),
        }
    }

    pub(crate) fn classifier(&self) -> Option<&str> {
        self.classifier.as_deref()
    }
}
