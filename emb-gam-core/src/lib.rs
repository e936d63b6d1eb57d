//! Words, the Emb-GAM dictionary, its fitting and its threshold.

pub mod model;
