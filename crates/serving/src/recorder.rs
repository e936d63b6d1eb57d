//! The process's one Prometheus recorder, and the buckets of its histograms.

use std::sync::OnceLock;
use std::time::Duration;

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

/// Dictionary answers take microseconds and a large batch in the model takes minutes.
const SECONDS: [f64; 22] = [
    1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0,
];

/// Call this before loading a model: a metric registered earlier records nothing.
pub fn install_recorder() {
    recorder();
}

pub(crate) fn recorder() -> &'static PrometheusHandle {
    static RECORDER: OnceLock<PrometheusHandle> = OnceLock::new();
    RECORDER.get_or_init(|| {
        let sizes: Vec<f64> = (0..=14).map(|power| f64::from(1 << power)).collect();
        let recorder = PrometheusBuilder::new()
            .set_buckets(&sizes)
            .and_then(|all| {
                all.set_buckets_for_metric(Matcher::Suffix("_seconds".into()), &SECONDS)
            })
            .expect("the buckets are not empty")
            .build_recorder();
        let handle = recorder.handle();
        if metrics::set_global_recorder(recorder).is_err() {
            tracing::warn!(
                "this process already has a metrics recorder, so /metrics will lack some"
            );
        }
        // Histograms keep every sample until their upkeep, so an unscraped process would grow.
        let upkeep = handle.clone();
        std::thread::spawn(move || {
            let _vital = crate::Vital::new("the upkeep of the metrics");
            loop {
                std::thread::sleep(Duration::from_secs(1));
                upkeep.run_upkeep();
            }
        });
        handle
    })
}
