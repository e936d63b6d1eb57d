//! A teacher's answers through the cache on disk.
//!
//! A model behind a name can change, so some of its cached answers are asked for again before the
//! rest are trusted. An LLM also disagrees with itself now and then, which is no reason to pay for
//! everything again. So an answer that differs is asked for once more: after a change it differs
//! again, and by chance it is as likely to go back.

use std::path::Path;

use anyhow::Context;
use emb_gam_core::calls::without_repeats;
use emb_gam_core::fit::{AnswerCache, Progress};
use emb_gam_core::head::Head;
use hashbrown::HashMap;

use crate::PatientTeacher;
use crate::teacher::{Facts, Reply};

/// One cached answer in this many is checked, within these bounds.
const CHECKED: (usize, [usize; 2]) = (12, [30, 100]);
/// If some of those differ, but too few to tell, this many times as many are checked in all.
const CLOSER_LOOK: usize = 4;

/// A text, and the teacher's class or classes if it gave a label.
type Heard<'t> = (&'t str, Option<usize>);

struct Labelling<'a> {
    teacher: &'a PatientTeacher,
    cache: AnswerCache,
    approve: &'a dyn Fn(&[&str]) -> anyhow::Result<()>,
    progress: &'a dyn Progress,
}

impl PatientTeacher {
    /// A row of logits for each text that the teacher can answer. `approve` hears of all the texts
    /// that it will have been asked about, whenever those become more, and may refuse.
    pub fn cached_logits(
        &self,
        texts: &[&str],
        folder: &Path,
        approve: &dyn Fn(&[&str]) -> anyhow::Result<()>,
        progress: &dyn Progress,
    ) -> anyhow::Result<Vec<Option<Vec<f32>>>> {
        let Facts { fingerprint, labels, head, .. } = self.facts();
        let cache = AnswerCache::open(folder, fingerprint, labels, *head)?;
        let mut labelling = Labelling { teacher: self, cache, approve, progress };
        labelling.fill(without_repeats(texts.iter().copied()).0)?;
        let logits = |text: &&str| {
            Ok(labelling.cache.get(text)?.and_then(|reply| Some(reply.answer()?.logits.clone())))
        };
        texts.iter().map(logits).collect()
    }

    /// The share of these earlier answers that it has changed for good; 0 if that may be chance.
    pub fn changed_share(&self, earlier: &[Heard<'_>]) -> anyhow::Result<f64> {
        if self.facts().is_pinned || earlier.is_empty() {
            return Ok(0.0);
        }
        let (stayed, went_back) =
            recheck(earlier, self.facts().head, |texts| self.replies(&texts))?;
        let is_a_change = stayed > 2 * went_back + 1;
        Ok(if is_a_change { (stayed - went_back) as f64 / earlier.len() as f64 } else { 0.0 })
    }
}

impl Labelling<'_> {
    fn fill<'t>(&mut self, mut texts: Vec<&'t str>) -> anyhow::Result<()> {
        let Facts { head, is_pinned, .. } = *self.teacher.facts();
        // Each run checks others. Mixed lengths also make the estimate of the time left a true one.
        fastrand::shuffle(&mut texts);
        let (mut missing, mut cached) = (Vec::new(), Vec::new());
        for text in texts {
            match self.cache.get(text)? {
                Some(reply) => cached.extend((!is_pinned).then(|| (text, reply.under(head)))),
                None => missing.push(text),
            }
        }
        let first_look = (cached.len() / CHECKED.0).clamp(CHECKED.1[0], CHECKED.1[1]);
        let cached = with_every_class_first(cached);
        let mut unchecked = &cached[..];
        let (mut planned, mut checked) = (missing.clone(), Vec::new());
        let (mut stayed, mut went_back) = (0, 0);
        let mut ask = |texts: Vec<&'t str>| -> anyhow::Result<Vec<Reply>> {
            planned.extend(&texts);
            (self.approve)(&planned)?;
            self.progress.start("Checking cached answers", texts.len());
            let replies = self.teacher.replies_with(&texts, self.progress)?;
            checked.extend(texts.into_iter().zip(replies.clone()));
            Ok(replies)
        };
        for count in [first_look, (CLOSER_LOOK - 1) * first_look] {
            let some = unchecked.split_off(..count.min(unchecked.len())).unwrap_or_default();
            let more = recheck(some, head, &mut ask)?;
            (stayed, went_back) = (stayed + more.0, went_back + more.1);
            if stayed <= went_back || is_beyond_chance(stayed, went_back) || unchecked.is_empty() {
                break;
            }
        }
        let has_changed = is_beyond_chance(stayed, went_back);
        if has_changed {
            self.cache.set_aside()?;
        }
        self.cache.put(checked.iter().map(|(text, reply)| (*text, reply)))?;
        let mut stage = "Labelling texts";
        if has_changed {
            stage = "The teacher has changed, so labelling all texts again";
            missing.extend(unchecked.iter().map(|(text, _)| text));
            planned.extend(unchecked.iter().map(|(text, _)| text));
            (self.approve)(&planned)
                .context("the teacher's answers have changed, so the cached ones are set aside")?;
        }
        self.progress.start(stage, missing.len());
        self.teacher.ask(&missing, self.progress, |start, replies| {
            Ok(self.cache.put(missing[start..].iter().copied().zip(replies))?)
        })
    }
}

/// Of the answers that differ now: how many stay so when they are asked for once more, and how many
/// go back.
fn recheck<'t>(
    earlier: &[Heard<'t>],
    head: Head,
    mut ask: impl FnMut(Vec<&'t str>) -> anyhow::Result<Vec<Reply>>,
) -> anyhow::Result<(usize, usize)> {
    let replies = ask(earlier.iter().map(|(text, _)| *text).collect())?;
    let heard = earlier.iter().zip(replies).filter(|(_, reply)| *reply != Reply::Refused);
    let heard = heard.map(|(&(text, before), reply)| (text, before, reply.under(head)));
    let differing: Vec<_> = heard.filter(|(_, before, now)| before != now).collect();
    let (mut stayed, mut went_back) = (0, 0);
    if !differing.is_empty() {
        let again = ask(differing.iter().map(|(text, ..)| *text).collect())?;
        for ((_, before, now), reply) in differing.iter().zip(again) {
            stayed += usize::from(reply.under(head) == *now);
            went_back += usize::from(reply.under(head) == *before);
        }
    }
    Ok((stayed, went_back))
}

/// Gives every other place to the classes in turn, so that a change in a rare one shows too.
fn with_every_class_first(shuffled: Vec<Heard<'_>>) -> Vec<Heard<'_>> {
    let mut seen = HashMap::<_, usize>::new();
    let mut by_turn: Vec<usize> = (0..shuffled.len()).collect();
    let turns = shuffled
        .iter()
        .map(|(_, class)| *seen.entry(*class).and_modify(|count| *count += 1).or_default());
    let turns: Vec<usize> = turns.collect();
    by_turn.sort_by_key(|&at| turns[at]);
    let mut left: Vec<_> = shuffled.into_iter().map(Some).collect();
    let order = by_turn.into_iter().enumerate().flat_map(|(any, in_turn)| [in_turn, any]);
    order.filter_map(|at| left[at].take()).collect()
}

/// By a sign test, at about two and a half standard deviations.
fn is_beyond_chance(stayed: usize, went_back: usize) -> bool {
    stayed > went_back && (stayed - went_back).pow(2) >= 6 * (stayed + went_back)
}
