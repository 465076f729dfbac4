//! The page that shows one server, including its description, player names and mods.

use std::sync::Arc;

use askama::Template;
use compact_str::CompactString;
use percent_encoding::percent_decode_str;

use super::display::{DisplayedServer, counted};
use super::link::{self, UrlParameters};
use crate::directory::ServerSelector;
use crate::frontend::http::player::Player;
use crate::model::{Endpoint, Game, LargeFieldValue, Refusal, ServerDetails, shown};
use crate::net::http::reply::Reply;
use crate::scheduler::time_for;

/// The worst-case time to clean up and HTML-escape one byte of a server's text.
const NANOSECONDS_PER_BYTE: u64 = 50;

#[derive(Template)]
#[template(path = "server.html")]
struct ServerPage {
    game: Game,
    server: DisplayedServer,
    /// The fields as the server wrote them, which is how filters take them.
    written: Arc<ServerDetails>,
    second: Option<Endpoint>,
    description: Vec<CompactString>,
    player_names: Vec<CompactString>,
    mods: Vec<CompactString>,
    meta: Vec<[CompactString; 2]>,
    is_stale: bool,
}

impl ServerPage {
    /// Returns a link to the game's server list, filtered to the servers whose field `name` has this value.
    fn others_with(&self, name: &str, value: &str) -> String {
        link::to_game(&self.game) + &UrlParameters::default().link_with(name, value)
    }
}

pub(super) async fn page(player: &Player<'_>, game: Game, handle: &str) -> Result<Reply, Refusal> {
    let directory = player.tracker.directory();
    let handle = percent_decode_str(handle).decode_utf8_lossy().parse()?;
    let listing = directory.find(&game, ServerSelector::Public(handle)).await?;
    let (public_listing, details, is_stale) =
        (directory.show(&listing), listing.details, directory.is_stale());
    let longest = time_for(details.text_bytes(), NANOSECONDS_PER_BYTE);
    let render = move || {
        let show = |text: &str| shown(text, public_listing.details.markup);
        let lines = |value: &Option<LargeFieldValue>| {
            value.iter().flat_map(|it| it.text().lines()).map(show).collect()
        };
        let [description, player_names, mods] = details.large().0.each_ref().map(lines);
        super::html(&ServerPage {
            game,
            server: DisplayedServer::new(&public_listing),
            written: details.clone(),
            second: public_listing.second,
            description,
            player_names,
            mods,
            meta: details.meta.pairs().map(|(key, value)| [key, value].map(show)).collect(),
            is_stale,
        })
    };
    player.run(longest, render).await
}
