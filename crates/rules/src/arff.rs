//! A table in ARFF, which Weka and most other rule learners read.

use std::io::{BufWriter, Write};

use emb_gam_core::AtomicFile;

use crate::level::Level;
use crate::table::Table;

pub(crate) fn save(
    file: AtomicFile,
    table: &Table,
    names: &[String],
    labels: &[String],
) -> std::io::Result<()> {
    let mut out = BufWriter::new(file);
    writeln!(out, "@relation skipgrams")?;
    for (feature, name) in names.iter().enumerate() {
        writeln!(out, "@attribute {} {{--,-,0,+,++}}", quoted(&format!("{feature}: {name}")))?;
    }
    let labels: Vec<String> = labels.iter().map(|label| quoted(label)).collect();
    writeln!(out, "@attribute class {{{}}}\n@data", labels.join(","))?;
    for row in table.all_rows() {
        for feature in 0..names.len() as u32 {
            write!(out, "{},", table.level(row, feature).map_or("0", Level::symbol))?;
        }
        writeln!(out, "{}", labels[table.class(row)])?;
    }
    out.into_inner()?.commit()
}

fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('\'', "\\'");
    format!("'{}'", escaped.replace(char::is_control, " "))
}
