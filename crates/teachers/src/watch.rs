//! Keeps an eye on a server in the background, and logs only what changes.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use arc_swap::ArcSwap;
use emb_gam_serving::Vital;

/// Looks again and again, until everyone else has let go of `watched`. A look gives the next pause.
pub(crate) fn keep_looking<T: Send + Sync + 'static, F: Future<Output = Duration> + Send>(
    what: &'static str,
    watched: &Arc<T>,
    look: impl Fn(Arc<T>) -> F + Send + 'static,
) {
    let watched = Arc::downgrade(watched);
    tokio::spawn(async move {
        let _vital = Vital::new(what);
        while let Some(watched) = watched.upgrade() {
            let pause = look(watched).await;
            tokio::time::sleep(pause).await;
        }
    });
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

/// The last line that was logged about a server.
#[derive(Default)]
pub(crate) struct News(ArcSwap<String>);

impl News {
    pub(crate) fn tell(&self, line: &str, is_good: bool) {
        match *self.0.swap(Arc::new(line.to_owned())) == line {
            true => {}
            false if is_good => tracing::info!("{line}"),
            false => tracing::warn!("{line}"),
        }
    }
}
