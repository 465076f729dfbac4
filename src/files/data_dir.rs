//! The data directory.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::os;

/// Makes the directory and holds it, so that front ends that share one and start together do not
/// each generate a part of its files.
pub(crate) fn lock(directory: &Path) -> io::Result<File> {
    fs::create_dir_all(directory)?;
    let handle = os::lock_file_of(directory)?;
    handle.lock()?;
    Ok(handle)
}

/// Whether the directory can be written to, or else made. It changes nothing.
pub(crate) fn check(directory: &Path) -> io::Result<()> {
    let directory = std::path::absolute(directory)?;
    let nearest = directory.ancestors().find(|path| path.exists()).unwrap_or(&directory);
    if !nearest.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    os::check_writable(nearest)
}
