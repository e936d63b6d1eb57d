//! Opens the file of a tier that stands behind the dictionary.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use emb_gam_cascade::Tier;
use emb_gam_student::{Regression, RegressionStudent, Student};
use emb_gam_teachers::shared_encoder;

/// Gives `None` for a file of another kind.
pub(crate) type Reader = fn(&Path) -> anyhow::Result<Option<Arc<dyn Tier>>>;

/// A new kind of tier is one more line here. The last says what is wrong with any other file.
const READERS: &[Reader] = &[
    regression,
    #[cfg(test)]
    tests::read_toy,
    |path| Ok(Some(Arc::new(Student::load(path)?))),
];

pub fn open_tier(path: &Path) -> anyhow::Result<Arc<dyn Tier>> {
    READERS.iter().find_map(|read| read(path).transpose()).expect("the last takes every file")
}

fn regression(path: &Path) -> anyhow::Result<Option<Arc<dyn Tier>>> {
    let Some(regression) = Regression::load(path)? else { return Ok(None) };
    let encoder = regression.encoder();
    let encoder = encoder.map(|it| shared_encoder(it.name, it.fingerprint, it.width));
    let student = encoder.transpose().and_then(|it| Ok(RegressionStudent::new(it, regression)?));
    Ok(Some(Arc::new(student.with_context(|| format!("{} needs its encoder", path.display()))?)))
}

#[cfg(test)]
mod tests;
