//! The answers that were paid for in a batch that then failed. Its caller will send it again.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use emb_gam_cascade::teacher::Reply;
use sha2::{Digest, Sha256};

const MOST: usize = 8192;
const KEPT_FOR: Duration = Duration::from_secs(600);

/// By a hash of the text.
type Kept = HashMap<[u8; 32], (Instant, Reply)>;

#[derive(Default)]
pub(super) struct Undelivered(Mutex<Kept>);

impl Undelivered {
    pub(super) fn keep<'r>(&self, replies: impl Iterator<Item = (&'r str, &'r Reply)>) {
        let mut kept = self.kept();
        kept.retain(|_, (since, _)| since.elapsed() < KEPT_FOR);
        let room = MOST - kept.len();
        let answers = replies.filter(|(_, reply)| reply.answer().is_some()).take(room);
        kept.extend(answers.map(|(text, reply)| (key(text), (Instant::now(), reply.clone()))));
    }

    pub(super) fn take(&self, text: &str) -> Option<Reply> {
        let mut kept = Some(self.kept()).filter(|kept| !kept.is_empty())?;
        let (since, reply) = kept.remove(&key(text))?;
        (since.elapsed() < KEPT_FOR).then_some(reply)
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

fn key(text: &str) -> [u8; 32] {
    Sha256::digest(text).into()
}
