//! Pebble, the certificate authority that Let's Encrypt makes for tests.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::{
    Caller, Dns, LOCALHOST, Process, Site, Via, eventually, free_ports, random_loopback_ip,
};

pub struct Pebble {
    pub process: Process,
    /// The addresses at which it validates [`Self::DOMAIN`], by HTTP-01 and by TLS-ALPN-01.
    pub validates_at: [SocketAddr; 2],
    /// The PEM root of the certificates that it issues.
    pub root: Vec<u8>,
    api: SocketAddr,
    directory: TempDir,
    _dns: Dns,
}

impl Pebble {
    pub const DOMAIN: &str = "tracker.example";

    /// Its certificates last for `seconds`.
    pub async fn start(seconds: u32) -> Self {
        let (directory, [api, management]) =
            (TempDir::new().unwrap(), free_ports(random_loopback_ip()));
        let validates_at = free_ports(random_loopback_ip());
        let dns =
            Dns::start(&[format!("host-record={},{}", Self::DOMAIN, validates_at[0].ip())]).await;
        let own = rcgen::generate_simple_self_signed([api.ip().to_string()]).unwrap();
        let settings = json!({"pebble": {
            "listenAddress": api, "managementListenAddress": management, "certificate": "cert.pem", "privateKey": "key.pem",
            "httpPort": validates_at[0].port(), "tlsPort": validates_at[1].port(), "certificateValidityPeriod": seconds,
        }});
        for (name, text) in [
            ("cert.pem", own.cert.pem()),
            ("key.pem", own.signing_key.serialize_pem()),
            ("pebble.json", settings.to_string()),
        ] {
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        let mut command = Command::new("pebble");
        command
            .args(["-config", "pebble.json", "-dnsserver", &dns.address.to_string()])
            .current_dir(&directory);
        let process =
            Process::spawn(command.env("PEBBLE_VA_NOSLEEP", "1").env("PEBBLE_AUTHZREUSE", "0"));
        let site = Site::new(management, &api.ip().to_string(), own.cert.pem().as_bytes());
        let mut root = Vec::new();
        eventually("pebble is up", async || {
            let reply =
                Caller::new(LOCALHOST, &site, Via::Https).try_send("GET", "/roots/0", "").await;
            reply.map(|reply| root = reply.body.to_vec()).is_ok()
                && process.log().contains("ACME directory available")
        })
        .await;
        Self { process, validates_at, root, api, directory, _dns: dns }
    }

    /// Returns the lines of Muster's settings that make it order from this authority.
    pub fn settings(&self) -> String {
        let ca: PathBuf = self.directory.path().join("cert.pem");
        format!(
            "tls.acme.directory = 'https://{}/dir'\ntls.acme.ca = '{}'\n",
            self.api,
            ca.display()
        )
    }

    pub fn issued(&self) -> usize {
        self.process.log().matches("Issued certificate").count()
    }

    /// Returns a caller that trusts only this authority's certificates for the domain.
    pub fn caller(&self, source: IpAddr, address: SocketAddr, via: Via) -> Caller {
        Caller::new(source, &Site::new(address, Self::DOMAIN, &self.root), via)
    }
}
