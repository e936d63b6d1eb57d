use emb_gam_core::fit::{FitError, Progress};
use emb_gam_core::head::Head;

use crate::file::FRAME;
use crate::train::{Lessons, Plan, Words, train};
use crate::{Size, Student, StudentError};

const WORDS: [&str; 8] = ["bad", "film", "good", "it", "never", "really", "the", "was"];

struct Cancelled;

impl Progress for Cancelled {
    fn start(&self, _: &str, _: usize) {}

    fn advance(&self, _: usize) {
        panic!("it took a step");
    }

    fn is_cancelled(&self) -> bool {
        true
    }
}

/// Positive if it has "good" and negative if "bad", unless "never" is anywhere in it.
fn texts(count: usize, seed: u64) -> Vec<(String, usize)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let text = |_| {
        let (is_good, is_negated) = (random.bool(), random.bool());
        let mut words =
            vec![if is_good { "good" } else { "bad" }, if is_negated { "never" } else { "it" }];
        words.resize_with(random.usize(4..14), || {
            random.choice(["film", "it", "really", "the", "was"]).unwrap()
        });
        random.shuffle(&mut words);
        (words.join(" "), usize::from(is_good != is_negated))
    };
    (0..count).map(text).collect()
}

fn student() -> Student {
    trained(&()).unwrap()
}

fn trained(progress: &dyn Progress) -> Result<Student, FitError> {
    let mut random = fastrand::Rng::with_seed(1);
    let vectors = (0..WORDS.len() * 10).map(|_| random.f32()).collect();
    let words = Words::from_vectors(WORDS.map(Into::into).into(), vectors, 10);
    let labels = ["negative".to_owned(), "positive".to_owned()];
    let mut lessons = Lessons::new(&labels, Head::SingleLabel, &words);
    for (text, class) in texts(2000, 2) {
        lessons.add(&text, &[0.0, if class == 1 { 8.0 } else { -8.0 }]);
    }
    train(&lessons, Plan { size: Size { width: 16, layers: 2 }, epochs: 12 }, progress)
}

#[test]
fn training_can_be_cancelled() {
    assert!(matches!(trained(&Cancelled), Err(FitError::Cancelled)));
}

#[test]
fn it_learns_what_a_word_means_in_context_and_explains_it_exactly() {
    let student = student();
    let (mut scorer, mut right) = (student.scorer(), 0);
    for (text, class) in texts(300, 3) {
        let found = scorer.explain(&text);
        let logits = scorer.logits(&text);
        assert!((found.margin - (logits[found.class] - logits[found.runner_up])).abs() < 1e-4);
        assert!(found.contributions.iter().all(|word| text[word.span.clone()] == word.ngram));
        right += usize::from(found.class == class);
    }
    assert!(right >= 295, "{right}");
}

#[test]
fn any_text_gets_a_score_and_unknown_ones_are_marked() {
    let student = Student::from_bytes(include_bytes!("../fixtures/v1.student")).unwrap();
    let mut scorer = student.scorer();
    let long = "good ".repeat(5000);
    for (text, is_known) in
        [("", false), ("½ “Ужас” 👍🏽!", false), ("goodish", false), (&long, true)]
    {
        let (score, knows_something) = scorer.judge(text);
        assert!((score.probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-5 && score.words <= 512);
        assert_eq!(knows_something, is_known, "{text}");
    }
}

#[test]
fn a_saved_student_scores_as_the_original_did() {
    let student = student();
    let loaded = Student::from_bytes(&student.to_bytes()).unwrap();
    assert_eq!(loaded.version(), student.version());
    assert_eq!(loaded.scorer().logits("It was GOOD!"), student.scorer().logits("It was GOOD!"));
}

#[test]
fn the_released_format_still_scores_the_same() {
    let student = Student::from_bytes(include_bytes!("../fixtures/v1.student")).unwrap();
    assert_eq!(student.version(), "5418509f");
    let margin = student.scorer().explain("The film was never \"bad\"").margin;
    assert!((margin - 1.611_677).abs() < 1e-4, "{margin}");
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_panic() {
    let bytes: &[u8] = include_bytes!("../fixtures/v1.student");
    assert!(matches!(Student::from_bytes(b"EMB-GAM\n"), Err(StudentError::NotAStudent)));
    assert!(matches!(Student::from_bytes(&bytes[..100]), Err(StudentError::Truncated)));
    let changed = |at: usize| [&bytes[..at], &[bytes[at] ^ 2], &bytes[at + 1..]].concat();
    assert!(matches!(Student::from_bytes(&changed(8)), Err(StudentError::Newer(3))));
    assert!(matches!(Student::from_bytes(&changed(99)), Err(StudentError::Corrupt(_))));

    let (body, mut random, mut refused) =
        (FRAME.unwrap(bytes).unwrap(), fastrand::Rng::with_seed(4), 0);
    for _ in 0..300 {
        let mut body = body.clone();
        body[random.usize(..200)] = random.u8(b'0'..=b'9');
        match Student::from_bytes(&FRAME.wrap(&body)) {
            Ok(student) => drop(student.scorer().explain("the film was good")),
            Err(_) => refused += 1,
        }
    }
    assert!((100..300).contains(&refused), "{refused}");
}
