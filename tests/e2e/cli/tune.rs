use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

const BOTH: &str = "--dictionary d.egam --model tiny-model --data traffic.txt";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write_traffic();
    folder
}

#[test]
fn the_threshold_is_the_last_one_that_passes_the_test() {
    let folder = folder();
    let tuned = folder.json(&format!("tune {BOTH} --max-disagreement 10%"));
    // For 512 texts at a rate of 0.1, P(at most 39) is 0.039 and P(at most 40) is 0.054.
    assert_eq!(tuned["allowed_disagreements"], 39);
    let threshold = tuned["threshold"].as_f64().unwrap();
    let at = |threshold: f64| folder.json(&format!("eval {BOTH} --threshold {threshold}"));
    let losses = |figures: &Value| 512.0 * figures["disagreement"].as_f64().unwrap();
    assert_eq!(at(threshold)["coverage"], tuned["coverage"]);
    assert!(tuned["coverage"].as_f64().unwrap() > 0.0);
    assert!(losses(&tuned) <= 39.0 && losses(&at(threshold - 0.001)) > 39.0);
}

#[test]
fn too_few_texts_are_refused_before_the_model_is_loaded() {
    let tune = "tune --dictionary d.egam --model gone --data traffic.txt --max-disagreement";
    folder().assert_refuses(&format!("{tune} 0.005"), &["at least 598 texts", "has 512"]);
    folder().assert_refuses(&format!("{tune} 2"), &["0.02 or 2%"]);
}

#[test]
fn a_dictionary_that_is_sure_and_wrong_gets_a_threshold_of_one() {
    let folder = folder();
    let wrong = match folder.json("classify --model tiny-model film")["label"].as_str() {
        Some("POSITIVE") => "negative",
        _ => "positive",
    };
    folder.run(&format!("edit --dictionary d.egam --out d.egam --set film={wrong}:100"));
    folder.write("traffic.txt", "film\n".repeat(200));
    let (stdout, stderr) = folder.run(&format!("tune {BOTH} --max-disagreement 0.02"));
    assert!(stdout.starts_with("threshold: 1\n") && stderr.contains("no threshold"), "{stderr}");
}

#[test]
fn only_the_threshold_changes_in_a_linked_private_windows_file() {
    let folder = folder();
    let yaml =
        "# threshold: 0.5\r\ndictionary: d.egam\r\nthreshold: @  # keep\r\nfallback: {model: m}";
    folder.write("real.yaml", yaml.replace('@', "0.5"));
    std::fs::set_permissions(folder.path("real.yaml"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real.yaml", folder.path("link.yaml")).unwrap();

    let tuned = folder.json(&format!("tune {BOTH} --max-disagreement 0.1 --config link.yaml"));
    assert_eq!(folder.read("real.yaml"), yaml.replace('@', &tuned["threshold"].to_string()));
    assert!(folder.path("link.yaml").is_symlink());
    assert_eq!(folder.path("real.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn one_of_several_classifiers_is_chosen_by_dictionary_or_by_name() {
    let folder = folder();
    let yaml = |first: &str, second: &str| {
        format!(
            "classifiers:\n  one:\n    dictionary: other.egam\n    threshold: {first}\n  \
             two:\n    dictionary: d.egam\n    threshold: {second}\n"
        )
    };
    folder.write("r.yaml", yaml("0.5", "0.5"));
    let tune = format!("tune {BOTH} --max-disagreement 0.1 --config r.yaml");
    let tuned = folder.json(&tune)["threshold"].to_string();
    assert_eq!(folder.read("r.yaml"), yaml("0.5", &tuned));

    let (_, stderr) = folder.run(&format!("{tune} --classifier one"));
    assert!(stderr.contains("another dictionary"), "{stderr}");
    assert_eq!(folder.read("r.yaml"), yaml(&tuned, &tuned));
    folder.assert_refuses(&format!("{tune} --classifier six"), &["\"one\", \"two\""]);
    folder.write("r.yaml", "threshold: [");
    folder.assert_refuses(&tune, &["r.yaml is not YAML"]);
}
