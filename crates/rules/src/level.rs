//! The five levels of importance. The fifth, `0`, is a skipgram's absence and is never stored.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    #[serde(rename = "--")]
    StronglyOpposes,
    #[serde(rename = "-")]
    Opposes,
    #[serde(rename = "+")]
    Supports,
    #[serde(rename = "++")]
    StronglySupports,
}

impl Level {
    pub(crate) const ALL: [Self; 4] =
        [Self::StronglyOpposes, Self::Opposes, Self::Supports, Self::StronglySupports];

    /// The level of an importance other than zero.
    pub(crate) fn of(importance: f32, strong_above: f32) -> Self {
        match (importance > 0.0, importance.abs() > strong_above) {
            (false, true) => Self::StronglyOpposes,
            (false, false) => Self::Opposes,
            (true, false) => Self::Supports,
            (true, true) => Self::StronglySupports,
        }
    }

    pub fn symbol(self) -> &'static str {
        ["--", "-", "+", "++"][self as usize]
    }
}

/// The levels at which a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Vec<Level>", into = "Vec<Level>")]
pub struct Levels(u8);

impl Levels {
    pub(crate) const ANY: Self = Self(0b1111);
    pub(crate) const OPPOSING: Self = Self(0b0011);
    pub(crate) const SUPPORTING: Self = Self(0b1100);

    pub(crate) const fn only(level: Level) -> Self {
        Self(1 << level as u8)
    }

    pub fn contains(self, level: Level) -> bool {
        self.0 & Self::only(level).0 != 0
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Level> {
        Level::ALL.into_iter().filter(move |&level| self.contains(level))
    }
}

impl From<Vec<Level>> for Levels {
    fn from(levels: Vec<Level>) -> Self {
        levels.into_iter().map(Self::only).fold(Self(0), Self::union)
    }
}

impl From<Levels> for Vec<Level> {
    fn from(levels: Levels) -> Self {
        levels.iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sign_and_size_choose_the_level() {
        let levels = [-0.6, -0.5, 0.5, 0.6].map(|importance| Level::of(importance, 0.5));
        assert_eq!(levels.map(Level::symbol), ["--", "-", "+", "++"]);
    }

    #[test]
    fn a_set_is_stored_as_its_symbols() {
        assert_eq!(serde_json::to_string(&Levels::SUPPORTING).unwrap(), r#"["+","++"]"#);
        assert_eq!(serde_json::from_str::<Levels>(r#"["-","--"]"#).unwrap(), Levels::OPPOSING);
    }
}
