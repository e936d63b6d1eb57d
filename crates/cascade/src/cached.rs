//! A teacher's answers through the cache on disk.

use std::path::Path;

use emb_gam_core::calls::without_repeats;
use emb_gam_core::fit::{AnswerCache, Progress};

use crate::PatientTeacher;
use crate::teacher::Facts;

/// Hears of the texts that the teacher is about to be asked about, and may refuse.
pub type Approve<'a> = &'a dyn Fn(&[&str]) -> anyhow::Result<()>;

impl PatientTeacher {
    /// A row of logits for each text that the teacher can answer.
    pub fn cached_logits(
        &self,
        texts: &[&str],
        folder: &Path,
        approve: Approve<'_>,
        progress: &dyn Progress,
    ) -> anyhow::Result<Vec<Option<Vec<f32>>>> {
        let Facts { fingerprint, labels, head, .. } = self.facts();
        let mut cache = AnswerCache::open(folder, fingerprint, labels, *head)?;
        let mut missing = Vec::new();
        for text in without_repeats(texts.iter().copied()).0 {
            missing.extend(cache.get(text)?.is_none().then_some(text));
        }
        // Mixed lengths in every call make the estimate of the time left a true one.
        fastrand::Rng::with_seed(0).shuffle(&mut missing);
        approve(&missing)?;
        progress.start("Labelling texts", missing.len());
        self.ask(&missing, |start, replies| {
            progress.advance(replies.len());
            Ok(cache.put(missing[start..].iter().copied().zip(replies))?)
        })?;
        let logits = |text: &&str| {
            Ok(cache.get(text)?.and_then(|reply| Some(reply.answer()?.logits.clone())))
        };
        texts.iter().map(logits).collect()
    }
}
