//! Signals, terminal access and directory operations on Linux and macOS.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::Access;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) const TERMINALS_HAVE_COLOUR: bool = true;

pub(crate) struct StopSignals([Signal; 2]);

impl StopSignals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

pub(crate) struct ReloadSignal(Signal);

impl ReloadSignal {
    pub(crate) fn new() -> io::Result<Self> {
        signal(SignalKind::hangup()).map(Self)
    }

    pub(crate) async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// Returns false if stdin is a terminal and this process is a background job, because reading stdin would
/// then suspend the process.
pub(crate) fn may_read_input() -> bool {
    let foreground = rustix::termios::tcgetpgrp(io::stdin()).ok();
    foreground.is_none_or(|group| group == rustix::process::getpgrp())
}

/// Opens the file to lock in order to lock `directory`. On Unix, that is the directory itself.
pub(crate) fn lock_file_of(directory: &Path) -> io::Result<File> {
    File::open(directory)
}

pub(crate) fn check_writable(directory: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(directory, Access::WRITE_OK | Access::EXEC_OK)?)
}

/// Syncs the directory's entries to disk, so that newly created or renamed files survive a power loss.
pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}
