use super::*;

const LABELLED: &str =
    "text\tlabel\ngreat\tPositive\nbad\tpositive\nfine\tpositive\nnot good\tnegative\n";

#[test]
fn the_dictionary_alone_is_measured_against_the_labels() {
    let folder = Folder::new();
    folder.write("data.tsv", LABELLED);
    let all = folder.json("eval --dictionary d.egam --data data.tsv");
    assert_eq!([&all["accuracy"], &all["coverage"]], [0.75, 1.0]);
    assert!(all["agreement"].is_null() && all["model_accuracy"].is_null());
    let sure = folder.json("eval --dictionary d.egam --data data.tsv --threshold 0.9");
    assert_eq!([&sure["coverage"], &sure["answered_accuracy"]], [0.5, 0.5]);
    assert_near(&sure["classes"][0]["coverage"], 2.0 / 3.0);
    let (shown, _) = folder.run("eval --dictionary d.egam --data data.tsv");
    assert!(shown.contains("75.00%"), "{shown}");
}

#[test]
fn the_cascades_figures_are_those_of_classifys_answers() {
    let folder = Folder::new();
    folder.write_traffic();
    // Indices count the model's classes, not the dictionary's.
    let truth: Vec<_> = (0..512).map(|row| usize::from(row % 8 < 3)).collect();
    let traffic = folder.read("traffic.txt");
    let rows = traffic.lines().zip(&truth).map(|(text, class)| format!("{text}\t{class}\n"));
    folder.write("data.tsv", format!("text\tlabel\n{}", String::from_iter(rows)));
    let truth: Vec<_> = truth.iter().map(|&class| MODEL_LABELS[class]).collect();

    let both = "--dictionary d.egam --model tiny-model";
    let mut first = folder.json_lines("classify --dictionary d.egam --input data.tsv");
    first
        .iter_mut()
        .for_each(|row| row["label"] = row["label"].as_str().unwrap().to_uppercase().into());
    let [mixed, model] = [0.9, 1.0]
        .map(|at| folder.json_lines(&format!("classify {both} --input data.tsv --threshold {at}")));
    let same = |rows: &[Value], key, other: &[&str]| {
        column(rows, key).iter().zip(other).filter(|(a, b)| a == b).count() as f64 / 512.0
    };
    let models = column(&model, "label");
    let figures = folder.json(&format!("eval {both} --data data.tsv"));
    for (key, expected) in [
        ("coverage", same(&mixed, "route", &["dictionary"; 512])),
        ("accuracy", same(&mixed, "label", &truth)),
        ("agreement", same(&mixed, "label", &models)),
        ("dictionary_accuracy", same(&first, "label", &truth)),
        ("dictionary_agreement", same(&first, "label", &models)),
        ("model_accuracy", same(&model, "label", &truth)),
    ] {
        assert_near(&figures[key], expected);
    }

    let threshold = &figures["threshold_at_2_percent"];
    let unlabelled =
        folder.json(&format!("eval {both} --data traffic.txt --threshold {threshold}"));
    assert_eq!(unlabelled["coverage"], figures["coverage_at_2_percent"]);
    assert!(unlabelled["disagreement"].as_f64().unwrap() <= 0.02);
    assert!(unlabelled["accuracy"].is_null());
}

#[test]
fn labels_that_cannot_be_used_are_refused_with_a_way_out() {
    let folder = Folder::new();
    let eval = "eval --dictionary d.egam --data data.tsv";
    folder.write("data.tsv", "text\tlabel\ngreat\tpositive\nfine\tneutral\n");
    folder.assert_refuses(eval, &["line 3", "\"neutral\"", "\"negative\"", "--label-map"]);
    assert_eq!(folder.json(&format!("{eval} --label-map neutral=negative"))["accuracy"], 0.5);
    assert_eq!(folder.json(&format!("{eval} --model tiny-model --ignore-labels"))["texts"], 2);

    folder.write("data.tsv", "text\tlabel\ngreat\tpositive\n");
    folder.assert_refuses(eval, &["same class", "\"negative\"", "--allow-one-class"]);
    assert_eq!(folder.json(&format!("{eval} --allow-one-class"))["accuracy"], 1.0);
    folder.write("data.tsv", "text\ngreat\n");
    folder.assert_refuses(eval, &["no labels", "--label-column", "--model"]);
    folder.write("data.tsv", "text\tlabel\n");
    folder.assert_refuses(eval, &["no texts"]);
}

#[test]
fn the_report_is_checked_first_and_keeps_texts_as_text() {
    let folder = Folder::new();
    let hostile = ["p", "q", "r"].map(|own| format!("bad </script><img src=x> {own}\tpositive\n"));
    folder.write("data.tsv", format!("{LABELLED}{}", hostile.concat()));
    let eval = "eval --dictionary d.egam --data data.tsv --report";
    folder.assert_refuses(&format!("{eval} gone/r.html --model gone"), &["--report gone/r.html"]);
    folder.assert_refuses(&format!("{eval} ./data.tsv"), &["overwrite"]);
    folder.run(&format!("{eval} r.html"));
    let page = folder.read("r.html");
    assert!(page.contains(">bad</mark>") && page.contains("&lt;img") && !page.contains("<img"));
}
