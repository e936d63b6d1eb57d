use super::*;

#[test]
fn a_lone_quote_in_a_tsv_is_text() {
    for texts in [
        &["\"opens", "middle", "closes\""][..],
        &["\" a title \" and more", "\"never closed", "last"],
        &["\"wholly quoted\"", "5\" tall"],
        &["\"wholly quoted\"", "plain"],
    ] {
        let body: String = texts.iter().map(|text| format!("{text}\tpos\n")).collect();
        assert_eq!(read("a.tsv", format!("text\tlabel\n{body}")).texts, texts);
    }
}

#[test]
fn a_tsv_that_a_program_quoted_is_unquoted() {
    for (content, texts) in [
        ("text\tlabel\n\"say \"\"hi\"\"\"\tpos\nb\tneg\n", ["say \"hi\"", "b"]),
        ("text\tlabel\n\"two\nlines\"\tpos\n\"a\ttab\"\tneg\n", ["two\nlines", "a\ttab"]),
        ("\"text\"\t\"label\"\n\"a\"\t\"pos\"\n\"b\"\t\"neg\"\n", ["a", "b"]),
        ("text\tlabel\n\"a, b\"\tpos\n\"c, d\"\tneg\n", ["a, b", "c, d"]),
    ] {
        assert_eq!(read("a.tsv", content).texts, texts);
    }
}

#[test]
fn quotes_that_could_go_either_way_are_text_and_are_pointed_out() {
    let content = "text\nzero\n\"one\ntwo\"\nthree\n";
    let table = read("a.tsv", content);
    assert_eq!(table.texts, ["zero", "\"one", "two\"", "three"]);
    assert!(table.notes[0].contains("line 3") && table.notes[0].contains("--quoting csv"));
    let table = read_with("a.tsv", content, |o| o.quoted = Some(true)).unwrap();
    assert_eq!(table.texts, ["zero", "one\ntwo", "three"]);
}

#[test]
fn a_stray_quote_in_a_csv_swallows_no_rows() {
    for rest in ["\"open,neg\nnext,pos\n", "\"open,neg\n\"next\",pos\n", "\"a\" b,neg\n"] {
        let content = format!("text,label\r\n\"two\nlines\",pos\r\n\r\n{rest}");
        assert_refused("a.csv", content, &["line 5", "--quoting none"]);
    }
}

#[test]
fn rows_of_another_width_are_refused() {
    assert_refused("a.csv", "text,label\na,pos\nwell, no,neg\n", &["line 3", "--separator"]);
    assert_refused("a.tsv", "text\tlabel\nbroken\nline\tpos\n", &["line 2", "--quoting csv"]);
}

#[test]
fn a_first_row_of_data_is_kept_or_asked_about() {
    assert_eq!(rows(&read("a.tsv", "one\tpos\ntwo\tneg\nsix\tpos\n")).len(), 3);
    assert_eq!(rows(&read("a.csv", "1,one\n0,two\n")), ["one=1", "two=0"]);

    let content = "remark,verdict\ntwo more,neg\n";
    assert_refused("a.csv", content, &["line 1", "--no-header", "--text-column"]);
    let table = read_with("a.csv", content, |o| o.header = Some(false)).unwrap();
    assert_eq!(rows(&table), ["remark=verdict", "two more=neg"]);
    let table = read_with("a.csv", content, |o| o.text_columns = vec!["Remark".into()]).unwrap();
    assert_eq!(table.texts, ["two more"]);
}

#[test]
fn one_column_keeps_its_commas_and_its_empty_texts() {
    assert_eq!(read("a.csv", "text\na, b\n\n\"\"\n\"c, d\"\n").texts, ["a, b", "", "c, d"]);
    assert_eq!(rows(&read("a.tsv", "text\tlabel\n\tpos\n\t\n")), ["=pos"]);
}

#[test]
fn columns_that_are_unclear_are_asked_for() {
    assert_refused("a.csv", "question,body,label\na,b,c\n", &["line 1", "--text-column"]);
    assert_refused("a.csv", "text,text\na,b\n", &["line 1", "--text-column"]);
    let wrong = read_with("a.csv", "text,label\na,b\n", |o| o.label_column = Some("y".into()));
    assert_says(wrong, &["--label-column", "\"text\", \"label\""]);
}

#[test]
fn any_texts_survive_a_csv_writer() {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces = ["a", "é", " ", ",", ";", "\t", "\"", "\n", "\r\n", "text"];
    for separator in [b',', b';', b'\t'].repeat(200) {
        let mut text = || (0..random.usize(..6)).map(|_| pieces[random.usize(..10)]).collect();
        let texts: [String; 4] = std::array::from_fn(|_| text());
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["text", "label"]).unwrap();
        texts.iter().for_each(|text| writer.write_record([text, "pos"]).unwrap());
        let table = read("a.csv", writer.into_inner().unwrap());
        // A tab and then a line break inside quotes looks just like two rows with a lone quote each.
        let is_pointed_out = separator == b'\t' && !table.notes.is_empty();
        assert!(table.texts == texts || is_pointed_out, "{texts:?} became {:?}", table.texts);
    }
}

#[test]
fn an_empty_row_keeps_its_place_among_answers_and_is_no_example() {
    for (name, content) in [
        ("a.csv", "text,label\na,pos\n,\n\nb,neg\n,\n"),
        ("a.tsv", "text\tlabel\r\na\tpos\r\n\t\r\nb\tneg\r\n\t\r\n\r\n"),
        ("a.csv", "text\na\n\nb\n\n"),
        ("a.csv", "text\r\n\"a\"\r\n\r\nb\r\n\r\n"),
        ("a.tsv", "text\na\n\nb\n\n"),
    ] {
        assert_eq!(streamed(name, content), ["a", "null", "b", "null"], "{content:?}");
        assert_eq!(read(name, content).texts, ["a", "b"]);
    }
    assert_eq!(streamed("a.csv", "id,text\n1,\"\"\n2,\n"), ["", "null"]);
}

#[test]
fn cells_in_unnamed_columns_are_ignored_with_a_note() {
    let content = "v1,v2,,,\npos,fine,,,\nneg,dull, too long, too loud,\n";
    let table = read_with("a.csv", content, |o| {
        (o.header, o.text_columns, o.label_column) =
            (Some(true), vec!["2".into()], Some("1".into()));
    });
    let table = table.unwrap();
    assert_eq!(rows(&table), ["fine=pos", "dull=neg"]);
    assert!(table.notes[0].contains("line 3"));
}

#[test]
fn a_guessed_column_is_named_if_others_hold_prose_too() {
    let csv = "Summary,Key,Comment\nThe login page is awful,SUP-1,thanks for the fix\n";
    let json = "{\"Summary\": \"The login page is awful\", \"Key\": \"A\", \"Comment\": \"ok\"}\n";
    for (name, content) in [("a.csv", csv), ("a.jsonl", json)] {
        let notes = read(name, content).notes.concat();
        assert!(
            notes.contains("from \"Comment\"") && notes.contains("in \"Summary\" too"),
            "{notes}"
        );
        assert!(read(name, content.replace("Comment", "text")).notes.is_empty());
    }
}

#[test]
fn a_few_lines_without_a_label_do_not_hide_the_others() {
    for line in ["billing\ta fine film\ndelivery\tno\n", "positive a fine film\nnegative not so\n"]
    {
        assert_refused("a.txt", line.repeat(9) + "this has no label\n", &["looks like a label"]);
    }
}

#[test]
fn a_table_with_a_log_of_deletions_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("part-0.csv"), "text\ndeleted\n").unwrap();
    std::fs::create_dir(folder.path().join("_delta_log")).unwrap();
    assert_says(crate::read(folder.path(), &ReadOptions::default()), &["Delta", "deleted rows"]);
}
