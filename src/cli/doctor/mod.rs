//! `muster doctor`, which checks a running tracker and says what to change.
//!
//! `outside` reaches the tracker as its users do, and `inside` reads what its admin API reports. Each check gives a
//! `finding`.

mod finding;
mod inside;
mod outside;

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::finding::Report;
use super::admin::{AdminClient, local_url};
use crate::config::{Settings, SettingsFlags};
use crate::protocols;

#[derive(clap::Args)]
pub(super) struct DoctorCommand {
    /// The URL that games use [default: from the settings' domain, site.url or HTTP listener]
    #[arg(long, env = "MUSTER_URL")]
    url: Option<String>,
    /// Trust this PEM certificate, in place of the system's authorities
    #[arg(long, env = "MUSTER_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Send from this local IP
    #[arg(long, value_name = "IP")]
    source: Option<IpAddr>,
    /// The admin listener's URL [default: from --admin or the settings]
    #[arg(long, env = "MUSTER_ADMIN_URL", value_name = "URL")]
    admin_url: Option<String>,
}

impl DoctorCommand {
    pub(super) async fn run(self, flags: &SettingsFlags) -> Result<()> {
        let settings = flags.read(&protocols::sections())?;
        let url = self
            .url
            .or_else(|| public_url(&settings))
            .context("give the tracker's URL with --url")?;
        let read = |path: PathBuf| {
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let game = settings
            .allowed_games
            .iter()
            .flatten()
            .next()
            .map_or("muster-doctor", |game| game.as_str());
        let target = outside::Target::new(&url, self.ca.map(read).transpose()?, self.source, game)?;
        let mut report = Report::default();
        target.check(&mut report).await?;
        let diagnosis =
            async { AdminClient::connect(self.admin_url, flags)?.get("diagnosis").await };
        inside::check(diagnosis.await, &mut report)?;
        ensure!(report.failures == 0, "{} of the checks failed", report.failures);
        Ok(())
    }
}

fn public_url(settings: &Settings) -> Option<String> {
    let by_domain =
        settings.tls.acme.domains.first().zip(settings.listen.https.0).map(|(domain, listener)| {
            match listener.port() {
                443 => format!("https://{domain}"),
                port => format!("https://{domain}:{port}"),
            }
        });
    settings.site.url.as_ref().map(|url| url.as_str().into()).or(by_domain).or(settings
        .listen
        .http
        .0
        .map(local_url))
}
