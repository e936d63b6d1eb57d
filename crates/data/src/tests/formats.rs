use super::*;
use crate::Format;

#[test]
fn every_format_gives_the_same_rows_with_or_without_its_extension() {
    for (name, content) in [
        ("a.tsv", "text\tlabel\nfine, really\tpos\n\nbad\tneg\n"),
        ("a.csv", "\u{feff}Label,Text\r\npos,\"fine, really\"\r\n,\r\nneg,bad"),
        ("a.csv", "Reviews, March;;\n;;\nid;text;label\n1;fine, really;pos\n2;bad;neg\n"),
        ("a.csv", "sep=|\rtext|label|\rfine, really|pos|\rbad|neg|\r"),
        (
            "a.jsonl",
            "{\"text\":\"fine, really\",\"label\":\"pos\"}\n\n{\"label\":\"neg\",\"text\":\"bad\"}",
        ),
        ("a.json", r#"[{"text":"fine, really","label":"pos"}, {"text":"bad","label":"neg"}]"#),
        ("a.train", "__label__pos fine, really\n\nbad __label__neg\n"),
    ] {
        for name in [name, "a"] {
            assert_eq!(rows(&read(name, content)), ["fine, really=pos", "bad=neg"], "{content:?}");
        }
    }
}

#[test]
fn plain_lines_stay_whole_and_blank_ones_count() {
    for content in [
        "good, really\n\nbad\tfilm\n\"open quote\n",
        "text, email, or call me\nfine, thanks\n",
        "review\n{not json}\n",
        "one, yes\ntwo, no\nthree, yes\nfour, no\nfive, yes\nsix, no\n",
        "1 a\n2 b\n3 c\n4 d\n5 e\n6 f\n",
        "What is a\nHow is b\nWhat is c\nHow is d\nWhat is e\nHow is f\n",
    ] {
        let table = read("a.txt", content);
        assert_eq!(table.texts, content.lines().collect::<Vec<_>>());
        assert_eq!(table.labels, None);
    }
}

#[test]
fn lines_that_carry_labels_are_refused_until_the_separator_is_named() {
    for (pair, flag, separator) in [
        ("1 a@b c\n0 d e\n", "--separator space", b' '),
        ("a@b c@1\nd e@0\n", "--separator @", b'@'),
        ("1\ta@b c\n0\td e\n", "--separator tab", b'\t'),
    ] {
        let content = pair.repeat(3);
        assert_refused("a.txt", &content, &["line 1", flag, "--format lines"]);
        let table =
            read_with("a.txt", &content, |o| o.separator = Some(char::from(separator).into()))
                .unwrap();
        assert_eq!(rows(&table), ["a@b c=1", "d e=0"].repeat(3));
        let table = read_with("a.txt", &content, |o| o.format = Some(Format::Lines)).unwrap();
        assert_eq!(table.texts, content.lines().collect::<Vec<_>>());
    }
}

#[test]
fn the_end_of_a_sentence_is_no_part_of_a_separator() {
    for (between, flag) in
        [(" .@", "@ if"), (".)@", "@ if"), ("!;", "';' if"), (".|||", "'|||' if")]
    {
        let content = format!("It rose{between}positive\nIt fell{between}negative\n").repeat(3);
        assert_refused("a.txt", content, &[&format!("--separator {flag}")]);
    }
}

#[test]
fn other_encodings_need_a_mark_or_the_flag() {
    let latin1 = b"text\tlabel\nfine\tpos\ncaf\xe9\tneg\n";
    assert_refused("a.tsv", latin1, &["line 3", "--encoding"]);
    let table = read_with("a.tsv", latin1, |o| o.encoding = Some("latin-1".into())).unwrap();
    assert_eq!(table.texts[1], "café");

    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(read("a.txt", utf16("\u{feff}café\n")).texts, ["café"]);
    assert_refused("a.txt", utf16("plain\n"), &["line 1", "--encoding utf-16le"]);
}

#[test]
fn broken_rows_are_named_by_line() {
    assert_refused("a.jsonl", "{\"text\":\"a\"}\n\n{\"text\":", &["line 3", "--format"]);
    assert_refused("a.jsonl", "{\"text\":\"a\"}\n{\"body\":\"b\"}", &["line 2", "--text-column"]);
    assert_refused("a.txt", "__label__a one\ntwo\n", &["line 2", "--format lines"]);
    assert_refused("a.parquet", "PAR1 cut short", &["Parquet", "--format"]);
    assert_refused("a.xlsx", "PK\x03\x04", &["save it as .xlsx or as CSV"]);
}

#[test]
fn json_keeps_empty_texts_and_finds_labels_that_start_late() {
    let table = read("a.jsonl", "{\"text\":\"\"}\n{\"text\":null,\"label\":1}\n");
    assert_eq!(rows(&table), ["=", "=1"]);
    assert!(table.notes[0].contains("no text"));
}

#[test]
fn json_may_leave_out_the_keys_of_nulls_from_the_first_row_on() {
    let lines = ["{}", r#"{"id":1,"by":"x"}"#, r#"{"body":"a"}"#, r#"{"body":"b","by":"y"}"#];
    assert_eq!(streamed("a.jsonl", &lines.join("\n")), ["null", "null", "a", "b"]);
    assert_refused("a.jsonl", lines[1], &["line 1", "--text-column"]);
}

#[test]
fn an_empty_file_has_no_rows() {
    for name in ["a.txt", "a.tsv", "a.csv", "a.jsonl"] {
        assert!(read(name, "").texts.is_empty());
    }
}

#[test]
fn the_advice_for_lines_with_labels_or_ids_gives_the_texts_alone() {
    let texts = ["a dull film", "fine acting", "so very bad", "warm and funny", "poor", "a gem"];
    for (header, layout) in [
        ("", "N ||| T"),
        ("", "T ||| L"),
        ("", "I::N::T"),
        ("", "L - T"),
        ("", "I\tL\tT"),
        ("", "I\tT\tL\tI"),
        ("", "I\tT"),
        ("", "I,N,T"),
        ("", "I L T"),
        ("", "L T"),
        ("", "T L"),
        ("", "T N"),
        ("", "[L] T"),
        ("", "T (L)"),
        ("", "T #L"),
        ("", "\"T\",N"),
        ("Review Text\tOverall Sentiment\n", "T\tL"),
        ("Row;Stars;Remark\n", "I;N;T"),
    ] {
        let line = |(row, text): (usize, &&str)| {
            let (id, class) = ((900 + row).to_string(), row % 2);
            let line = layout.replace('I', &id).replace('N', &class.to_string());
            line.replace('L', ["negative", "positive"][class]).replace('T', text) + "\n"
        };
        let content = header.to_owned() + &String::from_iter(texts.iter().enumerate().map(line));
        let message = read_with("a.txt", &content, |_| ()).expect_err(layout).to_string();
        let value = |flag: &str| {
            let rest = message.split_once(&format!("{flag} "))?.1;
            let value =
                rest.strip_prefix('\'').map_or(rest.split(' ').next(), |r| r.split('\'').next());
            value.map(|value| value.replace("tab", "\t").replace("space", " "))
        };
        let table = read_with("a.txt", &content, |o| {
            (o.separator, o.text_columns) =
                (value("--separator"), Vec::from_iter(value("--text-column")));
            o.label_column = value("--label-column");
            o.header = value("--header").map(|_| true).or(value("--no-header").map(|_| false));
        });
        assert_eq!(table.expect(&message).texts, texts, "{message}");
    }
}

#[test]
fn whatever_python_dumps_is_json() {
    let huge = "9".repeat(400);
    let first =
        format!(r#"{{"text": "say \"NaN\"", "a": [NaN, -Infinity, Infinity], "b": {huge}}}"#);
    let content = first + "\n{\"text\": NaN}\n{\"text\": \"cut\\ud83d\\u0000\"}\n{\"id\": 4}\n";
    let texts = streamed("a.jsonl", &content);
    assert_eq!([&texts[0], &texts[1], &texts[3]], ["say \"NaN\"", "null", "null"]);
    assert!(texts[2].starts_with("cut\u{fffd}") && texts[2].ends_with('\0'));
    assert_eq!(streamed("a.json", r#"["a", null, "\u00e9"]"#), ["a", "null", "é"]);
    assert_eq!(streamed("a", r#"["a", "b", null]"#), ["a", "b", "null"]);
    assert_eq!(streamed("a.json", "{\n  \"text\": \"a\"\n}\n{\n  \"text\": \"b\"\n}"), ["a", "b"]);
}

#[test]
fn a_refusal_names_the_true_cause() {
    for table in [r#"{"text":{"0":"a"},"label":{"0":1}}"#, r#"{"columns":["text"],"data":[["a"]]}"#]
    {
        assert_refused("a.json", table, &["by columns", "orient=\"records\""]);
    }
    for (name, start, cause) in [
        ("a.pkl", &b"\x80\x05\x95\x2c"[..], "pickle"),
        ("a.orc", b"ORC\n\xff", "Parquet"),
        ("a.csv", b"\xff\xfe\0\0t\0\0\0", "UTF-32"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ] {
        assert_refused(name, start, &[cause]);
    }
    assert_refused("a.json", r#"[{"text": "a"}, "#, &["not closed"]);
    assert_eq!(read("a.csv", "text\nan odd\0text\nb\n").texts, ["an odd\0text", "b"]);
}
