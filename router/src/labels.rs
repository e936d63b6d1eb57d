//! Classes are matched by name, never by position.

use crate::fallback::Failure;

/// Matches a model's classes to ours by name.
pub(crate) struct ClassOrder(Vec<usize>);

impl ClassOrder {
    /// `None` unless both have the same labels, in any order and letter case.
    pub(crate) fn between(theirs: &[String], ours: &[String]) -> Option<Self> {
        let positions = ours.iter().map(|label| find_label(theirs, label));
        let positions: Vec<usize> = positions.collect::<Option<_>>()?;
        let is_one_to_one =
            ours.len() == theirs.len() && (0..theirs.len()).all(|class| positions.contains(&class));
        is_one_to_one.then_some(Self(positions))
    }

    pub(crate) fn apply(&self, logits: &[f32]) -> Result<Vec<f32>, Failure> {
        if logits.len() != self.0.len() {
            return Err(Failure::Failed);
        }
        Ok(self.0.iter().map(|&theirs| logits[theirs]).collect())
    }
}

/// Finds a label by its name, in any letter case, or by its index.
pub(crate) fn find_class(labels: &[String], given: &str) -> Option<usize> {
    let by_index = || given.trim().parse().ok().filter(|index| *index < labels.len());
    find_label(labels, given).or_else(by_index)
}

/// Prefers the exact spelling.
fn find_label(labels: &[String], given: &str) -> Option<usize> {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().flat_map(char::to_lowercase)
    }
    (labels.iter().position(|label| label == given))
        .or_else(|| labels.iter().position(|label| folded(label).eq(folded(given))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(theirs: &str, ours: &str) -> Option<Vec<usize>> {
        let list = |names: &str| names.split(' ').map(str::to_owned).collect::<Vec<_>>();
        ClassOrder::between(&list(theirs), &list(ours)).map(|order| order.0)
    }

    #[test]
    fn classes_pair_off_one_to_one() {
        assert_eq!(order("NO YES", "yes no"), Some(vec![1, 0]));
        assert_eq!(order("us US", "US us"), Some(vec![1, 0]));
        assert_eq!(order("us them", "US us"), None);
        assert_eq!(order("no yes maybe", "no yes"), None);
        assert_eq!(order("no yes", "0 1"), None);
    }
}
