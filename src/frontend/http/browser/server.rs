//! The page that shows one server, including its description, player names and mods. In a game that has history,
//! it shows that too, and stays while the server is down.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use compact_str::CompactString;
use tokio::time::timeout;

use super::display::{self, DisplayedServer, counted, grouped};
use super::frame::Frame;
use super::link::UrlParameters;
use crate::directory::ServerSelector;
use crate::frontend::http::player::{Player, public_server};
use crate::history::{DownServer, HistoryRange, ServerHistory};
use crate::model::{
    Endpoint, ErrorCode, Game, IdOrAddress, LargeFieldValue, Listing, Refusal, ServerDetails,
    Timestamp, or_unnamed, shown,
};
use crate::net::http::reply::Reply;
use crate::scheduler::time_for;
use crate::site;

/// The worst-case time to clean up and HTML-escape one byte of a server's text.
const NANOSECONDS_PER_BYTE: u64 = 50;
/// How long the page of a listed server waits for its history, before it is sent without.
const HISTORY_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Template)]
#[template(path = "server.html")]
struct ServerPage {
    frame: Frame,
    game: Game,
    server: DisplayedServer,
    /// The fields as the server wrote them, which is how filters take them.
    written: Arc<ServerDetails>,
    second: Option<Endpoint>,
    description: Vec<CompactString>,
    player_names: Vec<CompactString>,
    mods: Vec<CompactString>,
    meta: Vec<[CompactString; 2]>,
    /// The last 30 days, if the game has history and the database has answered.
    history: Option<ServerHistory>,
    links: ServerLinks,
}

#[derive(Template)]
#[template(path = "down_server.html")]
struct DownServerPage {
    frame: Frame,
    game: Game,
    name: CompactString,
    address: Endpoint,
    history: ServerHistory,
    links: ServerLinks,
}

struct ServerLinks {
    /// The scheme and host of the site.
    origin: String,
    /// The paths of the server's page and of its history.
    page: String,
    history: String,
}

impl ServerLinks {
    fn new(origin: String, game: &Game, server: IdOrAddress) -> Self {
        let history = format!("/v1/games/{game}/lookup/{}/history", site::path_segment(server));
        Self { origin, page: site::server_path(game, server), history }
    }
}

impl ServerPage {
    /// Returns a link to the game's server list, filtered to the servers whose field `name` has this value.
    fn others_with(&self, name: &str, value: &str) -> String {
        site::game_path(&self.game) + &UrlParameters::default().link_with(name, value)
    }
}

pub(super) async fn page(
    player: &Player<'_>,
    game: Game,
    server: &str,
    origin: String,
) -> Result<Reply, Refusal> {
    let (tracker, server) = (player.tracker, public_server(server)?);
    let (directory, has_history) = (tracker.directory(), tracker.site().has_history(&game));
    let read_history =
        || tracker.history().of_server(player.requester(), &game, server, HistoryRange::Month);
    let (listing, history) = match directory.find(&game, ServerSelector::Public(server)).await {
        Ok(listing) if has_history && !tracker.history().is_failing() => {
            let answer = timeout(HISTORY_TIMEOUT, read_history()).await;
            (listing, answer.ok().and_then(Result::ok).map(|(history, _)| history))
        }
        Ok(listing) => (listing, None),
        Err(refusal) if has_history && refusal.code == ErrorCode::NotRegistered => {
            match read_history().await? {
                (history, Some(down)) => return Ok(down_page(player, game, down, history, origin)),
                // The server is listed at another address than the one in the link, or has just come back.
                (history, None) => (
                    directory.find(&game, ServerSelector::Public(history.key)).await?,
                    Some(history),
                ),
            }
        }
        Err(refusal) => return Err(refusal),
    };
    listed_page(player, listing, history, origin).await
}

async fn listed_page(
    player: &Player<'_>,
    listing: Listing,
    history: Option<ServerHistory>,
    origin: String,
) -> Result<Reply, Refusal> {
    let (game, public_listing) =
        (listing.id.game.clone(), player.tracker.directory().show(&listing));
    let links = ServerLinks::new(origin, &game, listing.id_or_address());
    let (site, details) = (player.tracker.site(), listing.details);
    let server = DisplayedServer::new(&public_listing, &game, &site);
    let playing = server.playing();
    let map = if server.map.is_empty() { String::new() } else { format!(" on {}", server.map) };
    let preview = format!("Online, with {playing} players{map}, at {}.", server.address);
    let frame = Frame::of(player.tracker, &format!("{} · {}", server.name, site.title(&game)));
    let frame = frame.with_preview(&links.page, preview);
    let longest = time_for(details.text_bytes(), NANOSECONDS_PER_BYTE);
    let render = move || {
        let show = |text: &str| shown(text, public_listing.details.markup);
        let lines = |value: &Option<LargeFieldValue>| {
            value.iter().flat_map(|it| it.text().lines()).map(show).collect()
        };
        let [description, player_names, mods] = details.large().0.each_ref().map(lines);
        super::html(&ServerPage {
            frame,
            game,
            server,
            written: details.clone(),
            second: public_listing.second,
            description,
            player_names,
            mods,
            meta: details.meta.pairs().map(|(key, value)| [key, value].map(show)).collect(),
            history,
            links,
        })
    };
    player.run(longest, render).await
}

fn down_page(
    player: &Player<'_>,
    game: Game,
    DownServer { name, address }: DownServer,
    history: ServerHistory,
    origin: String,
) -> Reply {
    let (links, name) = (ServerLinks::new(origin, &game, history.key), or_unnamed(name.into()));
    let frame =
        Frame::of(player.tracker, &format!("{name} · {}", player.tracker.site().title(&game)));
    let frame =
        frame.with_preview(&links.page, format!("Offline since {}.", date(history.last_seen)));
    super::html(&DownServerPage { frame, game, name, address, history, links })
}

/// Formats a time as its date in UTC. The page's script replaces it with the visitor's local date and time.
fn date(time: Timestamp) -> String {
    time.to_string().split('T').take(1).collect()
}
