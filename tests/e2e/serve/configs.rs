//! The examples in `configs/`.

use std::path::Path;

use emb_gam_site::Config;

use super::harness::*;

fn example(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("configs");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn every_example_is_valid() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("configs");
    let files = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let configs: Vec<Config> = files.map(|path| Config::load(&path).unwrap()).collect();
    assert!(configs.len() >= 4);
}

#[test]
fn the_first_example_serves() {
    let site = Site::new();
    site.save_dictionary("sst2.egam", ["POSITIVE", "NEGATIVE"]);
    let yaml = example("router.yaml").replace(crate::support::SST2_MODEL, "tiny-model");
    site.write("router.yaml", &yaml.replace(":50051", ":0").replace(":9090", ":0"));
    let router = Router::ready(&mut site.with_config("serve"));
    assert_eq!(routes(&router.classify(&[SURE, UNSURE])), ["dictionary", "fallback"]);
}
