//! Divides the process's file descriptors between admin connections, checks and public connections, so that
//! none of them can use up the descriptors that the others need.

/// The maximum number of file descriptors reserved for admin connections.
const ADMIN_CONNECTIONS: usize = 256;
/// The maximum number of file descriptors reserved for reachability checks.
const CHECKS: usize = 4096;
/// The maximum number of file descriptors kept spare for Redis, the data directory, the files that a reload
/// reads, and connections that are still closing.
const SPARE: usize = 512;

/// The number of file descriptors that each kind of socket may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileBudget {
    pub admin_connections: usize,
    /// The maximum number of reachability checks in progress at once. Each one uses a socket.
    pub checks: usize,
    pub public_connections: usize,
}

/// Raises the soft limit on open files to the hard limit, because the usual 1,024 is far too low. Returns the
/// new limit.
pub(crate) fn raise_file_limit() -> usize {
    let limit = rlimit::increase_nofile_limit(u64::MAX).unwrap_or_else(|error| {
        tracing::warn!("cannot raise the limit on open files: {error}");
        1024
    });
    usize::try_from(limit).unwrap_or(usize::MAX)
}

impl FileBudget {
    /// Divides the descriptors that the listening sockets leave free.
    pub(super) fn detect(listening_sockets: usize) -> Self {
        Self::divide(raise_file_limit().saturating_sub(listening_sockets))
    }

    fn divide(files: usize) -> Self {
        let [admin_connections, checks, spare] =
            [ADMIN_CONNECTIONS, CHECKS, SPARE].map(|most| most.min(files / 8).max(1));
        let public_connections = files.saturating_sub(admin_connections + checks + spare);
        Self { admin_connections, checks, public_connections }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_limit_is_divided_and_a_high_one_goes_to_the_public() {
        let budget = |admin_connections, checks, public_connections| FileBudget {
            admin_connections,
            checks,
            public_connections,
        };
        assert_eq!(FileBudget::divide(1024), budget(128, 128, 640));
        assert_eq!(FileBudget::divide(65_536), budget(256, 4096, 60_672));
    }
}
