//! What a file's texts are compared with: its labels, and the teacher's answers.

use anyhow::anyhow;
use emb_gam_cascade::{Cascade, Head, PatientTeacher};
use emb_gam_core::fit::Progress;
use emb_gam_data::Table;

use super::Args;

/// Matches the labels of a file that is read in parts.
pub(super) struct Labels<'a> {
    args: &'a Args,
    classes: Vec<String>,
    head: Head,
    role: Role,
    /// A row for each label so far.
    seen: Table,
}

#[derive(PartialEq)]
enum Role {
    Truth,
    /// The teacher's past answers.
    Logged,
    Ignored,
    /// The first part had none, so no other may.
    Absent,
}

/// Classes, one for each text.
#[derive(Default)]
pub(super) struct Known {
    pub(super) model: Option<Vec<Option<usize>>>,
    pub(super) truth: Option<Vec<Option<usize>>>,
}

impl<'a> Labels<'a> {
    pub(super) fn new(args: &'a Args, cascade: &Cascade, first: &Table) -> Self {
        let role = match cascade.has_teacher() {
            _ if args.logged_labels || cascade.abstains() => Role::Logged,
            true if args.ignore_labels => Role::Ignored,
            true if !first.has_labels(cascade.labels()) => Role::Absent,
            _ => Role::Truth,
        };
        let (classes, head) = (cascade.labels().to_vec(), cascade.head());
        Self { args, classes, head, role, seen: Table::default() }
    }

    pub(super) fn are_logged(&self) -> bool {
        self.role == Role::Logged
    }

    pub(super) fn read(&mut self, part: &Table) -> anyhow::Result<Known> {
        let found = match self.role {
            Role::Ignored => return Ok(Known::default()),
            Role::Absent if !part.has_labels(&self.classes) => return Ok(Known::default()),
            Role::Absent => {
                let source = part.source();
                return Err(or_ignore(format!("{source}: only its later rows have labels")));
            }
            Role::Logged if !part.has_labels(&self.classes) && self.seen.labels.is_some() => {
                vec![None; part.texts.len()]
            }
            _ if !self.head.is_single() => {
                let answers = part.answers(&self.classes, self.head).map_err(or_ignore)?;
                answers.into_iter().map(Some).collect()
            }
            Role::Logged => part.classes_of_part(&self.classes, true)?,
            Role::Truth => part.classes_of_part(&self.classes, false).map_err(or_ignore)?,
        };
        self.seen.add_labels_of(part, &self.classes);
        let found = Some(found);
        Ok(match self.role {
            Role::Logged => Known { model: found, truth: None },
            _ => Known { model: None, truth: found },
        })
    }

    /// What only the whole file can show, since it may be sorted by label.
    pub(super) fn check_all(&self) -> anyhow::Result<()> {
        if !self.head.is_single() {
            return Ok(());
        }
        match self.role {
            Role::Logged => _ = self.seen.logged_classes(&self.classes)?,
            Role::Truth => _ = self.seen.classes_of_any_spread(&self.classes).map_err(or_ignore)?,
            Role::Ignored | Role::Absent => {}
        }
        if self.role == Role::Truth && !self.args.allow_one_class {
            let way_out = "To measure that class alone, pass --allow-one-class";
            self.seen.classes(&self.classes).map_err(|error| anyhow!("{error} {way_out}"))?;
        }
        Ok(())
    }
}

fn or_ignore(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{error}. To measure only agreement, pass --ignore-labels with --model")
}

/// As `learn` does, so that comparing its cascades on one file pays for the teacher once.
pub(super) fn cached_answers(
    teacher: &PatientTeacher,
    texts: &[&str],
    args: &Args,
    progress: &dyn Progress,
) -> anyhow::Result<Vec<Option<usize>>> {
    let rows = teacher.cached_logits(texts, &args.cache.folder(), &|_| Ok(()), progress)?;
    Ok(rows.iter().map(|row| Some(teacher.facts().head.answer(row.as_ref()?))).collect())
}
