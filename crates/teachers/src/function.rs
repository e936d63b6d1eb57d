//! A function of the program that we run in, such as one in Python.

use std::fmt;
use std::sync::Arc;

use emb_gam_cascade::teacher::{
    Answer, Call, Expected, Facts, Failure, RULED_OUT, Replies, Reply, Status, Teacher,
};
use emb_gam_core::model::TextSaliency;

use crate::{Kind, LocalModels, Opened};

/// Starts the name of a class that is kept free for a label that the function has yet to give.
const SPARE: char = '\0';

/// Blocks, and gives each text its classes' probabilities, if it has an answer. Those left off the
/// end are 0. The program tells its user why it failed.
pub type Function = dyn Fn(&[&str]) -> Result<Vec<Option<Vec<f32>>>, Failure> + Send + Sync;

/// For work that nobody waits on, in the order of its own labels.
#[derive(Clone)]
pub struct FunctionConfig {
    facts: Facts,
    function: Arc<Function>,
}

impl FunctionConfig {
    /// `fingerprint` must change with the answers, since cached ones are trusted.
    pub fn new(
        [name, fingerprint]: [String; 2],
        (mut labels, spare_classes): (Vec<String>, usize),
        function: Arc<Function>,
    ) -> Self {
        labels.extend((0..spare_classes).map(|number| format!("{SPARE}{number}")));
        let (is_pinned, is_dear) = (true, true);
        let facts = Facts { name, fingerprint, labels, is_pinned, is_dear, ..Facts::default() };
        Self { facts, function }
    }

    pub fn is_spare(label: &str) -> bool {
        label.starts_with(SPARE)
    }
}

impl PartialEq for FunctionConfig {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.function, &other.function)
    }
}

impl fmt::Debug for FunctionConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.facts.name)
    }
}

#[async_trait::async_trait]
impl Kind for FunctionConfig {
    async fn open(
        &self,
        _: &str,
        _: Option<Expected>,
        _: &mut LocalModels,
    ) -> anyhow::Result<Opened> {
        Ok(Opened::of(Arc::new(self.clone())))
    }

    fn check_files(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

#[async_trait::async_trait]
impl Teacher for FunctionConfig {
    fn status(&self) -> Status {
        Status::Ready(self.seen())
    }

    fn seen(&self) -> Vec<Facts> {
        vec![self.facts.clone()]
    }

    fn expect(&self, _: Expected) {}

    async fn classify(&self, call: Call<'_>) -> Result<Replies, Failure> {
        let reply = |row: Option<Vec<f32>>| {
            let Some(mut logits) = row else { return Ok(Reply::Refused) };
            logits.resize(self.facts.labels.len(), 0.0);
            logits.iter_mut().for_each(|share| *share = share.ln().max(RULED_OUT));
            Ok(Reply::of(Answer { logits, truncated: false }))
        };
        Ok((self.function)(call.texts)?.into_iter().map(reply).collect())
    }

    async fn explain(&self, _: Call<'_>) -> Result<Vec<TextSaliency>, Failure> {
        Err(Failure::Failed)
    }

    fn replica_counts(&self) -> Vec<(&'static str, usize)> {
        vec![("healthy", 1)]
    }
}
