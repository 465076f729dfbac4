//! The fuzz target for the embedded store's log files, which [`crate::fuzz`] runs.

use super::log_entry::LogEntry;
use super::log_file::read_frames;

/// Parses `bytes` first as a log file, and then as the entries of one frame.
pub(crate) fn saved_servers(mut bytes: &[u8]) {
    read_frames(bytes, &mut |_| {}).expect("a slice can be read");
    while let before @ 1.. = bytes.len() {
        LogEntry::read(&mut bytes);
        assert!(bytes.len() < before);
    }
}
