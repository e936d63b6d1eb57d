//! The cache of an LLM's answers: what is kept, and when it is trusted.

use std::path::PathBuf;

use serde_json::Value;

use super::harness::*;

const LEARN: &str = "learn --data traffic.txt --config router.yaml --cache-dir cache \
                     --embedder tiny-model --no-student --max-disagreement 0.05";
const TEXTS: usize = 600;

fn site(llm: &Llm) -> Site {
    let site = Site::new();
    let traffic = traffic().into_iter().cycle().take(TEXTS).enumerate();
    site.write(
        "traffic.txt",
        &traffic.map(|(n, text)| format!("{text} {n}\n")).collect::<String>(),
    );
    site.configure(&llm.settings());
    site
}

fn calls_to_learn(site: &Site, llm: &Llm) -> usize {
    llm.log().calls.clear();
    site.run(LEARN);
    llm.texts().len()
}

fn caches(site: &Site) -> Vec<PathBuf> {
    let files = std::fs::read_dir(site.path("cache")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.to_str().unwrap().contains("/answers-")).collect()
}

#[test]
fn a_change_under_the_same_name_is_noticed_and_chance_is_not_taken_for_one() {
    let llm = Llm::start();
    let site = site(&llm);
    assert_eq!(calls_to_learn(&site, &llm), TEXTS);
    assert_eq!(calls_to_learn(&site, &llm), 50);

    llm.log().habit = Some(|call, _| Llm::says("unsure").filter(|_| call <= 4));
    assert_eq!(calls_to_learn(&site, &llm), 50 + 4);

    llm.log().habit =
        Some(|_, request| Llm::says("negative").filter(|_| Llm::text_of(request).contains("film")));
    assert!(calls_to_learn(&site, &llm) > TEXTS);
    let answer = &site.json_lines("classify --config router.yaml film")[0];
    assert_eq!(answer["label"], "negative");
    assert_eq!(caches(&site).len(), 2, "the answers that were paid for stay on disk");
    assert_eq!(calls_to_learn(&site, &llm), 50);
}

#[test]
fn a_spent_account_stops_the_run_and_a_top_up_resumes_it() {
    let llm = Llm::start();
    let site = site(&llm);
    llm.log().habit = Some(|call, _| Llm::refuses(400, "please top up").filter(|_| call > 100));
    site.assert_refuses(LEARN, &["please top up"]);
    assert!(llm.texts().len() < 150);
    llm.log().habit = None;
    assert_eq!(calls_to_learn(&site, &llm), TEXTS - 100 + 30);
}

#[test]
fn a_refused_text_is_asked_about_again() {
    let llm = Llm::start();
    let site = site(&llm);
    fn is_it(request: &Value) -> bool {
        Llm::text_of(request).ends_with(" 77")
    }
    llm.log().habit = Some(|_, request| Llm::refuses(400, "no").filter(|_| is_it(request)));
    site.run(LEARN);
    llm.log().habit = None;
    assert_eq!(calls_to_learn(&site, &llm), 1 + 49);
    assert!(llm.log().calls.iter().any(|call| is_it(&call.2)));
}

/// `d166534` wrote this after 100 answers and 500 refusals for a lack of credit.
#[test]
fn the_refusals_in_a_released_cache_are_asked_about_again() {
    let llm = Llm::start();
    let site = site(&llm);
    std::fs::create_dir(site.path("cache")).unwrap();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/d166534/refused-cache");
    for file in std::fs::read_dir(fixtures).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), site.path("cache").join(file.file_name())).unwrap();
    }
    assert_eq!(calls_to_learn(&site, &llm), 500 + 30);
}
