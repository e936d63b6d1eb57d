use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::head::Head::SingleLabel;
use crate::model::{Embedder, ModelError};

/// Cancels at this question, counted from 0, and counts the questions.
struct CancelAt(usize, AtomicUsize);

impl Progress for CancelAt {
    fn start(&self, _: &str, _: usize) {}

    fn advance(&self, _: usize) {}

    fn is_cancelled(&self) -> bool {
        let thread = std::thread::current();
        assert_eq!(thread.name(), Some("given"), "the work left its pool");
        self.1.fetch_add(1, Ordering::Relaxed) >= self.0
    }
}

/// Embeds a text as the mean of its words, where `a7` leans to class 0, `b7` to class 1, and so on.
#[derive(Default)]
struct Letters {
    embedded: AtomicUsize,
}

impl Embedder for Letters {
    fn name(&self) -> &str {
        "letters"
    }

    fn fingerprint(&self) -> &str {
        "letters"
    }

    fn width(&self) -> usize {
        4
    }

    fn vocabulary(&self) -> Vec<String> {
        ["A900", "b900", "c900", "two words", ""].map(String::from).into()
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<f32>, ModelError> {
        self.embedded.fetch_add(texts.len(), Ordering::Relaxed);
        let share = |text: &str, letter| {
            let words = text.split(' ');
            words.clone().filter(|word| word.starts_with(letter)).count() as f32
                / words.count() as f32
        };
        Ok(texts.iter().flat_map(|text| ['a', 'b', 'c', 'x'].map(|l| share(text, l))).collect())
    }
}

struct Bench {
    embedder: Letters,
    folder: tempfile::TempDir,
}

impl Bench {
    fn new() -> Self {
        Self { embedder: Letters::default(), folder: tempfile::tempdir().unwrap() }
    }

    fn encoder(&self) -> Encoder<'_> {
        let cache_folder = self.folder.path();
        Encoder { embedder: &self.embedder, pooling: "mean", ends_with_logits: false, cache_folder }
    }

    fn embedded(&self) -> usize {
        self.embedder.embedded.swap(0, Ordering::Relaxed)
    }
}

/// Texts of one telling word among fillers. With `cue`, a third have another class's word after it.
fn fitted(method: Method<'_>, classes: usize, cue: Option<&str>) -> Dictionary {
    let mut random = fastrand::Rng::with_seed(3);
    let truth: Vec<usize> =
        (0..900).map(|text| if text % 10 == 0 { 0 } else { text % classes }).collect();
    let mut text = |class: usize| {
        // With no misleading text, anything that scales the weights up would seem to help.
        let class = class + usize::from(random.u8(..30) == 0);
        let word =
            |class: usize, number: u8| format!("{}{number}", ["a", "b", "c"][class % classes]);
        let (filler, other) = (random.u8(..40), random.u8(..40));
        let plain = format!("x{filler} {} x{other}", word(class, random.u8(..30)));
        match cue.filter(|_| random.u8(..3) == 0) {
            Some(cue) => format!("{plain} {cue} x{filler} {}", word(class + 1, random.u8(..30))),
            None => plain,
        }
    };
    let texts: Vec<String> = truth.iter().map(|&class| text(class)).collect();
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let labels: Vec<String> = (0..classes).map(|class| class.to_string()).collect();
    let examples = Examples::answered(&texts, &truth, &labels, SingleLabel).unwrap();
    let dictionary = fit(&examples, method, &Options::default(), &()).unwrap();
    Dictionary::from_bytes(&dictionary.to_bytes()).unwrap()
}

#[test]
fn every_method_learns_two_or_three_classes_and_the_balance() {
    let bench = Bench::new();
    let encoder = bench.encoder();
    for method in
        [Method::Served(&encoder), Method::Paper(&encoder), Method::BagOfNgrams, Method::TfIdf]
    {
        for (classes, largest_share) in [(2, 0.5), (3, 0.4)] {
            let dictionary = fitted(method, classes, None);
            let mut scorer = dictionary.scorer();
            for (class, text) in ["x1 a3 x2", "x1 b3 x2", "x1 c3 x2"][..classes].iter().enumerate()
            {
                let score = scorer.score(text);
                assert!(score.class == class && score.confidence > 0.8, "{text}: {score:?}");
            }
            assert!((scorer.score("qq zz.").confidence - largest_share).abs() < 1e-5);
        }
    }
}

#[test]
fn a_served_fit_keeps_only_the_scopes_that_help() {
    let bench = Bench::new();
    let encoder = bench.encoder();
    assert_eq!(fitted(Method::Served(&encoder), 2, None).scopes(), []);
    // The first cue is on the English list. The second has to be found.
    for cue in ["despite", "malgre"] {
        let dictionary = fitted(Method::Served(&encoder), 2, Some(cue));
        assert!(dictionary.scopes().iter().all(|scope| scope.name != "negated"));
        let mut scorer = dictionary.scorer();
        for (class, (kept, muted)) in [("a900", "b900"), ("b900", "a900")].into_iter().enumerate() {
            let score = scorer.score(&format!("x1 {kept} x2 {cue} x1 {muted}"));
            assert!(score.class == class && score.confidence > 0.9, "{cue}: {score:?}");
        }
    }
}

#[test]
fn extending_gives_a_new_word_the_weights_of_its_embedding() {
    let bench = Bench::new();
    let encoder = bench.encoder();
    for (method, twin) in [(Method::Served(&encoder), "b900"), (Method::Paper(&encoder), "b1")] {
        let mut dictionary = fitted(method, 3, None);
        let texts = ["b555", "b555 a1", "a1 b555", "c777", "C777!", "c777 c777"];
        let options = Options { ngrams: Some(1), ..Options::default() };
        let added = extend(&mut dictionary, &texts, &encoder, &options, &());
        assert_eq!(added.unwrap(), 1);
        let (new, twin) = (dictionary.weights("b555").unwrap(), dictionary.weights(twin).unwrap());
        assert!(new[1] > 0.5 && new.iter().zip(twin).all(|(a, b)| (a - b).abs() < 0.01), "{new:?}");
    }
    let mut baseline = fitted(Method::TfIdf, 2, None);
    assert!(extend(&mut baseline, &["b555"], &encoder, &Options::default(), &()).is_err());
}

#[test]
fn a_damaged_cache_costs_only_the_damaged_records_and_changes_nothing() {
    let bench = Bench::new();
    let version = || fitted(Method::Served(&bench.encoder()), 2, None).version().to_owned();
    let first = version();
    assert!(bench.embedded() > 1000);
    let path = bench.folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[13] ^= 1;
    bytes.pop();
    std::fs::write(&path, bytes).unwrap();
    assert_eq!((version(), bench.embedded()), (first.clone(), 2));
    assert_eq!((version(), bench.embedded()), (first, 0));
}

#[test]
fn the_smallest_inputs_fit_or_are_refused_by_name() {
    let (bench, labels) = (Bench::new(), ["no".to_owned(), "yes".to_owned()]);
    let refusal = |texts: &[&str], classes: &[usize]| {
        Examples::answered(texts, classes, &labels, SingleLabel).err().unwrap().to_string()
    };
    assert!(refusal(&["a1", "b1"], &[1, 1]).contains("every text has the label \"yes\""));
    assert!(refusal(&["a1", "A1", ""], &[0, 1, 1]).contains("two different texts"));
    let (examples, encoder) = (
        Examples::answered(&["a1", "b1"], &[0, 1], &labels, SingleLabel).unwrap(),
        bench.encoder(),
    );
    for method in [Method::Served(&encoder), Method::Paper(&encoder), Method::BagOfNgrams] {
        let options = Options { min_count: 1, ..Options::default() };
        let dictionary = fit(&examples, method, &options, &()).unwrap();
        assert!((0.5..0.95).contains(&dictionary.scorer().score("a1").confidence));
    }
    let refusal = fit(&examples, Method::TfIdf, &Options::default(), &()).unwrap_err();
    assert!(refusal.to_string().contains("no word is in 3 different texts"));
}

#[test]
fn a_fit_stays_in_its_pool_and_stops_wherever_it_is_cancelled() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).thread_name(|_| "given".into());
    let pool = pool.build().unwrap();
    let texts =
        Vec::from_iter((0..60).map(|n| format!("{}{} x{}", ["a", "b"][n % 2], n % 5, n % 7)));
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    let (classes, labels) = (Vec::from_iter((0..60).map(|n| n % 2)), ["no".into(), "yes".into()]);
    let examples = Examples::answered(&texts, &classes, &labels, SingleLabel).unwrap();
    let fit_until = |question: usize| {
        let (bench, progress) = (Bench::new(), CancelAt(question, AtomicUsize::new(0)));
        let (encoder, options) = (bench.encoder(), Options::default());
        let outcome =
            pool.install(|| fit(&examples, Method::Served(&encoder), &options, &progress));
        (outcome, progress.1.into_inner(), bench.embedded())
    };
    let (whole, questions, _) = fit_until(usize::MAX);
    assert!(whole.is_ok() && questions > 1000, "{questions}");
    for question in [0, 1, questions / 3, questions / 2, questions - 1] {
        let (outcome, asked, embedded) = fit_until(question);
        assert!(matches!(outcome, Err(FitError::Cancelled)), "{question}");
        assert!(asked < question + 20 && (embedded == 0) == (question == 0), "{question}: {asked}");
    }
}
