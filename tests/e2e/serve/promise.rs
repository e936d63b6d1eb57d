//! The promise under default settings: as it is written, learned, held live and repaired.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::harness::*;

const LEARN: &str =
    "learn --config router.yaml --cache-dir cache --embedder tiny-model --no-student";
const QUICK_AUDITS: &str = "audit: { share: 0.5, max_per_second: 100000 }\n";

fn usual(count: usize, seed: u64) -> Vec<String> {
    sentences(count, &[("bad", 0.5), ("dull", 0.4)], seed)
}

/// A fifth of the usual texts get another answer under this rule.
fn dull_is_bad_too(text: &str) -> bool {
    text.contains("bad") || text.contains("dull")
}

struct Setting {
    site: Site,
    fake: Fake,
}

impl Setting {
    fn new(traffic: &[String], settings: &str) -> Self {
        let (site, fake) = (Site::new(), Fake::start());
        site.write("traffic.txt", &traffic.join("\n"));
        site.configure(&format!("{settings}fallback: {{ endpoints: [{:?}] }}\n", fake.url));
        Self { site, fake }
    }

    fn learn(&self, flags: &str) -> Value {
        self.site.json_lines(format!("{LEARN} --data traffic.txt {flags}").trim()).remove(0)
    }

    fn sampled(&self) -> usize {
        self.site.read("kept/default.sample.jsonl").lines().count()
    }

    /// Serves texts until all of them are in the capture.
    fn capture(&self, router: &Router, texts: &[String]) {
        let before = router.metric("captured_texts_total file=sample");
        router.classify(texts);
        eventually("the sample is written", || {
            router.metric("captured_texts_total file=sample") > before
        });
    }
}

/// The shares of the texts that get a cheap answer, and a wrong one.
fn serve(router: &Router, texts: &[String], is_negative: fn(&str) -> bool) -> (f64, f64) {
    let answers: Vec<_> = texts.chunks(100).flat_map(|some| router.classify(some)).collect();
    let cheap = routes(&answers).into_iter().filter(|&route| route != "fallback").count();
    let wrong = texts
        .iter()
        .zip(&answers)
        .filter(|(text, it)| (it.label == "NEGATIVE") != is_negative(text));
    (cheap as f64 / texts.len() as f64, wrong.count() as f64 / texts.len() as f64)
}

#[test]
fn it_lives_in_the_yaml_and_only_changes_when_asked() {
    let setting = Setting::new(&usual(3000, 1), "");
    let promised = |learned: Value| {
        ["max_disagreement", "max_miss", "risk"].map(|key| learned[key].to_string())
    };
    setting.learn("");
    let strict = promised(
        setting.learn("--max-disagreement 0.5% --max-miss negative=0.05 --confidence 0.99"),
    );
    assert_eq!(strict, ["0.005", r#"{"NEGATIVE":0.05}"#, "0.01"]);
    let yaml = setting.site.read("router.yaml");
    assert_mentions(
        &yaml,
        &["max_disagreement: 0.005", "max_miss: { NEGATIVE: 0.05 }", "confidence: 0.99"],
    );
    assert_eq!(promised(setting.learn("")), strict);

    assert_mentions(
        &setting.site.run("rollback --config router.yaml").0,
        &["at most 2% disagreement with"],
    );
    setting.site.write("router.yaml", &setting.site.read("router.yaml").replace("0.02", "0.01"));
    assert_eq!(promised(setting.learn("")), ["0.01", "null", "0.05"]);
}

#[test]
fn it_is_no_leave_to_go_below_the_certificate_when_that_is_not_required() {
    let setting = Setting::new(&usual(2000, 1), QUICK_AUDITS);
    let threshold = setting.learn("")["tiers"][0]["threshold"].as_f64().unwrap() as f32;
    let yaml = setting.site.read("router.yaml").replace("require_certificate: true\n", "");
    setting.site.write("router.yaml", &yaml);
    let router = setting.site.serve();
    serve(&router, &usual(3000, 2), Fake::is_negative);
    assert_eq!((router.describe().threshold, router.metric("certified")), (threshold, 1.0));

    setting.site.configure(&format!("max_disagreement: 0.02\naudit: {{ share: 0 }}\n{IN_PROCESS}"));
    setting.site.assert_refuses("check --config router.yaml", &["audit.share above 0"]);
}

#[test]
fn a_rare_class_is_protected_unasked_and_a_thin_one_stops_nothing() {
    // "dull" is the only sign of the class that a tier can see, and most texts with it are not in it.
    let traffic = |seed| {
        let mut texts = sentences(5000, &[], seed);
        for (at, text) in texts.iter_mut().enumerate().filter(|(at, _)| at % 25 == 0) {
            *text += if at % 100 == 0 { " dull\u{a0}" } else { " dull" };
            text.push_str(" film");
        }
        texts
    };
    let is_rare: fn(&str) -> bool = |text| text.contains('\u{a0}');
    let setting = Setting::new(&traffic(1), "");
    setting.fake.change_to(is_rare);
    // The bound is on the average over samples, which the simulations test. This is one sample.
    let missed = || {
        let (router, new) = (setting.site.serve(), traffic(2));
        assert!(serve(&router, &new, is_rare).0 > 0.85);
        serve(&router, &Vec::from_iter(new.into_iter().step_by(100)), is_rare).1
    };
    assert_eq!(setting.learn("")["proven"][0]["proof"], "on_average");
    assert_mentions(&setting.site.read("router.yaml"), &["rule_out: { NEGATIVE: "]);
    assert!(missed() <= 0.4);
    let yaml = setting.site.read("router.yaml");
    setting.site.write("router.yaml", &yaml.replace("rule_out", "# rule_out"));
    setting.site.assert_refuses("check --config router.yaml", &["needs a rule_out"]);

    let (stdout, _) =
        setting.site.run(&format!("{LEARN} --data traffic.txt --max-miss negative=0.01"));
    assert_mentions(&stdout, &["too few texts for more"]);
    assert!(missed() <= 0.4);
    assert_eq!(setting.learn("--max-miss negative=1")["proven"][0]["proof"], "lifted");
    assert!(missed() > 0.8);
}

#[test]
fn a_few_templates_are_certified_for_themselves_and_no_new_one_is_answered() {
    let filled = |templates: Vec<String>, orders: std::ops::Range<usize>| {
        Vec::from_iter(orders.map(|at| format!("{} order {}", templates[at % 60], 7919 * at)))
    };
    let (setting, llm) = (Setting::new(&filled(usual(60, 1), 0..1500), ""), Llm::start());
    for teacher in [None, Some(llm.settings().replace("negative, positive", "NEGATIVE, POSITIVE"))]
    {
        teacher.inspect(|settings| setting.site.configure(settings));
        let (printed, _) = setting.site.run(&format!("{LEARN} --data traffic.txt"));
        assert_mentions(&printed, &["any other form is unfamiliar"]);
        let router = setting.site.serve();
        let (coverage, lost) = serve(&router, &filled(usual(60, 1), 5000..5300), Fake::is_negative);
        assert!(coverage > 0.9 && lost == 0.0, "{coverage} {lost}");
        assert_eq!(serve(&router, &filled(usual(60, 2), 0..120), Fake::is_negative), (0.0, 0.0));
        assert!(router.metric("unfamiliar_texts_total reason=form") > 100.0);
    }
}

#[test]
fn unfamiliar_texts_go_to_the_teacher_in_a_router_and_in_the_shell() {
    let setting = Setting::new(&usual(2000, 1), "");
    setting.learn("");
    let familiar = &*usual(1, 2).remove(0);
    let texts = [
        familiar.to_owned(),
        [familiar; 5].join(" "),
        "good good good good good good good good".to_owned(),
        "der Film war wirklich sehr good gemacht".to_owned(),
    ];
    let router = setting.site.serve();
    let expected = ["dictionary", "fallback", "fallback", "fallback"];
    assert_eq!(routes(&router.classify(&texts)), expected);
    for reason in ["length", "repetition", "vocabulary"] {
        assert_eq!(router.metric(&format!("unfamiliar_texts_total reason={reason}")), 1.0);
    }
    setting.site.write("odd.txt", &texts.join("\n"));
    let local = setting.site.json_lines("classify --config router.yaml --input odd.txt");
    assert_eq!(Vec::from_iter(local.iter().map(|row| row["route"].as_str().unwrap())), expected);
}

/// A YAML that an earlier release wrote has no `max_disagreement`.
#[test]
fn a_router_holds_it_when_the_teacher_changes_and_lets_go_afterwards() {
    for is_in_the_yaml in [true, false] {
        let setting = Setting::new(&usual(2000, 1), QUICK_AUDITS);
        setting.learn("");
        if !is_in_the_yaml {
            setting.site.write(
                "router.yaml",
                &setting.site.read("router.yaml").replace("max_dis", "# max_dis"),
            );
        }
        let router = setting.site.serve();
        let (coverage, _) = serve(&router, &usual(2000, 2), Fake::is_negative);
        assert!(coverage > 0.9 && router.metric("alarms_total") == 0.0);

        setting.fake.change_to(dull_is_bad_too);
        serve(&router, &usual(600, 3), dull_is_bad_too);
        router.reaches("promise_broken", 1.0);
        assert_eq!(router.metric("certified"), 0.0);
        assert_mentions(&router.process.log(), &["the promise is broken"]);
        let (_, wrong) = serve(&router, &usual(4000, 4), dull_is_bad_too);
        assert!(wrong <= 0.02, "{wrong}");

        setting.fake.change_to(Fake::is_negative);
        let mut seeds = 5..;
        eventually("it is let go", || {
            serve(&router, &usual(1000, seeds.next().unwrap()), Fake::is_negative);
            router.metric("certified") == 1.0
        });
        assert!(serve(&router, &usual(1000, 2), Fake::is_negative).0 > 0.9);
        assert_mentions(&router.process.log(), &["holds again"]);
    }
}

#[test]
fn a_restart_does_not_bring_a_broken_cascade_back() {
    let setting = Setting::new(&usual(2000, 1), QUICK_AUDITS);
    setting.learn("");
    let (site, router) = (&setting.site, setting.site.serve());
    let rings = || {
        let history: Value = serde_json::from_str(&site.read("router.history.json")).unwrap();
        history["alarms"]["default"]["bounds"].as_array().is_some_and(|it| !it.is_empty())
    };
    setting.fake.change_to(dull_is_bad_too);
    serve(&router, &usual(600, 2), dull_is_bad_too);
    eventually("the alarm is kept", rings);
    drop(router);

    site.write("router.yaml", &format!("# A comment.\n{}", site.read("router.yaml")));
    let router = site.serve();
    assert_eq!(serve(&router, &usual(100, 3), dull_is_bad_too), (0.0, 0.0));
    assert_eq!(router.metric("promise_broken"), 1.0);
    assert_mentions(&router.process.log(), &["when this cascade was last served"]);

    setting.fake.change_to(Fake::is_negative);
    let mut seeds = 4..;
    eventually("it is let go", || {
        serve(&router, &usual(1000, seeds.next().unwrap()), Fake::is_negative);
        !rings()
    });
    drop(router);
    assert!(serve(&site.serve(), &usual(100, 3), Fake::is_negative).0 > 0.8);
}

const CAPTURE: &str = "audit: { share: 0 }\ncapture: { directory: kept, sample_share: 0.5 }\nrequire_certificate: true\n";

#[test]
fn relearning_replaces_a_broken_cascade_though_it_is_cheaper_and_a_rollback_stays() {
    let setting = Setting::new(&usual(2000, 1), CAPTURE);
    setting.learn("");
    let (router, site, relearn) =
        (setting.site.serve(), &setting.site, format!("{LEARN} --from-capture"));
    setting.fake.change_to(dull_is_bad_too);
    // Every cheap answer goes unlearned, so the first attempt has only its sample to go on.
    setting.capture(&router, &usual(2000, 2));
    site.command(&relearn).output().unwrap();
    setting.capture(&router, &usual(2000, 3));
    site.command(&relearn).output().unwrap();
    eventually("it is repaired", || serve(&router, &usual(1000, 4), dull_is_bad_too).1 <= 0.02);
    assert_mentions(&site.read("router.history.json"), &["\"attempts\": 2"]);

    site.run("rollback --config router.yaml");
    let yaml = site.read("router.yaml");
    setting.capture(&router, &usual(2000, 5));
    site.assert_refuses(&relearn, &["rolled back", "--lift"]);
    site.run("rollback --lift --config router.yaml");
    assert_eq!(site.read("router.yaml"), yaml);
    site.run(&relearn);
}

#[test]
fn a_signal_while_the_sample_is_labelled_loses_none_of_it() {
    let setting = Setting::new(&usual(2000, 1), CAPTURE);
    setting.learn("");
    setting.capture(&setting.site.serve(), &usual(2000, 2));
    let sampled = setting.sampled();
    setting.fake.hold_calls(true);
    let mut learner = Process::spawn(&mut setting.site.command(&format!("{LEARN} --from-capture")));
    eventually("it is labelling", || setting.fake.calls_under_way() > 0);
    learner.signal("TERM");
    learner.exit_status();
    assert!(sampled > 900 && setting.sampled() == sampled);
}

#[test]
fn a_yaml_that_cannot_be_written_leaves_the_history_alone() {
    let setting = Setting::new(&usual(1000, 1), "");
    let site = &setting.site;
    setting.learn("");
    let first = site.read("router.yaml");
    setting.learn("--max-disagreement 0.1");
    let history = site.read("router.history.json");
    // A limit on the size of files stops root too, and only the padded YAML is past it.
    let padding = format!("# {}\n", "x".repeat(2 << 20));
    site.write("router.yaml", &(site.read("router.yaml") + &padding));
    let learn = format!(
        "trap '' XFSZ; ulimit -f 2000; exec \"$0\" {LEARN} --data traffic.txt --max-disagreement 0.2"
    );
    let (program, mut shell) = (site.command("learn"), std::process::Command::new("bash"));
    shell.args(["-c", &learn]).arg(program.get_program()).current_dir(site.path(""));
    shell.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    assert_mentions(
        &String::from_utf8_lossy(&shell.output().unwrap().stderr),
        &["cannot write the configuration"],
    );
    assert_eq!(site.read("router.history.json"), history);
    site.run("rollback --config router.yaml");
    assert!(site.read("router.yaml") == first + &padding);
}

#[test]
fn what_is_learned_from_a_private_file_is_private_and_a_chmod_carries_over() {
    let setting = Setting::new(&usual(1000, 1), "");
    let chmod = |name: &str, mode| {
        std::fs::set_permissions(setting.site.path(name), PermissionsExt::from_mode(mode)).unwrap()
    };
    let learn = |flags| {
        format!("router-{}.egam", setting.learn(flags)["tiers"][0]["version"].as_str().unwrap())
    };
    let mode =
        |name: &str| setting.site.path(name).metadata().unwrap().permissions().mode() & 0o777;
    chmod("", 0o755);
    chmod("traffic.txt", 0o600);
    let first = learn("");
    assert_eq!([mode(&first), mode(&format!("{first}.cert.json"))], [0o600; 2]);
    chmod("traffic.txt", 0o644);
    assert_eq!(mode(&learn("--max-disagreement 0.1")), 0o600);
}

#[test]
fn a_teacher_with_no_tiers_answers_everything_and_a_reload_adds_a_classifier() {
    let Setting { site, fake } = Setting::new(&[], "");
    assert_mentions(&site.run("check --config router.yaml").0, &["no cheap tiers"]);
    assert_eq!(site.json_lines("classify --config router.yaml bad")[0]["label"], "NEGATIVE");
    let router = site.serve();
    let answers = router.classify(&[SURE, "bad"]);
    assert_eq!((routes(&answers), &*answers[1].label), (vec!["fallback"; 2], "NEGATIVE"));
    assert_eq!(router.describe().labels, MODEL_LABELS);

    let more = format!(
        "classifiers:\n  more: {{ dictionary: d.egam, threshold: 0.9, fallback: {{ endpoints: [{:?}] }} }}\n",
        fake.url
    );
    site.write("router.yaml", &(site.read("router.yaml") + &more));
    let request =
        emb_gam_proto::v1::ClassifyRequest { classifier: "more".into(), ..batch(&[SURE, UNSURE]) };
    eventually("both routes of the new one answer", || {
        router
            .send(request.clone())
            .is_ok_and(|it| routes(&it.predictions) == ["dictionary", "fallback"])
    });
}
