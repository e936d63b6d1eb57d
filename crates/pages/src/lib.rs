//! Self-contained HTML pages. Each template extends `base.html`, which holds the style sheet, and
//! may import from `parts.html`.

pub mod chart;
pub mod highlight;

use std::path::Path;

use anyhow::Context;
use emb_gam_core::Readers;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde::Serialize;

/// Fills `template` from `context`, escaping every value.
///
/// Besides minijinja's filters there are `percent`, `fixed(digits)` and `thousands`. Data for a
/// script goes through `tojson`, which leaves no `<` that could end the element.
pub fn render(template: &str, context: impl Serialize) -> anyhow::Result<String> {
    let mut pages = Environment::new();
    pages.set_undefined_behavior(UndefinedBehavior::Strict);
    pages.set_trim_blocks(true);
    pages.set_lstrip_blocks(true);
    pages.add_filter("percent", percent);
    pages.add_filter("fixed", |number: f64, digits: usize| format!("{number:.digits$}"));
    pages.add_filter("thousands", thousands);
    pages.add_global("version", env!("CARGO_PKG_VERSION"));
    pages.add_global("style", Value::from_safe_string(include_str!("style.css").to_owned()));
    pages.add_template("base.html", include_str!("base.html"))?;
    pages.add_template("parts.html", include_str!("parts.html"))?;
    // The name's ending is what turns escaping on.
    Ok(pages.render_named_str("page.html", template, context)?)
}

/// Renders a page, and writes it whole.
pub fn write(
    path: &Path,
    readers: &Readers,
    template: &str,
    context: impl Serialize,
) -> anyhow::Result<()> {
    readers
        .write(path, render(template, context)?.as_bytes())
        .with_context(|| format!("cannot write the page {}", path.display()))
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// 1234567 as `1,234,567`.
pub fn thousands(count: usize) -> String {
    indicatif::HumanCount(count as u64).to_string()
}
