use crate::{Head, RowAnswer};

/// A cascade in this process, or a router.
pub trait Source {
    /// One answer per text, in order.
    fn answer(&self, texts: &[&str], asked: Asked) -> anyhow::Result<Vec<RowAnswer>>;

    /// The order of an answer's probabilities.
    fn labels(&self) -> &[String];

    fn head(&self) -> Head;

    /// How many texts to give it at a time: enough to keep it busy, and few enough to lose.
    fn step(&self) -> usize;

    /// Changes with anything that could change an answer.
    fn identity(&self) -> String;

    /// Its cheap answers are certified only together, so those of an earlier run cannot be kept.
    fn is_learned_anew(&self) -> bool {
        false
    }

    /// The texts that a teacher was paid for before [`Self::answer`] failed. They now cost nothing.
    fn undelivered(&self) -> Vec<String> {
        Vec::new()
    }

    /// One answer per row, where a row without a text gets none.
    fn answer_rows(
        &self,
        rows: &[Option<&str>],
        asked: Asked,
    ) -> anyhow::Result<Vec<Option<RowAnswer>>> {
        let texts: Vec<&str> = rows.iter().copied().flatten().collect();
        let mut answers = self.answer(&texts, asked)?.into_iter();
        let answer = |row: &Option<&str>| {
            let (text, mut answer) = ((*row)?, answers.next()?);
            answer.add_reasons(text);
            Some(answer)
        };
        Ok(rows.iter().map(answer).collect())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Asked {
    pub explain: bool,
    /// Raises every threshold to this.
    pub at_least: f64,
}
