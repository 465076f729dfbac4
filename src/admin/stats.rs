//! Live counts.

use schemars::JsonSchema;
use serde::Serialize;

use super::call::Call;
use super::route::{Json, Plain};
use crate::config::Role;
use crate::directory::encode::GameCounts;
use crate::model::Refusal;
use crate::store::FrontEnd;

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

pub(super) async fn get(call: Call, _: Plain, (): ()) -> Result<Json<Stats>, Refusal> {
    let tracker = &call.tracker;
    let sanctions = call.sanctions();
    let (games, _, totals) = tracker.directory.catalog.largest(100);
    let mut frontends = tracker.store.front_ends();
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
            kind: if tracker.gate.policy().settings.store.redis.is_some() {
                "redis"
            } else {
                "embedded"
            },
            up: tracker.mirror.is_store_up(),
            stale: tracker.mirror.is_stale(),
            lag_seconds: tracker.store.lag().as_secs_f64(),
        },
        you: Identity { name: call.token.name.clone(), role: call.token.role },
    }))
}
