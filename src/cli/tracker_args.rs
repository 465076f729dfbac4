//! The flags that tell `muster list`, `muster lookup` and `muster announce` how to connect to a tracker.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::client::{Builder, Client};

#[derive(clap::Args)]
pub(super) struct TrackerArgs {
    /// The tracker's URL; add more after commas, to use when it fails [default: http://127.0.0.1:8080, or
    /// https://127.0.0.1:8443 with --quic or --ca]
    #[arg(long, env = "MUSTER_URL", value_delimiter = ',')]
    url: Vec<String>,
    /// Use HTTP/3
    #[arg(long)]
    quic: bool,
    /// Trust this PEM certificate, such as the tracker's own muster-data/cert.pem
    #[arg(long, env = "MUSTER_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
}

impl TrackerArgs {
    pub(super) fn builder(&self) -> Result<Builder> {
        let default = if self.quic || self.ca.is_some() {
            "https://127.0.0.1:8443"
        } else {
            "http://127.0.0.1:8080"
        };
        let mut urls = self.url.iter().map(String::as_str);
        let first = Client::builder(urls.next().unwrap_or(default));
        let mut builder = urls.fold(first, Builder::fallback);
        if let Some(path) = &self.ca {
            builder = builder.trust(
                std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
            );
        }
        Ok(if self.quic { builder.http3() } else { builder })
    }
}
