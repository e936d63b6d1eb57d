//! Callers that keep a router busy and check every response.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use emb_gam_proto::v1::ClassifyResponse;
use tokio::task::JoinHandle;

use super::{RUNTIME, Router, batch, eventually, traffic};

const CALLERS: u64 = 6;

/// Leaves the cores to the other tests.
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) struct Load {
    callers: Vec<JoinHandle<()>>,
    answered: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
}

impl Load {
    /// `check` gets each batch, as indices into [`traffic`], with its response.
    pub(crate) fn start(
        router: &Router,
        check: impl Fn(&[usize], &ClassifyResponse) + Send + Sync + 'static,
    ) -> Self {
        let (answered, is_over) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let check = Arc::new(check);
        let caller = |seed| {
            let (answered, is_over, check) = (answered.clone(), is_over.clone(), check.clone());
            let (mut client, mut random) = (router.client(), fastrand::Rng::with_seed(seed));
            RUNTIME.spawn(async move {
                let traffic = traffic();
                while !is_over.load(SeqCst) {
                    let size = random.usize(1..=12);
                    let picks: Vec<usize> =
                        (0..size).map(|_| random.usize(..traffic.len())).collect();
                    let texts: Vec<&String> = picks.iter().map(|&pick| &traffic[pick]).collect();
                    let response = client.classify(batch(&texts)).await.unwrap().into_inner();
                    assert_eq!(response.predictions.len(), size);
                    check(&picks, &response);
                    answered.fetch_add(1, SeqCst);
                    tokio::time::sleep(PAUSE).await;
                }
            })
        };
        Self { callers: (0..CALLERS).map(caller).collect(), answered, is_over }
    }

    #[track_caller]
    pub(crate) fn sees_more_answers(&self, batches: usize) {
        let target = self.answered.load(SeqCst) + batches;
        eventually("more batches are answered", || {
            assert!(!self.callers.iter().any(JoinHandle::is_finished), "a caller failed");
            self.answered.load(SeqCst) >= target
        });
    }

    /// Fails if any request did.
    pub(crate) fn finish(mut self) {
        self.is_over.store(true, SeqCst);
        self.callers.drain(..).for_each(|caller| RUNTIME.block_on(caller).unwrap());
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.callers.iter().for_each(JoinHandle::abort);
    }
}
