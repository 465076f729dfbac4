//! The data directory.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Makes the directory and holds it, so that front ends that share one and start together do not
/// each generate a part of its files.
pub(crate) fn lock(directory: &Path) -> io::Result<File> {
    fs::create_dir_all(directory)?;
    let handle = File::open(directory)?;
    handle.lock()?;
    Ok(handle)
}
