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

fn judged<T>(student: &EncoderStudent, texts: &[&str], part: fn(Score<'_>) -> T) -> Vec<T> {
    let mut all = Vec::new();
    student.scorer().judge_each(texts, &mut |score, _| all.push(part(score))).unwrap();
    all
}

fn texts(count: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let text = |_| [(); 3].map(|()| WORDS[random.usize(..WORDS.len())]).join(" ");
    (0..count).map(text).collect()
}

fn trained(is_lost: fn(&str) -> bool) -> EncoderStudent {
    let texts = texts(200);
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let logits = texts.iter().flat_map(|text| [0.0, if is_lost(text) { 4.0 } else { -4.0 }]);
    let classes = (&["other".to_owned(), "lost".to_owned()][..], Head::SingleLabel);
    HeadTrainer::new(Arc::new(OneHot("1")), classes, &texts, logits.collect(), 150, &())
        .unwrap()
        .student(200, &())
        .unwrap()
}

#[test]
fn it_learns_a_head_and_explains_it_exactly() {
    let student = trained(|text| text.contains("lost"));
    assert_eq!(judged(&student, &["the card fee"], |score| score.class), [0]);
    let found = student.scorer().explain("the lost card").unwrap();
    let strongest = found.contributions.iter().max_by(|a, b| a.weight.total_cmp(&b.weight));
    assert_eq!((found.class, strongest.unwrap().span.clone()), (1, 4..8));
    assert!((1.0 / (1.0 + (-found.margin).exp()) - found.confidence).abs() < 1e-5);
}

#[test]
fn the_words_add_up_to_the_margin_among_many_noisy_classes_and_after_saving() {
    let mut random = fastrand::Rng::with_seed(2);
    let labels = WORDS.map(String::from);
    let texts = texts(300);
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let logits: Vec<f32> = (0..100 * labels.len()).map(|_| 4.0 * random.f32()).collect();
    for head in [Head::SingleLabel, Head::MultiLabel] {
        let (encoder, logits) = (Arc::new(OneHot("1")), logits.clone());
        let trainer =
            HeadTrainer::new(encoder.clone(), (&labels, head), &texts[..100], logits, 80, &());
        let student = trainer.unwrap().student(100, &()).unwrap();
        let saved = EncoderHead::from_bytes(&student.to_bytes()).unwrap();
        let saved = EncoderStudent::new(encoder, saved).unwrap();
        let together = judged(&student, &texts, |score| score.probabilities.to_vec());
        for (at, text) in texts.iter().enumerate() {
            let found = saved.scorer().explain(text).unwrap();
            let logits: Vec<f32> = found.probabilities.iter().map(|&it| head.logit(it)).collect();
            assert!(
                (lead(&logits, (found.class, found.runner_up)) - found.margin).abs() < 1e-3,
                "{text}"
            );
            assert_eq!(together[at], found.probabilities);
        }
    }
}

#[test]
fn it_learns_what_no_plane_divides() {
    let student = trained(|text| text.contains("lost") != text.contains("fee"));
    let texts = ["the card the", "the lost card", "the fee card", "lost fee card"];
    assert_eq!(judged(&student, &texts, |score| score.class), [0, 1, 1, 0]);
}

#[test]
fn the_released_format_scores_the_same_and_only_under_its_own_encoder() {
    let path = std::path::Path::new("fixtures/v1.encoder.student");
    let head = EncoderHead::load(path).unwrap().unwrap();
    assert!(EncoderStudent::new(Arc::new(OneHot("2")), head.clone()).is_err());
    let student = EncoderStudent::new(Arc::new(OneHot("1")), head).unwrap();
    let confidence = student.scorer().explain("the lost card").unwrap().confidence;
    assert!((confidence - 0.9942).abs() < 1e-4, "{confidence}");
}

#[test]
fn a_failure_of_the_encoder_is_an_error_and_no_score() {
    let student = trained(|text| text.contains("lost"));
    let judged = student.scorer().judge_each(&["card", "fail"], &mut |_, _| panic!("it scored"));
    assert_eq!(judged.unwrap_err().to_string(), "out of memory");
    assert!(student.scorer().explain("fail").is_err());
}

#[test]
fn no_stored_vector_is_of_a_rare_word() {
    let mut texts = Vec::from_iter(texts(200).iter().map(|text| text.replace("card", "the")));
    texts[0] = "lost card".into();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let logits = texts.iter().flat_map(|text| [0.5, f32::from(text.contains("lost"))]).collect();
    let classes = (&["other".to_owned(), "lost".to_owned()][..], Head::SingleLabel);
    let trainer = HeadTrainer::new(Arc::new(OneHot("1")), classes, &texts, logits, 150, &());
    let student = trainer.unwrap().student(200, &()).unwrap();
    let [card, lost, fee, _] = student.head.neighbours.0[1].row(0).try_into().unwrap();
    assert!(lost > fee && card == fee, "{card} {lost} {fee}");
}
