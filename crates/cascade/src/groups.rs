//! Finds the texts that are one piece of evidence: copies, and messages made from one template.

use std::hash::{DefaultHasher, Hash, Hasher};

use emb_gam_core::rare::{FEWEST_HOLDERS, firsts};
use emb_gam_core::words::{Splitter, is_punctuation};
use hashbrown::{HashMap, HashSet};

/// People write the same thing by chance, but seldom this often in nearly the same words.
const SMALLEST_TEMPLATE: usize = 8;
/// The share of their pairs of words that two texts of one template have in common.
const ALIKE: f64 = 0.6;
const FEWEST_PAIRS: usize = 4;
/// A pair of words in more of the texts than this is a greeting or a footer, and not the message.
const BOILERPLATE_SHARE: f64 = 0.2;
/// Where fewer have the same answer, the part that varies is the message.
const SAME_ANSWER_SHARE: f64 = 0.98;
/// Of MinHash, with two hashes each. They find nineteen in twenty of the texts that are alike.
const BANDS: u32 = 14;
const SLOT: u64 = 0;

/// What a certificate counts as one piece of evidence.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Group,
    /// Only behind a gate that admits no new form of text.
    Row,
}

impl Unit {
    pub(crate) fn of_each(self, texts: &[&str], answers: &[Option<usize>]) -> Vec<usize> {
        match self {
            Self::Group => groups(texts, answers),
            Self::Row => (0..texts.len()).collect(),
        }
    }
}

/// For each text, the position of the first one in its group.
pub(crate) fn groups(texts: &[&str], answers: &[Option<usize>]) -> Vec<usize> {
    let (mut splitter, mut holders) = (Splitter::default(), HashMap::<u64, u32>::new());
    for (text, _) in texts.iter().zip(firsts(texts)).filter(|(_, is_first)| *is_first) {
        splitter.split(text);
        let words: HashSet<u64> = splitter.hashes().collect();
        words.into_iter().for_each(|word| *holders.entry(word).or_default() += 1);
    }
    let is_rare = |word: u64| holders.get(&word).is_none_or(|&count| count < FEWEST_HOLDERS);

    let (mut first_copies, mut shapes) = (HashMap::new(), Vec::new());
    let copy_of = texts.iter().enumerate().map(|(at, text)| {
        splitter.split(text);
        let words = splitter.texts().zip(splitter.hashes()).filter(|(it, _)| !is_punctuation(it));
        let is_number = |(word, hash): (&str, u64)| {
            word.contains(char::is_numeric)
                && (is_rare(hash) || !word.contains(char::is_alphabetic))
        };
        let words: Vec<u64> = words.map(|it| if is_number(it) { SLOT } else { it.1 }).collect();
        *first_copies.entry(hash_of(&words)).or_insert_with(|| {
            let frame = words.iter().map(|&word| if is_rare(word) { SLOT } else { word });
            shapes.push((at, pairs(frame)));
            at
        })
    });
    let copy_of: Vec<usize> = copy_of.collect();

    let mut template_of = HashMap::new();
    for members in families(shapes).into_values().filter(|all| all.len() >= SMALLEST_TEMPLATE) {
        let mut votes = HashMap::<_, usize>::new();
        members.iter().for_each(|&at| *votes.entry(answers[at]).or_default() += 1);
        if votes.values().any(|&count| count as f64 >= SAME_ANSWER_SHARE * members.len() as f64) {
            template_of.extend(members.iter().map(|&at| (at, members[0])));
        }
    }
    copy_of.into_iter().map(|first| template_of.get(&first).copied().unwrap_or(first)).collect()
}

/// For each text, whether it is the one that stands for its group. That one is drawn at random.
pub(crate) fn representatives(groups: &[usize]) -> Vec<bool> {
    let mut order: Vec<usize> = (0..groups.len()).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let count = groups.iter().max().map_or(0, |last| last + 1);
    let (mut is_drawn, mut stands) = (vec![false; count], vec![false; groups.len()]);
    for at in order {
        stands[at] = !std::mem::replace(&mut is_drawn[groups[at]], true);
    }
    stands
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Hashes of the neighbouring words, with the text's two ends; sorted, and each once.
fn pairs(words: impl Iterator<Item = u64>) -> Vec<u32> {
    let words: Vec<u64> = [1].into_iter().chain(words).chain([1]).collect();
    let mut pairs: Vec<u32> = words.windows(2).map(|pair| hash_of(pair) as u32).collect();
    pairs.sort_unstable();
    pairs.dedup();
    pairs
}

/// Each text joins an earlier one that it is like, unless that one has itself joined another, so
/// a chain of small changes makes no family.
fn families(mut shapes: Vec<(usize, Vec<u32>)>) -> HashMap<usize, Vec<usize>> {
    let mut holders = HashMap::<u32, u32>::new();
    shapes.iter().flat_map(|(_, pairs)| pairs).for_each(|&it| *holders.entry(it).or_default() += 1);
    let most = (BOILERPLATE_SHARE * shapes.len() as f64) as u32;
    shapes.iter_mut().for_each(|(_, pairs)| pairs.retain(|pair| holders[pair] <= most));
    shapes.retain(|(_, pairs)| pairs.len() >= FEWEST_PAIRS);

    let (mut founders, mut families) = (HashMap::<u32, u32>::new(), HashMap::<_, Vec<_>>::new());
    for (shape, (at, pairs)) in shapes.iter().enumerate() {
        let least = |seed: u32| {
            let odd = seed.wrapping_mul(0x9e37_79b9) | 1;
            pairs.iter().map(|pair| (pair ^ seed).wrapping_mul(odd)).min()
        };
        let keys = (0..BANDS).map(|band| hash_of((band, least(2 * band + 1), least(2 * band + 2))));
        let keys: Vec<u32> = keys.map(|key| key as u32).collect();
        let mut candidates =
            keys.iter().filter_map(|key| Some(&shapes[*founders.get(key)? as usize]));
        let is_alike = |(_, other): &&(usize, Vec<u32>)| {
            let shared = pairs.iter().filter(|pair| other.binary_search(pair).is_ok()).count();
            shared as f64 >= ALIKE * pairs.len().max(other.len()) as f64
        };
        match candidates.find(is_alike) {
            Some(&(founder, _)) => {
                families.entry(founder).or_insert_with(|| vec![founder]).push(*at)
            }
            None => {
                keys.into_iter().for_each(|key| _ = founders.entry(key).or_insert(shape as u32))
            }
        }
    }
    families
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sentence(random: &mut fastrand::Rng, words: usize) -> String {
        (0..words).map(|_| format!("w{} ", random.usize(..120))).collect()
    }

    fn count(texts: &[String], answer: impl Fn(usize) -> usize) -> usize {
        let answers: Vec<_> = (0..texts.len()).map(|at| Some(answer(at))).collect();
        let groups = groups(&Vec::from_iter(texts.iter().map(String::as_str)), &answers);
        representatives(&groups).into_iter().filter(|&stands| stands).count()
    }

    #[test]
    fn a_template_is_one_group_whatever_fills_it() {
        let random = &mut fastrand::Rng::with_seed(1);
        let templates: Vec<_> = (0..60).map(|_| [4, 5].map(|n| sentence(random, n))).collect();
        let names: Vec<String> =
            (0..40).map(|_| (0..6).map(|_| random.lowercase()).collect()).collect();
        let fillings: [&dyn Fn(&mut fastrand::Rng) -> String; 5] = [
            &|random| format!("#{}", random.u8(..50)),
            &|random| format!("AB-{:x}7", random.u32(..)),
            &|random| (0..9).map(|_| random.lowercase()).collect(),
            &|random| random.choice(&names).unwrap().clone(),
            &|random| [(); 2].map(|()| &**random.choice(&names).unwrap()).join(" "),
        ];
        for (kind, fill) in fillings.iter().enumerate() {
            let text = |at: usize| templates[at % 60].join(&(fill(random) + " "));
            let found = count(&(0..3000).map(text).collect::<Vec<_>>(), |at| at % 60 % 2);
            assert!((60..100).contains(&found), "{found} groups with filling {kind}");
        }
    }

    #[test]
    fn different_messages_stay_apart_even_under_a_long_footer() {
        let random = &mut fastrand::Rng::with_seed(2);
        for (footers, rare_class) in [(0, 100), (2, 100), (10, 3)] {
            let footers: Vec<_> = (0..footers).map(|_| sentence(random, 40)).collect();
            let text = |_| sentence(random, 6) + random.choice(&footers).map_or("", String::as_str);
            let texts: Vec<_> = (0..3000).map(text).collect();
            assert_eq!(count(&texts, |at| usize::from(at % rare_class == 0)), 3000);
        }
    }
}
