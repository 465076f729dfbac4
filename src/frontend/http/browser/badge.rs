//! A small image of one server's name, state and players, which any site can embed.

use askama::Template;
use http::StatusCode;
use http::header::CACHE_CONTROL;

use super::link;
use crate::frontend::http::player::{Player, public_server};
use crate::history::HistoryRange;
use crate::model::{ErrorCode, Refusal, or_unnamed, server_name};
use crate::net::http::reply::{self, Reply};
use crate::site::SVG;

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
    let listed = tracker.directory().count_one(&game, server).and_then(|server| server.public);
    let (status, badge) = if let Some(listed) = listed {
        let players = super::display::players(listed.details.players(), listed.details.max_players);
        (
            StatusCode::OK,
            Badge::new(&server_name(&listed.details), format!("online · {players}"), UP),
        )
    } else {
        match tracker.history().of_server(&game, server, HistoryRange::Hour).await {
            Ok((_, Some(down))) => {
                (StatusCode::OK, Badge::new(&or_unnamed(down.name.into()), "offline".into(), DOWN))
            }
            // Without history, or without the database, all that is known is that the server is not listed.
            Err(refusal) if refusal.code != ErrorCode::NotRegistered => {
                (StatusCode::OK, Badge::new(&server.to_string(), "offline".into(), DOWN))
            }
            _ => (
                StatusCode::NOT_FOUND,
                Badge::new(&server.to_string(), "not listed".into(), UNKNOWN),
            ),
        }
    };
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
