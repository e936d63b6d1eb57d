//! A cross-fitted certificate is no theorem, so this measures how often it fails.

use std::ops::Range;

use emb_gam_core::calls::TokenVectors;
use emb_gam_core::model::ModelError;

use super::*;
use crate::testing::promise;

const BUDGET: f64 = 0.05;
const VOCABULARY: usize = 150;

/// Knows nothing, so the student has only its terms.
struct Blank;

impl TokenEncoder for Blank {
    fn name(&self) -> &str {
        "blank"
    }

    fn fingerprint(&self) -> &str {
        ""
    }

    fn width(&self) -> usize {
        2
    }

    fn encode(&self, texts: &[&str]) -> Result<Vec<TokenVectors>, ModelError> {
        Ok(vec![(vec![1.0; 2], vec![Range::default()]); texts.len()])
    }
}

impl Encoders for Blank {
    fn is_teacher(&self) -> bool {
        false
    }

    fn of_ngrams(&self, _: &[&str]) -> anyhow::Result<Encoder<'_>> {
        anyhow::bail!("an expensive teacher's student embeds no n-grams")
    }

    fn of_tokens(&self, _: &[&str]) -> anyhow::Result<Arc<dyn TokenEncoder>> {
        Ok(Arc::new(Self))
    }
}

/// Each word leans a little to one class, and the teacher is noisy.
fn draw(count: usize, random: &mut fastrand::Rng) -> (Vec<String>, Vec<Option<Vec<f32>>>) {
    let spelled = |word: usize| {
        String::from_iter([word % 26, word / 26, word % 7].map(|it| (b'a' + it as u8) as char))
    };
    let one = |_| {
        let words = [(); 6].map(|()| (random.f32().powi(2) * VOCABULARY as f32) as usize);
        let lean: f32 = words.iter().map(|word| (word * 37 % 11) as f32 - 5.0).sum();
        let is_first = lean + 10.0 * (random.f32() - 0.5) > 0.0;
        let logits = if is_first { [0.0, RULED_OUT] } else { [RULED_OUT, 0.0] };
        (words.map(spelled).join(" "), Some(logits.to_vec()))
    };
    (0..count).map(one).unzip()
}

fn lessons((texts, logits): &(Vec<String>, Vec<Option<Vec<f32>>>)) -> Vec<Lesson<'_>> {
    Lesson::each(&Vec::from_iter(texts.iter().map(String::as_str)), logits, Head::SingleLabel)
}

#[test]
fn a_sample_that_is_learned_from_and_used_again_keeps_the_stated_risk() {
    let facts =
        Facts { labels: vec!["common".into(), "usual".into()], is_dear: true, ..Facts::default() };
    let learner = Learner {
        facts: &facts,
        teacher: None,
        approve: &|_| Ok(()),
        encoders: &Blank,
        cache_folder: Path::new(""),
        promise: &promise(BUDGET, &[("common", 1.0), ("usual", 1.0)]),
        attempt: None,
        earlier: None,
        wants_student: true,
        made_texts: Some(0.0),
        progress: &(),
    };
    let random = &mut fastrand::Rng::with_seed(1);
    let (new, mut losses) = (draw(8000, random), Vec::new());
    let (new_texts, truth): (Vec<_>, Vec<_>) =
        lessons(&new).iter().map(|it| (it.text, it.answer())).unzip();
    for _ in 0..30 {
        let (sample, later) = (draw(500, random), draw(600, random));
        let (sample, later) = (lessons(&sample), lessons(&later));
        let first = learner.learn_from_answers(&[], &sample).unwrap();
        // The second round hears only about the texts that the first sends on.
        let texts = Vec::from_iter(later.iter().map(|it| it.text));
        let seen = Evaluation::new(&first.cascade, &texts, None, None).unwrap();
        let answers = later.iter().zip(seen.answers(first.cascade.threshold()));
        let sent_on =
            Vec::from_iter(answers.filter_map(|(it, cheap)| cheap.is_none().then_some(*it)));
        let second = learner.learn_from_answers(&sent_on, &sample).unwrap();
        for Learned { cascade, certificate, .. } in [first, second] {
            assert_eq!((certificate.folds, certificate.texts), (Some(FOLDS), 500));
            let figures =
                Evaluation::new(&cascade, &new_texts, Some(&truth), None).unwrap().figures();
            losses.push(figures.disagreement.unwrap());
        }
    }
    let mean = losses.iter().sum::<f64>() / losses.len() as f64;
    assert!(mean > 0.5 * BUDGET, "the budget must be used, or the test could not fail: {mean}");
    assert!(
        losses.iter().filter(|&&loss| loss > BUDGET).count() <= losses.len() / 20,
        "{losses:?}"
    );
}
