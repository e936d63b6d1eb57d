//! Sends requests, in a closed loop or on a fixed schedule.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use emb_gam_client::Client;
use emb_gam_proto::v1::ClassifyRequest;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::tally::{Run, Tally};
use super::workload::{Length, Workload};

/// Bounds memory when a router falls behind. Waiting for a place counts as latency.
const MAX_TEXTS_IN_FLIGHT: usize = 1 << 20;
const MAX_REQUESTS_IN_FLIGHT: usize = 10_000;
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
const SAMPLE_MEMORY_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Load {
    pub(super) workload: Arc<Workload>,
    pub(super) threshold: f64,
    pub(super) min_threshold: f32,
    pub(super) length: Length,
}

struct Running {
    load: Load,
    started: Instant,
    tally: Mutex<Tally>,
}

/// Also shows at once a request that the router would always refuse.
pub(super) async fn warm_up(clients: &[Client], workload: &Workload) -> anyhow::Result<()> {
    let request = ClassifyRequest { texts: workload.batch(0).texts.clone(), ..Default::default() };
    match clients[0].send(request).await {
        Ok(_) => Ok(()),
        Err(status) => bail!("the router refused the first batch: {}", status.message()),
    }
}

impl Load {
    pub(super) async fn run(self, clients: &[Client], rate: Option<f64>) -> anyhow::Result<Run> {
        let threshold = self.threshold;
        let running =
            Arc::new(Running { load: self, started: Instant::now(), tally: Mutex::default() });
        let (shared, callers) = (Arc::clone(&running), clients.to_vec());
        let sending = async {
            match rate {
                None => shared.closed_loop(callers).await,
                Some(rate) => {
                    let send = move || shared.fixed_rate(&callers, rate);
                    tokio::task::spawn_blocking(send).await?
                }
            }
        };
        let mut memory = None;
        let sampling = async {
            loop {
                memory = memory.max(clients[0].memory_bytes().await);
                tokio::time::sleep(SAMPLE_MEMORY_EVERY).await;
            }
        };
        tokio::select! { sent = sending => sent?, () = sampling => {} }
        let elapsed = running.started.elapsed();
        memory = memory.max(clients[0].memory_bytes().await);
        running.tally().run(threshold, elapsed, memory)
    }
}

impl Running {
    async fn closed_loop(self: Arc<Self>, clients: Vec<Client>) -> anyhow::Result<()> {
        let next_step = Arc::new(AtomicUsize::new(0));
        let caller = |client: Client| {
            let (running, next_step) = (Arc::clone(&self), Arc::clone(&next_step));
            async move {
                loop {
                    let (step, now) = (next_step.fetch_add(1, Ordering::Relaxed), Instant::now());
                    if !running.includes(step, now) {
                        return;
                    }
                    running.send(&client, step, now).await;
                }
            }
        };
        clients.into_iter().map(caller).collect::<JoinSet<()>>().join_all().await;
        Ok(())
    }

    /// On its own thread, whose sleep is finer than tokio's millisecond.
    fn fixed_rate(self: Arc<Self>, clients: &[Client], rate: f64) -> anyhow::Result<()> {
        let batch_size = self.load.workload.batch(0).texts.len();
        let places = (MAX_TEXTS_IN_FLIGHT / batch_size).clamp(1, MAX_REQUESTS_IN_FLIGHT);
        let (runtime, in_flight) = (Handle::current(), Arc::new(Semaphore::new(places)));
        let mut texts_sent = 0;
        for step in 0.. {
            let due = self.started + Duration::from_secs_f64(texts_sent as f64 / rate);
            if !self.includes(step, due) {
                self.wait_out(due);
                break;
            }
            // Far past capacity, the backlog would otherwise take hours.
            ensure!(
                due.elapsed() < GIVE_UP_AFTER,
                "sending fell {GIVE_UP_AFTER:?} behind {rate} texts a second; lower --rate"
            );
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let place = runtime.block_on(Arc::clone(&in_flight).acquire_owned())?;
            let (running, client) = (Arc::clone(&self), clients[step % clients.len()].clone());
            runtime.spawn(async move {
                running.send(&client, step, due).await;
                drop(place);
            });
            texts_sent += self.load.workload.batch(step).texts.len();
        }
        drop(runtime.block_on(in_flight.acquire_many(places as u32))?);
        Ok(())
    }

    /// The last request's share of the schedule belongs to the run, or its rate would read high.
    fn wait_out(&self, next_due: Instant) {
        let end = match self.load.length {
            Length::Time(limit) => next_due.min(self.started + limit),
            Length::Passes(_) => next_due,
        };
        std::thread::sleep(end.saturating_duration_since(Instant::now()));
    }

    fn includes(&self, step: usize, at: Instant) -> bool {
        let elapsed = at.saturating_duration_since(self.started);
        self.load.length.includes(step, self.load.workload.0.len(), elapsed)
    }

    /// Latency counts from `due`, so a stall is charged to every request that it held up.
    async fn send(&self, client: &Client, step: usize, due: Instant) {
        let batch = self.load.workload.batch(step);
        let request = ClassifyRequest {
            texts: batch.texts.clone(),
            min_threshold: self.load.min_threshold,
            ..ClassifyRequest::default()
        };
        match client.send(request).await {
            Ok(response) => self.tally().add_response(&response, &batch.labels, due.elapsed()),
            Err(status) => self.tally().add_failure(batch.texts.len(), status.message()),
        }
    }

    fn tally(&self) -> std::sync::MutexGuard<'_, Tally> {
        self.tally.lock().expect("nothing panics under this lock")
    }
}
