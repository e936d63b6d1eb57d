//! Progress on stderr: a bar in a terminal, and a line every few seconds in a log.

use std::fmt::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use emb_gam_core::fit;
use indicatif::{HumanDuration, ProgressBar, ProgressState, ProgressStyle};

const LOG_EVERY: Duration = Duration::from_secs(10);
const REDRAW_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Progress {
    bar: ProgressBar,
    /// Dropping it ends the thread that writes to a log.
    _logging: mpsc::Sender<()>,
}

impl Progress {
    /// It shows by the clock, so that a long step does not look like a hang.
    pub(crate) fn start(what: &str, total: usize) -> Self {
        let left = |state: &ProgressState, out: &mut dyn Write| {
            let _ = out.write_str(&time_left(state.pos(), state.len(), state.elapsed()));
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {left}");
        let style = style.expect("the template is valid").with_key("left", left);
        Self::show(ProgressBar::new(total as u64).with_style(style), what, move |bar| {
            let left = time_left(bar.position(), bar.length(), bar.elapsed());
            format!("{}/{total}, {left}", bar.position())
        })
    }

    /// For rows of which nobody knows how many there are.
    pub(crate) fn counting(what: &str) -> Self {
        let style = ProgressStyle::with_template("{msg}: {human_pos} rows in {elapsed}");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        Self::show(bar, what, |bar| format!("{} rows", bar.position()))
    }

    fn show(
        bar: ProgressBar,
        what: &str,
        state: impl Fn(&ProgressBar) -> String + Send + 'static,
    ) -> Self {
        let bar = bar.with_message(what.to_owned());
        let (logging, ended) = mpsc::channel();
        if bar.is_hidden() {
            let bar = bar.clone();
            std::thread::spawn(move || {
                while ended.recv_timeout(LOG_EVERY) == Err(RecvTimeoutError::Timeout) {
                    eprintln!("{}: {}", bar.message(), state(&bar));
                }
            });
        } else {
            bar.enable_steady_tick(REDRAW_EVERY);
        }
        Self { bar, _logging: logging }
    }

    pub(crate) fn advance(&self, steps: usize) {
        self.bar.inc(steps as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// By the whole stage's pace: its steps are shuffled or weighed, so the last few say less.
fn time_left(done: u64, total: Option<u64>, elapsed: Duration) -> String {
    match (done, total.unwrap_or_default().saturating_sub(done)) {
        (0, _) => "starting".into(),
        (_, 0) => "finishing".into(),
        (done, left) => {
            format!("{} left", HumanDuration(elapsed.mul_f64(left as f64 / done as f64)))
        }
    }
}

/// Shows each stage of a fit as a bar of its own.
#[derive(Default)]
pub(crate) struct Stages(Mutex<Option<Progress>>);

impl Stages {
    pub(crate) fn finish(&self) {
        self.stage().take();
    }

    fn stage(&self) -> MutexGuard<'_, Option<Progress>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fit::Progress for Stages {
    fn start(&self, stage: &str, steps: usize) {
        self.finish();
        if steps > 0 {
            *self.stage() = Some(Progress::start(stage, steps));
        }
    }

    fn advance(&self, steps: usize) {
        self.stage().iter().for_each(|progress| progress.advance(steps));
    }
}

impl emb_gam_site::learning::Observer for Stages {}
