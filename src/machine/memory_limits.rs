//! Finds the limits that Linux puts on the process's memory, and how much of each is in use.
//!
//! The values are read from `/proc` and `/sys`. Other systems lack those files, so no limit is found there.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

const KIB: u64 = 1024;
/// The address space that each thread's stack takes, whether or not the thread uses it.
const STACK_BYTES: u64 = 2 << 20;

#[derive(Debug, PartialEq)]
pub(super) struct MemoryLimit {
    pub bytes: u64,
    kind: MemoryLimitKind,
}

#[derive(Debug, PartialEq)]
enum MemoryLimitKind {
    /// The machine's total physical memory.
    Physical,
    /// The limit on the data segment, as set by `ulimit -d`.
    Data,
    /// The limit on virtual address space, as set by `ulimit -v`.
    AddressSpace,
    /// The limit of a container's or a service's cgroup, with that cgroup's folder. Every process in the
    /// cgroup counts against it.
    Cgroup(PathBuf, &'static CgroupFiles),
}

/// The file and field names that one version of cgroups uses.
#[derive(Debug, PartialEq)]
struct CgroupFiles {
    /// The controller's name. It is both the middle field of the process's line in `/proc/self/cgroup` and
    /// the controller's folder in `/sys/fs/cgroup`. It is empty in version 2.
    controller: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The fields of `memory.stat` that count the file cache. That memory does not count as used, because the
    /// kernel frees it before it kills a process.
    cache: [&'static str; 2],
}

const CGROUP_VERSIONS: [CgroupFiles; 2] = [
    CgroupFiles {
        controller: "",
        limit: "memory.max",
        usage: "memory.current",
        cache: ["active_file", "inactive_file"],
    },
    CgroupFiles {
        controller: "memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        cache: ["total_active_file", "total_inactive_file"],
    },
];

impl MemoryLimit {
    /// Finds every memory limit that applies to this process. `root` is `/`, except in tests.
    pub(super) fn find_all(root: &Path) -> Vec<Self> {
        let read = |path| read_to_string(root.join(path)).unwrap_or_default();
        let physical = number_after("MemTotal:", &read("proc/meminfo")).map(|kib| kib * KIB);
        let of_process = read("proc/self/limits");
        let mut limits = vec![
            (physical, MemoryLimitKind::Physical),
            (number_after("Max data size", &of_process), MemoryLimitKind::Data),
            (number_after("Max address space", &of_process), MemoryLimitKind::AddressSpace),
        ];
        for line in read("proc/self/cgroup").lines() {
            let mut parts = line.splitn(3, ':').skip(1);
            let (Some(controller), Some(group)) = (parts.next(), parts.next()) else { continue };
            for files in CGROUP_VERSIONS.iter().filter(|files| files.controller == controller) {
                // Read every ancestor cgroup, because a parent's limit also applies, and because inside a
                // container only the top folder may exist.
                for group in Path::new(group.trim_start_matches('/')).ancestors() {
                    let folder = root.join("sys/fs/cgroup").join(controller).join(group);
                    // Cgroups version 1 reports "no limit" as a huge number, so a limit is ignored unless it
                    // is below the physical memory.
                    let bytes = number_in(&folder.join(files.limit));
                    let bytes = bytes.filter(|&bytes| physical.is_none_or(|all| bytes < all));
                    limits.push((bytes, MemoryLimitKind::Cgroup(folder, files)));
                }
            }
        }
        limits.into_iter().filter_map(|(bytes, kind)| Some(Self { bytes: bytes?, kind })).collect()
    }

    /// Returns true if address space that the allocator has reserved, but not yet used, counts against this
    /// limit.
    pub(super) fn counts_reservations(&self) -> bool {
        matches!(self.kind, MemoryLimitKind::Data | MemoryLimitKind::AddressSpace)
    }

    /// Returns the bytes in use under this limit. Memory that can be reused, such as the file cache and the
    /// allocator's unused reservations, is not counted.
    pub(super) fn used(&self, root: &Path) -> Option<u64> {
        if let MemoryLimitKind::Cgroup(folder, files) = &self.kind {
            let stat = read_to_string(folder.join("memory.stat")).ok()?;
            let cache = files.cache.iter().filter_map(|name| number_after(name, &stat)).sum();
            return Some(number_in(&folder.join(files.usage))?.saturating_sub(cache));
        }
        let status = read_to_string(root.join("proc/self/status")).ok()?;
        let bytes = |name| Some(number_after(name, &status)? * KIB);
        let (heap, stacks) = (bytes("RssAnon:")?, number_after("Threads:", &status)? * STACK_BYTES);
        Some(match self.kind {
            MemoryLimitKind::Data => heap + stacks,
            MemoryLimitKind::AddressSpace => {
                heap + stacks + bytes("VmSize:")?.saturating_sub(bytes("VmData:")?)
            }
            _ => heap,
        })
    }
}

/// Returns the number that follows `name`, on the first line of `text` that begins with `name`.
fn number_after(name: &str, text: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn number_in(file: &Path) -> Option<u64> {
    read_to_string(file).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes `files` under a temporary root, and returns the size and the usage of each limit found there.
    fn limits(files: &[(&str, &str)]) -> Vec<(u64, Option<u64>)> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        MemoryLimit::find_all(root.path())
            .iter()
            .map(|it| (it.bytes, it.used(root.path())))
            .collect()
    }

    #[test]
    fn a_parent_s_limit_holds_and_cached_files_do_not_count_in_version_2() {
        let found = limits(&[
            ("proc/self/cgroup", "0::/pod/muster\n"),
            ("sys/fs/cgroup/pod/muster/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.max", "9000\n"),
            ("sys/fs/cgroup/pod/memory.current", "8000\n"),
            ("sys/fs/cgroup/pod/memory.stat", "anon 1\ninactive_file 2000\nactive_file 1000\n"),
        ]);
        assert_eq!(found, [(9000, Some(5000))]);
    }

    #[test]
    fn a_container_that_sees_only_its_own_group_is_found_in_version_1() {
        let found = limits(&[
            ("proc/self/cgroup", "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "8000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "active_file 1\ntotal_inactive_file 500\n"),
        ]);
        assert_eq!(found, [(9000, Some(7500))]);
    }

    #[test]
    fn a_system_without_these_files_has_no_limit() {
        assert_eq!(limits(&[]), []);
    }
}
