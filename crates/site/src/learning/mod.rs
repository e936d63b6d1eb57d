//! Learns a site's cascades: once from a file, or round after round from what its routers capture.

mod reviewer;
mod rounds;
mod workshop;

pub use reviewer::reviewer_of;
pub use rounds::{Rounds, Urgency, Wait};
pub use workshop::{Observer, Recipe, Workshop};
