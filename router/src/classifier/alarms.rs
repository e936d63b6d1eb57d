//! Says when the promise breaks or holds again, in the log and to the router's next start.

use emb_gam_cascade::Cascade;
use emb_gam_cascade::hold::{Hold, News};
use emb_gam_site::Site;

use super::{Classifier, Snapshot};

impl Classifier {
    pub(super) fn tell(&self, news: Vec<News>) {
        if !news.is_empty() {
            let (name, snapshot) = (self.name.clone(), self.snapshot());
            tokio::task::spawn_blocking(move || {
                if let Err(error) = with_site(&name, &snapshot, Site::keep_alarms) {
                    tracing::warn!(classifier = name, "a restart will not know of this: {error:#}");
                }
            });
        }
        for news in news {
            let (News::Broken(class) | News::Mended(class)) = news;
            let bound = class.map_or("max_disagreement".into(), |it| {
                format!("the bound on misses of {:?}", self.labels[it])
            });
            if news == News::Mended(class) {
                tracing::info!(classifier = self.name, "{bound} holds again");
                self.snapshot().start_standing_anew();
                continue;
            }
            self.requests.alarms.increment(1);
            tracing::warn!(
                classifier = self.name,
                "the promise is broken: audits show more losses than {bound} allows, so the \
                 thresholds are raised until it holds; the traffic or the teacher has changed, and \
                 learning again will restore the coverage"
            );
        }
    }
}

/// Returns whether the promise was broken when a router last served this cascade.
pub(super) fn restore(name: &str, snapshot: &Snapshot) -> bool {
    if let Err(error) = with_site(name, snapshot, Site::restore_alarms) {
        tracing::warn!(classifier = name, "earlier alarms are not known: {error:#}");
    }
    if snapshot.is_broken() {
        tracing::warn!(
            classifier = name,
            "the promise was broken when this cascade was last served, so the thresholds are \
             raised until it holds"
        );
    }
    snapshot.is_broken()
}

fn with_site(
    name: &str,
    snapshot: &Snapshot,
    work: fn(&Site, &Cascade, &Hold) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (Some(path), Some(hold)) = (&snapshot.source, &snapshot.hold) else { return Ok(()) };
    work(&Site::open(path, Some(name), None)?, &snapshot.cascade, hold)
}
