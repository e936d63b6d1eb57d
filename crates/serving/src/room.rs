//! Memory for transfers that wait on their peers. When it is full, the stalest makes way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) struct Room {
    bytes: usize,
    /// A transfer younger than this is never evicted.
    grace: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    transfers: HashMap<u64, Transfer>,
    bytes: usize,
    next_id: u64,
}

struct Transfer {
    bytes: usize,
    since: Instant,
    evicted: CancellationToken,
}

/// One transfer's part of the room, until it is dropped.
pub(crate) struct Held {
    room: Arc<Room>,
    id: Option<u64>,
    evicted: CancellationToken,
}

impl Room {
    pub(crate) fn new(bytes: usize, grace: Duration) -> Arc<Self> {
        Arc::new(Self { bytes, grace, state: Mutex::default() })
    }

    /// It holds nothing yet.
    pub(crate) fn enter(self: &Arc<Self>, evicted: CancellationToken) -> Held {
        Held { room: self.clone(), id: None, evicted }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }
}

impl Held {
    pub(crate) fn grow_to(&mut self, bytes: usize) {
        if self.evicted.is_cancelled() {
            return;
        }
        let (state, now) = (&mut *self.room.state(), Instant::now());
        state.next_id += 1;
        let transfer = state.transfers.entry(*self.id.get_or_insert(state.next_id));
        let transfer = transfer.or_insert_with(|| Transfer {
            bytes: 0,
            since: now,
            evicted: self.evicted.clone(),
        });
        state.bytes += bytes - std::mem::replace(&mut transfer.bytes, bytes);
        while state.bytes > self.room.bytes {
            let old = state.transfers.iter().filter(|(_, one)| now - one.since >= self.room.grace);
            // By size as well as age, which spares a small call from far away.
            let stalest =
                old.max_by_key(|(_, one)| (now - one.since).as_micros() * one.bytes as u128);
            let Some((&id, transfer)) = stalest else { break };
            transfer.evicted.cancel();
            state.remove(id);
        }
    }
}

impl State {
    fn remove(&mut self, id: u64) {
        self.bytes -= self.transfers.remove(&id).map_or(0, |transfer| transfer.bytes);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.id.inspect(|&id| self.room.state().remove(id));
    }
}
