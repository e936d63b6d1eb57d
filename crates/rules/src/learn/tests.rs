use super::*;
use crate::corpus::tests::example;
use crate::settings::Induction;

/// Each text has a word of praise and a word of blame, and only saliency shows which one won.
fn contested(texts: usize) -> Corpus {
    let mut random = fastrand::Rng::with_seed(0);
    let examples = (0..texts).map(|_| {
        let class = random.usize(..2);
        let sign = if class == 1 { 1.0 } else { -1.0 };
        let praise = (["warm", "funny", "wise"][random.usize(..3)], sign * (1.0 + random.f32()));
        let blame = (["dull", "long", "loud"][random.usize(..3)], -sign * (1.0 + random.f32()));
        example(&[praise, (&random.u32(..).to_string(), 0.01), blame, (".", sign)], class)
    });
    let labels = vec!["negative".into(), "positive".into()];
    Corpus { source: None, labels, examples: examples.collect() }
}

fn learn<'a>(corpus: &'a Corpus, settings: &'a RuleSettings) -> LearnedRules<'a> {
    RuleLearner::new(corpus, settings).unwrap().run(Target::Model, &|| ())
}

#[test]
fn saliency_explains_what_presence_cannot() {
    let (corpus, settings) = (contested(600), RuleSettings::default());
    let learned = learn(&corpus, &settings);
    assert_eq!((learned.texts.train, learned.texts.test), (480, 120));
    assert_eq!(learned.figures.score.fidelity, 1.0);
    let labels: Vec<&str> = learned.list.rules().iter().map(|rule| &*rule.label).collect();
    assert!(labels.len() == 3 && labels[0] != labels[1], "a rule for each label: {labels:?}");
    assert!(learned.baseline.score.fidelity < 0.65);
    assert!(!learned.list.rules().iter().any(Rule::rests_on_no_content_word));
}

#[test]
fn the_papers_method_falls_for_the_full_stop_and_says_so() {
    let (corpus, settings) = (
        contested(600),
        RuleSettings {
            method: Induction::Paper,
            skipgrams: Induction::Paper.skipgrams(),
            ..RuleSettings::default()
        },
    );
    assert!(learn(&corpus, &settings).list.rules()[0].rests_on_no_content_word());
}

#[test]
fn the_figures_are_those_of_the_list_as_it_is_applied() {
    let mut corpus = contested(600);
    corpus.examples.iter_mut().step_by(7).for_each(|example| example.class ^= 1);
    for (method, max_rules) in
        [(Induction::Grouped, 80), (Induction::Paper, 80), (Induction::Grouped, 1)]
    {
        let settings = RuleSettings { method, max_rules, ..RuleSettings::default() };
        let LearnedRules { list, figures, train, test, .. } = learn(&corpus, &settings);
        let is_right = |text: &Example| list.explain(text).rule.label == corpus.labels[text.class];
        let right = test.iter().filter(|text| is_right(text)).count();
        assert_eq!(right as f64 / test.len() as f64, figures.score.agreement);
        assert_eq!(list.rules().len(), figures.score.rules);
        assert!(figures.score.rules <= max_rules);
        let first = train.iter().filter(|text| list.explain(text).number == 1).count();
        assert_eq!(first, list.rules()[0].support);
    }
}

#[test]
fn the_test_texts_have_no_say_in_the_list() {
    let (mut corpus, settings) = (contested(300), RuleSettings::default());
    corpus.examples[..100].iter_mut().for_each(|example| example.split = Split::Test);
    let list = learn(&corpus, &settings).list;
    for example in &mut corpus.examples[..100] {
        example.class ^= 1;
        example.importances.iter_mut().for_each(|importance| *importance *= 9.0);
    }
    assert_eq!(learn(&corpus, &settings).list, list);
}

#[test]
fn a_corpus_with_nothing_to_explain_is_refused() {
    let refusal =
        |corpus: &Corpus| RuleLearner::new(corpus, &RuleSettings::default()).err().unwrap();
    assert!(matches!(refusal(&contested(9)), Error::TooFewTexts { found: 9 }));
    let mut corpus = contested(50);
    corpus.examples.iter_mut().for_each(|example| example.class = 1);
    assert!(matches!(refusal(&corpus), Error::OneAnswer { label } if label == "positive"));
}
