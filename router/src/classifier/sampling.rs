//! Random picks from a batch, at a cost that goes by the picks and not by the batch.

/// Some of a batch's texts, each there with probability `share`.
pub(super) struct Picked {
    pub(super) positions: Vec<usize>,
    pub(super) share: f64,
}

impl Picked {
    pub(super) fn has(&self, position: usize) -> bool {
        self.positions.binary_search(&position).is_ok()
    }

    /// Picks `share` of the batch's `count` texts, from among these if they are enough.
    pub(super) fn again(&self, count: usize, share: f64) -> Vec<usize> {
        match share <= self.share {
            true => picks(self.positions.len(), share / self.share)
                .map(|at| self.positions[at])
                .collect(),
            false => picks(count, share).collect(),
        }
    }
}

/// Ascending indices below `count`, each there with probability `share`.
pub(crate) fn picks(count: usize, share: f64) -> impl Iterator<Item = usize> {
    let mut next = 0_usize;
    std::iter::from_fn(move || {
        if share <= 0.0 {
            return None;
        }
        // The gap between two successes of a coin is geometric.
        let gap = (-fastrand::f64()).ln_1p() / (-share).ln_1p();
        let pick = next.saturating_add(gap as usize);
        next = pick.saturating_add(1);
        (pick < count).then_some(pick)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_pick_nothing_and_everything() {
        assert_eq!(picks(100, 0.0).count(), 0);
        assert!(picks(100, 1.0).eq(0..100));
    }

    #[test]
    fn every_position_is_equally_likely() {
        fastrand::seed(1);
        let mut hits = [0_u32; 5];
        (0..100_000).flat_map(|_| picks(5, 0.1)).for_each(|index| hits[index] += 1);
        assert!(hits.iter().all(|count| count.abs_diff(10_000) < 400), "{hits:?}");
    }
}
