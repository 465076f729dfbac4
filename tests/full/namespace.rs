//! Creates network namespaces, which last only as long as the test that made them.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;

use nix::sched::{CloneFlags, setns, unshare};

pub(crate) struct Namespace(File);

impl Namespace {
    /// Moves this thread into a new namespace that has only loopback. The sockets and processes that the
    /// thread creates from then on are in that namespace too.
    pub(crate) fn enter_new() -> Self {
        unshare(CloneFlags::CLONE_NEWNET)
            .expect("the right to make namespaces, which `tests/run --full` arranges");
        shell("ip link set lo up");
        Self(File::open("/proc/thread-self/ns/net").unwrap())
    }

    pub(crate) fn enter(&self) {
        setns(&self.0, CloneFlags::CLONE_NEWNET).unwrap();
    }

    /// Returns a path to the namespace, which the `ip` command accepts after `netns`.
    pub(crate) fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }
}

#[track_caller]
pub(crate) fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}
