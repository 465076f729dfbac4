//! The `muster announce` command, which keeps a server listed and reads field updates from standard input.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc;

use super::list::pair;
use super::output::terminal_safe;
use super::tracker_args::TrackerArgs;
use crate::client::{Event, Fields};
use crate::model::json::without_bom;
use crate::os::{self, StopSignals};

#[derive(clap::Args)]
pub(super) struct AnnounceCommand {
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
    /// Show that joining needs a password
    #[arg(long)]
    password: bool,
    /// Hide the server from all lists, and print the join code that friends use to find it
    #[arg(long)]
    private: bool,
    /// A custom key and value, defined by the game; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    meta: Vec<(String, String)>,
    /// A label; may be repeated
    #[arg(long = "tag", value_name = "TEXT")]
    tags: Vec<String>,
    /// A description, which is shown by a look-up but not in lists
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A mod that the server runs; may be repeated
    #[arg(long = "mod", value_name = "TEXT")]
    mods: Vec<String>,
    /// The port at which the server answers the tracker's queries, if that is not --port
    #[arg(long, value_name = "PORT")]
    query_port: Option<u16>,
    /// A DNS name for the server, which a tracker that queries the game lists if it leads here
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    /// List the server under the publisher that owns this token
    #[arg(long, env = "MUSTER_PUBLISHER_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    publisher_token: Option<String>,
    /// List the server under this IP, instead of the one that it connects from
    #[arg(long, value_name = "IP", requires = "publisher_token")]
    server_ip: Option<IpAddr>,
    /// List the server under the account whose token is in FILE, which is read at each registration
    #[arg(long, value_name = "FILE")]
    account_token_file: Option<PathBuf>,
    /// Save the key in FILE and the identity in FILE.PORT.identity, so that the server keeps its id and can
    /// register again at once after a crash
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// How often to replace the server's secret key
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    rotate: Duration,
    /// Where to send UDP pings [default: the URL's host, and the port that the tracker reports]
    #[arg(long, value_name = "HOST:PORT")]
    ping: Option<String>,
    /// Connect from this local address, so that the server is listed under it
    #[arg(long, value_name = "IP")]
    source: Option<IpAddr>,
    #[command(flatten)]
    tracker: TrackerArgs,
}

impl AnnounceCommand {
    pub(super) async fn run(self) -> Result<()> {
        let mut signals = StopSignals::new()?;
        let client = self
            .source
            .into_iter()
            .fold(self.tracker.builder()?, |builder, ip| builder.local_address(ip))
            .build()?;
        let mut announcement =
            client.announce(&self.game, self.port, self.fields()).rotate_every(self.rotate);
        if let Some(token) = &self.publisher_token {
            announcement = announcement.publisher_token(token);
        }
        if let Some(ip) = self.server_ip {
            announcement = announcement.server_ip(ip);
        }
        if let Some(path) = self.account_token_file {
            announcement = announcement.account_token(move || read_token(path.clone()));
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

    fn fields(&self) -> Fields {
        Fields::new()
            .name(&self.name)
            .map(&self.map)
            .mode(&self.mode)
            .version(&self.version)
            .players(self.players)
            .max_players(self.max_players)
            .bots(self.bots.unwrap_or_default())
            .password(self.password)
            .private(self.private)
            .meta(self.meta.clone())
            .tags(&self.tags)
            .description(self.description.as_deref().unwrap_or_default())
            .mods(&self.mods)
            .query_port(self.query_port.unwrap_or_default())
            .hostname(self.hostname.as_deref().unwrap_or_default())
    }
}

async fn read_token(path: PathBuf) -> Result<String> {
    let bytes =
        tokio::fs::read(&path).await.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(without_bom(&bytes)).into())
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
        Event::Reserved { seats, .. } => format!("{seats} seats are held for a party"),
        Event::Rejected(problem) => format!("an update was refused: {}", problem.detail),
    }
}

fn say(text: &str) {
    eprintln!("{}", terminal_safe(text));
}

/// Reads one JSON object of field changes from each line of standard input, and sends it to `updates`. When
/// the input ends, this task returns but the server stays listed.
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
