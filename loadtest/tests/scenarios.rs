//! Runs every scenario of `loadtest run` against a real front end.

#![allow(clippy::unwrap_used)]

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use muster_rigs::{Launch, Muster, free_ports};
use serde_json::Value;

const LOADTEST: &str = env!("CARGO_BIN_EXE_loadtest");

/// Runs a scenario for one second. Returns whether the command succeeded, and the first row of its report.
fn run(muster: &Muster, scenario: &str, source_port: u16) -> (bool, Value) {
    let mut command = Command::new(LOADTEST);
    command.args([
        "run",
        scenario,
        "--servers=200",
        "--rate=50",
        "--seconds=1",
        "--json",
        "--url",
        &muster.url(),
    ]);
    command
        .args([format!("--udp={}", muster.udp), format!("--http3-port={}", muster.https.port())]);
    command.arg(format!("--source-port={source_port}"));
    let output = command.arg("--ca").arg(muster.certificate()).output().unwrap();
    let mut lines: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.status.success(), lines[0].take())
}

fn launch() -> Launch {
    Launch::new(Path::new(LOADTEST).with_file_name("muster"))
}

#[tokio::test]
async fn every_scenario_succeeds() {
    for scenario in "ping red-faction quake3 register heartbeat list list-http3 red-faction-list quake3-list mix".split(' ') {
        let (is_clean, line) = run(&launch().start().await, scenario, 0);
        assert!(is_clean && line["succeeded_per_second"].as_f64().unwrap() >= 40.0, "{scenario}: {line}");
    }
}

#[tokio::test]
async fn a_second_run_renews_the_first_ones_servers() {
    let muster = launch().start().await;
    let [source] = free_ports(Ipv4Addr::UNSPECIFIED.into());
    for _ in 0..2 {
        let (is_clean, line) = run(&muster, "red-faction", source.port());
        assert!(is_clean, "{line}");
    }
}

#[tokio::test]
async fn refusals_are_reported() {
    let (is_clean, line) =
        run(&launch().settings("limits.max_servers = 0").start().await, "register", 0);
    assert!(
        !is_clean
            && line["failed"] == line["offered"]
            && line["first_failure"].to_string().contains("max_servers")
    );
}
