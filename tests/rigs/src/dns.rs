//! A real DNS server, dnsmasq, that knows only the records which a test gives it.

use std::net::SocketAddr;
use std::process::Command;

use crate::{Process, free_ports, random_loopback_ip};

pub struct Dns {
    pub address: SocketAddr,
    pub process: Process,
}

impl Dns {
    /// Each record is one of dnsmasq's options, such as `host-record=a.example,127.0.0.1`. It lives for a second.
    pub async fn start(records: &[String]) -> Self {
        let [address] = free_ports(random_loopback_ip());
        Self::start_at(address, records).await
    }

    pub async fn start_at(address: SocketAddr, records: &[String]) -> Self {
        let mut command = Command::new("dnsmasq");
        command.args([
            "--no-daemon",
            "--conf-file=/dev/null",
            "--no-resolv",
            "--no-hosts",
            "--local=/#/",
            "--local-ttl=1",
        ]);
        command.args([
            "--bind-interfaces".into(),
            format!("--listen-address={}", address.ip()),
            format!("--port={}", address.port()),
        ]);
        let mut process =
            Process::spawn(command.args(records.iter().map(|record| format!("--{record}"))));
        process.until_logged("started").await;
        Self { address, process }
    }

    pub async fn replace(&mut self, records: &[String]) {
        self.process.kill();
        *self = Self::start_at(self.address, records).await;
    }

    /// Returns the line of Muster's settings that makes it ask this server.
    pub fn setting(&self) -> String {
        format!("checks.resolver = '{}'\n", self.address)
    }
}
