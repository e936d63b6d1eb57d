//! Puts a cascade in force, and takes it back.
//!
//! The YAML is written last and in one step, so a router sees the old cascade or the whole new one.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use emb_gam_cascade::Terms;
use emb_gam_cascade::certificate::{Certificate, path_beside};
use emb_gam_cascade::learn::Learned;
use emb_gam_cascade::promise::{USUAL_RISK, complement};
use emb_gam_cascade::tier::{DICTIONARY, STUDENT};
use emb_gam_core::Readers;
use serde_yaml::{Mapping, Value};

use crate::assembly::Assembly;
use crate::history::{Change, History};
use crate::site::{CASCADE_KEYS, Keys, PROMISE_KEYS, Site, tier_files};

#[derive(Clone, Copy, PartialEq)]
pub enum Publisher<'a> {
    /// With the terms that they have just asked for. This also ends the pause after a rollback.
    Operator(&'a Terms),
    /// It changes nothing during that pause.
    Learner,
}

impl Site {
    /// Writes the tiers under names of their own, so that nothing that is served is overwritten.
    /// `readers` are those of the texts that were learned from.
    pub fn publish(
        &self,
        learned: &Learned,
        readers: Readers,
        by: Publisher<'_>,
    ) -> anyhow::Result<()> {
        let served = self.file(&self.keys()?["dictionary"]).filter(|file| file.exists());
        let readers = served.map(Readers::of).into_iter().fold(readers, Readers::and);
        let write = |stage: &emb_gam_cascade::Stage| {
            let extension =
                if stage.tier.name() == DICTIONARY { "egam" } else { stage.tier.name() };
            let name = format!("{}{}.{extension}", self.file_prefix(), stage.tier.version());
            let path = self.folder().join(&name);
            let bytes = stage.tier.to_bytes();
            let is_there = fs::read(&path).is_ok_and(|old| old == bytes);
            let written = if is_there { Ok(()) } else { readers.write(&path, &bytes) };
            written
                .with_context(|| format!("cannot write {}", path.display()))
                .map(|()| name.into())
        };
        let files =
            learned.cascade.stages().iter().map(write).collect::<anyhow::Result<Vec<Value>>>()?;
        learned.certificate.save_beside(&self.file(&files[0]).expect("it is a name"), &readers)?;
        let mut keys = cascade_keys(&learned.certificate, &files)?;
        keys.push(("require_certificate", true.into()));
        // A task that states no promise of its own follows the top level's.
        let follows = by == Publisher::Learner && crate::config::is_task(&self.keys()?);
        self.set(keys, &learned.certificate, !follows, by)
    }

    /// Puts in force the thresholds of a certificate for the file's own tiers, with `dictionary` in
    /// place of the first if it is given.
    pub fn set_certified(
        &self,
        certificate: &Certificate,
        dictionary: Option<&Path>,
        by: Publisher<'_>,
    ) -> anyhow::Result<()> {
        let keys = self.keys()?;
        let mut files: Vec<Value> = tier_files(&keys).cloned().collect();
        files[0] = dictionary.map_or(Ok(files[0].clone()), |file| self.name_for(file))?;
        // Where the file states none, the certificate's promise is the one that counts.
        let states_promise = !keys["max_disagreement"].is_null();
        self.set(cascade_keys(certificate, &files)?, certificate, states_promise, by)
    }

    /// Returns to the keys before the last change, and pauses any learner. Says why those keys are
    /// not certified, if so.
    pub fn roll_back(&self) -> anyhow::Result<Result<(), String>> {
        let path = self.path();
        fs::metadata(path)
            .with_context(|| format!("cannot read the configuration {}", path.display()))?;
        let _turn = self.take_turn()?;
        let (mut history, now) = (History::beside(path)?, self.text()?);
        // A crash between the two files leaves an entry that is no change.
        let mut text = now.clone();
        while text == now {
            let earlier = history.pop(self.name()).with_context(|| {
                format!("{} has no earlier cascade; `emb-gam learn` and `tune` record each that they replace", path.display())
            })?;
            let cascade =
                CASCADE_KEYS.map(|key| (key, earlier.get(key).cloned().unwrap_or_default()));
            let promise =
                PROMISE_KEYS.into_iter().filter_map(|key| Some((key, earlier.get(key)?.clone())));
            text = self.edited(&Vec::from_iter(cascade.into_iter().chain(promise)))?;
        }
        let check = || {
            let mut assembly = Assembly::load(&self.parse(&text)?, self.name(), None)?;
            let model = assembly.check_teacher_files()?;
            anyhow::Ok(assembly.certified(model.as_slice()).map(drop))
        };
        let certified =
            check().context("the earlier cascade cannot be served, so nothing was changed")?;
        history.course(self.name()).is_paused = true;
        history.note(self.name(), Change::RolledBack);
        self.write_both(&text, &history)?;
        Ok(certified)
    }

    /// Ends the pause after a rollback, and says whether there was one.
    pub fn lift_rollback(&self) -> anyhow::Result<bool> {
        self.change_course(|course| std::mem::take(&mut course.is_paused))
    }

    /// Writes these terms into the file, where a learner will find them.
    pub fn state(&self, asked: &Terms, labels: &[String]) -> anyhow::Result<()> {
        let _turn = self.take_turn()?;
        let promise = asked.over(&self.terms()?).promise(labels)?;
        self.write(&self.edited(&self.promise_keys(&promise, labels)?)?)
    }

    fn set(
        &self,
        mut keys: Keys,
        certificate: &Certificate,
        states_promise: bool,
        by: Publisher<'_>,
    ) -> anyhow::Result<()> {
        let _turn = self.take_turn()?;
        // Read again, since the file may have been edited while the model ran.
        let (before, mut history) = (self.keys()?, History::beside(self.path())?);
        let was_paused = match by {
            Publisher::Operator(_) => std::mem::take(history.course(self.name())).is_paused,
            Publisher::Learner => history.course(self.name()).is_paused,
        };
        ensure!(!was_paused || by != Publisher::Learner, "the cascade was rolled back meanwhile");
        let Certificate { promise, classes, tiers, coverage, texts, .. } = certificate;
        if states_promise {
            let labels: Vec<String> = classes.iter().map(|class| class.label.clone()).collect();
            let asked = if let Publisher::Operator(asked) = by { asked } else { &Terms::default() };
            let now = asked.over(&self.stated_terms()?.over(&promise.terms())).promise(&labels)?;
            ensure!(
                now == *promise,
                "the promise has been changed to {now} meanwhile; learn again"
            );
            keys.extend(self.promise_keys(promise, &labels)?);
        }
        let text = self.edited(&keys)?;
        if text == self.text()? {
            return if was_paused { history.save() } else { Ok(()) };
        }
        let mut forgotten = Vec::new();
        if by == Publisher::Learner
            || (!before["dictionary"].is_null() && !before["threshold"].is_null())
        {
            let cascade =
                CASCADE_KEYS.iter().filter_map(|&key| Some((key.into(), before.get(key)?.clone())));
            // A rollback undoes a change of the promise only if it came with this cascade.
            let changed =
                keys.iter().filter(|(key, new)| PROMISE_KEYS.contains(key) && before[key] != *new);
            let promise = changed.map(|&(key, _)| (key.into(), before[key].clone()));
            forgotten = history.push(self.name(), cascade.chain(promise).collect());
        }
        let (by_learner, tiers) =
            (by == Publisher::Learner, tiers.iter().map(|tier| tier.name.clone()).collect());
        // More digits would not all come back from JSON.
        let coverage = (coverage * 1e4).round() / 1e4;
        let change = Change::Published { by_learner, tiers, coverage, texts: *texts };
        history.note(self.name(), change);
        self.write_both(&text, &history)?;
        self.remove_files(forgotten, &(history.text() + &text));
        Ok(())
    }

    /// Only those that the file does not say already, in whatever words.
    fn promise_keys(
        &self,
        promise: &emb_gam_cascade::Promise,
        labels: &[String],
    ) -> anyhow::Result<Keys> {
        let stated = self.stated_terms()?;
        let mut keys = vec![("max_disagreement", promise.max_disagreement.into())];
        if stated.promise(labels)?.max_miss != promise.max_miss {
            keys.push(("max_miss", serde_yaml::to_value(&promise.max_miss)?));
        }
        if stated.risk.unwrap_or(USUAL_RISK) != promise.risk {
            keys.push(("confidence", complement(promise.risk).into()));
        }
        Ok(keys)
    }

    /// The history goes first, since an entry too many does no harm, and back if the YAML fails.
    fn write_both(&self, text: &str, history: &History) -> anyhow::Result<()> {
        let before = History::beside(self.path())?;
        history.save()?;
        self.write(text).inspect_err(|_| drop(before.save()))
    }

    /// Only those that `publish` named, and that nothing in `mentions` still does.
    fn remove_files(&self, forgotten: Vec<Mapping>, mentions: &str) {
        for keys in forgotten.into_iter().map(Value::from) {
            for name in
                tier_files(&keys).filter_map(Value::as_str).filter(|it| !mentions.contains(it))
            {
                let version =
                    name.strip_prefix(&self.file_prefix()).and_then(|rest| rest.split_once('.'));
                if version
                    .is_some_and(|(hex, _)| hex.len() == 8 && u32::from_str_radix(hex, 16).is_ok())
                {
                    let path = self.folder().join(name);
                    // What cannot be removed only takes up room.
                    let _ = (fs::remove_file(path_beside(&path)), fs::remove_file(path));
                }
            }
        }
    }
}

/// `files` name the certificate's tiers.
fn cascade_keys(certificate: &Certificate, files: &[Value]) -> anyhow::Result<Keys> {
    let mut tiers = Vec::new();
    for (tier, file) in certificate.tiers.iter().zip(files) {
        let thresholds: Mapping = serde_yaml::from_value(serde_yaml::to_value(&tier.thresholds)?)?;
        tiers.push(Value::Mapping(
            [("file".into(), file.clone())].into_iter().chain(thresholds).collect(),
        ));
    }
    let first = tiers.remove(0);
    let has_student = certificate.tiers.get(1).is_some_and(|tier| tier.name == STUDENT);
    let student = if has_student { tiers.remove(0) } else { Value::Null };
    let rule_out = Some(&certificate.rule_out).filter(|levels| !levels.is_empty());
    Ok(vec![
        ("dictionary", first["file"].clone()),
        ("threshold", first["threshold"].clone()),
        ("class_thresholds", first["class_thresholds"].clone()),
        ("student", student),
        ("tiers", if tiers.is_empty() { Value::Null } else { tiers.into() }),
        ("rule_out", serde_yaml::to_value(rule_out)?),
    ])
}
