//! Logs of calls to an LLM.

use serde_json::{Value, json};

use crate::{ReadOptions, Table, read};

const LABELS: [&str; 2] = ["top_up_failed", "other"];

fn text(number: usize) -> String {
    format!("{number}, \"é\" {number}")
}

fn messages(number: usize) -> Value {
    let text = format!("Ticket: {}\nQueue:", text(number));
    json!([{"role": "system", "content": "Which?"}, {"role": "user", "content": text}])
}

fn said(number: usize) -> &'static str {
    ["Top up failed.", "other"][number % 2]
}

fn message(number: usize) -> Value {
    json!({"role": "assistant", "content": said(number)})
}

fn completion(number: usize) -> Value {
    json!({"choices": [{"message": message(number), "finish_reason": "stop"}]})
}

fn lines(row: impl Fn(usize) -> Value) -> String {
    (0..20).map(|number| format!("{}\n", row(number))).collect()
}

fn folder_of(files: &[(&str, String)], options: &ReadOptions) -> Table {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    read(folder.path(), options).unwrap()
}

fn classes(table: &Table) -> Vec<Option<usize>> {
    table.logged_classes(&LABELS.map(String::from)).unwrap()
}

#[test]
fn every_layout_gives_the_same_texts_and_classes() {
    let traced = |n| json!({"traceId": "t", "type": "GENERATION", "input": messages(n).to_string(), "output": message(n).to_string()});
    let span = |n| json!({"traceId": "t", "type": "SPAN", "input": messages(n), "output": "x"});
    let quoted = |json: Value| format!("\"{}\"", json.to_string().replace('"', "\"\""));
    let csv: String =
        (0..20).map(|n| format!("{n},{},{}\n", quoted(messages(n)), said(n))).collect();
    let tool = |n| json!({"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": json!({"queue": said(n)}).to_string()}}]});
    for (name, content) in [
        ("a.jsonl", lines(|n| json!({"messages": [messages(n)[0], messages(n)[1], message(n)]}))),
        (
            "b.jsonl",
            lines(
                |n| json!({"trace_id": n, "model": "m", "messages": messages(n), "response": completion(n)}),
            ),
        ),
        (
            "c.jsonl",
            lines(
                |n| json!({"messages": {}, "proxy_server_request": {"messages": messages(n), "litellm_call_id": n}, "response": completion(n)}),
            ),
        ),
        (
            "d.jsonl",
            lines(
                |n| json!({"input": {"messages": messages(n), "tools": [{}]}, "output": tool(n)}),
            ),
        ),
        (
            "e.jsonl",
            lines(|n| json!({"input": messages(n), "output": {"label": said(n), "reason": n}})),
        ),
        ("f.json", format!("{:#}", Value::from_iter((0..20).flat_map(|n| [span(n), traced(n)])))),
        ("g.json", format!("{:#}", json!({"data": Value::from_iter((0..20).map(traced))}))),
        ("h.csv", format!("id,input,output\n{csv}")),
    ] {
        let table = folder_of(&[(name, content)], &ReadOptions::default());
        assert_eq!(table.texts, Vec::from_iter((0..20).map(text)), "{name}");
        assert_eq!(classes(&table), [Some(0), Some(1)].repeat(10), "{name}");
    }
}

#[test]
fn a_batch_is_joined_by_id_and_a_failed_line_is_left_out() {
    let input = lines(
        |n| json!({"custom_id": n.to_string(), "body": {"model": "m", "messages": messages(n)}}),
    );
    let output = lines(|n| {
        let response = match 19 - n {
            0 => Value::Null,
            1 => json!({"status_code": 429, "body": {"error": {}}}),
            2 => {
                json!({"status_code": 200, "body": {"choices": [{"message": {"content": "no idea"}}]}})
            }
            n => json!({"status_code": 200, "body": completion(n)}),
        };
        json!({"custom_id": (19 - n).to_string(), "response": response})
    });
    let table = folder_of(&[("a.jsonl", output), ("b.jsonl", input)], &ReadOptions::default());
    assert_eq!(table.texts, Vec::from_iter((2..20).map(text)));
    assert_eq!(classes(&table)[..3], [None, Some(1), Some(0)]);
    assert!(table.notes.iter().any(|note| note.contains("left out 2 calls")));
}

#[test]
fn the_task_with_the_configured_prompt_is_taken_and_wrong_labels_are_refused() {
    let other = |n: usize| json!({"messages": [{"role": "system", "content": "Why?"}, {"role": "user", "content": n.to_string()}, message(1)]});
    let log = lines(|n| json!({"messages": messages(n), "response": completion(n)}))
        + &lines(|n| other(n % 5));
    let files = [("log.jsonl", log)];
    let largest = folder_of(&files, &ReadOptions::default());
    assert_eq!(largest.texts[0], text(0));
    assert!(largest.logged_classes(&["a".into(), "b".into()]).is_err());
    let asked =
        folder_of(&files, &ReadOptions { prompt: Some("Why?\n".into()), ..Default::default() });
    assert_eq!(asked.texts[..2], ["0", "1"]);
}
