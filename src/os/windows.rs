//! Windows.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use tokio::signal::windows::{self as console, CtrlBreak, CtrlC, CtrlClose, CtrlShutdown};

/// The older console prints colour codes as text.
pub(crate) const TERMINALS_HAVE_COLOUR: bool = false;

const FILE_ADD_FILE: u32 = 2;
/// Without it, no directory can be opened.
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

/// There is none, so `watch_settings` is on by default.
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

/// The file whose lock stands for the directory's, which cannot itself be locked.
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
