use super::*;

const FIT: &str = "fit --model tiny-model --cache-dir cache";

/// Writes 512 texts to `train.tsv`. The middle word alone decides the label.
fn write_reviews(folder: &Folder) {
    let row = |n: usize| {
        let (word, label) = (WORDS[n % 6], if n % 6 < 3 { "Positive" } else { "negative" });
        format!("plot{} {word} film{}\t{label}\n", n % 23, n % 29)
    };
    folder.write("train.tsv", format!("text\tlabel\n{}", String::from_iter((0..512).map(row))));
}

fn labels_of(folder: &Folder, texts: &str) -> Vec<String> {
    let rows = folder.json_lines(&format!("classify --dictionary out.egam {texts}"));
    column(&rows, "label").into_iter().map(str::to_owned).collect()
}

fn cache_files(folder: &Folder) -> Vec<PathBuf> {
    folder.path("cache").read_dir().unwrap().map(|file| file.unwrap().path()).collect()
}

#[test]
fn every_method_learns_the_files_labels_in_the_models_spelling() {
    let folder = Folder::new();
    write_reviews(&folder);
    for method in ["served", "paper", "bag-of-ngrams", "tf-idf"] {
        let fit = folder.json(&format!("{FIT} --train train.tsv --out out.egam --method {method}"));
        assert_eq!((fit["method"].as_str(), fit["texts"].as_u64()), (Some(method), Some(512)));
        let labels = labels_of(&folder, "plot3+awful+film3 plot1+great+film7");
        assert_eq!(labels, MODEL_LABELS, "{method}");
    }
}

#[test]
fn an_interrupted_fit_resumes_and_gives_the_same_dictionary() {
    let folder = Folder::new();
    write_reviews(&folder);
    let fit = || {
        folder.run(&format!("{FIT} --train train.tsv --out out.egam"));
        std::fs::read(folder.path("out.egam")).unwrap()
    };
    let first = fit();
    let [cache] = cache_files(&folder).try_into().unwrap();
    let whole = std::fs::read(&cache).unwrap();
    std::fs::write(&cache, &whole[..whole.len() / 2 + 1]).unwrap();
    for _ in ["resumed", "repeated"] {
        assert!(fit() == first);
        assert_eq!(
            cache.metadata().unwrap().len(),
            whole.len() as u64,
            "nothing is embedded twice"
        );
    }
}

#[test]
fn teacher_labels_need_no_labels_and_follow_the_model() {
    let folder = Folder::new();
    folder.write_traffic();
    let fit = format!("{FIT} --train traffic.txt --out out.egam");
    folder.assert_refuses(&fit, &["no labels", "--teacher-labels"]);
    assert_eq!(folder.json(&format!("{fit} --teacher-labels"))["teacher_labels"], true);
    let figures = folder.json("eval --dictionary out.egam --model tiny-model --data traffic.txt");
    let classes = figures["classes"].as_array().unwrap();
    let largest = classes.iter().map(|class| class["texts"].as_f64().unwrap()).fold(0.0, f64::max);
    let missed = 512.0 * (1.0 - figures["dictionary_agreement"].as_f64().unwrap());
    assert!(missed < (512.0 - largest) * 0.7, "no better than the commonest label: {figures}");
}

#[test]
fn labels_that_cannot_be_fitted_are_refused_with_both_sets() {
    let folder = Folder::new();
    let fit = format!("{FIT} --train train.tsv --out out.egam");
    folder.write("train.tsv", "text\tlabel\ngood\tpositive\nfine\tpositive\n");
    folder.assert_refuses(&fit, &["same class", "\"positive\"", "\"NEGATIVE\", \"POSITIVE\""]);
    folder.write("train.tsv", "text\tlabel\ngood\tpositive\nfine\tneutral\n");
    folder.assert_refuses(&fit, &["line 3", "\"neutral\", \"positive\"", "\"NEGATIVE\""]);
    folder.assert_refuses(&format!("{FIT} --train train.tsv --out train.tsv"), &["overwrite"]);
    assert!(!folder.path("out.egam").exists());
}

#[test]
fn forty_classes_are_told_apart() {
    let folder = Folder::new();
    let labels: Vec<String> = (0..40).map(|class| format!("intent_{class}")).collect();
    tiny_model(folder.0.path(), &labels.iter().map(String::as_str).collect::<Vec<_>>());
    let row = |n: usize| format!("{} topic{} {}\t{}\n", WORDS[n % 7], n % 40, n % 11, n % 40);
    folder.write("train.tsv", format!("text\tlabel\n{}", String::from_iter((0..600).map(row))));
    folder.run(&format!("{FIT} --train train.tsv --out out.egam"));
    folder.write("new.txt", String::from_iter((0..40).map(|n| format!("the topic{n}\n"))));
    assert_eq!(labels_of(&folder, "--input new.txt"), labels);
}

#[test]
fn scopes_from_a_file_serve_another_language() {
    let folder = Folder::new();
    let row = |n: usize| {
        let (is_negated, is_good) = (n.is_multiple_of(5), n % 6 < 3);
        let cue = if is_negated { "nicht" } else { "ganz" };
        let label = usize::from(is_good != is_negated);
        format!("{cue} w{} w{} {}\t{label}\n", n % 23, n % 29, WORDS[n % 6])
    };
    folder.write("train.tsv", format!("text\tlabel\n{}", String::from_iter((0..600).map(row))));
    let fit = format!("{FIT} --train train.tsv --out out.egam --scopes scopes.yaml");
    folder.write("scopes.yaml", "- { name: verneint, reach: after, cues: [gar nicht] }");
    folder.assert_refuses(&fit, &["verneint", "not one word"]);
    folder.write("scopes.yaml", "- { name: verneint, reach: after, cues: [Nicht] }");
    folder.run(&fit);
    assert_eq!(folder.json("inspect --dictionary out.egam")["scopes"][0]["name"], "verneint");
    assert_eq!(labels_of(&folder, "nicht+w1+w2+good nicht+w1+w2+bad"), MODEL_LABELS);
}

#[test]
fn extending_adds_only_what_the_dictionary_lacks() {
    let folder = Folder::new();
    write_reviews(&folder);
    let before = folder.json(&format!("{FIT} --train train.tsv --out out.egam"));
    folder.write("new.txt", "good zebra okapi\nbad okapi zebra\nzebra okapi gnu\n");
    let after =
        folder.json("fit --extend out.egam --train new.txt --out out.egam --cache-dir cache");
    assert_eq!(after["added_entries"], 2);
    assert_eq!(after["entries"], before["entries"].as_u64().unwrap() + 2);
}
