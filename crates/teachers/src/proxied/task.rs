//! One task's LLM, as a teacher that is overheard.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::SystemTime;

use emb_gam_cascade::teacher::{Bill, Call, Expected, Facts, Failure, Replies, Status, Teacher};
use emb_gam_core::model::TextSaliency;
use emb_gam_llm::tasks::TaskFile;

use crate::watch::locked;
use crate::{Kind, LocalModels, Meter, Opened};

/// A classifier is opened anew whenever its labels grow, and must find its task as it left it.
static OPEN: Mutex<BTreeMap<PathBuf, Weak<Task>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug, PartialEq)]
pub struct TaskConfig {
    pub file: PathBuf,
}

pub struct Task {
    path: PathBuf,
    known: Mutex<TaskFile>,
    /// As the file last was: when it was written, and what it held.
    stored: Mutex<(Option<SystemTime>, Progress)>,
    pub meter: Meter,
}

/// Its classes, and whether it is followed up. Both only grow.
type Progress = (usize, bool);

impl TaskConfig {
    fn opened(&self) -> Option<Arc<Task>> {
        locked(&OPEN).get(&self.file)?.upgrade()
    }
}

#[async_trait::async_trait]
impl Kind for TaskConfig {
    async fn open(
        &self,
        classifier: &str,
        _: Option<Expected>,
        _: &mut LocalModels,
    ) -> anyhow::Result<Opened> {
        let load = || {
            let (known, meter) = (Mutex::new(TaskFile::load(&self.file)?), Meter::new(classifier));
            anyhow::Ok(Arc::new(Task {
                path: self.file.clone(),
                known,
                stored: Mutex::default(),
                meter,
            }))
        };
        let task = self.opened().map_or_else(load, Ok)?;
        let mut open = locked(&OPEN);
        open.retain(|_, task| task.strong_count() > 0);
        open.insert(self.file.clone(), Arc::downgrade(&task));
        Ok(Opened { task: Some(task.clone()), ..Opened::of(task) })
    }

    fn check_files(&self) -> anyhow::Result<()> {
        TaskFile::load(&self.file).map(drop)
    }

    fn facts(&self, _: bool) -> anyhow::Result<Option<Facts>> {
        Ok(Some(match self.opened() {
            Some(task) => facts_of(&task.known()),
            None => facts_of(&TaskFile::load(&self.file)?),
        }))
    }
}

impl Task {
    pub fn known(&self) -> MutexGuard<'_, TaskFile> {
        locked(&self.known)
    }

    /// Takes up what other routers have stored, and stores what only this one knows.
    pub fn share(&self) -> anyhow::Result<()> {
        let (mut stored, written) = (locked(&self.stored), self.path.metadata()?.modified().ok());
        if stored.0 != written {
            let theirs = TaskFile::load(&self.path)?;
            *stored = (written, progress(&theirs));
            let mut known = self.known();
            known.is_followed_up |= theirs.is_followed_up;
            known.classes.merge(theirs.classes);
        }
        let news = Some(self.known()).filter(|it| progress(it) != stored.1).map(|it| it.clone());
        news.map_or(Ok(()), |known| known.save(&self.path).map(|()| stored.1 = progress(&known)))
    }
}

fn progress(task: &TaskFile) -> Progress {
    (task.classes.labels().len(), task.is_followed_up)
}

fn facts_of(task: &TaskFile) -> Facts {
    Facts {
        name: task.model.clone(),
        fingerprint: task.fingerprint().to_string(),
        labels: task.classes.labels().to_vec(),
        is_dear: true,
        is_overheard: true,
        ..Facts::default()
    }
}

#[async_trait::async_trait]
impl Teacher for Task {
    fn status(&self) -> Status {
        Status::Ready(self.seen())
    }

    fn billed(&self) -> Option<Bill> {
        self.meter.bill()
    }

    fn seen(&self) -> Vec<Facts> {
        vec![facts_of(&self.known())]
    }

    fn expect(&self, _: Expected) {}

    async fn classify(&self, _: Call<'_>) -> Result<Replies, Failure> {
        Err(Failure::Unavailable)
    }

    async fn explain(&self, _: Call<'_>) -> Result<Vec<TextSaliency>, Failure> {
        Err(Failure::Unavailable)
    }

    fn replica_counts(&self) -> Vec<(&'static str, usize)> {
        Vec::new()
    }
}
