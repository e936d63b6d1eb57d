//! Seeded mutations of the formats that we parse. Each is read or refused, and none panics.
//! `serve/released.rs` has those that only a command reads.
//! For a longer search: `FUZZ_ROUNDS=300000 FUZZ_SEED=7 cargo test --release -- fuzz`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use bert_fallback::{ModelOptions, Precision, check_model};
use emb_gam_cascade::Tier;
use emb_gam_core::Dictionary;
use emb_gam_core::frame::Frame;
use emb_gam_data::ReadOptions;
use emb_gam_rules::{Corpus, RuleList};

use crate::support::{copy_folder, fixtures, number_from};

const TEXT: &str = "Not a great film, but \"never\" dull... the plot is very good!";
const PIECES: [&[u8]; 20] = [
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\xc0\x7f",
    b"\"",
    b",",
    b"\t",
    b";",
    b"\n",
    b"\r\n",
    b"\xef\xbb\xbf",
    b"\xc3\xa9",
    b"0",
    b"-1",
    b"1e99",
    b"99999999999",
    b"null",
    b"[]",
    b"text",
    b"label",
];

/// Calls `read` with mutations of `sample`. It says whether it took one, and some must be taken.
pub(crate) fn fuzz(sample: &[u8], read: impl FnMut(&[u8]) -> bool) {
    fuzz_one_in(1, sample, read);
}

/// With fewer rounds, for a `read` that is slow.
pub(crate) fn fuzz_one_in(share: u64, sample: &[u8], mut read: impl FnMut(&[u8]) -> bool) {
    assert!(read(sample));
    let mut random = fastrand::Rng::with_seed(number_from("FUZZ_SEED", 0));
    let mut outcomes = [0; 2];
    for _ in 0..number_from("FUZZ_ROUNDS", 500) / share {
        let mut bytes = sample.to_vec();
        for _ in 0..random.usize(1..=3) {
            // Headers come first, and matter most.
            let at = (random.f64().powi(2) * bytes.len() as f64) as usize;
            let (end, piece) =
                ((at + random.usize(..12)).min(bytes.len()), random.choice(PIECES).unwrap());
            let (place, new) = match random.u8(..6) {
                0 => (at..end, Vec::new()),
                1 => (at..at, bytes[at..end].to_vec()),
                2 => (at..at, piece.to_vec()),
                3 => (at..(at + piece.len()).min(bytes.len()), piece.to_vec()),
                4 => (at..(at + 1).min(bytes.len()), vec![random.u8(..)]),
                _ => (at..(at + 1).min(bytes.len()), vec![random.u8(..4)]),
            };
            bytes.splice(place, new);
        }
        let is_taken = catch_unwind(AssertUnwindSafe(|| read(&bytes)));
        outcomes
            [usize::from(is_taken.unwrap_or_else(|_| panic!("on {}", bytes.escape_ascii())))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 0), "refused and taken: {outcomes:?}");
}

fn fixture(path: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn fuzz_file(
    name: &str,
    sample: &[u8],
    wrap: impl Fn(&[u8]) -> Vec<u8>,
    read: impl Fn(&Path) -> bool,
) {
    let folder = tempfile::tempdir().unwrap();
    fuzz(sample, |bytes| {
        std::fs::write(folder.path().join(name), wrap(bytes)).unwrap();
        read(&folder.path().join(name))
    });
}

fn can_score(tier: &dyn Tier) -> bool {
    let mut scorer = tier.start_scoring();
    scorer.judge_each(&[TEXT], &mut |score, _| assert!(score.class < tier.labels().len())).unwrap();
    for part in scorer.explain(TEXT).unwrap().contributions {
        assert!(TEXT.get(part.span.clone()).is_some(), "{part:?} is not in the text");
    }
    true
}

/// The body is mutated and its checksum made anew, or nothing would get past that.
#[test]
fn tiers() {
    let frame = Frame { magic: b"EMB-GAM\n", format: 1 };
    let body = frame.unwrap(&fixture("tests/fixtures/879886e/reviews.egam")).unwrap();
    let read = |path: &Path| Dictionary::load(path).is_ok_and(|tier| can_score(&tier));
    fuzz_file("tier", &body, |body| frame.wrap(body), read);

    let frame = Frame { magic: b"EMB-STU\n", format: 1 };
    let body = frame.unwrap(&fixture("crates/student/fixtures/v1.student")).unwrap();
    let read = |path: &Path| emb_gam_site::open_tier(path).is_ok_and(|tier| can_score(&*tier));
    fuzz_file("tier", &body, |body| frame.wrap(body), read);
}

#[test]
fn rules_and_saliencies() {
    let saliencies = "crates/rules/fixtures/v1.saliency.jsonl";
    let corpus = Corpus::load(Path::new(saliencies)).unwrap();
    fuzz_file("rules", &fixture("crates/rules/fixtures/v1.rules.json"), <[_]>::to_vec, |path| {
        let explain = |list: RuleList| corpus.examples.iter().for_each(|one| _ = list.explain(one));
        RuleList::load(path).map(explain).is_ok()
    });
    fuzz_file("saliencies", &fixture(saliencies), <[_]>::to_vec, |path| Corpus::load(path).is_ok());
}

#[test]
fn columns() {
    let labels = ["bad", "good"].map(String::from);
    for (name, sample) in [
        ("a.csv", "Reviews\n\nid,text,label\n1,\"a, \"\"fine\"\" film\",good\n2,a dull plot,bad\n"),
        ("a.tsv", "1\ta fine film\n0\ta dull plot\n1\tthe best of the year\n"),
        ("a.txt", "__label__good a fine film\n__label__bad a dull plot\n"),
        (
            "a.jsonl",
            "{\"text\": \"fine\", \"label\": 1, \"label_text\": \"good\"}\n{\"text\": \"dull\", \"label\": 0.0, \"label_text\": \"bad\"}\n",
        ),
        (
            "a.json",
            "[{\"review\": \"a fine film\", \"sentiment\": \"good\"}, {\"review\": \"dull\", \"sentiment\": \"bad\"}]",
        ),
    ] {
        fuzz_file(name, sample.as_bytes(), <[_]>::to_vec, |path| {
            let table = emb_gam_data::read(path, &ReadOptions::default());
            table.is_ok_and(|table| table.classes(&labels).is_ok())
        });
    }
}

/// These have both of PyTorch's forms between them: a zip, and a row of pickles.
#[test]
fn pickles() {
    let options = ModelOptions { precision: Precision::Fp32, ..ModelOptions::default() };
    for name in ["multi-label", "one-logit"] {
        let (from, model) =
            (fixtures().join("checkpoints").join(name), tempfile::tempdir().unwrap());
        copy_folder(&from, model.path());
        fuzz(&std::fs::read(from.join("pytorch_model.bin")).unwrap(), |bytes| {
            std::fs::write(model.path().join("pytorch_model.bin"), bytes).unwrap();
            check_model(model.path().to_str().unwrap(), &options).is_ok()
        });
    }
}
