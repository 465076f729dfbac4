//! The files in which the embedded store saves its servers: `servers-N.log` in the data directory.
//!
//! ```text
//! file    any × frame
//! frame   length(4) crc32(4) entries      `log_entry.rs` describes the entries
//! ```
//!
//! A file is append-only, and only the process that created it writes to it, so a crash can damage only its
//! last frame. The files are read in numerical order, and a later entry for a server replaces an earlier one.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use flate2::Crc;
use tracing::warn;

use crate::os;

const HEADER_BYTES: usize = 8;

pub(in crate::store) struct LogFile {
    directory: PathBuf,
    number: u64,
    file: File,
    /// The size of the file in bytes.
    pub bytes: usize,
    synced_bytes: usize,
}

impl LogFile {
    /// Creates an empty log file with a higher number than any existing one.
    pub(in crate::store) fn create(directory: &Path) -> io::Result<Self> {
        let number = numbers(directory)?.last().map_or(1, |last| last + 1);
        // The file holds join codes, so only its owner may read it.
        let file = os::create_private(&path(directory, number))?;
        Ok(Self { directory: directory.into(), number, file, bytes: 0, synced_bytes: 0 })
    }

    pub(in crate::store) fn append(&mut self, entries: &[u8]) -> io::Result<()> {
        if !entries.is_empty() {
            let header = [entries.len() as u32, checksum(entries)].map(u32::to_be_bytes);
            self.file.write_all(header.as_flattened())?;
            self.file.write_all(entries)?;
            self.bytes += HEADER_BYTES + entries.len();
        }
        Ok(())
    }

    /// Flushes the appended data to disk, so that it survives a power failure.
    pub(super) fn sync(&mut self) -> io::Result<()> {
        if self.synced_bytes < self.bytes {
            self.file.sync_data()?;
            self.synced_bytes = self.bytes;
        }
        Ok(())
    }

    /// Syncs this file and deletes all earlier log files. Call it only when this file contains every server.
    pub(in crate::store) fn replace_earlier(&mut self) -> io::Result<()> {
        self.sync()?;
        os::sync_directory(&self.directory)?;
        delete_before(&self.directory, self.number)
    }
}

/// Deletes the log files numbered below `end`, oldest first. In any other order, an interruption could keep a
/// server's entry but lose its later removal, and the server would come back.
pub(super) fn delete_before(directory: &Path, end: u64) -> io::Result<()> {
    let mut earlier = numbers(directory)?.into_iter().filter(|&number| number < end);
    earlier.try_for_each(|number| fs::remove_file(path(directory, number)))
}

/// Reads all log files in order, and calls `visit` with the entries of each frame, or with `None` if the
/// frame is damaged.
pub(super) fn read_all(directory: &Path, mut visit: impl FnMut(Option<&[u8]>)) -> io::Result<()> {
    for number in numbers(directory)? {
        let path = path(directory, number);
        if !read_frames(BufReader::new(File::open(&path)?), &mut visit)? {
            warn!("the last write to {} was cut short, and its changes are lost", path.display());
        }
    }
    Ok(())
}

/// Calls `visit` for each frame of one file. Returns false if the last frame is truncated or fails its
/// checksum, as happens after a crash. That frame is not passed to `visit`.
pub(super) fn read_frames(
    mut file: impl BufRead,
    visit: &mut impl FnMut(Option<&[u8]>),
) -> io::Result<bool> {
    let (mut header, mut entries) = ([[0; 4]; 2], Vec::new());
    while !file.fill_buf()?.is_empty() {
        match file.read_exact(header.as_flattened_mut()) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
            result => result?,
        }
        let [length, stored_checksum] = header.map(u32::from_be_bytes);
        entries.clear();
        file.by_ref().take(length.into()).read_to_end(&mut entries)?;
        let is_intact = entries.len() == length as usize && checksum(&entries) == stored_checksum;
        if !is_intact && file.fill_buf()?.is_empty() {
            return Ok(false);
        }
        visit(is_intact.then_some(&entries));
    }
    Ok(true)
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn path(directory: &Path, number: u64) -> PathBuf {
    directory.join(format!("servers-{number}.log"))
}

/// Returns the numbers of the log files in `directory`, in ascending order.
fn numbers(directory: &Path) -> io::Result<Vec<u64>> {
    let number =
        |name: &str| name.strip_prefix("servers-")?.strip_suffix(".log")?.parse::<u64>().ok();
    let mut numbers = Vec::new();
    for entry in fs::read_dir(directory)? {
        numbers.extend(entry?.file_name().to_str().and_then(number));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAMES: [&[u8]; 3] = [b"first", b"second", b"third"];

    fn file() -> Vec<u8> {
        let directory = tempfile::tempdir().unwrap();
        let mut file = LogFile::create(directory.path()).unwrap();
        FRAMES.iter().for_each(|entries| file.append(entries).unwrap());
        fs::read(path(directory.path(), 1)).unwrap()
    }

    fn read(bytes: &[u8]) -> (Vec<Option<Vec<u8>>>, bool) {
        let mut frames = Vec::new();
        let is_intact = read_frames(bytes, &mut |entries| frames.push(entries.map(Vec::from)));
        (frames, is_intact.unwrap())
    }

    #[test]
    fn a_last_frame_that_is_cut_anywhere_costs_only_itself() {
        let (file, last_length) = (file(), HEADER_BYTES + FRAMES[2].len());
        for lost in 1..last_length {
            let expected = vec![Some(FRAMES[0].into()), Some(FRAMES[1].into())];
            assert_eq!(read(&file[..file.len() - lost]), (expected, false));
        }
    }

    #[test]
    fn a_damaged_frame_is_reported_and_the_later_ones_are_read() {
        let mut file = file();
        file[HEADER_BYTES] ^= 1;
        assert_eq!(read(&file), (vec![None, Some(FRAMES[1].into()), Some(FRAMES[2].into())], true));
    }
}
