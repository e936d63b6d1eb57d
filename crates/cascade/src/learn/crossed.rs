//! Learns from every text and certifies on every text: each is judged by a student that was fitted
//! on the other folds. docs/certificate.md says what that proves.

use emb_gam_core::words::spell;
use hashbrown::HashMap;

use super::lesson::Lesson;
use crate::groups::{Unit, representatives};

/// A group is frequent if it alone could spend this share of the budget.
const FREQUENT: f64 = 0.5;

/// The texts of a file, arranged for cross-fitting.
pub(super) struct Crossing<'a> {
    /// One for each spelling.
    pub(super) distinct: Vec<Lesson<'a>>,
    /// For each of those: the ones with the same number are held out together.
    pub(super) groups: Vec<usize>,
    /// For each of those, whether it comes so often that new traffic will hold it too. The student
    /// that is served, which has learned it, then judges it.
    pub(super) is_canned: Vec<bool>,
    /// For each row of the file, its place among the distinct texts.
    pub(super) places: Vec<usize>,
    /// For each sampled row, whether it stands for a group that is held out whole.
    pub(super) is_different: Vec<bool>,
}

impl<'a> Crossing<'a> {
    /// The first `sampled` lessons are a uniform sample of the traffic. The others only teach.
    pub(super) fn of(lessons: &[Lesson<'a>], sampled: usize, budget: f64, unit: Unit) -> Self {
        let (texts, answers): (Vec<_>, Vec<_>) =
            lessons.iter().map(|it| (it.text, it.answer())).unzip();
        let (groups, mut sizes) = (unit.of_each(&texts, &answers), vec![0; lessons.len()]);
        groups[..sampled].iter().for_each(|&group| sizes[group] += 1);
        let most = (FREQUENT * budget * sampled as f64).max(3.0);
        // Held out whole, a frequent group would tell of traffic that the student will never see.
        let is_frequent = |row: usize| f64::from(sizes[groups[row]]) > most;
        let stands = representatives(&groups[..sampled]).into_iter().enumerate();
        let mut crossing = Self {
            is_different: stands.map(|(row, stands)| stands && !is_frequent(row)).collect(),
            distinct: Vec::new(),
            groups: Vec::new(),
            is_canned: Vec::new(),
            places: Vec::new(),
        };
        let mut places = HashMap::new();
        for (row, lesson) in lessons.iter().enumerate() {
            let place = *places.entry(spell(lesson.text)).or_insert(crossing.distinct.len());
            if place == crossing.distinct.len() {
                crossing.distinct.push(*lesson);
                crossing.groups.push(if is_frequent(row) { row } else { groups[row] });
                crossing.is_canned.push(false);
            } else {
                crossing.is_canned[place] = unit == Unit::Row || is_frequent(row);
            }
            crossing.places.push(place);
        }
        crossing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_texts_are_held_out_together_unless_they_are_frequent() {
        let random = &mut fastrand::Rng::with_seed(1);
        let word = |_| (0..8).map(|_| random.lowercase()).collect::<String>();
        let mut texts = Vec::from_iter((0..1000).map(word));
        texts.extend(["order 1", "order 2"].map(String::from));
        texts.extend((0..50).flat_map(|at| ["Thanks!".to_owned(), format!("code {at}")]));
        let lessons = Vec::from_iter(texts.iter().map(|text| Lesson { text, taught: None }));
        let Crossing { distinct, groups, is_canned, places, is_different } =
            Crossing::of(&lessons, lessons.len(), 0.02, Unit::Group);

        assert_eq!((distinct.len(), is_different.iter().filter(|&&is| is).count()), (1053, 1001));
        assert_eq!(groups[places[1000]], groups[places[1001]]);
        assert_ne!(groups[places[1003]], groups[places[1005]]);
        let canned = distinct.iter().zip(is_canned).filter_map(|(it, is)| is.then_some(it.text));
        assert_eq!(Vec::from_iter(canned), ["Thanks!"]);
    }
}
