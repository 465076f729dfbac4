//! A `muster relay` process.

use std::net::{IpAddr, SocketAddr};

use crate::{Launch, Muster, Process, eventually};

pub const RELAY_SECRET: &str = "a-relay-secret-that-must-stay-secret";

pub struct Relay {
    pub process: Process,
    /// The address at which front ends reach the relay.
    pub address: SocketAddr,
}

impl Relay {
    /// Starts a relay on `ip`. Tests that run side by side can share a range of ports by using different IPs.
    pub async fn start(launch: &Launch, ip: IpAddr, flags: &[&str]) -> Self {
        let mut command = launch.command();
        command.args(["relay", "--listen", &SocketAddr::new(ip, 0).to_string()]).args(flags);
        let mut process = Process::spawn(command.env("MUSTER_RELAY_SECRET", RELAY_SECRET));
        process.until_logged("listening").await;
        let log = process.log();
        let address = log.split_once("address=").unwrap().1.split_whitespace().next().unwrap();
        Self { address: address.parse().unwrap(), process }
    }

    /// Returns this relay's `[[relays]]` table, to which more of its keys can be appended.
    pub fn entry(&self) -> String {
        format!("\n[[relays]]\naddress = '{}'\nsecret = '{RELAY_SECRET}'\n", self.address)
    }

    /// Returns the value of `muster_relay_{name}` for this relay, as `muster` exports it.
    pub async fn gauge(&self, muster: &Muster, name: &str) -> f64 {
        muster.metric(&format!("muster_relay_{name}{{relay=\"{}\"", self.address)).await
    }

    pub async fn until_offered_by(&self, muster: &Muster) {
        eventually("the relay is offered", async || self.gauge(muster, "free_ports").await > 0.0)
            .await;
    }
}
