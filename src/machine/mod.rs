//! Tracks the operating system's limits on this process, so that Muster refuses work before it runs out of
//! file descriptors or memory.
//!
//! [`FileBudget`], in `files`, divides the file descriptors once, at startup. [`MemoryMonitor`], in `memory`,
//! keeps measuring how close the process is to the memory limits that `memory_limits` finds. `allocator`
//! returns freed memory to the system.

mod allocator;
mod files;
mod memory;
mod memory_limits;

use std::sync::Arc;

pub(crate) use self::allocator::return_freed_memory;
pub(crate) use self::files::{FileBudget, raise_file_limit};
pub(crate) use self::memory::{MemoryMonitor, MemoryPressure};

pub(crate) struct MachineLimits {
    pub files: FileBudget,
    pub memory: Arc<MemoryMonitor>,
}

impl MachineLimits {
    /// Detects the limits. `listening_sockets` is the number of sockets that are already open and stay open,
    /// so their file descriptors are left out of the budget.
    pub(crate) fn detect(listening_sockets: usize) -> Self {
        Self {
            files: FileBudget::detect(listening_sockets),
            memory: MemoryMonitor::detect().into(),
        }
    }
}
