//! The handlers that search the servers of all games, rank subnets, unlist a server and pause registration.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::num::NonZeroU16;
use std::time::Duration;

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AuthorizedAdmin, AuthorizedModerator, AuthorizedViewer};
use super::listed_server::ListedServer;
use super::paging::{PageInfo, PageRequest};
use super::parameters::{ReasonQuery, in_path, parsed};
use crate::directory::query::MAX_LIMIT;
use crate::model::{
    Endpoint, ErrorCode, Game, Ip, Listing, ListingId, Network, RandomId, Refusal, Subnet, fold,
    has_folded,
};
use crate::moderation::{AdminAction, ListingEnforcer, Reason, Restriction};
use crate::net::http::typed::{Json, Path, Query};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ServerSearch {
    /// Only servers with this text in any text field or in the game's name. Case, accents and colour codes
    /// are ignored.
    q: Option<String>,
    game: Option<Game>,
    /// Only servers at this address or in this network.
    network: Option<Network>,
    /// Only servers that registered at most this long ago, such as `15m`.
    #[serde(default, with = "crate::model::duration")]
    #[schemars(with = "Option<String>", example = &"15m")]
    max_age: Option<Duration>,
    /// Only servers that registered at least this long ago.
    #[serde(default, with = "crate::model::duration")]
    #[schemars(with = "Option<String>", example = &"1s")]
    min_age: Option<Duration>,
    /// Only servers with at least this many players.
    min_players: Option<u16>,
    /// The order of the servers, by address by default. Subnets are always ranked by their number of servers.
    sort: Option<ServerSort>,
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
    /// The `next` value from the previous page.
    cursor: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum ServerSort {
    Address,
    Players,
}

impl ServerSearch {
    fn paging(&self) -> PageRequest {
        PageRequest { limit: self.limit, cursor: self.cursor.clone() }
    }

    fn matches(&self, caller: &AuthorizedViewer) -> Result<impl Iterator<Item = Listing>, Refusal> {
        self.game.iter().try_for_each(|game| caller.check_game(Some(game)))?;
        let now = caller.tracker.now();
        let wanted = self.q.as_deref().map(fold);
        let ages = self.min_age.unwrap_or(Duration::ZERO)..=self.max_age.unwrap_or(Duration::MAX);
        Ok(caller.tracker.registry().all_listings().filter(move |listing| {
            let Listing { id: ListingId { endpoint, game }, details, .. } = listing;
            let keys = details.meta.pairs().map(|(key, _)| key);
            let short = details.short_texts().map(|(_, text)| text);
            let large = details.large().iter().flat_map(|(_, value)| value.text().lines());
            let mut texts = [game.as_str()].into_iter().chain(short).chain(keys).chain(large);
            caller.token.may_access(Some(game))
                && self.game.as_ref().is_none_or(|only| only == game)
                && self
                    .network
                    .is_none_or(|network| network.widened_to_host().contains(endpoint.ip))
                && self.min_players.is_none_or(|least| details.players() >= least)
                && ages.contains(&(now - listing.registered_at))
                && wanted
                    .as_ref()
                    .is_none_or(|it| texts.any(|text| has_folded(&details.markup.strip(text), it)))
        }))
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Found")]
pub(super) struct ServerPage {
    servers: Vec<ListedServer>,
    #[serde(flatten)]
    position: PageInfo,
}

pub(super) async fn search(
    caller: AuthorizedViewer,
    Query(search): Query<ServerSearch>,
) -> Result<Json<ServerPage>, Refusal> {
    let (matches, paging) = (search.matches(&caller)?, search.paging());
    let address = |listing: &Listing| (listing.id.endpoint, listing.id.game.clone());
    let (listings, position) = if search.sort == Some(ServerSort::Players) {
        let key = |listing: &Listing| (Reverse(listing.details.players()), address(listing));
        paging.page(matches.map(|listing| (key(&listing), listing)))?
    } else {
        paging.page(matches.map(|listing| (address(&listing), listing)))?
    };
    let servers = listings.into_iter().map(|it| ListedServer::new(&caller.tracker, it)).collect();
    Ok(Json(ServerPage { servers, position }))
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Ranking")]
pub(super) struct SubnetRanking {
    subnets: Vec<RankedSubnet>,
    #[serde(flatten)]
    position: PageInfo,
}

#[derive(Serialize, JsonSchema)]
struct RankedSubnet {
    /// The subnet: a /24 for IPv4, or a /48 for IPv6.
    subnet: Network,
    servers: usize,
    /// The most recently registered server in the subnet.
    newest: ListedServer,
}

pub(super) async fn subnets(
    caller: AuthorizedViewer,
    Query(search): Query<ServerSearch>,
) -> Result<Json<SubnetRanking>, Refusal> {
    let mut subnets = HashMap::<Subnet, (usize, Listing)>::new();
    for listing in search.matches(&caller)? {
        let (servers, newest) =
            subnets.entry(listing.id.endpoint.ip.subnet()).or_insert_with(|| (0, listing.clone()));
        *servers += 1;
        if listing.registered_at > newest.registered_at {
            *newest = listing;
        }
    }
    let keyed = subnets.into_iter().map(|(subnet, (servers, newest))| {
        let subnet = subnet.network();
        ((Reverse(servers), subnet), (subnet, servers, newest))
    });
    let (page, position) = search.paging().page(keyed)?;
    let ranked = |(subnet, servers, newest)| RankedSubnet {
        subnet,
        servers,
        newest: ListedServer::new(&caller.tracker, newest),
    };
    Ok(Json(SubnetRanking { subnets: page.into_iter().map(ranked).collect(), position }))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ServerPath {
    #[serde(deserialize_with = "in_path")]
    game: Game,
    #[serde(deserialize_with = "parsed")]
    ip: Ip,
    port: NonZeroU16,
}

pub(super) async fn unlist(
    caller: AuthorizedModerator,
    Path(ServerPath { game, ip, port }): Path<ServerPath>,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
) -> Result<NoContent, Refusal> {
    caller.check_game(Some(&game))?;
    let tracker = &caller.tracker;
    let id = ListingId { game, endpoint: Endpoint { ip, port: port.get() } };
    let unknown = || Refusal::new(ErrorCode::NotRegistered, format!("there is no {id}"));
    let listing = tracker.registry().listing(&id).ok_or_else(unknown)?;
    caller.act(AdminAction::Unlist(id.clone()), reason).await?;
    tracker.registry().unlist(vec![listing]).await.map(|()| NoContent)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Pause")]
#[serde(deny_unknown_fields)]
pub(super) struct PauseSetting {
    /// While this is `true`, new servers are refused. Servers that are already listed stay listed.
    paused: bool,
    /// The reason to record in the audit log. It overrides the `reason` query parameter.
    #[serde(default, skip_serializing)]
    reason: Option<Reason>,
}

pub(super) async fn pause(
    caller: AuthorizedAdmin,
    Query(ReasonQuery { reason }): Query<ReasonQuery>,
    Json(pause): Json<PauseSetting>,
) -> Result<Json<PauseSetting>, Refusal> {
    let action = if pause.paused {
        AdminAction::Add(Restriction::Pause(RandomId::generate()))
    } else {
        AdminAction::Resume
    };
    caller.act(action, pause.reason.clone().unwrap_or(reason)).await.map(|()| Json(pause))
}
