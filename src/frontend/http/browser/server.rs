//! One server, with its large fields.

use askama::Template;
use compact_str::CompactString;
use percent_encoding::percent_decode_str;

use super::link::{self, Parameters};
use super::words::{Server, counted};
use crate::directory::Sought;
use crate::frontend::http::player::Player;
use crate::model::{Endpoint, Game, Large, Refusal, plain};
use crate::net::http::reply::Reply;

#[derive(Template)]
#[template(path = "server.html")]
struct ServerPage {
    game: Game,
    server: Server,
    second: Option<Endpoint>,
    description: Vec<CompactString>,
    player_names: Vec<CompactString>,
    mods: Vec<CompactString>,
    meta: Vec<[CompactString; 2]>,
    is_stale: bool,
}

impl ServerPage {
    /// The list of the game's servers that have this value too.
    fn others_with(&self, name: &str, value: &str) -> String {
        link::to_game(&self.game) + &Parameters::default().link_with(name, value)
    }
}

pub(super) async fn page(player: &Player<'_>, game: Game, handle: &str) -> Result<Reply, Refusal> {
    let directory = player.tracker.directory();
    let handle = percent_decode_str(handle).decode_utf8_lossy().parse()?;
    let (shown, details) = directory.look_up(&game, Sought::Public(handle)).await?;
    let lines =
        |value: &Option<Large>| value.iter().flat_map(|it| it.text().lines()).map(plain).collect();
    let [description, player_names, mods] = details.extras().large.each_ref().map(lines);
    Ok(super::html(&ServerPage {
        game,
        server: Server::new(&shown),
        second: shown.second,
        description,
        player_names,
        mods,
        meta: details.meta.pairs().map(|(key, value)| [key, value].map(plain)).collect(),
        is_stale: directory.is_stale(),
    }))
}
