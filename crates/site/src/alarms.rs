//! Keeps a router's alarms, so that a restart does not bring a broken cascade back.

use emb_gam_cascade::hold::Hold;
use emb_gam_cascade::{Bar, Cascade};

use crate::history::{Alarms, History};
use crate::site::Site;

impl Site {
    pub fn keep_alarms(&self, cascade: &Cascade, hold: &Hold) -> anyhow::Result<()> {
        // The hold is read within the turn, so that the last to write has the latest news.
        self.change_history(|history| {
            let alarms = Alarms { cascade: checksum(cascade), bounds: hold.broken_bounds() };
            history.alarms.insert(self.name().to_owned(), alarms);
        })
    }

    pub fn restore_alarms(&self, cascade: &Cascade, hold: &Hold) -> anyhow::Result<()> {
        let kept = History::beside(self.path())?.alarms.remove(self.name());
        if let Some(alarms) = kept.filter(|it| it.cascade == checksum(cascade)) {
            hold.ring(&alarms.bounds);
        }
        Ok(())
    }
}

fn checksum(cascade: &Cascade) -> u32 {
    crc32fast::hash(cascade.identity(Bar::default()).as_bytes())
}
