//! How large a student the texts can support, and how long it trains.

use super::Lessons;
use crate::Size;

const SMALL: Size = Size { width: 32, layers: 2 };
/// From the largest down, each with the words that it needs to beat the next. Wider ones gain less
/// coverage than they cost to run.
const LARGER: [(Size, usize); 2] =
    [(Size { width: 64, layers: 4 }, 2_000_000), (Size { width: 64, layers: 3 }, 200_000)];
const MOST_EPOCHS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub size: Size,
    pub epochs: usize,
}

impl Plan {
    pub fn small(lessons: &Lessons<'_>) -> Self {
        Self::reading(SMALL, 4_000_000, 1, lessons)
    }

    pub fn larger(lessons: &Lessons<'_>) -> impl Iterator<Item = Self> {
        let sizes = LARGER.into_iter().filter(|&(_, needed)| lessons.words_read() >= needed);
        // Six epochs take about half as long as a DistilBERT does to label the texts.
        sizes.map(|(size, _)| Self::reading(size, 20_000_000, 6, lessons))
    }

    /// With as many epochs as read about this many words.
    fn reading(size: Size, words: usize, fewest_epochs: usize, lessons: &Lessons<'_>) -> Self {
        let epochs = (words / lessons.words_read().max(1)).clamp(fewest_epochs, MOST_EPOCHS);
        let resumes = lessons.earlier.is_some_and(|earlier| earlier.size() == size);
        Self { size, epochs: if resumes { epochs.div_ceil(2) } else { epochs } }
    }
}
