//! A small image of one server's name, state and players, which any site can embed.

use std::time::Duration;

use askama::Template;
use http::StatusCode;
use http::header::CACHE_CONTROL;
use tokio::time::timeout;

use super::link;
use crate::frontend::http::player::{Player, public_server};
use crate::history::HistoryRange;
use crate::model::{ErrorCode, Refusal, or_unnamed, server_name};
use crate::net::http::reply::{self, Reply};
use crate::site::SVG;

/// How long the badge of a server that is down waits for its name, before it shows the address.
const HISTORY_TIMEOUT: Duration = Duration::from_millis(500);
const MOST_CHARACTERS: usize = 40;
/// The space on each side of a text, in pixels.
const PADDING: usize = 8;
const UP: &str = "#1e7d4a";
const DOWN: &str = "#b8232b";
const UNKNOWN: &str = "#67615a";

#[derive(Template)]
#[template(path = "badge.svg")]
struct Badge {
    name: String,
    state: String,
    colour: &'static str,
}

pub(in crate::frontend::http) async fn badge(
    player: &Player<'_>,
    game: &str,
    server: &str,
) -> Result<Reply, Refusal> {
    let (tracker, game, server) = (player.tracker, link::read_game(game)?, public_server(server)?);
    let (directory, history) = (tracker.directory(), tracker.history());
    directory.until_loaded().await?;
    let online = |server| {
        let details = directory.find_counted(&game, server)?.public?.details;
        let players = super::display::players(details.players(), details.max_players);
        Some(Badge::new(&server_name(&details), format!("online · {players}"), UP))
    };
    let offline = |name: &str| Some(Badge::new(name, "offline".into(), DOWN));
    let badge = match online(server) {
        None if history.is_failing() => offline(&server.to_string()),
        None => match timeout(
            HISTORY_TIMEOUT,
            history.of_server(player.requester(), &game, server, HistoryRange::Hour),
        )
        .await
        {
            Ok(Ok((_, Some(down)))) => offline(&or_unnamed(down.name.into())),
            // The server has an id, and is now listed at another address.
            Ok(Ok((history, None))) => online(history.key),
            Ok(Err(refusal)) if refusal.code == ErrorCode::NotRegistered => None,
            // Without history, or without the database, all that is known is that the server is not listed.
            _ => offline(&server.to_string()),
        },
        online => online,
    };
    let status = if badge.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    let badge =
        badge.unwrap_or_else(|| Badge::new(&server.to_string(), "not listed".into(), UNKNOWN));
    Ok(reply::with(
        reply::image(status, SVG, super::render(&badge)),
        [(CACHE_CONTROL, "max-age=30")],
    ))
}

impl Badge {
    fn new(name: &str, state: String, colour: &'static str) -> Self {
        // XML has no way to write these two characters.
        let mut characters = name.chars().filter(|c| !matches!(c, '\u{fffe}' | '\u{ffff}'));
        let mut name: String = characters.by_ref().take(MOST_CHARACTERS).collect();
        name.extend(characters.next().map(|_| '…'));
        Self { name, state, colour }
    }
}

/// Estimates a text's width in pixels. The image then stretches the text to that width, so it always fits.
fn width(text: &str) -> usize {
    let of_character = |c: char| match c {
        ' ' | 'i' | 'j' | 'l' | 'I' | '.' | ',' | ':' | ';' | '!' | '|' | '\'' | '·' => 4,
        'm' | 'w' | 'M' | 'W' | '@' | '%' | '…' => 11,
        '\u{300}'..='\u{36f}' | '\u{200d}' | '\u{fe0f}' => 0,
        '\u{2000}'.. => 13,
        _ if c.is_uppercase() => 8,
        _ => 7,
    };
    text.chars().map(of_character).sum::<usize>().max(1)
}
