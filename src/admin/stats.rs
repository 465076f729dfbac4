//! Live counts.

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::AsViewer;
use super::parameters::NoParameters;
use crate::config::Role;
use crate::directory::encode::GameCounts;
use crate::model::Refusal;
use crate::net::http::typed::{Json, Query};
use crate::tracker::FrontEnd;

#[derive(Serialize, JsonSchema)]
pub(super) struct Stats {
    servers: u64,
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
}

pub(super) async fn get(caller: AsViewer, _: Query<NoParameters>) -> Result<Json<Stats>, Refusal> {
    let tracker = &caller.tracker;
    let sanctions = tracker.moderation().sanctions();
    let store = tracker.store_status();
    let (games, _, totals) = tracker.directory().largest(100);
    let mut frontends = tracker.front_ends().await;
    frontends.sort_by_key(|front_end| front_end.started_at);
    Ok(Json(Stats {
        servers: totals.servers(),
        players: totals.players,
        bans: sanctions.bans.len(),
        rules: sanctions.rules.len(),
        blocked_networks: sanctions.blocklists.iter().map(|(list, _)| list.networks).sum(),
        paused: sanctions.is_paused,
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
        you: Identity { name: caller.token.name.clone(), role: caller.token.role },
    }))
}
