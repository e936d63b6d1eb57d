use std::io::{Cursor, Write};

use rust_xlsxwriter::{Formula, Workbook};
use zip::write::SimpleFileOptions;

use super::*;

/// Each sheet has a name and lines of cells with `|` between. One whose name starts with `.` is hidden.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    let mut book = Workbook::new();
    for (name, lines) in sheets {
        let sheet = book.add_worksheet().set_name(*name).unwrap().set_hidden(name.starts_with('.'));
        for (row, line) in (0..).zip(lines.lines()) {
            for (column, cell) in (0..).zip(line.split('|')) {
                match (cell.parse::<f64>(), cell.split_once('→')) {
                    (Ok(number), _) => sheet.write(row, column, number),
                    (_, Some((formula, value))) => {
                        sheet.write(row, column, Formula::new(formula).set_result(value))
                    }
                    _ => sheet.write(row, column, cell),
                }
                .unwrap();
            }
        }
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn a_sheet_is_read_from_its_header_with_the_values_of_its_formulas() {
    let lines = "\n|Tickets\n|Exported|today\n\n|Id|Text|Label\n|1|=so good|1\n\n|2|42|0||aside\n\
                 |Id|Text|Label\n|3|=C6→saved|1\n|4|=X1→#N/A|0";
    let file = workbook(&[("Read me", "About this export"), ("Data", lines), (".old", "text\nno")]);
    let table = read("a.xlsx", &file);
    assert_eq!(rows(&table), ["=so good=1", "42=0", "saved=1", "=0"]);
    let notes = table.notes.concat();
    for part in ["not \"Read me\"", "header on row 5", "repeated header on row 9", "no name"] {
        assert!(notes.contains(part), "{notes}");
    }
    assert_eq!(read("no extension", file).texts, table.texts);
}

#[test]
fn one_of_several_tables_must_be_chosen() {
    let file =
        workbook(&[("Jan", "text\ncold"), (".lists", "text\nhidden"), ("Feb 2", "text\nwet")]);
    assert_refused("a.xlsx", &file, &["\"Jan\", \"Feb 2\"", "--sheet"]);
    let sheet = |name: &str| read_with("a.xlsx", &file, |o| o.sheet = Some(name.into()));
    let texts = ["jan", "2", ".lists"].map(|name| sheet(name).unwrap().texts.concat());
    assert_eq!(texts, ["cold", "wet", "hidden"]);
    assert_says(sheet("March"), &["\"March\"", "\"Jan\""]);
}

#[test]
fn a_sheet_without_usual_names_is_treated_like_a_csv() {
    let file = workbook(&[("A", "Report\nNr|Betreff|Beschreibung\n1|Paket|ist weg")]);
    assert_refused("a.xlsx", &file, &["row 2", "\"Betreff\", \"Beschreibung\""]);
    let table = read_with("a.xlsx", file, with_texts_in(&["betreff", "3"])).unwrap();
    assert_eq!(table.texts, ["Paket\nist weg"]);
    let bare = workbook(&[("A", "a fine film|pos\na dull film|neg\nsuperb|pos")]);
    assert_eq!(rows(&read("a.xlsx", bare))[0], "a fine film=pos");
    assert_refused("a.xlsx", workbook(&[("A", "")]), &["is empty"]);
}

#[test]
fn a_title_that_is_a_usual_name_is_no_header() {
    let lines = "Review\nId|Subject|Body\n1|Parcel|is late";
    let files = [("a.xlsx", workbook(&[("A", lines)])), ("a.csv", lines.replace('|', ",").into())];
    for (name, file) in files {
        assert_eq!(read(name, &file).texts, ["is late"]);
        assert_eq!(read_with(name, file, with_texts_in(&["subject"])).unwrap().texts, ["Parcel"]);
    }
    let file = workbook(&[("A", "Query|status=open\nA|B|C|D|Betreff\n1|2|3|4|Paket")]);
    assert_refused("a.xlsx", file, &["row 2", "Betreff"]);
    assert_eq!(read("a.csv", "review\nwell, no, comment\n").texts, ["well, no, comment"]);
}

#[test]
fn a_workbook_that_would_fill_the_memory_is_refused() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("xl/sharedStrings.xml", SimpleFileOptions::default()).unwrap();
    (0..=256).for_each(|_| archive.write_all(&vec![b' '; 1 << 20]).unwrap());
    assert_refused("a.xlsx", archive.finish().unwrap().into_inner(), &["over 256 MiB"]);

    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    (0..1000).for_each(|row| _ = sheet.write(row, 16_383, "far").unwrap());
    assert_refused("a.xlsx", book.save_to_buffer().unwrap(), &["over 256 MiB"]);
}
