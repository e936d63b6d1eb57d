//! The one way in which a label is matched to a class.

/// Ignores letter case and outer spaces, and reads `1.0` as `1`.
pub fn same(one: &str, other: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().flat_map(char::to_lowercase)
    }
    folded(one).eq(folded(other))
        || as_integer(one).is_some_and(|number| Some(number) == as_integer(other))
}

/// By name. Prefers the exact spelling, then the same letters.
pub fn find(labels: &[String], given: &str) -> Option<usize> {
    let exact = labels.iter().position(|label| label == given);
    exact.or_else(|| labels.iter().position(|label| same(label, given)))
}

/// By name or, failing that, by index.
pub fn find_or_index(labels: &[String], given: &str) -> Option<usize> {
    let by_index = || given.trim().parse().ok().filter(|index| *index < labels.len());
    find(labels, given).or_else(by_index)
}

/// Reads `1`, and the `1.0` or `1,00` that pandas and spreadsheets make of it.
pub fn as_integer(label: &str) -> Option<i64> {
    let (whole, fraction) = label.split_once(['.', ',']).unwrap_or((label, ""));
    whole.parse().ok().filter(|_| matches!(fraction, "" | "0" | "00"))
}

/// For each of our classes, its position among theirs.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassOrder(Vec<usize>);

impl ClassOrder {
    /// `None` unless both have the same labels, in any order.
    pub fn between(theirs: &[String], ours: &[String]) -> Option<Self> {
        let positions = ours.iter().map(|label| find(theirs, label));
        let positions: Vec<usize> = positions.collect::<Option<_>>()?;
        let is_one_to_one =
            ours.len() == theirs.len() && (0..theirs.len()).all(|class| positions.contains(&class));
        is_one_to_one.then_some(Self(positions))
    }

    pub fn theirs(&self, our_class: usize) -> usize {
        self.0[our_class]
    }

    /// Puts their scores in our order. `None` if there are more or fewer.
    pub fn apply(&self, scores: &[f32]) -> Option<Vec<f32>> {
        (scores.len() == self.0.len()).then(|| self.0.iter().map(|&at| scores[at]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(names: &str) -> Vec<String> {
        names.split(',').map(str::to_owned).collect()
    }

    #[test]
    fn classes_pair_off_one_to_one() {
        let order = |theirs, ours| ClassOrder::between(&list(theirs), &list(ours)).map(|o| o.0);
        assert_eq!(order("NO,YES", "yes, no "), Some(vec![1, 0]));
        assert_eq!(order("us,US", "US,us"), Some(vec![1, 0]));
        assert_eq!(order("us,them", "US,us"), None);
        assert_eq!(order("no,yes,maybe", "no,yes"), None);
        assert_eq!(order("no,yes", "0,1"), None);
    }

    #[test]
    fn a_name_comes_before_an_index() {
        assert_eq!(find_or_index(&list("1,2,3"), "1.0"), Some(0));
        assert_eq!(find_or_index(&list("no,yes"), "1"), Some(1));
        assert_eq!(find_or_index(&list("no,yes"), "2"), None);
    }
}
