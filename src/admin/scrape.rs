//! `/metrics`. It reads running counts only, so it costs the same for any number of servers.

use http::StatusCode;

use crate::frontend::http::reply::{self, Reply};
use crate::metrics::{CONTENT_TYPE, Levels};
use crate::tracker::Tracker;

const LABELLED_GAMES: usize = 100;

pub(super) fn metrics(tracker: &Tracker) -> Reply {
    let levels = Levels {
        games: games(tracker),
        max_servers: tracker.gate.policy().settings.limits.max_servers,
        bans: tracker.gate.sanctions().bans.len(),
        store_up: tracker.mirror.is_store_up(),
        directory_lag: tracker.store.lag(),
        awaiting_recovery: tracker.mirror.roster.ghosts(),
    };
    match tracker.metrics.render(&levels) {
        Ok(text) => reply::bytes(StatusCode::OK, CONTENT_TYPE, text),
        Err(error) => {
            reply::bytes(StatusCode::INTERNAL_SERVER_ERROR, reply::TEXT, error.to_string())
        }
    }
}

/// The configured games, then the largest, then the sum of the rest.
fn games(tracker: &Tracker) -> Vec<(String, u64, u64)> {
    let policy = tracker.gate.policy();
    let catalog = &tracker.directory.catalog;
    let (largest, _, totals) = catalog.largest(LABELLED_GAMES);
    let configured =
        policy.settings.games.keys().chain(policy.settings.allowed_games.iter().flatten());
    let mut games: Vec<(String, u64, u64)> = Vec::new();
    for game in configured.chain(largest.iter().map(|(game, _)| game)) {
        if games.len() < LABELLED_GAMES && !games.iter().any(|(label, ..)| label == game.as_str()) {
            // From the same moment as the totals where possible, so that the rest adds up.
            let known = largest.iter().find(|(other, _)| other == game);
            let counts = known.map_or_else(|| catalog.counts(game), |&(_, counts)| counts);
            games.push((game.to_string(), counts.servers(), counts.players));
        }
    }
    let other_servers = totals.servers().saturating_sub(games.iter().map(|game| game.1).sum());
    let other_players = totals.players.saturating_sub(games.iter().map(|game| game.2).sum());
    games.push(("(other)".into(), other_servers, other_players));
    games
}
