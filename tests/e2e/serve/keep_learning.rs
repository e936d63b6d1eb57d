//! A router that starts from nothing, and learns by itself.

use super::harness::*;
use crate::support::tiny_model;

const SERVE: &str = "serve --model tiny-model --config router.yaml";
const LOOSE: &str = "max_disagreement: 0.1\n";

/// Sends new texts until at least a fifth of a batch gets a cheap answer.
fn until_it_pays(router: &Router, first_seed: u64) {
    let mut seeds = first_seed..;
    eventually("it answers cheaply", || {
        let texts = sentences(50, &[("bad", 0.5), ("not", 0.3)], seeds.next().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(100));
        routes(&router.classify(&texts)).into_iter().filter(|&it| it != "fallback").count() >= 10
    });
}

fn stored_texts(site: &Site) -> usize {
    let files = std::fs::read_dir(site.path("router.capture")).unwrap();
    files
        .map(|file| {
            std::fs::read_to_string(file.unwrap().path()).unwrap_or_default().lines().count()
        })
        .sum()
}

#[test]
fn one_command_learns_and_its_followers_a_rollback_and_a_kill_are_respected() {
    let site = Site::new();
    site.configure(LOOSE);
    let mut first = Router::ready(&mut site.command(SERVE));
    assert_mentions(&site.read("router.yaml"), &["tiny-model", "keep_learning: true"]);
    assert_mentions(&first.process.log(), &["it keeps texts in", "router.capture"]);
    assert_eq!(routes(&first.classify(&[SURE])), ["fallback"]);
    first.process.logs("it learns next");
    let second = Router::ready(&mut site.command(SERVE));
    second.process.logs("another process is the learner");
    site.assert_refuses("learn --from-capture --config router.yaml", &["already learning"]);
    until_it_pays(&second, 0);
    assert_eq!(
        (first.metric("learner"), second.metric("learner"), second.metric("certified")),
        (1.0, 0.0, 1.0)
    );

    first.process.signal("KILL");
    first.process.exit_status();
    second.reaches("learner", 1.0);
    while site.read("router.yaml").contains("dictionary") {
        site.run("rollback --config router.yaml");
    }
    second.process.logs("rollback --lift");
    eventually("it has no tiers", || second.describe().dictionary_version.is_empty());
    second.classify(&sentences(2000, &[("bad", 0.5), ("not", 0.3)], 9000));
    assert!(!site.read("router.yaml").contains("dictionary"));
    site.run("rollback --lift --config router.yaml");
    until_it_pays(&second, 1000);
}

#[test]
fn another_model_with_other_labels_is_a_new_start() {
    let site = Site::new();
    site.configure(LOOSE);
    let router = Router::ready(&mut site.command(SERVE));
    until_it_pays(&router, 0);
    std::fs::create_dir(site.path("other")).unwrap();
    tiny_model(&site.path("other"), &["ham", "spam"]);
    site.write("router.yaml", &site.read("router.yaml").replace("tiny-model", "other/tiny-model"));
    router.process.logs("it starts again");
    eventually("it has the new labels", || router.describe().labels == ["ham", "spam"]);
    until_it_pays(&router, 1000);
    drop(router);

    let back = Router::ready(&mut site.command(SERVE));
    assert_mentions(&back.process.log(), &["it starts again"]);
    assert_eq!(
        (back.describe().labels, routes(&back.classify(&[SURE]))),
        (MODEL_LABELS.map(String::from).into(), vec!["fallback"])
    );
}

#[test]
fn an_edited_prompt_is_a_new_start() {
    let (site, llm) = (Site::new(), Llm::start());
    site.write("prompt.txt", "Is it kind?");
    let settings =
        format!("{LOOSE}keep_learning: true\n{}    prompt_file: prompt.txt", llm.settings());
    let router = site.router(&settings);
    until_it_pays(&router, 0);
    site.write("prompt.txt", "Is it friendly?");
    router.process.logs("it starts again");
    until_it_pays(&router, 1000);
    assert_eq!(llm.log().calls.last().unwrap().2["messages"][0]["content"], "Is it friendly?");
}

#[test]
fn a_frequent_text_is_remembered_across_a_restart_until_the_teacher_changes_its_mind() {
    let (site, fake) = (Site::new(), Fake::start());
    let audit = "audit: { share: 1, max_per_second: 1000 }";
    let settings = format!("keep_learning: true\n{audit}\n{}", remote(&[&fake.url]));
    let router = site.router(&settings);
    let ask = |router: &Router| {
        let answer = router.classify(&["a twist"]).remove(0);
        (answer.route().name(), answer.label)
    };
    eventually("it is remembered", || ask(&router) == ("remembered", "NEGATIVE".into()));
    assert!(fake.calls(false).len() >= 3 && router.metric("texts_total route=remembered") == 1.0);
    eventually("it is stored", || {
        site.path("router.capture/default.remembered.jsonl").metadata().is_ok_and(|it| it.len() > 0)
    });
    drop(router);

    let router = site.serve();
    let calls = fake.calls(false).len();
    eventually("it is remembered again", || ask(&router).0 == "remembered");
    assert!(fake.calls(false).len() <= calls + 1);
    fake.change_to(|_| false);
    eventually("the new answer is remembered", || {
        ask(&router) == ("remembered", "POSITIVE".into())
    });
}

#[test]
fn texts_go_when_they_are_old_or_when_asked() {
    let (site, fake) = (Site::new(), Fake::start());
    let settings = format!("keep_learning: true\n{}", remote(&[&fake.url]));
    let router = site.router(&settings);
    let texts = sentences(50, &[("dull", 1.0)], 1)
        .iter()
        .map(|it| it.replace("great", "film"))
        .collect::<Vec<_>>();
    router.classify(&texts);
    eventually("they are stored", || stored_texts(&site) >= 10);
    drop(router);
    assert_mentions(&site.run("forget --config router.yaml").0, &["deleted"]);
    assert_eq!(stored_texts(&site), 0);

    let router = site.router(&format!("capture: {{ max_age_days: 0.00004 }}\n{settings}"));
    router.classify(&texts);
    eventually("they are stored again", || stored_texts(&site) >= 10);
    eventually("they have expired", || stored_texts(&site) == 0);
}
