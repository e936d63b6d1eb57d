//! The flags and the words of the commands that certify.

use emb_gam_cascade::Terms;
use emb_gam_cascade::certificate::Certificate;
use emb_gam_cascade::promise::complement;

use crate::output::thousands;

#[derive(clap::Args)]
pub(crate) struct PromiseArgs {
    /// The share of all texts that may get another label than the teacher's, such as 0.02 or 2%
    /// [default: the configuration's, or 0.02]
    #[arg(long, value_name = "SHARE", value_parser = parse_share, allow_negative_numbers = true)]
    max_disagreement: Option<f64>,

    /// The share of the teacher's LABEL texts that may get another label, where 1 lifts the bound;
    /// may be repeated [default: the configuration's, or 10% on average for every label]
    #[arg(long, value_name = "LABEL=SHARE", value_parser = parse_miss)]
    max_miss: Vec<(String, f64)>,

    /// How sure the promise is [default: the configuration's, or 0.95]
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    confidence: Option<f64>,
}

impl PromiseArgs {
    pub(crate) fn terms(&self) -> Terms {
        let (max_miss, risk) = (self.max_miss.clone(), self.confidence.map(complement));
        Terms { max_disagreement: self.max_disagreement, max_miss, risk }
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
    let is_lifted = share.trim() == "100%" || share.trim().parse() == Ok(1.0);
    Ok((label.to_owned(), if is_lifted { 1.0 } else { parse_share(share.trim())? }))
}

/// Says why a new certificate gives no cheap answers, if it gives none.
pub(crate) fn warn_if_useless(certificate: &Certificate) {
    let Certificate { texts, different_texts, promise, .. } = certificate;
    let needed = promise.overall().texts_needed();
    if *different_texts < needed {
        eprintln!(
            "warning: no threshold can be certified, so every text goes to the teacher: only {} of \
             the {} certifying texts are more than copies or variants of others, and {needed} are \
             needed; add texts that differ",
            thousands(*different_texts),
            thousands(*texts)
        );
    } else if certificate.coverage == 0.0 {
        eprintln!(
            "warning: no threshold at which any of these texts gets a cheap answer can be \
             certified, so all of them go to the teacher; add texts like these, or allow more \
             disagreement"
        );
    }
}
