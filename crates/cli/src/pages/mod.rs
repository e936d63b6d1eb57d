//! Self-contained HTML pages. Each template extends `base.html`, which holds the style sheet.

pub(crate) mod report;

use std::path::Path;

use anyhow::Context;
use emb_gam_core::Readers;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde::Serialize;

use crate::output::thousands;

/// Fills `template` from `context`, escaping every value, and writes the page whole.
///
/// Besides minijinja's filters there are `percent`, `fixed(digits)` and `thousands`. Data for a
/// script goes through `tojson`, which leaves no `<` that could end the element.
pub(crate) fn write(
    path: &Path,
    readers: &Readers,
    template: &str,
    context: impl Serialize,
) -> anyhow::Result<()> {
    let mut pages = Environment::new();
    pages.set_undefined_behavior(UndefinedBehavior::Strict);
    pages.set_trim_blocks(true);
    pages.set_lstrip_blocks(true);
    pages.add_filter("percent", |share: f64| format!("{:.1}%", 100.0 * share));
    pages.add_filter("fixed", |number: f64, digits: usize| format!("{number:.digits$}"));
    pages.add_filter("thousands", thousands);
    pages.add_global("version", env!("CARGO_PKG_VERSION"));
    pages.add_global("style", Value::from_safe_string(include_str!("style.css").to_owned()));
    pages.add_template("base.html", include_str!("base.html"))?;
    // The name's ending is what turns escaping on.
    let page = pages.render_named_str("page.html", template, context)?;
    readers
        .write(path, page.as_bytes())
        .with_context(|| format!("cannot write the page {}", path.display()))
}
