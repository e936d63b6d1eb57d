//! `classify` and `eval` on tables, pipes and long files. `tests/outside` reads the Parquet back.

use std::io::{BufRead, BufReader, Write};
use std::time::{Duration, Instant};

use serde_json::json;

use super::*;

const CLASSIFY: &str = "classify --dictionary d.egam";
const PATIENCE: Duration = Duration::from_secs(60);

fn long_table(rows: usize) -> String {
    let row = |n: usize| {
        let text = format!("{} {} {}", WORDS[n % 8], WORDS[n / 8 % 8], WORDS[n / 64 % 7]);
        format!("{n},{},{}\n", if n % 1000 == 999 { "" } else { &text }, n / 3 % 2)
    };
    format!("id,text,label\n{}", String::from_iter((0..rows).map(row)))
}

fn files(folder: &Folder) -> Vec<String> {
    let names = folder.path("").read_dir().unwrap().map(|file| file.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn kept_cells_come_back_as_text_beside_one_answer_a_row() {
    let folder = Folder::new();
    folder.write("in.csv", "ID;text;label\n007;great;\"a,b\"\n;;\n=1+1;;-5\n");
    let keeping = format!("{CLASSIFY} --input in.csv --keep id --keep label");
    let (_, notes) = folder.run(&format!("{keeping} --output out.csv"));
    assert_eq!(
        folder.read("out.csv"),
        "ID,input_label,label,confidence,route\n007,\"a,b\",positive,0.9836975,dictionary\n,,,,\n'=1+1,-5,,,\n"
    );
    assert!(notes.contains("3 rows: 1 dictionary, 2 null") && notes.contains("formula"), "{notes}");

    let counts = folder.json(&format!("{keeping} --output out.jsonl"));
    assert_eq!(
        [&counts["rows"], &counts["null_texts"], &counts["routes"]["dictionary"]],
        [3, 2, 1]
    );
    assert_eq!(
        folder.read("out.jsonl").lines().last().unwrap(),
        r#"{"ID":"=1+1","input_label":"-5","label":null,"confidence":null,"route":null}"#
    );
    let printed = folder.json_lines(&keeping);
    assert_eq!([&printed[0]["ID"], &printed[0]["label"]], ["007", "positive"]);
    assert!(printed[2]["label"].is_null());
    assert_eq!(folder.run(&keeping).0.lines().nth(2), Some("=1+1\t-5\t\t\t\t"));
}

#[test]
fn json_values_are_kept_as_they_are_spelled() {
    let folder = Folder::new();
    let kept = r#""id":123456789012345678901234567890,"tags":["a", {"b": 1.10}]"#;
    folder.write("in.jsonl", format!("{{\"text\":\"bad\"}}\n{{{kept},\"text\":\"bad\"}}\n"));
    folder.run(&format!("{CLASSIFY} --input in.jsonl --keep id --keep tags --output out.jsonl"));
    let written = folder.read("out.jsonl");
    assert!(written.starts_with(r#"{"id":null,"tags":null,"label":"negative""#), "{written}");
    assert!(written.contains(&format!("\n{{{kept},\"label\"")), "{written}");
}

#[test]
fn an_answer_comes_while_the_pipe_is_open() {
    let folder = Folder::new();
    let mut command = folder.command(CLASSIFY);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, answers) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(stdout).lines().try_for_each(|line| sender.send(line))
    });
    for (text, label) in [("bad", "negative"), ("great", "positive")] {
        writeln!(stdin, "{text}").unwrap();
        assert!(answers.recv_timeout(PATIENCE).unwrap().unwrap().starts_with(label));
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

/// Kills a job that has been given `start` through a pipe, once it has recorded answers.
fn interrupt(folder: &Folder, line: &str, output: &str, start: &str) {
    let mut child = folder.command(line).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(start.as_bytes()).unwrap();
    let (journal, started) = (folder.path(&format!("{output}.resume")), Instant::now());
    while journal.metadata().map_or(0, |file| file.len()) < 100_000 {
        assert!(started.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
    folder.assert_refuses(&format!("{CLASSIFY} --output {output} great"), &["another job"]);
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn a_killed_job_resumes_to_the_same_bytes() {
    let (folder, table) = (Folder::new(), long_table(100_000));
    folder.write("in.csv", &table);
    for output in ["out.parquet", "out.csv"] {
        let job = format!("{CLASSIFY} --keep id --output {output}");
        folder.run(&format!("{job} --input in.csv"));
        let unbroken = std::fs::read(folder.path(output)).unwrap();
        folder.write(output, "last night's");
        let before = files(&folder);

        interrupt(&folder, &job, output, &table[..table.len() * 3 / 4]);
        assert_eq!(
            (folder.read(output), files(&folder).len()),
            ("last night's".into(), before.len() + 1)
        );
        let resume = format!("{job} --input in.csv --resume");
        folder.assert_refuses(&format!("{resume} --threshold 0.6"), &["another cascade"]);
        // As a power cut would leave it.
        let journal =
            std::fs::File::options().append(true).open(folder.path(&format!("{output}.resume")));
        journal.unwrap().write_all(&[0; 30]).unwrap();
        assert!(folder.json(&resume)["resumed"].as_u64().unwrap() > 1000);
        assert!(std::fs::read(folder.path(output)).unwrap() == unbroken);
        assert_eq!(files(&folder), before);
    }
}

#[test]
fn a_resumed_job_takes_no_answer_for_a_text_that_has_changed() {
    let (folder, table) = (Folder::new(), long_table(100_000));
    let job = format!("{CLASSIFY} --output out.csv");
    interrupt(&folder, &job, "out.csv", &table);
    folder.write("in.csv", table.replacen("\n3,bad", "\n3,great", 1));
    assert_eq!(folder.json(&format!("{job} --input in.csv --resume"))["resumed"], 3);
    let resumed = folder.read("out.csv");
    folder.run(&format!("{job} --input in.csv"));
    assert!(folder.read("out.csv") == resumed);
}

#[test]
fn the_teachers_answers_outlive_a_forgotten_flag_another_cascade_and_a_changed_input() {
    let folder = Folder::new();
    folder.write_traffic();
    std::fs::create_dir(folder.path("in")).unwrap();
    let rows = format!("text\n{}", folder.read("traffic.txt"));
    folder.write("in/a.csv", &rows);
    folder.write("in/b.csv", "id,text\n2,bad,film\n");
    let (before, job) = (files(&folder), "classify --model tiny-model --input in --output out.csv");
    folder.assert_refuses(job, &["b.csv, line 2", "--resume"]);
    folder.assert_refuses(&format!("{job} --dictionary d.egam"), &["another cascade", "delete"]);

    folder.write("in/a.csv", rows.replacen('\n', "\na new first row\n", 1));
    let torn = std::fs::File::options().append(true).open(folder.path("out.csv.resume.teacher"));
    torn.unwrap().write_all(&[7; 17]).unwrap();
    folder.assert_refuses(job, &["b.csv, line 2"]);
    folder.write("in/a.csv", rows + "a new first row\n");
    folder.write("in/b.csv", "text\nbad film\n");
    let summary = folder.json(job);
    assert_eq!([&summary["rows"], &summary["resumed"]], [514, 513]);
    assert_eq!(files(&folder).len(), before.len() + 1);

    let resumed = folder.read("out.csv");
    assert_eq!(folder.json(job)["resumed"], 0);
    assert_eq!(folder.read("out.csv"), resumed);
}

#[test]
fn degraded_answers_fail_a_job_and_warn_otherwise() {
    let folder = Folder::new();
    let unsure = format!("{CLASSIFY} --threshold 0.9 great fine");
    assert!(folder.run(&unsure).1.contains("warning: 1 of 2 answers are degraded"));
    folder.assert_refuses(&format!("{unsure} --output out.tsv"), &["1 of 2 answers are degraded"]);
    assert!(folder.read("out.tsv").ends_with("\tdegraded\n"));
}

#[test]
fn a_job_that_cannot_be_done_leaves_the_old_output() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("in")).unwrap();
    folder.write("in/a.csv", "id,text\n1,good\n");
    folder.write("out.csv", "old");
    let before = files(&folder);
    let job = format!("{CLASSIFY} --input in --output");
    folder.assert_refuses(&format!("{job} out.xls"), &[".xlsx"]);
    folder.assert_refuses(&format!("{job} in/out.csv"), &["folder that is read"]);
    folder.assert_refuses(&format!("{job} out.csv --keep key"), &["--keep \"key\"", "\"id\""]);
    folder
        .assert_refuses(&format!("{CLASSIFY} --input out.csv --output ./out.csv"), &["overwrite"]);
    assert_eq!(files(&folder), before);

    folder.write("in/b.csv", "id,text\n2,bad,film\n");
    folder.assert_refuses(&format!("{job} out.csv"), &["b.csv, line 2", "--resume"]);
    assert_eq!(folder.read("out.csv"), "old");
    folder.write("in/b.csv", "id,text\n2,bad film\n");
    assert_eq!(folder.json(&format!("{job} out.csv"))["resumed"], 1);
}

#[test]
fn eval_counts_every_row_of_a_file_that_it_does_not_hold() {
    let folder = Folder::new();
    // Sorted by label, so that the start alone has one class and another accuracy.
    let rows =
        "great,positive\n".repeat(400_000) + &"great,negative\nfine,negative\n".repeat(50_000);
    folder.write("long.csv", format!("text,label\n{rows}"));
    let figures = folder.json("eval --dictionary d.egam --data long.csv --threshold 0.9");
    assert_eq!([&figures["texts"], &figures["classes"][1]["texts"]], [500_000, 100_000]);
    assert_eq!([&figures["accuracy"], &figures["coverage"]], [&json!(0.8), &json!(0.9)]);
    assert!(figures["sampled_texts"].as_u64().unwrap() < 400_000);
}
