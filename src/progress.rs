//! Progress on stderr: a bar in a terminal, and a line every few seconds in a log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

const LOG_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Progress {
    bar: ProgressBar,
    last_logged: Mutex<Instant>,
}

impl Progress {
    pub(crate) fn start(what: &str, total: usize) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left")
            .expect("the template is valid");
        let bar = ProgressBar::new(total as u64).with_style(style).with_message(what.to_owned());
        Self { bar, last_logged: Mutex::new(Instant::now()) }
    }

    pub(crate) fn advance(&self, steps: usize) {
        self.bar.inc(steps as u64);
        let mut last_logged = self.last_logged.lock().expect("nothing panics under this lock");
        if self.bar.is_hidden() && last_logged.elapsed() >= LOG_EVERY {
            *last_logged = Instant::now();
            let (done, total) = (self.bar.position(), self.bar.length().unwrap_or_default());
            let left = HumanDuration(self.bar.eta());
            eprintln!("{}: {done}/{total}, {left} left", self.bar.message());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
