//! `learn`, and what it leaves for `serve`, `classify`, `eval` and `rollback`.

use serde_json::Value;

use super::harness::*;

const LEARN: &str = "learn --data traffic.txt --config router.yaml --cache-dir cache";
const WITH_FAKE: &str = "--embedder tiny-model --no-student";

fn site_with(traffic: &[String]) -> Site {
    let site = Site::new();
    site.write("traffic.txt", &traffic.join("\n"));
    site
}

fn in_front_of(fake: &Fake) -> String {
    format!("# Ours.\nfallback:\n  endpoints: [{:?}] # One.\n", fake.url)
}

#[test]
fn two_commands_serve_a_cascade_that_the_shell_runs_too_even_when_its_folder_has_moved() {
    let site = site_with(&sentences(1500, &[("bad", 0.5), ("not", 0.3)], 1));
    let flags = "--model tiny-model --max-disagreement 10% --report report.html";
    let learned = site.json_lines(&format!("{LEARN} {flags}")).remove(0);
    assert!(learned["coverage"].as_f64().unwrap() > 0.3, "{learned}");
    assert!(learned["savings"]["cores_without"].as_f64().unwrap() > 0.0);
    assert!(site.read("report.html").contains("calls to the teacher"));

    let moved = Site::new();
    for file in std::fs::read_dir(site.path("")).unwrap().map(|file| file.unwrap().file_name()) {
        let name = file.to_str().unwrap();
        if name.starts_with("router") {
            std::fs::rename(site.path(name), moved.path(name)).unwrap();
        }
    }
    drop(site);
    let router = moved.router(&moved.read("router.yaml"));
    assert_eq!(router.metric("certified"), 1.0);
    assert!(!router.process.log().contains("WARN"), "{}", router.process.log());

    let new = sentences(1000, &[("bad", 0.5), ("not", 0.3)], 2);
    moved.write("new.txt", &new.join("\n"));
    let served = router.classify(&new);
    let local = moved.json_lines("classify --config router.yaml --input new.txt");
    for (served, local) in served.iter().zip(&local) {
        assert_eq!(
            (&local["label"], &local["route"]),
            (&served.label.clone().into(), &served.route().name().into())
        );
    }
    let evaluated =
        moved.json_lines("eval --config router.yaml --data new.txt --cache-dir cache").remove(0);
    let cheap = routes(&served).into_iter().filter(|&route| route != "fallback").count();
    assert_eq!(evaluated["coverage"], cheap as f64 / 1000.0);
    assert!(evaluated["disagreement"].as_f64().unwrap() <= 0.1, "{evaluated}");
}

#[test]
fn each_text_is_paid_for_once_and_only_the_owned_keys_change() {
    let (traffic, fake) = (sentences(800, &[("bad", 0.5)], 1), Fake::start());
    let site = site_with(&[&traffic[..], &traffic[..100]].concat());
    site.write("router.yaml", &in_front_of(&fake));
    let asked = || fake.calls(true).iter().map(|(texts, _)| texts.len()).sum::<usize>();
    site.run(&format!("{LEARN} {WITH_FAKE}"));
    let yaml = site.read("router.yaml");
    assert!(yaml.starts_with(&in_front_of(&fake)) && yaml.ends_with("max_disagreement: 0.02\n"));
    assert_eq!(asked(), 800);
    site.run(&format!("{LEARN} {WITH_FAKE}"));
    assert_eq!((asked(), site.read("router.yaml")), (800, yaml));
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let site = site_with(&sentences(200, &[], 1));
    site.assert_refuses(LEARN, &["--model"]);
    site.assert_refuses(&format!("{LEARN} --model gone"), &["at least 298 texts", "there are 200"]);
    let loose = format!("{LEARN} --model tiny-model --max-disagreement 0.1");
    site.assert_refuses(&format!("{loose} --max-miss fraud=0.1"), &["\"fraud\"", "NEGATIVE"]);
    site.write("traffic.txt", &"a film\n".repeat(200));
    site.assert_refuses(&loose, &["add texts that differ"]);
    site.assert_refuses("rollback --config router.yaml", &["cannot read"]);
    assert!(!site.path("router.yaml").exists());
}

#[test]
fn a_running_router_follows_learn_and_rollback() {
    let (site, fake) = (site_with(&sentences(800, &[("bad", 0.5)], 1)), Fake::start());
    let router = site.router(&remote(&[&fake.url]));
    let (yaml, dictionary) =
        (site.read("router.yaml"), std::fs::read(site.path("d.egam")).unwrap());
    let version = |learned: Value| learned["tiers"][0]["version"].as_str().unwrap().to_owned();
    let mut versions = vec![router.describe().dictionary_version];
    for seed in [2, 3] {
        site.write("traffic.txt", &sentences(800, &[("bad", 0.5)], seed).join("\n"));
        versions.push(version(site.json_lines(&format!("{LEARN} {WITH_FAKE}")).remove(0)));
    }
    for (version, certified) in versions.iter().rev().zip([1.0, 1.0, 0.0]) {
        eventually("it is served", || router.describe().dictionary_version == *version);
        assert_eq!(router.metric("certified"), certified);
        if certified == 1.0 {
            site.run("rollback --config router.yaml");
        }
    }
    assert_eq!(site.read("router.yaml"), yaml);
    assert_eq!(std::fs::read(site.path("d.egam")).unwrap(), dictionary);
    site.assert_refuses("rollback --config router.yaml", &["no earlier cascade"]);
}

#[test]
fn in_shadow_the_teacher_answers_and_the_metrics_show_what_would_have_been() {
    let (site, fake) = (Site::new(), Fake::start());
    let router = site.router(&format!("shadow: true\n{}", remote(&[&fake.url])));
    let answers = router.classify(&[SURE, SURE, "a great twist", UNSURE]);
    assert_eq!((routes(&answers), &*answers[2].label), (vec!["fallback"; 4], "NEGATIVE"));
    let would = |labels: &str| router.metric(&format!("shadow_texts_total {labels}"));
    let counts = ["route=dictionary agreed=true", "agreed=false", "route=fallback"].map(would);
    assert_eq!((counts, router.metric("shadow")), ([2.0, 1.0, 1.0], 1.0));
}

#[test]
fn a_text_with_no_known_word_goes_to_the_teacher_at_any_threshold() {
    let site = Site::new();
    let router = site.router(&IN_PROCESS.replace("0.9", "0"));
    let texts = ["zzqx", "Это ужасный фильм.", "", "fine"];
    assert_eq!(
        routes(&router.classify(&texts)),
        ["fallback", "fallback", "fallback", "dictionary"]
    );
    let local =
        site.json_lines("classify --dictionary d.egam --model tiny-model --threshold 0 zzqx");
    assert_eq!(local[0]["route"], "fallback");
}
