//! Signals, terminal access and directory operations on Windows.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use tokio::signal::windows::{self as console, CtrlBreak, CtrlC, CtrlClose, CtrlShutdown};

/// Colour is off because the older Windows console prints colour escape codes as literal text.
pub(crate) const TERMINALS_HAVE_COLOUR: bool = false;

const FILE_ADD_FILE: u32 = 2;
/// Windows requires this flag to open a handle to a directory.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;

pub(crate) struct StopSignals(CtrlC, CtrlBreak, CtrlClose, CtrlShutdown);

impl StopSignals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(
            console::ctrl_c()?,
            console::ctrl_break()?,
            console::ctrl_close()?,
            console::ctrl_shutdown()?,
        ))
    }

    pub(crate) async fn next(&mut self) {
        let Self(interrupt, stop, close, shutdown) = self;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = stop.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    }
}

/// A reload signal that never fires. Windows has no SIGHUP, so `watch_settings` is on by default there.
pub(crate) struct ReloadSignal;

impl ReloadSignal {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) async fn next(&mut self) {
        std::future::pending().await
    }
}

pub(crate) fn may_read_input() -> bool {
    true
}

/// Opens the file to lock in order to lock `directory`. Windows cannot lock a directory, so this is a file
/// named `lock` inside it.
pub(crate) fn lock_file_of(directory: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(directory.join("lock"))
}

pub(crate) fn check_writable(directory: &Path) -> io::Result<()> {
    let mut options = File::options();
    options
        .access_mode(FILE_ADD_FILE)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(directory)
        .map(drop)
}

/// Does nothing, because NTFS saves a file's directory entry when the file itself is synced.
pub(crate) fn sync_directory(_: &Path) -> io::Result<()> {
    Ok(())
}
