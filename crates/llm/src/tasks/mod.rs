//! Finds the tasks in traffic, and keeps what each has replied.

mod classes;
mod file;
mod lookout;
mod naming;
mod sightings;
mod template;
#[cfg(test)]
mod tests;
mod trial;

pub use self::classes::{Classes, Usual};
pub use self::file::TaskFile;
pub use self::lookout::{Lookout, Sight};
pub use self::naming::Naming;
pub use self::template::Template;
pub use self::trial::Found;
