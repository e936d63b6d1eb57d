//! What is stored of a task: how to know its requests, and its replies.

use std::path::Path;

use anyhow::{Context, ensure};
use emb_gam_core::Readers;
use serde::{Deserialize, Serialize};

use super::classes::Classes;
use super::template::Template;
use crate::digest::Digest;
use crate::wire::{Api, Heard, Request};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskFile {
    pub api: Api,
    pub model: String,
    /// Of the account, the endpoint and all of the request but the turn that holds the text.
    pub key: Digest,
    pub template: Template,
    pub classes: Classes,
    /// Later requests have referred to its responses.
    pub is_followed_up: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    task: T,
}

impl TaskFile {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let Stored { format, task } = serde_json::from_slice(&std::fs::read(path)?)?;
            ensure!(format <= FORMAT, "it has format version {format}; upgrade emb-gam");
            let task: Self = serde_json::from_value(task)?;
            ensure!(task.classes.is_whole(), "it lacks replies");
            Ok(task)
        };
        read().with_context(|| {
            format!("cannot read the task {}, without which its entry must go", path.display())
        })
    }

    /// It holds part of a prompt, so only its owner may read it.
    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(&Stored { format: FORMAT, task: self })? + "\n";
        let written = Readers::OWNER.write(path, text.as_bytes());
        written.with_context(|| format!("cannot write the task {}", path.display()))
    }

    /// If the request that gave these slots is one of its own.
    pub fn text_in<'r>(&self, slots: &[(Digest, &'r str)]) -> Option<&'r str> {
        let mut own = slots.iter().filter(|(key, _)| *key == self.key);
        own.find_map(|(_, turn)| self.template.text_in(turn))
    }

    /// The label of the reply to such a request, if it has one.
    pub fn hear(&mut self, text: &str, request: &Request, heard: &Heard) -> Option<String> {
        self.classes.hear(text, heard.outcome.said()?, request.limit, heard.usage)
    }

    /// It stays as the classes grow.
    pub fn fingerprint(&self) -> Digest {
        let Template { before, after } = &self.template;
        Digest::of([self.key.as_ref(), before.as_bytes(), after.as_bytes()])
    }

    /// The same on every router that shares the folder.
    pub fn name(&self) -> String {
        format!("task-{:.10}", self.fingerprint())
    }
}
