//! Captures what later releases must stay compatible with. `sample` creates stored data and checks that it
//! still reads the same. `names` lists a binary's routes, metrics, commands and flags.

mod names;
mod sample;

pub use self::names::{commands, metric_names, routes};
pub use self::sample::{Sample, settings};
