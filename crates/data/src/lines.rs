//! Plain lines and fastText's lines.

use arrow_schema::FieldRef;

use crate::Wanted;
use crate::columns::kept;
use crate::decode::Text;
use crate::error::{Place, Problem, Result};
use crate::leak::{JUDGED_LINES, refuse_if_labelled};
use crate::rows::{Parser, RowsBuilder, text_field};

const FASTTEXT_PREFIX: &str = "__label__";
const FASTTEXT_COLUMNS: [&str; 2] = ["label", "text"];

pub(crate) struct Plain {
    kept: usize,
    /// The lines so far, while they are too few to tell whether they carry labels.
    unjudged: Option<String>,
}

impl Plain {
    pub(crate) fn new(wanted: &Wanted) -> Result<Self> {
        Ok(Self { kept: kept(&["text".to_owned()], wanted)?.len(), unjudged: None })
    }

    pub(crate) fn unless_labelled(start: &str, wanted: &Wanted) -> Result<Self> {
        refuse_if_labelled(start)?;
        let is_short = start.lines().nth(JUDGED_LINES).is_none();
        Ok(Self { unjudged: is_short.then(String::new), ..Self::new(wanted)? })
    }
}

impl Parser for Plain {
    fn parse(&mut self, text: &mut Text, rows: &mut RowsBuilder) -> Result<()> {
        let content = text.lines();
        if let Some(mut start) = self.unjudged.take() {
            start.push_str(content);
            refuse_if_labelled(&start)?;
            let is_short = text.is_paused && start.lines().nth(JUDGED_LINES).is_none();
            self.unjudged = is_short.then_some(start);
        }
        for (number, line) in (text.line..).zip(content.lines()) {
            rows.push(Place::Line(number), Some(line), ["", ""], |_| Some(line));
        }
        text.consume(content.len());
        Ok(())
    }

    fn kept_fields(&self) -> Vec<FieldRef> {
        vec![text_field("text"); self.kept]
    }
}

pub(crate) fn looks_like_fasttext(line: &str) -> bool {
    let mut words = line.split_whitespace();
    [words.next(), words.next_back()].iter().flatten().any(|w| w.starts_with(FASTTEXT_PREFIX))
}

pub(crate) struct FastText {
    kept: Vec<usize>,
}

impl FastText {
    pub(crate) fn new(wanted: &Wanted) -> Result<Self> {
        Ok(Self { kept: kept(&FASTTEXT_COLUMNS.map(str::to_owned), wanted)? })
    }
}

impl Parser for FastText {
    fn parse(&mut self, text: &mut Text, rows: &mut RowsBuilder) -> Result<()> {
        let content = text.lines();
        for (number, line) in
            (text.line..).zip(content.lines()).filter(|(_, l)| !l.trim().is_empty())
        {
            let (mut labels, mut words) = (Vec::new(), String::new());
            for word in line.split_inclusive(char::is_whitespace) {
                match word.strip_prefix(FASTTEXT_PREFIX) {
                    Some(label) => labels.push(label.trim_end()),
                    None => words.push_str(word),
                }
            }
            if labels.is_empty() {
                return Err(Problem::on_line(
                    number,
                    "this line has no __label__; add one, or pass --format lines for one whole text \
                     a line",
                ));
            }
            let label = match labels[..] {
                [only] => only.to_owned(),
                _ => serde_json::Value::from(labels).to_string(),
            };
            let cells = [&label, words.trim()];
            rows.push(Place::Line(number), Some(cells[1]), [cells[0], ""], |at| {
                Some(cells[self.kept[at]])
            });
        }
        text.consume(content.len());
        Ok(())
    }

    fn kept_fields(&self) -> Vec<FieldRef> {
        self.kept.iter().map(|&column| text_field(FASTTEXT_COLUMNS[column])).collect()
    }
}
