//! A third kind of tier, to show that one module and one line are all that it takes.

use std::path::Path;
use std::sync::Arc;

use emb_gam_cascade::certify::Certifier;
use emb_gam_cascade::teacher::Facts;
use emb_gam_cascade::tier::{Scorer, TakeScore};
use emb_gam_cascade::{Bar, Head, Route, Scores, Terms, Tier};
use emb_gam_core::model::ModelError;
use emb_gam_core::words::Splitter;
use emb_gam_core::{Dictionary, Explanation, Readers, Score};

use crate::{Assembly, Config, Publisher, Site};

/// Says "yes" to a text that holds its word, and fails on one that holds "boom".
#[derive(Clone)]
struct Toy {
    word: String,
    labels: [String; 2],
}

pub(super) fn read_toy(path: &Path) -> anyhow::Result<Option<Arc<dyn Tier>>> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let toy = |word: &str| Toy { word: word.into(), labels: ["yes".into(), "no".into()] };
    Ok(text.strip_prefix("toy ").map(|word| Arc::new(toy(word)) as _))
}

impl Tier for Toy {
    fn name(&self) -> &'static str {
        "toy"
    }

    fn labels(&self) -> &[String] {
        &self.labels
    }

    fn head(&self) -> Head {
        Head::SingleLabel
    }

    fn version(&self) -> &str {
        &self.word
    }

    fn seconds_per_word(&self) -> f64 {
        1e-6
    }

    fn to_bytes(&self) -> Vec<u8> {
        format!("toy {}", self.word).into()
    }

    fn start_scoring(&self) -> Box<dyn Scorer + '_> {
        Box::new(self.clone())
    }
}

impl Scorer for Toy {
    fn judge_each(&mut self, texts: &[&str], take: TakeScore<'_>) -> Result<(), ModelError> {
        let mut words = Splitter::default();
        for text in texts {
            if text.contains("boom") {
                return Err("it blew up".into());
            }
            words.split(text);
            let (probabilities, text, is_known) =
                (&[0.99, 0.01], &words, text.contains(&self.word));
            let (words, unknown_words) = (text.len(), 0);
            take(
                Score { class: 0, confidence: 0.99, probabilities, words, unknown_words, text },
                is_known,
            );
        }
        Ok(())
    }

    fn explain(&mut self, _: &str) -> Result<Explanation, ModelError> {
        Err("it cannot say".into())
    }
}

const YAML: &str = "dictionary: d.egam\nthreshold: 0.9\non_unsure: abstain\n\
    tiers: [{ file: a, threshold: 0.9 }, { file: b, threshold: 0.9 }, { file: c, threshold: 0.9 }]\n";

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let dictionary = Dictionary::from_entries(["no", "yes"], [0.0; 2], [("never", [9.0, 0.0])]);
    let files = [("a", "toy apple"), ("b", "toy berry"), ("c", "toy cherry"), ("r.yaml", YAML)];
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    std::fs::write(folder.path().join("d.egam"), dictionary.unwrap().to_bytes()).unwrap();
    folder
}

fn assemble(folder: &Path, previous: Option<&Assembly>) -> Assembly {
    Assembly::load(&Config::load(&folder.join("r.yaml")).unwrap(), "default", previous).unwrap()
}

#[test]
fn four_tiers_answer_in_turn_and_one_that_fails_is_passed_over() {
    let assembly = assemble(folder().path(), None);
    let mut sifter = assembly.cascade.sifter();
    let found = sifter.sift(&["never", "cherry", "plum"], Bar::default(), Scores::None);
    let found: Vec<_> = found.iter().map(|it| (it.route, it.guesser(), it.answer)).collect();
    let expected = [(Route::Tier("dictionary"), Some(0), 0), (Route::Tier("toy"), Some(3), 1)];
    assert_eq!((&found[..2], found[2].0), (&expected[..], Route::Abstained));
    sifter.check().unwrap();

    let found = sifter.sift(&["apple", "boom"], Bar::default(), Scores::None);
    assert_eq!((found[0].route, found[1].guesser()), (Route::Tier("toy"), Some(0)));
    assert_eq!(sifter.check().unwrap_err().to_string(), "the toy failed: it blew up");
}

#[test]
fn they_are_certified_together_and_a_reload_opens_only_what_changed() {
    let folder = folder();
    let first = assemble(folder.path(), None);
    let word = |at: usize| {
        format!("{}{}", (b'a' + (at % 26) as u8) as char, (b'a' + (at / 26) as u8) as char)
    };
    let texts: Vec<_> =
        (0..400).map(|at| format!("{} x{}", ["never", "berry"][at % 2], word(at))).collect();
    let answers: Vec<_> = (0..400).map(|at| Some(at % 2)).collect();
    let (promise, teacher) = (&Terms::default().unchecked(), &Facts::default());
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let certifier = Certifier { promise, attempt: None, teacher };
    let certificate = certifier.certify(&first.cascade, &texts, &answers, 0.0).unwrap().1;
    assert_eq!((certificate.tiers.len(), certificate.coverage), (4, 1.0));
    certificate.save_beside(&folder.path().join("d.egam"), &Readers::OWNER).unwrap();
    let site = Site::open(&folder.path().join("r.yaml"), None, None).unwrap();
    site.set_certified(&certificate, None, Publisher::Operator(&Terms::default())).unwrap();

    let second = assemble(folder.path(), Some(&first));
    assert_eq!(second.cover.newest(), Ok(&certificate));
    std::fs::write(folder.path().join("b"), "toy banana").unwrap();
    let third = assemble(folder.path(), Some(&second));
    let stages = first.cascade.stages().iter().zip(third.cascade.stages());
    let kept = Vec::from_iter(stages.map(|(old, new)| Arc::ptr_eq(&old.tier, &new.tier)));
    assert_eq!(kept, [true, true, false, true]);
    assert!(third.cover.newest().unwrap_err().contains("the toy is banana"));
}
