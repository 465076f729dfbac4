//! Files that hold keys and tokens.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// Replaces a file in one step, with one that only its owner may read.
pub(crate) fn write(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = crate::os::create_private(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    // Windows renames no file that is open.
    drop(file);
    fs::rename(draft, path)
}
