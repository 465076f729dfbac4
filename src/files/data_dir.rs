//! Locks the data directory, and checks that it is writable.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::os;

/// Creates the directory and takes an exclusive lock on it, which lasts until the returned file is dropped.
/// Without the lock, front ends that share the directory and start together could each generate some of its
/// files.
pub(crate) fn lock(directory: &Path) -> io::Result<File> {
    fs::create_dir_all(directory)?;
    let handle = os::lock_file_of(directory)?;
    handle.lock()?;
    Ok(handle)
}

/// Checks that the directory is writable, or that it could be created if it is missing. Nothing is written.
pub(crate) fn check(directory: &Path) -> io::Result<()> {
    let directory = std::path::absolute(directory)?;
    let nearest = directory.ancestors().find(|path| path.exists()).unwrap_or(&directory);
    if !nearest.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    os::check_writable(nearest)
}
