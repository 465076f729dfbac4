//! Serves `/metrics`. It reads only counters that are kept up to date elsewhere, so its cost does not depend
//! on the number of servers.

use http::StatusCode;

use crate::directory::CountryAndCheckCounts;
use crate::metrics::{CONTENT_TYPE, ScrapeValues};
use crate::model::{Country, Refusal};
use crate::net::http::reply::{self, Reply};
use crate::tracker::Tracker;

const LABELLED_GAMES: usize = 100;

pub(super) fn metrics(tracker: &Tracker) -> Result<Reply, Refusal> {
    let store = tracker.store_status();
    let CountryAndCheckCounts { reachable, unreachable, mut countries } =
        tracker.directory().country_and_check_counts();
    countries.entry(None).or_default();
    let unchecked = countries.values().sum::<i64>() - reachable - unreachable;
    let label = |country: Option<Country>| country.map_or("(unknown)".into(), |it| it.to_string());
    let limits = &tracker.gate().policy().settings.limits;
    let totals = tracker.directory().totals();
    let levels = ScrapeValues {
        games: games(tracker),
        publishers: publishers(tracker),
        countries: countries
            .into_iter()
            .map(|(country, servers)| (label(country), servers))
            .collect(),
        reachability: [("reachable", reachable), ("unreachable", unreachable), ("none", unchecked)],
        private_servers: totals.private,
        large_bytes: totals.large_bytes,
        max_large_bytes: limits.large_field_bytes,
        max_servers: limits.max_servers,
        bans: tracker.moderation().restrictions().count_bans(),
        unenforced_bans: tracker.gate().count_unenforced_bans(),
        store_up: store.is_up,
        directory_lag: store.lag,
        awaiting_recovery: store.awaiting_recovery,
        pending_renewals: store.pending_renewals,
        shards: store.shards,
        journal_bytes: tracker.directory().journal_bytes(),
        memory_headroom: tracker.machine().memory.headroom(),
    };
    let text = tracker.metrics().render(&levels).map_err(Refusal::internal)?;
    Ok(reply::bytes(StatusCode::OK, CONTENT_TYPE, text))
}

/// Returns the labels and the counts of every publisher in the settings, including those that have no server.
fn publishers(tracker: &Tracker) -> Vec<([String; 2], [i64; 2])> {
    let policy = tracker.gate().policy();
    let all = policy
        .settings
        .games
        .iter()
        .flat_map(|(game, it)| it.publishers.iter().map(move |it| (game, &it.name)));
    all.map(|(game, name)| {
        ([game.to_string(), name.to_string()], tracker.directory().publisher_counts(game, name))
    })
    .collect()
}

/// Returns the label, server count and player count of up to [`LABELLED_GAMES`] games: first those in the
/// settings, and then the largest. A final `(other)` entry sums the remaining games.
fn games(tracker: &Tracker) -> Vec<(String, u64, u64)> {
    let policy = tracker.gate().policy();
    let directory = tracker.directory();
    let (largest, _, totals) = directory.largest(LABELLED_GAMES);
    let configured =
        policy.settings.games.keys().chain(policy.settings.allowed_games.iter().flatten());
    let mut games: Vec<(String, u64, u64)> = Vec::new();
    for game in configured.chain(largest.iter().map(|(game, _)| game)) {
        if games.len() < LABELLED_GAMES && !games.iter().any(|(label, ..)| label == game.as_str()) {
            // Prefer the counts in `largest`. They were read at the same moment as `totals`, so subtracting
            // them gives the right figures for `(other)`.
            let known = largest.iter().find(|(other, _)| other == game);
            let counts = known.map_or_else(|| directory.counts(game), |&(_, counts)| counts);
            games.push((game.to_string(), counts.servers(), counts.players));
        }
    }
    let other_servers = totals.servers().saturating_sub(games.iter().map(|game| game.1).sum());
    let other_players = totals.players.saturating_sub(games.iter().map(|game| game.2).sum());
    games.push(("(other)".into(), other_servers, other_players));
    games
}
