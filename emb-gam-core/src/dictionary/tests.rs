use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn scope(name: &str, reach: Reach, cue: &str, stops: &[&str], gains: &[f32]) -> Scope {
    let stops = stops.iter().map(|&stop| stop.into()).collect();
    Scope { name: name.into(), reach, cues: vec![cue.into()], stops, gains: gains.into() }
}

fn reviews() -> Dictionary {
    let entries = [
        ("good", [-1.0, 1.0]),
        ("bad", [1.5, -1.5]),
        (".", [-2.0, 2.0]),
        ("Don't miss", [0.0, 3.0]),
        ("a waste of time", [0.1234, 0.0]),
        ("incomprehensibilities", [0.25, 0.0]),
    ];
    let mut dictionary = Dictionary::from_entries(["no", "yes"], [0.0, 0.5], entries).unwrap();
    let scopes = vec![
        scope("negated", Reach::After, "NOT", &[",", "but"], &[0.25, -0.5]),
        scope("before but", Reach::Before, "but", &["."], &[0.5, 0.5]),
    ];
    dictionary.set_scopes(scopes).unwrap();
    dictionary.temperature.0[..3].copy_from_slice(&[0.1, 0.2, 0.3]);
    dictionary.balance = vec![0.6_f32.ln(), 0.4_f32.ln()];
    dictionary.fitted_texts = Sketch::of(&["It's good."]);
    dictionary
}

#[test]
fn scopes_multiply_the_weights_within_them() {
    let text = "Bad. Not good, not bad but “GOOD”: don’t miss";
    let explanation = reviews().scorer().explain(text);
    let found: Vec<_> = (explanation.contributions.iter())
        .map(|found| (&text[found.span.clone()], found.weight, found.scopes.join("+")))
        .collect();
    let expected = [
        ("Bad", -3.0, ""),
        (".", 4.0, ""),
        ("good", -0.5, "negated+before but"),
        ("bad", -0.375, "negated+before but"),
        ("GOOD", 2.0, ""),
        ("don’t miss", 3.0, ""),
    ];
    assert_eq!(found, expected.map(|(words, weight, scopes)| (words, weight, scopes.to_owned())));
    assert_eq!((explanation.class, explanation.intercept, explanation.margin), (1, 0.5, 5.625));
}

#[test]
fn a_near_scope_ends_after_three_words_or_at_a_stop() {
    let mut dictionary = reviews();
    dictionary.set_scopes(vec![scope("near", Reach::Next, "too", &[","], &[0.5, 0.5])]).unwrap();
    let found = dictionary.scorer().explain("too good good good good too good, good").contributions;
    let weights: Vec<f32> = found.iter().map(|found| found.weight).collect();
    assert_eq!(weights, [1.0, 1.0, 1.0, 2.0, 1.0, 2.0]);
}

#[test]
fn unknown_words_get_the_class_balance() {
    let dictionary = reviews();
    for text in ["", "  ", "qzx vvk", "qzx vvk.", "电影"] {
        let explanation = dictionary.scorer().explain(text);
        assert!((explanation.confidence - 0.6).abs() < 1e-6, "{text:?}: {explanation:?}");
        assert_eq!((explanation.class, explanation.margin), (0, explanation.intercept));
    }
    assert_eq!(dictionary.scorer().score("don't miss").class, 1);
}

#[test]
fn edits_change_scores_and_the_version() {
    let mut dictionary = reviews();
    let before = dictionary.version().to_owned();
    dictionary.set("Good", &[2.0, 0.0]).unwrap();
    assert_eq!(dictionary.scorer().score("good").class, 0);
    assert_ne!(dictionary.version(), before);
    dictionary.set("good", &[-1.0, 1.0]).unwrap();
    dictionary.set("brand new words", &[1.0, 0.0]).unwrap();
    assert!(dictionary.remove("brand new words") && !dictionary.remove("a waste"));
    assert_eq!(dictionary.version(), before);
    assert_eq!((dictionary.limit_order(3), dictionary.order()), (1, 3));
    assert_eq!((dictionary.prune_by_count(1), dictionary.len()), (1, 4));
    assert!(dictionary.set("good", &[f32::NAN, 0.0]).is_err());
    assert!(dictionary.set("good", &[1.0]).is_err());
    assert!(dictionary.set("\"", &[1.0, 0.0]).is_err());
}

#[test]
fn a_saved_dictionary_comes_back_the_same() {
    let (folder, dictionary) = (tempfile::tempdir().unwrap(), reviews());
    dictionary.save(folder.path().join("d.egam"), &crate::Readers::ANYONE).unwrap();
    let loaded = Dictionary::load(folder.path().join("d.egam")).unwrap();
    assert_eq!((loaded.version(), loaded.len()), (dictionary.version(), 6));
    assert_eq!(loaded.to_bytes(), dictionary.to_bytes());
    assert_eq!(loaded.weights("a waste of time"), Some(&[0.1234, 0.0][..]));
    let text = "not good but incomprehensibilities, a waste of time";
    assert_eq!(loaded.scorer().explain(text), dictionary.scorer().explain(text));
    assert_eq!(loaded.fitted_share(&["it 's good .", "other"]), 0.5);
}

/// The file is `reviews()` as format 1 wrote it. It must never be written again.
#[test]
fn a_file_of_format_1_still_opens_whole() {
    let stored = Dictionary::from_bytes(include_bytes!("../../fixtures/v1.egam")).unwrap();
    let text = "Bad. Not good, not bad but “GOOD”: don’t miss";
    assert_eq!(stored.scorer().explain(text), reviews().scorer().explain(text));
    assert_eq!(stored.scorer().explain(text).margin, 5.625);
    assert_eq!(stored.weights("a waste of time"), Some(&[0.1234, 0.0][..]));
    assert_eq!((stored.len(), stored.fitted_share(&["it's good."])), (6, 1.0));
    assert!((stored.scorer().score("zzz").confidence - 0.6).abs() < 1e-6);
}

#[test]
fn cut_corrupt_and_newer_files_are_refused_by_name() {
    let bytes = reviews().to_bytes();
    let refusal = |bytes: &[u8]| Dictionary::from_bytes(bytes).unwrap_err().to_string();
    for at in 0..bytes.len() {
        assert!(refusal(&bytes[..at]).contains("cut short"));
        let mut changed = bytes.clone();
        changed[at] ^= 0x10;
        let expected = match at {
            0..8 => "not an emb-gam dictionary",
            8..12 => "newer",
            12..16 => "copy or fit it again",
            _ => "corrupt",
        };
        assert!(refusal(&changed).contains(expected), "byte {at}: {}", refusal(&changed));
    }
}

#[test]
fn a_sketch_of_many_texts_is_bounded_and_still_finds_them() {
    let texts: Vec<String> = (0..22_000).map(|number| format!("text {number}")).collect();
    let sketch = Sketch::of(&texts[..20_000]);
    assert_eq!(sketch.0.len(), sketch::MAX_HASHES);
    assert_eq!((sketch.share_of(&texts[..500]), sketch.share_of(&texts[20_000..])), (1.0, 0.0));
    assert!((sketch.share_of(&texts[18_000..]) - 0.5).abs() < 0.06);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn contributions_add_up_to_the_margin_behind_the_probabilities(
        classes in 2..5_usize,
        entries in prop::collection::vec(("[a-e]( [a-e]){0,2}", [-1.0..1.0_f32, -1.0..1.0, -1.0..1.0, -1.0..1.0]), 0..40),
        text in "([a-f,] ){0,20}",
    ) {
        let entries = entries.iter().map(|(ngram, weights)| (ngram, &weights[..classes]));
        let labels = (0..classes).map(|class| class.to_string());
        let mut dictionary = Dictionary::from_entries(labels, &[0.1, 0.3, -0.2, 0.0][..classes], entries)?;
        dictionary.set_scopes(vec![scope("s", Reach::After, "a", &[","], &[-0.5, 0.2, 1.5, 0.0][..classes])])?;
        dictionary.temperature.0[..3].copy_from_slice(&[0.1, 0.2, 0.3]);
        let dictionary = Dictionary::from_bytes(&dictionary.to_bytes())?;
        let mut scorer = dictionary.scorer();
        let found = scorer.explain(&text);
        let odds = found.probabilities[found.class] / found.probabilities[found.runner_up];
        let sum = found.intercept + found.contributions.iter().map(|c| c.weight).sum::<f32>();
        prop_assert!((odds.ln() * found.temperature - sum).abs() < 1e-4);
        prop_assert_eq!(scorer.score(&text).probabilities, &found.probabilities[..]);
    }

    #[test]
    fn a_damaged_body_under_a_right_checksum_never_panics(
        changes in prop::collection::vec((1..130_usize, any::<u8>()), 1..4),
    ) {
        let mut body = file::unwrap(&reviews().to_bytes())?;
        for (from_end, byte) in changes {
            let at = body.len() - from_end;
            body[at] = byte;
        }
        if let Ok(dictionary) = Dictionary::from_bytes(&file::wrap(&body, Head::SingleLabel)) {
            let explanation = dictionary.scorer().explain("not good, a waste of time.");
            prop_assert!((0.5..=1.0).contains(&explanation.confidence));
        }
    }
}
