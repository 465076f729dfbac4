//! What a release has promised: the data that it stored, and the names that it answered to.

mod names;
mod sample;

pub use self::names::{commands, metric_names, routes};
pub use self::sample::{Sample, settings};
