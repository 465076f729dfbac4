//! Live counts.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::AsViewer;
use super::parameters::NoParameters;
use crate::config::{Role, Token};
use crate::directory::encode::GameCounts;
use crate::model::{Game, Refusal};
use crate::net::http::typed::{Json, Query};
use crate::tracker::FrontEnd;

/// For a token that is kept to some games, only what belongs to those is counted.
#[derive(Serialize, JsonSchema)]
pub(super) struct Stats {
    /// Those in public lists.
    servers: u64,
    private_servers: u64,
    players: u64,
    bans: usize,
    rules: usize,
    /// In all block lists together.
    blocked_networks: usize,
    paused: bool,
    /// The 100 largest.
    games: Vec<GameCounts>,
    /// Those that the store has heard from in the last 5 s.
    frontends: Vec<FrontEnd>,
    store: StoreState,
    /// The token that asked.
    you: Identity,
}

#[derive(Serialize, JsonSchema)]
struct StoreState {
    /// `embedded` or `redis`.
    kind: &'static str,
    up: bool,
    /// Whether lists may hold servers that the store does not.
    stale: bool,
    lag_seconds: f64,
}

#[derive(Serialize, JsonSchema)]
struct Identity {
    name: String,
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    games: Option<Vec<Game>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_hits: Option<usize>,
}

pub(super) async fn get(caller: AsViewer, _: Query<NoParameters>) -> Result<Json<Stats>, Refusal> {
    let (tracker, token) = (&caller.tracker, &caller.token);
    let (directory, moderation) = (tracker.directory(), tracker.moderation());
    let (sanctions, store) = (moderation.sanctions().clone(), tracker.store_status());
    let (mut games, _, totals) = directory.largest(100);
    let (mut servers, mut players) = (totals.servers(), totals.players);
    let mut private_servers = directory.count_private(None);
    let (mut bans, mut blocked_networks, mut frontends) = (sanctions.count_bans(), 0, Vec::new());
    if let Some(own) = &token.games {
        let own: BTreeSet<_> = own.iter().collect();
        games = own.into_iter().map(|game| (game.clone(), directory.counts(game))).collect();
        games.sort_by_key(|(_, counts)| Reverse(counts.servers()));
        servers = games.iter().map(|(_, counts)| counts.servers()).sum();
        private_servers = games.iter().map(|(game, _)| directory.count_private(Some(game))).sum();
        players = games.iter().map(|(_, counts)| counts.players).sum();
        bans = moderation.bans().iter().filter(|ban| token.sees(ban.game.as_ref())).count();
    } else {
        blocked_networks = sanctions.blocklists().iter().map(|(list, _)| list.networks).sum();
        frontends = tracker.front_ends().await;
        frontends.sort_by_key(|front_end| front_end.started_at);
    }
    let Token { name, role, games: own_games, max_hits, .. } = token.clone();
    Ok(Json(Stats {
        servers,
        private_servers,
        players,
        bans,
        rules: sanctions.rules().filter(|rule| token.sees(rule.game.as_ref())).count(),
        blocked_networks,
        paused: sanctions.is_paused(),
        games: GameCounts::all(&games),
        frontends,
        store: StoreState {
            kind: if tracker.gate().policy().settings.store.redis.is_some() {
                "redis"
            } else {
                "embedded"
            },
            up: store.is_up,
            stale: tracker.directory().is_stale(),
            lag_seconds: store.lag.as_secs_f64(),
        },
        you: Identity { name, role, games: own_games, max_hits },
    }))
}
