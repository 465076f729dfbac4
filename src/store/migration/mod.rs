//! Converts a store from an earlier format to the current one, once, when the store is opened. No code
//! outside this folder knows about earlier formats.
//!
//! Formats 1 and 2 differ from the current format in their records, which `record` converts, and in their
//! moderation data, which `moderation` converts. `disk` and `redis` read the old data from each kind of
//! store, and write the converted data back.

pub(super) mod disk;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod moderation;
mod record;
pub(super) mod redis;

use anyhow::{Result, ensure};

/// The current version of the stored format. Adding a field, protocol or kind of ban does not need a new
/// version, because each release preserves the data that it does not understand.
pub(super) const FORMAT: u32 = 3;
/// The version of the format of moderation exports, which is numbered separately from [`FORMAT`]. Version 1
/// is a subset of this version.
pub(crate) const EXPORT_FORMAT: u32 = 2;

pub(crate) fn check_export_format(format: u32) -> Result<()> {
    ensure!(
        (1..=EXPORT_FORMAT).contains(&format),
        "format: this release reads formats 1 to {EXPORT_FORMAT}, not {format}"
    );
    Ok(())
}

/// Fails unless `stored` is the current format. A running front end uses this to detect that the store's
/// format has changed since it was opened.
pub(super) fn check_is_current(stored: u32) -> Result<()> {
    ensure!(
        !is_old(stored)?,
        "it has gone back to format {stored}; stop any front end of an older release, and start this one \
         again to migrate it"
    );
    Ok(())
}

fn is_old(stored: u32) -> Result<bool> {
    ensure!(
        stored <= FORMAT,
        "it holds format {stored}, from a newer release; this one reads format {FORMAT}"
    );
    Ok(stored < FORMAT)
}
