//! The handler for `GET /stats`, which returns live counts and the status of the front ends and the store.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::authorized::AuthorizedViewer;
use super::parameters::NoParameters;
use crate::config::{AdminToken, Role};
use crate::directory::encode::GameCounts;
use crate::model::{Game, Refusal};
use crate::net::http::typed::{Json, Query};
use crate::tracker::{FrontEndInfo, FrontEnds, SilentFrontEnd};

/// Live counts and status. If the token is restricted to some games, only those games are counted.
#[derive(Serialize, JsonSchema)]
pub(super) struct Stats {
    /// The number of servers in public lists.
    servers: u64,
    private_servers: u64,
    players: u64,
    bans: usize,
    rules: usize,
    /// The total number of networks in all block lists.
    blocked_networks: usize,
    paused: bool,
    /// The 100 largest games.
    games: Vec<GameCounts>,
    /// The front ends that have contacted the store in the last 5 s.
    frontends: Vec<FrontEndInfo>,
    /// The front ends that have stopped contacting the store in the last hour, without shutting down.
    silent_frontends: Vec<SilentFrontEnd>,
    /// Whether this front end has `geoip.asn_database`.
    has_asn_database: bool,
    /// The number of bans of operators that refuse nobody on this front end, because its ASN database is missing
    /// or lacks them.
    unenforced_bans: usize,
    store: StoreState,
    /// The token that made this request.
    you: TokenInfo,
}

#[derive(Serialize, JsonSchema)]
struct StoreState {
    /// The type of store: `embedded` or `redis`.
    kind: &'static str,
    up: bool,
    /// Whether lists may contain servers that are no longer in the store.
    stale: bool,
    lag_seconds: f64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Identity")]
struct TokenInfo {
    name: String,
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    games: Option<Vec<Game>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_hits: Option<usize>,
}

pub(super) async fn get(
    caller: AuthorizedViewer,
    _: Query<NoParameters>,
) -> Result<Json<Stats>, Refusal> {
    let (tracker, token) = (&caller.tracker, &caller.token);
    let (directory, moderation) = (tracker.directory(), tracker.moderation());
    let (restrictions, store) = (moderation.restrictions().clone(), tracker.store_status());
    let (mut games, _, totals) = directory.largest(100);
    let (mut servers, mut players) = (totals.servers(), totals.players);
    let mut private_servers = totals.private;
    let (mut bans, mut blocked_networks, mut frontends) =
        (restrictions.count_bans(), 0, FrontEnds::default());
    if let Some(own) = &token.games {
        let own: BTreeSet<_> = own.iter().collect();
        games = own.into_iter().map(|game| (game.clone(), directory.counts(game))).collect();
        games.sort_by_key(|(_, counts)| Reverse(counts.servers()));
        servers = games.iter().map(|(_, counts)| counts.servers()).sum();
        private_servers = games.iter().map(|(_, counts)| counts.private).sum();
        players = games.iter().map(|(_, counts)| counts.players).sum();
        bans = moderation.bans().iter().filter(|ban| token.may_access(ban.game.as_ref())).count();
    } else {
        blocked_networks = restrictions.blocklists().iter().map(|(list, _)| list.networks).sum();
        frontends = tracker.front_ends().await;
        frontends.running.sort_by_key(|front_end| front_end.started_at);
    }
    let AdminToken { name, role, games: own_games, max_hits, .. } = token.clone();
    Ok(Json(Stats {
        servers,
        private_servers,
        players,
        bans,
        rules: restrictions.rules().filter(|rule| token.may_access(rule.game.as_ref())).count(),
        blocked_networks,
        paused: restrictions.is_paused(),
        games: GameCounts::all(&games),
        frontends: frontends.running,
        silent_frontends: frontends.silent,
        has_asn_database: tracker.gate().policy().asn_database.is_some(),
        unenforced_bans: tracker.gate().count_unenforced_bans(),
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
        you: TokenInfo { name, role, games: own_games, max_hits },
    }))
}
