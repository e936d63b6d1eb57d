use std::ops::Range;
use std::sync::Arc;

use emb_gam_core::Score;
use emb_gam_core::calls::{TokenEncoder, TokenVectors};
use emb_gam_core::head::{Head, lead};
use emb_gam_core::model::ModelError;

use super::*;

const WORDS: [&str; 4] = ["card", "lost", "fee", "the"];

/// A token for each word, and a special one first. The field is its fingerprint.
struct OneHot(&'static str);

impl TokenEncoder for OneHot {
    fn name(&self) -> &str {
        "one-hot"
    }

    fn fingerprint(&self) -> &str {
        self.0
    }

    fn width(&self) -> usize {
        WORDS.len()
    }

    fn encode(&self, texts: &[&str]) -> Result<Vec<TokenVectors>, ModelError> {
        if texts.contains(&"fail") {
            return Err("out of memory".into());
        }
        let encode = |text: &&str| {
            let (mut vectors, mut spans, mut start) =
                (vec![0.1; WORDS.len()], vec![Range::default()], 0);
            for word in text.split(' ') {
                vectors.extend(WORDS.map(|known| f32::from(known == word)));
                spans.push(start..start + word.len());
                start += word.len() + 1;
            }
            (vectors, spans)
        };
        Ok(texts.iter().map(encode).collect())
    }
}

fn judged<T>(student: &RegressionStudent, texts: &[&str], part: fn(Score<'_>) -> T) -> Vec<T> {
    let mut all = Vec::new();
    student.scorer().judge_each(texts, &mut |score, _| all.push(part(score))).unwrap();
    all
}

fn texts(count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let text = |_| [(); 3].map(|()| WORDS[random.usize(..WORDS.len())]).join(" ");
    (0..count).map(text).collect()
}

/// The student, and the probabilities of each text when it was held out.
fn learn(
    texts: &[String],
    logits: &[f32],
    (head, encodes): (Head, bool),
) -> (RegressionStudent, Vec<Option<Vec<f32>>>) {
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    let labels = WORDS.map(String::from)[..logits.len() / texts.len()].to_vec();
    let taught = logits.chunks(labels.len()).enumerate();
    let taught = Vec::from_iter(taught.map(|(row, logits)| Taught { row, group: row, logits }));
    let mut trainer = Trainer::new(&texts, &labels, head);
    if encodes {
        trainer.try_encoder(Arc::new(OneHot("1")), &taught, &()).unwrap();
    }
    let fitted = trainer.fit(&taught, 5, &()).unwrap();
    let student = trainer.student(&fitted);
    for (row, served) in judged(&student, &texts, |it| it.probabilities.to_vec()).iter().enumerate()
    {
        let Some(remembered) = trainer.probabilities(&fitted, row) else { continue };
        assert!(remembered.iter().zip(served).all(|(a, b)| (a - b).abs() < 0.02), "{row}");
    }
    (student, fitted.held_out)
}

fn trained(texts: &[String], encodes: bool, is_lost: fn(&str) -> bool) -> RegressionStudent {
    let logits = texts.iter().flat_map(|text| [0.0, if is_lost(text) { 4.0 } else { -4.0 }]);
    learn(texts, &Vec::from_iter(logits), (Head::SingleLabel, encodes)).0
}

#[test]
fn it_learns_and_explains_exactly_with_an_encoder_or_without() {
    for encodes in [true, false] {
        let student = trained(&texts(200), encodes, |text| text.contains("lost"));
        assert_eq!(judged(&student, &["the card fee"], |score| score.class), [0]);
        let found = student.scorer().explain("the lost card").unwrap();
        let strongest = found.contributions.iter().max_by(|a, b| a.weight.total_cmp(&b.weight));
        assert_eq!((found.class, strongest.unwrap().span.clone()), (1, 4..8));
        let odds = (-found.margin / found.temperature).exp();
        assert!((1.0 / (1.0 + odds) - found.confidence).abs() < 1e-5);
    }
}

#[test]
fn the_words_add_up_to_the_margin_among_many_noisy_classes_and_after_saving() {
    let mut random = fastrand::Rng::with_seed(2);
    let long = |(at, text): (usize, &String)| vec![&**text; 1 + at % 30].join(" ");
    let texts = Vec::from_iter(texts(300).iter().enumerate().map(long));
    let logits: Vec<f32> = (0..100 * WORDS.len()).map(|_| 4.0 * random.f32()).collect();
    for kind in [(Head::SingleLabel, true), (Head::MultiLabel, true), (Head::SingleLabel, false)] {
        let (student, _) = learn(&texts[..100], &logits, kind);
        let encoder = kind.1.then(|| Arc::new(OneHot("1")) as _);
        let saved = Regression::from_bytes(&student.to_bytes()).unwrap();
        let saved = RegressionStudent::new(encoder, saved).unwrap();
        assert_eq!(saved.version(), student.version());
        let texts = Vec::from_iter(texts.iter().map(String::as_str));
        let together = judged(&student, &texts, |score| score.probabilities.to_vec());
        for (at, text) in texts.iter().enumerate() {
            let found = saved.scorer().explain(text).unwrap();
            let logit = |&share: &f32| found.temperature * kind.0.logit(share);
            let logits = Vec::from_iter(found.probabilities.iter().map(logit));
            let margin = lead(&logits, (found.class, found.runner_up));
            assert!((margin - found.margin).abs() < 1e-3, "{text}");
            assert_eq!(together[at], found.probabilities);
        }
    }
}

#[test]
fn with_an_encoder_it_learns_what_no_plane_divides() {
    let student = trained(&texts(200), true, |text| text.contains("lost") != text.contains("fee"));
    let texts = ["the card the", "the lost card", "the fee card", "lost fee card"];
    assert_eq!(judged(&student, &texts, |score| score.class), [0, 1, 1, 0]);
}

#[test]
fn it_learns_a_script_without_spaces_and_texts_of_emoji() {
    let random = &mut fastrand::Rng::with_seed(3);
    for (first, telling) in [(0xe01, "แย่มาก"), (0x1f600, "💩")] {
        let mut run =
            || String::from_iter((0..6).flat_map(|_| char::from_u32(first + random.u32(..40))));
        let text = |at: usize| [&*run(), ["", telling][at % 2], &run()].concat();
        let texts = Vec::from_iter((0..500).map(text));
        let student = trained(&texts[..400], false, |it| it.contains("แย่มาก") || it.contains('💩'));
        let new = Vec::from_iter(texts[400..].iter().map(String::as_str));
        let classes = judged(&student, &new, |score| score.class).into_iter().enumerate();
        assert!(classes.filter(|(at, class)| at % 2 != *class).count() <= 2, "{telling}");
    }
}

#[test]
fn labels_that_are_noise_leave_it_unsure_of_the_texts_that_are_held_out() {
    let random = &mut fastrand::Rng::with_seed(4);
    let mut text =
        |_| Vec::from_iter((0..20).map(|_| format!("w{}", random.u32(..2000)))).join(" ");
    let texts = Vec::from_iter((0..600).map(&mut text));
    let logits = Vec::from_iter((0..600).flat_map(|at| [0.0, [-9.0, 9.0][at / 5 % 2]]));
    let (_, held_out) = learn(&texts, &logits, (Head::SingleLabel, false));
    let own = held_out.iter().flatten().enumerate().map(|(at, shares)| shares[at / 5 % 2]);
    let mean = own.sum::<f32>() / 600.0;
    assert!((mean - 0.5).abs() < 0.02, "{mean}");
}

#[test]
fn the_released_format_scores_the_same_and_only_under_its_own_encoder() {
    let path = std::path::Path::new("fixtures/v1.encoder.student");
    let regression = Regression::load(path).unwrap().unwrap();
    assert_eq!(regression.encoder().unwrap().width, OneHot("1").width());
    assert!(RegressionStudent::new(Some(Arc::new(OneHot("2"))), regression.clone()).is_err());
    let student = RegressionStudent::new(Some(Arc::new(OneHot("1"))), regression).unwrap();
    let confidence = student.scorer().explain("the lost card").unwrap().confidence;
    assert!((confidence - 0.9942).abs() < 1e-4, "{confidence}");
}

#[test]
fn the_second_format_scores_the_same() {
    let path = std::path::Path::new("fixtures/v2.encoder.student");
    let regression = Regression::load(path).unwrap().unwrap();
    let student = RegressionStudent::new(Some(Arc::new(OneHot("1"))), regression).unwrap();
    let margin = student.scorer().explain("the lost card").unwrap().margin;
    assert!((margin - 7.0897).abs() < 1e-3, "{margin}");
}

#[test]
fn a_failure_of_the_encoder_is_an_error_and_no_score() {
    let student = trained(&texts(200), true, |text| text.contains("lost"));
    let judged = student.scorer().judge_each(&["card", "fail"], &mut |_, _| panic!("it scored"));
    assert_eq!(judged.unwrap_err().to_string(), "out of memory");
    assert!(student.scorer().explain("fail").is_err());
}
