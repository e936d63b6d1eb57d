//! Reads and changes a router's configuration from outside it: what `learn`, `tune` and `rollback`
//! publish, and what `classify` and `eval` run. Internal to emb-gam: not a stable API.

mod captured;
mod history;
mod served;
mod site;
mod yaml;

pub use captured::{Attempt, Captured};
pub use served::Served;
pub use site::Site;
