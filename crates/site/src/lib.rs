//! A configuration and its folder: reading and checking it, assembling its cascades, and learning,
//! publishing and rolling back new ones. The router, the commands and Python all go through it.

mod alarms;
mod assembly;
pub mod capture;
pub mod config;
pub mod history;
pub mod learning;
pub mod proxy;
mod publish;
pub mod review;
mod site;
pub mod stamp;
mod tiers;
mod yaml;

pub use assembly::{Assembly, about};
pub use config::Config;
pub use publish::Publisher;
pub use site::Site;
pub use tiers::open_tier;
