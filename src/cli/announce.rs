//! `muster announce`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc;

use super::list::pair;
use super::output::harmless;
use super::remote::Remote;
use crate::client::{Event, Fields};
use crate::model::json::without_bom;
use crate::os::{self, StopSignals};

#[derive(clap::Args)]
pub(super) struct Announce {
    /// The game's name
    game: String,
    /// The port that players join
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The server's name
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    name: String,
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    map: String,
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    mode: String,
    /// The game's version
    #[arg(
        long = "version",
        id = "game_version",
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    version: String,
    #[arg(long, value_name = "N", default_value_t = 0)]
    players: u16,
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_players: u16,
    /// How many of the players are bots
    #[arg(long, value_name = "N")]
    bots: Option<u16>,
    /// Joining needs a password
    #[arg(long)]
    password: bool,
    /// Keep it out of every list, and print the code by which friends look it up
    #[arg(long)]
    private: bool,
    /// A pair of the game's own; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    meta: Vec<(String, String)>,
    /// A label; may be repeated
    #[arg(long = "tag", value_name = "TEXT")]
    tags: Vec<String>,
    /// Shown by a look-up, and not in lists
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A mod that the server runs; may be repeated
    #[arg(long = "mod", value_name = "TEXT")]
    mods: Vec<String>,
    /// List the server as this publisher's
    #[arg(long, env = "MUSTER_PUBLISHER_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    publisher_token: Option<String>,
    /// Keep the key here and the identity in FILE.PORT.identity, to keep the server's id, and to be listed
    /// again at once after a crash
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// How often to replace the key
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    rotate: Duration,
    /// Where UDP pings go [default: the URL's host, and the port that the tracker names]
    #[arg(long, value_name = "HOST:PORT")]
    ping: Option<String>,
    /// Connect from, and so be listed under, this address of the machine
    #[arg(long, value_name = "IP")]
    source: Option<IpAddr>,
    #[command(flatten)]
    remote: Remote,
}

impl Announce {
    pub(super) async fn run(self) -> Result<()> {
        let mut signals = StopSignals::new()?;
        let client = self
            .source
            .into_iter()
            .fold(self.remote.builder()?, |builder, ip| builder.local_address(ip))
            .build()?;
        let mut announcement =
            client.announce(&self.game, self.port, self.fields()).rotate_every(self.rotate);
        if let Some(token) = &self.publisher_token {
            announcement = announcement.publisher_token(token);
        }
        if let Some(path) = self.key_file {
            announcement = announcement.key_file(path);
        }
        if let Some(address) = &self.ping {
            announcement = announcement.ping_address(address);
        }

        let (mut announcer, (sender, mut updates)) = (announcement.start()?, mpsc::channel(1));
        tokio::spawn(read_updates(sender));
        loop {
            tokio::select! {
                Some(fields) = updates.recv() => announcer.update(fields),
                event = announcer.next_event() => match event {
                    Some(event) => say(&describe(event, &self.game)),
                    None => return Ok(announcer.stop().await?),
                },
                () = signals.next() => return announcer.stop().await.context("cannot unlist the server, which will expire"),
            }
        }
    }

    /// Without the newer fields that are not given, which an older tracker would refuse.
    fn fields(&self) -> Fields {
        let mut fields = Fields::new()
            .name(&self.name)
            .map(&self.map)
            .mode(&self.mode)
            .version(&self.version)
            .players(self.players)
            .max_players(self.max_players)
            .password(self.password)
            .meta(self.meta.clone());
        if let Some(bots) = self.bots {
            fields = fields.bots(bots);
        }
        if let Some(description) = &self.description {
            fields = fields.description(description);
        }
        if self.private {
            fields = fields.private(true);
        }
        if !self.tags.is_empty() {
            fields = fields.tags(&self.tags);
        }
        if self.mods.is_empty() { fields } else { fields.mods(&self.mods) }
    }
}

fn describe(event: Event, game: &str) -> String {
    match event {
        Event::Listed(server) => {
            let id = server.id.as_ref().map(|id| format!(", with the id {id}")).unwrap_or_default();
            format!("listed as {} in {game}{id}", server.address())
        }
        Event::JoinCode(code) => format!("its join code is {code}"),
        Event::Checked { address, reachable: true, .. } => format!("players can reach {address}"),
        Event::Checked { address, is_tcp, .. } => {
            let port = format!("{} port {}", if is_tcp { "TCP" } else { "UDP" }, address.port());
            let router = if address.is_ipv4() {
                format!("forward {port} on your router to this machine")
            } else {
                format!("let {port} through your router to this machine")
            };
            format!(
                "players cannot reach {address}: see that the game is running, {router}, and allow it \
                 in the firewall; the tracker tries again each minute"
            )
        }
        Event::Retrying { error, wait } => {
            format!("{:#}; trying again in {wait:.1?}", anyhow::Error::from(error))
        }
        Event::Rejected(problem) => format!("an update was refused: {}", problem.detail),
    }
}

fn say(text: &str) {
    eprintln!("{}", harmless(text));
}

/// The end of the input is not the end of the server.
async fn read_updates(updates: mpsc::Sender<Fields>) {
    if !os::may_read_input() {
        return;
    }
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    let mut number = 0;
    while let Ok(Some(line)) = lines.next_segment().await {
        number += 1;
        match without_bom(&line).trim_ascii() {
            [] => {}
            line => match serde_json::from_slice(line) {
                Ok(fields) => drop(updates.send(fields).await),
                Err(_) => say(&format!(
                    "line {number} of the input is not a JSON object such as {{\"players\": 3}}"
                )),
            },
        }
    }
}
