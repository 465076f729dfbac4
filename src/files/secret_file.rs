//! Writes files that hold keys and tokens.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// Atomically replaces the file at `path` with one that holds `text` and that only its owner can read.
pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = crate::os::create_private(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    // Close the file first, because Windows cannot rename it while it is open.
    drop(file);
    fs::rename(draft, path)
}
