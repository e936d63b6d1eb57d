//! The confidence buckets. Their edges are also the thresholds of the live curve.

/// Receipts and dashboards outlive a process, so these never change.
pub const EDGES: [f32; 41] = [
    0.0, 0.1, 0.2, 0.3, 0.4, 0.45, 0.5, 0.525, 0.55, 0.575, 0.6, 0.625, 0.65, 0.675, 0.7, 0.725,
    0.75, 0.775, 0.8, 0.81, 0.82, 0.83, 0.84, 0.85, 0.86, 0.87, 0.88, 0.89, 0.9, 0.91, 0.92, 0.93,
    0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 0.999, 1.0,
];

pub const BUCKETS: usize = EDGES.len() - 1;

/// Bucket `b` holds what is above `EDGES[b]` and at most `EDGES[b + 1]`, so a threshold on an edge
/// splits the buckets exactly as it splits the texts.
pub fn bucket_of(confidence: f32) -> usize {
    // Counting vectorises, and is quicker than a search at this size.
    EDGES[1..BUCKETS].iter().map(|&edge| u32::from(edge < confidence)).sum::<u32>() as usize
}

/// The first bucket that can hold a confidence above `threshold`; [`BUCKETS`] if none can.
pub fn first_above(threshold: f32) -> usize {
    EDGES[1..].partition_point(|&edge| edge <= threshold)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edge_splits_buckets_as_a_threshold_splits_texts() {
        let near_edges = EDGES.iter().flat_map(|edge| [edge.next_down(), *edge, edge.next_up()]);
        for confidence in near_edges.filter(|&confidence| confidence > 0.0 && confidence <= 1.0) {
            for threshold in EDGES {
                assert_eq!(bucket_of(confidence) >= first_above(threshold), confidence > threshold);
            }
        }
    }
}
