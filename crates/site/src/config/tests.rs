use super::*;

const MINIMAL: &str = "dictionary: d.egam\nthreshold: 0.9\nfallback: {model: org/name}\n";
const REMOTE: &str = "dictionary: d.egam\nthreshold: 0.9\nfallback:\n  endpoints: [host:1]\n";

fn parse(yaml: &str) -> anyhow::Result<Config> {
    Config::parse(yaml, Path::new("/etc/router/r.yaml"))
}

#[test]
fn defaults_are_loopback_and_paths_follow_the_file() {
    let config = parse(MINIMAL).unwrap();
    assert!(config.grpc.ip().is_loopback() && config.http.ip().is_loopback());
    let ClassifierConfig { settings, fallback, .. } = &config.classifiers[DEFAULT_CLASSIFIER];
    assert_eq!(settings.tiers[0].file, Path::new("/etc/router/d.egam"));
    assert_eq!((settings.audit.share, &settings.capture), (0.02, &None));
    assert_eq!(settings.audit.per_second, 5.0);
    assert!(matches!(fallback, Some(TeacherConfig::Local(local)) if local.model == "org/name"));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let windows = parse(&format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n"))).unwrap();
    let settings = |config: Config| config.classifiers[DEFAULT_CLASSIFIER].settings.clone();
    assert_eq!(settings(windows), settings(parse(MINIMAL).unwrap()));
}

#[test]
fn each_mistake_is_named() {
    let with = |more: &str| format!("{MINIMAL}{more}");
    let named = "{dictionary: d, threshold: 0}";
    let mistakes = [
        ("# only a comment".into(), "empty"),
        ("listen: {}".into(), "no classifier"),
        (with("treshold: 1"), "unknown field `treshold`"),
        (with("audit: {rate: 1}"), "audit: unknown field `rate`"),
        (with("audit: {max_per_second: 0}"), "audit.max_per_second is 0"),
        (with("threshold: 0.5"), "duplicate"),
        (with("class_thresholds: {a: 1, a: 0}"), "duplicate"),
        (MINIMAL.replace("0.9", "90"), "threshold is 90"),
        (MINIMAL.replace("0.9", ".nan"), "threshold is NaN"),
        (MINIMAL.replace("0.9", "high"), "threshold: invalid type"),
        (MINIMAL.replace("threshold: 0.9", ""), "`threshold` is missing"),
        ("dictionary: d\nthreshold: 0.9".into(), "`fallback` is missing"),
        (with("class_thresholds: {a: -1}"), "class_thresholds.a is -1"),
        (with("on_unsure: abstain"), "takes the place of `fallback`"),
        (MINIMAL.replace("model: org/name", "tei: {url: 'host:80'}"), "fallback.tei.url must be"),
        (
            MINIMAL.replace("model: org/name", "llm: {url: 'http://h', model: m, labels: [a, A]}"),
            "all different",
        ),
        (format!("{REMOTE}  max_concurrent_calls: 2"), "go with `tei`"),
        (with("student: s"), "a `file` and a `threshold`"),
        (with("student: {file: s, threshold: 2}"), "student.threshold is 2"),
        ("dictionary: d\nthreshold: 0\nshadow: true".into(), "`fallback` is missing"),
        (with("max_disagreement: 2"), "0.02 means 2%"),
        (with("max_disagreement: 0.02\naudit: {window_texts: 9}"), "at least 12500"),
        (with("max_disagreement: 0.1\nthreshold_bounds: {min: 0.9, max: 0.8}"), "bounds.max"),
        (with("threshold_bounds: {min: 0.9}"), "without `max_disagreement`"),
        (with("max_miss: {a: 0}"), "max_miss must be above 0"),
        (with("rule_out: {a: 2}"), "rule_out.a is 2"),
        (with("confidence: 95"), "confidence must be"),
        (MINIMAL.replace("dictionary: d.egam", ""), "`dictionary` is missing"),
        ("on_unsure: abstain".into(), "`dictionary` is missing"),
        (with("limits: {max_texts: 0}"), "limits.max_texts is 0"),
        (with("listen: {grpc: 50051}"), "listen.grpc is \"50051\""),
        (with("listen: {grpc: 127.0.0.1:9090}"), "different ports"),
        (with(&format!("classifiers: {{../x: {named}}}")), "name \"../x\""),
        (with(&format!("classifiers: {{default: {named}}}")), "already has this name"),
        (with("classifiers: {a: {dictionary: d, threshold: 2}}"), "classifiers.a: threshold is 2"),
        (format!("{REMOTE}  model: m"), "not both"),
        (format!("{REMOTE}  threads: 2"), "serve --threads"),
        (format!("{REMOTE}  tls: {{ca: c}}"), "https://"),
        (format!("{REMOTE}  on_failure: shrug"), "`degrade` or `refuse`"),
        (REMOTE.replace("host:1", "ftp://host:1"), "fallback.endpoints"),
        (REMOTE.replace("host:1", "host:99999"), "fallback.endpoints"),
    ];
    for (yaml, expected) in mistakes {
        let error = format!("{:#}", parse(&yaml).expect_err(&yaml));
        assert!(error.contains(expected), "{yaml}\ngave: {error}");
    }
}

#[test]
fn only_tuning_changes_without_a_restart() {
    let needs = |yaml: &str| parse(REMOTE).unwrap().key_needing_restart(&parse(yaml).unwrap());
    assert_eq!(needs(&REMOTE.replace("0.9", "0.7").replace("d.egam", "e.egam")), None);
    assert_eq!(needs(&format!("{REMOTE}  on_failure: degrade")), None);
    assert_eq!(needs(&format!("{REMOTE}classifiers: {{a: {{fallback: {{model: m}}}}}}")), None);
    assert_eq!(needs("classifiers: {a: {fallback: {model: m}}}"), Some("classifiers"));
    assert_eq!(needs(&REMOTE.replace("host:1", "host:2")), Some("fallback"));
    assert_eq!(needs(&format!("{REMOTE}limits: {{max_texts: 5}}")), Some("limits"));
}
