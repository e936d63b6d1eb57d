//! What `bench` counts. How fast it finds things is for the benchmark to say.

use serde_json::Value;

use super::{Folder, assert_near, column};
use crate::support::tiny_model;

/// A router wants its model to spell the labels as the dictionary does.
fn with_traffic() -> Folder {
    let folder = Folder::new();
    tiny_model(&folder.path(""), &["negative", "positive"]);
    folder.write_traffic();
    folder
}

/// Labels each text of the traffic as the model does, in `labelled.tsv`.
fn with_labelled_traffic() -> Folder {
    let folder = with_traffic();
    let answers = folder.json_lines("classify --model tiny-model --input traffic.txt");
    let texts = folder.read("traffic.txt");
    let rows = texts.lines().zip(column(&answers, "label")).map(|(t, l)| format!("{t}\t{l}\n"));
    folder.write("labelled.tsv", format!("text\tlabel\n{}", rows.collect::<String>()));
    folder
}

fn texts(route: &Value) -> u64 {
    route["texts"].as_u64().unwrap_or(0)
}

#[test]
fn a_sweep_finds_the_coverage_and_accuracy_that_eval_does() {
    let folder = with_labelled_traffic();
    let cascade = "--dictionary d.egam --model tiny-model --data labelled.tsv";
    let sweep = "--thresholds 0.9,0,1 --passes 2 --batch-size 100 --callers 3";
    let report = folder.json(&format!("bench {cascade} {sweep}"));
    let runs = report["runs"].as_array().unwrap();
    assert_eq!(runs.len(), 3);
    for (run, threshold) in runs.iter().zip([0.9, 0.0, 1.0]) {
        let expected = folder.json(&format!("eval {cascade} --threshold {threshold}"));
        assert_near(&run["coverage"], expected["coverage"].as_f64().unwrap());
        assert_near(&run["accuracy"], expected["accuracy"].as_f64().unwrap());
        assert_eq!(texts(&run["dictionary"]) + texts(&run["fallback"]), 2 * 512);
        assert_near(&run["texts_per_second"], 1024.0 / run["seconds"].as_f64().unwrap());
        assert!(run["memory_bytes"].as_u64().unwrap() > 1_000_000);
    }

    let alone =
        folder.json("bench --dictionary d.egam --data labelled.tsv --in-process --passes 3");
    assert_eq!(alone["runs"][0]["answered"], 3 * 512);
    let expected = folder.json("eval --dictionary d.egam --data labelled.tsv");
    assert_eq!(alone["runs"][0]["accuracy"], expected["accuracy"]);
}

#[test]
fn a_fixed_rate_sends_what_its_schedule_holds() {
    let folder = with_traffic();
    let listen = "listen: { grpc: '127.0.0.1:0', http: '127.0.0.1:0' }";
    folder.write("r.yaml", format!("{listen}\ndictionary: d.egam\nthreshold: 0\n"));
    let line = "bench --config r.yaml --data traffic.txt --rate 400 --seconds 0.5 --batch-size 4";
    let run = &folder.json(line)["runs"][0];
    assert_eq!((texts(&run["dictionary"]), &run["accuracy"]), (200, &Value::Null));
    assert!(run["texts_per_second"].as_f64().unwrap() <= 400.0);

    let (table, _) = folder.run(line);
    assert!(table.contains("400 texts/s offered") && table.contains("100.00%"), "{table}");
}

#[test]
fn a_run_that_would_mislead_is_refused() {
    let folder = with_traffic();
    let listen = "listen: { grpc: '127.0.0.1:0', http: '127.0.0.1:0' }";
    let settings = "dictionary: d.egam\nthreshold: 0.9\nfallback: { model: ./tiny-model }";
    folder.write("r.yaml", format!("{listen}\n{settings}\nlimits: {{ max_texts: 8 }}\n"));
    for (flags, cause) in [
        ("--dictionary d.egam --batch-size 513", "has 512"),
        ("--dictionary d.egam --thresholds 0.9", "add --model"),
        ("--config r.yaml --thresholds 0.8,1", "can only raise"),
        ("--config r.yaml", "max_texts"),
    ] {
        folder.assert_refuses(&format!("bench --data traffic.txt {flags}"), &[cause]);
    }
}
