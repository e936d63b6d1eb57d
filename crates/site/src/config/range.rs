//! Checks that a number is in its range, naming its key.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, ensure};

pub(super) fn seconds(key: &str, value: Option<f64>) -> Result<Option<Duration>> {
    value.map(|value| within(key, value, 0.001..=86_400.0).map(Duration::from_secs_f64)).transpose()
}

pub(super) fn share(key: &str, value: f64) -> Result<f64> {
    within(key, value, 0.0..=1.0)
}

pub(super) fn within<T: Display + PartialOrd>(
    key: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T> {
    let (least, most) = (range.start(), range.end());
    ensure!(range.contains(&value), "{key} is {value}, but must be from {least} to {most}");
    Ok(value)
}
