//! Finds the Git commit that is being built, which the `muster_build_info` metric reports.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=MUSTER_COMMIT");
    let commit =
        std::env::var("MUSTER_COMMIT").ok().filter(|given| !given.is_empty()).or_else(head);
    println!("cargo::rustc-env=MUSTER_COMMIT={}", commit.as_deref().unwrap_or("unknown"));
}

fn head() -> Option<String> {
    // Git searches parent directories, so without this check a copy of the source inside another repository
    // would report that repository's commit.
    if !Path::new(".git").exists() {
        return None;
    }
    let reflog =
        git(&["rev-parse", "--git-path", "logs/HEAD"]).filter(|log| Path::new(log).exists());
    reflog.inspect(|log| println!("cargo::rerun-if-changed={log}"));
    git(&["rev-parse", "--short", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
