//! Sends the demo's batch through the cascade and through the transformer alone.

use std::time::{Duration, Instant};

use emb_gam_client::{ClassifyOptions, Client};
use emb_gam_proto::v1::Prediction;

/// The quickest of these counts, so that one hiccup does not decide the speed-up.
const ROUNDS: usize = 3;

pub(super) struct Trial {
    /// The cascade's answers.
    pub(super) explained: Vec<Prediction>,
    /// How many of them the transformer gives too.
    pub(super) agreeing: usize,
    pub(super) cascade_time: Duration,
    pub(super) transformer_time: Duration,
}

impl Trial {
    pub(super) async fn run(client: &Client, texts: &[&str]) -> anyhow::Result<Self> {
        let cascade = ClassifyOptions::default();
        let transformer = ClassifyOptions { min_threshold: 1.0, ..cascade };
        let (mut cascade_time, mut transformer_time) = (Duration::MAX, Duration::MAX);
        let mut reference = Vec::new();
        for _ in 0..ROUNDS {
            let started = Instant::now();
            reference = client.classify(texts, transformer).await?;
            let switched = Instant::now();
            client.classify(texts, cascade).await?;
            cascade_time = cascade_time.min(switched.elapsed());
            transformer_time = transformer_time.min(switched - started);
        }
        let explained =
            client.classify(texts, ClassifyOptions { explain: true, ..cascade }).await?;
        let agreeing = explained.iter().zip(&reference).filter(|(a, b)| a.label == b.label).count();
        Ok(Self { explained, agreeing, cascade_time, transformer_time })
    }
}
