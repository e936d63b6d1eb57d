//! The flags and the words of the commands that certify.

use emb_gam_cascade::Promise;
use emb_gam_cascade::evaluation::Summary;

use crate::output::percent;

#[derive(clap::Args)]
pub(crate) struct PromiseArgs {
    /// Also bound the share of the model's LABEL texts that get another label; may be repeated
    #[arg(long, value_name = "LABEL=SHARE", value_parser = parse_miss)]
    pub(crate) max_miss: Vec<(String, f64)>,

    /// How sure the guarantee is
    #[arg(long, value_name = "SHARE", value_parser = parse_share, default_value = "0.95")]
    pub(crate) confidence: f64,
}

impl PromiseArgs {
    pub(crate) fn promise(
        &self,
        max_disagreement: f64,
        labels: &[String],
    ) -> anyhow::Result<Promise> {
        Promise::new(max_disagreement, &self.max_miss, self.risk(), labels)
    }

    /// Before the labels are known: asks as many texts as the whole promise.
    pub(crate) fn unchecked(&self, max_disagreement: f64) -> anyhow::Result<Promise> {
        let labels: Vec<_> = self.max_miss.iter().map(|(label, _)| label.clone()).collect();
        self.promise(max_disagreement, &labels)
    }

    /// Without the noise that subtraction leaves in the last digits.
    fn risk(&self) -> f64 {
        ((1.0 - self.confidence) * 1e12).round() / 1e12
    }
}

pub(crate) fn parse_share(value: &str) -> Result<f64, &'static str> {
    let (number, whole) = value.strip_suffix('%').map_or((value, 1.0), |number| (number, 100.0));
    let share = number.parse().ok().map(|number: f64| number / whole);
    let share = share.filter(|&share| share > 0.0 && share < 1.0);
    share.ok_or("give a share above 0 and below 1, such as 0.02 or 2%")
}

fn parse_miss(value: &str) -> Result<(String, f64), &'static str> {
    let (label, share) = value.rsplit_once('=').ok_or("write LABEL=SHARE, such as fraud=0.05")?;
    Ok((label.to_owned(), parse_share(share.trim())?))
}

/// Says what a new certificate leaves unprotected.
pub(crate) fn warn_of_gaps(summary: &Summary, new: &Promise, earlier: Option<&Promise>) {
    if summary.cascade.coverage == 0.0 {
        eprintln!(
            "warning: no threshold at which any of these texts gets a cheap answer can be \
             certified, so all of them go to the model; add texts like these, or allow more \
             disagreement"
        );
    }
    for class in summary.mostly_lost() {
        let (label, texts) = (&class.label, class.model_texts);
        eprintln!(
            "warning: the class {label:?} is mostly lost: {} of the {texts} texts that the model \
             labels so get another label; protect it with --max-miss LABEL=SHARE",
            percent(class.miss.unwrap_or_default())
        );
    }
    for label in earlier.iter().flat_map(|earlier| earlier.max_miss.keys()) {
        if !new.max_miss.contains_key(label) {
            eprintln!(
                "warning: the misses of {label:?} are no longer bounded; to keep that, repeat --max-miss"
            );
        }
    }
}
