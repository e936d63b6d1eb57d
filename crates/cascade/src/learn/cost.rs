//! What a text costs, with the teacher alone and with a cascade.

use std::path::Path;
use std::time::Instant;

use serde::Serialize;

use crate::cascade::Bar;
use crate::evaluation::Evaluation;
use crate::patient::PatientTeacher;
use crate::sift::Scores;
use crate::teacher::{Bill, Facts};

/// The traffic for which cores are stated.
const TEXTS_PER_SECOND: f64 = 1_000.0;
/// A text's fixed cost, such as its special tokens, in bytes of text.
const BASE_BYTES: usize = 12;
/// Fewer texts say more about a cold start than about the teacher.
const FEWEST_TIMED: usize = 64;
const MOST_TIMED: usize = 500;
/// For a teacher that cannot be timed: a BERT, and an LLM or a person.
const USUAL_PRICES: (Price, Price) = (Price(5e-5), Price(1e-2));

/// The money answer. Audits and the network are not counted.
#[derive(Serialize)]
pub struct Savings {
    /// The share of the teacher's calls.
    pub calls_saved: f64,
    pub texts_per_second: f64,
    /// Where the teacher says how many cores it has.
    pub cores_without: Option<f64>,
    pub cores_with: Option<f64>,
    /// For a million texts, where it charges by the token.
    pub bill_without: Option<Bill>,
    pub bill_with: Option<Bill>,
}

/// The teacher's core-seconds for a byte of text.
#[derive(Clone, Copy)]
pub(super) struct Price(pub(super) f64);

impl Price {
    /// Remembered beside the teacher's answers, since a repeated run asks it nothing.
    pub(super) fn of(
        facts: &Facts,
        teacher: Option<&PatientTeacher>,
        texts: &[&str],
        cache: &Path,
    ) -> anyhow::Result<Self> {
        // A fee makes an LLM dear however fast it is, and timing it would cost one.
        let is_dear = facts.is_expensive() || (teacher.is_none() && facts.fingerprint.is_empty());
        // Where callers come first, the time of its answers says little about their cost.
        let Some(teacher) = teacher.filter(|it| !is_dear && !it.is_shared()) else {
            return Ok(if is_dear { USUAL_PRICES.1 } else { USUAL_PRICES.0 });
        };
        let name: String =
            teacher.facts().fingerprint.chars().filter(char::is_ascii_alphanumeric).collect();
        let path = cache.join(format!("price-{name}.v1"));
        if teacher.spent().texts < FEWEST_TIMED {
            let known = std::fs::read_to_string(&path).ok().and_then(|text| text.parse().ok());
            match known.filter(|price: &f64| price.is_normal()) {
                Some(price) => return Ok(Self(price)),
                None => drop(teacher.replies(&texts[..texts.len().min(FEWEST_TIMED)])?),
            }
        }
        let spent = teacher.spent();
        let price = spent.core_seconds / (spent.bytes + BASE_BYTES * spent.texts) as f64;
        std::fs::create_dir_all(cache)?;
        emb_gam_core::write_atomically(&path, price.to_string().as_bytes())?;
        Ok(Self(price))
    }

    /// To a power of two, so that the clock's noise seldom changes what is chosen.
    pub(super) fn rounded(self) -> Self {
        Self(self.0.log2().round().exp2())
    }

    pub(super) fn of_text(self, text: &str) -> f64 {
        self.0 * (text.len() + BASE_BYTES) as f64
    }

    pub(super) fn of_usual(self, texts: &[&str]) -> f64 {
        texts.iter().map(|text| self.of_text(text)).sum::<f64>() / texts.len() as f64
    }

    /// The expected core-seconds of a text, with the last tier at `threshold`.
    pub(super) fn of_cascade(self, evaluation: &Evaluation<'_>, threshold: f64) -> f64 {
        let stages = evaluation.cascade.stages();
        let texts = evaluation.answers(threshold).zip(&evaluation.rows).zip(&evaluation.texts);
        let costs = texts.map(|((answer, row), text)| {
            let asked = &stages[..answer.map_or(stages.len(), |(tier, _)| tier + 1)];
            let per_word: f64 = asked.iter().map(|stage| stage.tier.seconds_per_word()).sum();
            per_word * row.words as f64 + answer.map_or(self.of_text(text), |_| 0.0)
        });
        costs.sum::<f64>() / evaluation.texts.len() as f64
    }

    /// Times the cheap tiers on this machine.
    pub(super) fn savings(
        self,
        evaluation: &Evaluation<'_>,
        teacher: &Facts,
        was_timed: bool,
    ) -> Savings {
        let (all, cascade) = (&evaluation.texts[..], &evaluation.cascade);
        let (timed, started) = (&all[..all.len().min(MOST_TIMED)], Instant::now());
        cascade.sifter().sift(timed, Bar::default(), Scores::None);
        let cheap_seconds = started.elapsed().as_secs_f64() * all.len() as f64 / timed.len() as f64;
        let answers = all.iter().zip(evaluation.answers(cascade.threshold()));
        let unsure = Vec::from_iter(answers.filter_map(|(&text, it)| it.is_none().then_some(text)));
        let cores = |texts: &[&str], more: f64| {
            let seconds = more + texts.iter().map(|text| self.of_text(text)).sum::<f64>();
            (was_timed && teacher.cores > 0)
                .then_some(TEXTS_PER_SECOND * seconds / all.len() as f64)
        };
        let bill =
            |texts: &[&str]| Some(teacher.metered?.bill(texts).times(1e6 / all.len() as f64));
        Savings {
            calls_saved: evaluation.figures().coverage,
            texts_per_second: TEXTS_PER_SECOND,
            cores_without: cores(all, 0.0),
            cores_with: cores(&unsure, cheap_seconds),
            bill_without: bill(all),
            bill_with: bill(&unsure),
        }
    }
}
