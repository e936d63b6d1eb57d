//! Files of many blocks, compressed files and folders.

use std::io::Write;

use super::*;
use crate::decode::BLOCK_BYTES;

/// Enough for several blocks, with every kind of character at a block's end sooner or later.
fn many_texts() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(5);
    let pieces = ["word ", "é好🎬", ",", "\"", "\n", "\r\n", "\n\n", "NaN", "\\", "\u{feff}"];
    let mut text = |row| {
        let tail: String = (0..random.usize(..60)).map(|_| pieces[random.usize(..10)]).collect();
        format!("{tail} {row}")
    };
    (0..40_000).map(&mut text).collect()
}

#[test]
fn no_row_is_harmed_where_a_block_ends() {
    let texts = many_texts();
    let separated = |separator| {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["text", "label"]).unwrap();
        texts.iter().for_each(|text| writer.write_record([text, "pos"]).unwrap());
        writer.into_inner().unwrap()
    };
    let object = |text: &String| format!(r#"{{"x": NaN, "text": {}}}"#, serde_json::json!(text));
    let objects: Vec<_> = texts.iter().map(object).collect();
    let utf16 = format!("\u{feff}{}", objects.join("\n"));
    for (name, content) in [
        ("a.csv", separated(b',')),
        ("a.tsv", separated(b'\t')),
        ("a.jsonl", objects.join("\r\n").into_bytes()),
        ("a", format!("[{}]", objects.join(", ")).into_bytes()),
        ("b.jsonl", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ] {
        assert!(content.len() > 3 * BLOCK_BYTES);
        assert!(read(name, content).texts == texts, "{name}");
    }
}

#[test]
fn what_comes_after_the_first_block_is_read_or_named_by_its_line() {
    let start = format!("text\tlabel\n{}", "a plain text\tpos\n".repeat(200_000));
    let table = read("a.tsv", format!("{start}\"two\nlines, \"\"quoted\"\"\"\tneg\n"));
    assert_eq!(table.texts[200_000..], ["two\nlines, \"quoted\""]);
    let table = read("a.tsv", format!("text\tlabel\n\"open\tneg\n{}", &start[11..]));
    assert_eq!((table.texts.len(), &*table.texts[0]), (200_001, "\"open"));
    assert_refused("a.tsv", [start.as_bytes(), b"caf\xe9\tneg\n"].concat(), &["line 200002"]);
    assert_refused("a.csv", start.replace('\t', ",") + "\"open,neg\nb,neg\n", &["line 200002"]);
}

#[test]
fn compressed_files_are_read_or_named() {
    let content = b"text;label\nfine;pos\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(content).unwrap();
    let (gzip, zstd) = (gzip.finish().unwrap(), zstd::encode_all(&content[..], 1).unwrap());
    for (name, packed) in [("a.csv.gz", &gzip), ("a.CSV.ZST", &zstd), ("a", &zstd)] {
        assert_eq!(rows(&read(name, packed.repeat(2))), ["fine=pos"; 2]);
        assert_refused(name, &packed[..packed.len() - 9], &["cannot read"]);
    }
    assert_refused("a.jsonl.bz2", "BZh91AY&SY", &["bzip2", "unpack"]);
    assert_refused("a.jsonl.xz", b"\xfd7zXZ\0", &["xz", "unpack"]);
}

#[test]
fn a_folder_is_its_data_files_in_order() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("b")).unwrap();
    for (name, content) in [
        ("b/1.jsonl", r#"{"label": "odd", "text": "two"}"#),
        ("a.csv", "text,label\none,pos\n"),
        ("_SUCCESS", "x"),
        ("README.md", "About"),
    ] {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let table = crate::read(folder.path(), &ReadOptions::default()).unwrap();
    assert_eq!(rows(&table), ["one=pos", "two=odd"]);
    assert!(table.notes[0].contains("README.md"), "{:?}", table.notes);
    assert_says(table.classes(&["pos".into(), "neg".into()]), &["1.jsonl, line 1"]);
}
