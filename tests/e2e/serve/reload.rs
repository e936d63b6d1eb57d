//! Changing the settings and the dictionary under a running router.

use std::collections::HashMap;
use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex};

use emb_gam_proto::v1::Route;

use super::harness::*;

fn at(threshold: &str) -> String {
    IN_PROCESS.replace("0.9", threshold)
}

#[test]
fn an_editors_rename_and_a_new_dictionary_are_noticed() {
    let site = Site::new();
    let router = site.router(IN_PROCESS);
    let before = router.send(batch(&[UNSURE])).unwrap();
    site.configure(&at("0.6"));
    router.reaches("threshold", 0.6);
    let after = router.send(batch(&[UNSURE])).unwrap();
    assert_eq!(before.predictions[0].route(), Route::Fallback);
    assert_eq!(after.predictions[0].route(), Route::Dictionary);
    assert_ne!(before.version, after.version);

    site.save_dictionary("d.egam", ["NEGATIVE", "POSITIVE"]);
    eventually("the new dictionary answers", || router.classify(&[SURE])[0].label == "NEGATIVE");
    assert_ne!(router.describe().version, after.version);
    assert_eq!(router.metric("texts_total route=dictionary label=NEGATIVE"), 1.0);
}

/// The kubelet links each file through `..data`, and renames a new link over that.
#[test]
fn a_configmap_swap_is_noticed() {
    let site = Site::new();
    let publish = |folder: &str, threshold| {
        std::fs::create_dir(site.path(folder)).unwrap();
        site.write(&format!("{folder}/router.yaml"), &format!("{ANY_PORTS}{}", at(threshold)));
        symlink(folder, site.path("..data_tmp")).unwrap();
        std::fs::rename(site.path("..data_tmp"), site.path("..data")).unwrap();
    };
    publish("..first", "0.9");
    symlink("..data/router.yaml", site.path("router.yaml")).unwrap();
    let router = Router::ready(&mut site.with_config("serve"));
    publish("..second", "0.7");
    std::fs::remove_dir_all(site.path("..first")).unwrap();
    router.reaches("threshold", 0.7);
}

#[test]
fn a_bad_file_keeps_the_old_settings_and_says_why() {
    let site = Site::new();
    site.save_dictionary("spam.egam", ["ham", "spam"]);
    site.write("cut.egam", "");
    let router = site.router(IN_PROCESS);
    let before = router.send(batch(&[SURE, UNSURE])).unwrap();
    let file = |settings: String| format!("{ANY_PORTS}{settings}");
    for (content, cause) in [
        (String::new(), "the file is empty"),
        ("threshold: [".to_owned(), "line 2"),
        (file(at("7")), "threshold is 7"),
        (file(at("0.5").replace("d.egam", "cut.egam")), "cut.egam"),
        (file(at("0.5").replace("d.egam", "spam.egam")), "this classifier serves"),
        (file(at("0.5") + "limits: { max_texts: 9 }"), "`limits` needs a restart"),
        (file(at("0.5").replace("d.egam", "later.egam")), "later.egam"),
    ] {
        site.write("router.yaml", &content);
        router.process.signal("HUP");
        router.process.logs(cause);
        router.reaches("reload_ok", 0.0);
        assert_eq!(router.send(batch(&[SURE, UNSURE])).unwrap(), before);
    }
    assert!(router.metric("reloads_total outcome=rejected") >= 6.0);

    site.save_dictionary("later.egam", ["POSITIVE", "NEGATIVE"]);
    router.reaches("reload_ok", 1.0);
    assert_eq!(router.metric("threshold"), 0.5);
}

#[test]
fn a_file_that_is_still_changing_is_left_alone() {
    let site = Site::new();
    let router = site.router(IN_PROCESS);
    let mut half_written = format!("{ANY_PORTS}{}", at("0.1"));
    eventually("the router notices", || {
        half_written.push_str("# and more\n");
        site.write("router.yaml", &half_written);
        router.process.log().contains("still changing")
    });
    assert_eq!(router.describe().threshold, 0.9);
    assert!(router.metric("reloads_total outcome=unsettled") >= 1.0);
    site.configure(&at("0.8"));
    router.process.signal("HUP");
    router.reaches("threshold", 0.8);
}

/// Both the threshold and the dictionary change each time, so a batch that saw half of a reload
/// would match neither version.
#[test]
fn under_a_hundred_reloads_each_batch_sees_one_version() {
    let site = Site::new();
    site.save_dictionary("flipped.egam", ["NEGATIVE", "POSITIVE"]);
    let versions = [at("0.6").replace("d.egam", "flipped.egam"), IN_PROCESS.to_owned()];
    let mut expected = HashMap::new();
    for settings in &versions {
        let response = site.router(settings).send(batch(&traffic())).unwrap();
        expected.insert(response.version, response.predictions);
    }
    let router = site.router(IN_PROCESS);
    let seen = Arc::new(Mutex::new(HashMap::new()));
    let counts = seen.clone();
    let load = Load::start(&router, move |picks, response| {
        for (&pick, got) in picks.iter().zip(&response.predictions) {
            let expected = &expected[&response.version][pick];
            assert_eq!((&got.label, got.route), (&expected.label, expected.route));
        }
        *counts.lock().unwrap().entry(response.version.clone()).or_insert(0) += 1;
    });
    for (settings, threshold) in versions.iter().zip([0.6, 0.9]).cycle().take(100) {
        site.configure(settings);
        router.process.signal("HUP");
        eventually("the reload is in force", || router.describe().threshold == threshold);
    }
    load.finish();
    let seen = seen.lock().unwrap();
    assert!(seen.len() == 2 && seen.values().all(|&batches| batches >= 20), "{seen:?}");
    assert_eq!(router.metric("reloads_total outcome=rejected"), 0.0);
}
