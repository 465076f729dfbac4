//! The handlers that search the servers of all games, rank subnets, unlist a server and pause registration.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::num::NonZeroU16;

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AuthorizedAdmin, AuthorizedModerator, AuthorizedViewer};
use super::listed_server::ListedServer;
use super::paging::PageInfo;
use super::parameters::{ReasonQuery, in_path, parsed};
use super::server_search::{ServerSearch, ServerSort};
use crate::model::{
    Endpoint, ErrorCode, Game, IncidentCause, Ip, Listing, ListingId, Network, RandomId, Refusal,
    Subnet,
};
use crate::moderation::{AdminAction, Reason, Restriction};
use crate::net::http::typed::{Json, Path, Query};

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
    let separator = if reason.is_empty() { "" } else { ": " };
    let cause =
        IncidentCause::in_one_game(format!("{} unlisted it{separator}{reason}", caller.author()));
    let note = AdminAction::Note { action: "server.unlist", target: id.to_string(), game: id.game };
    caller.act(note, reason).await?;
    tracker.registry().unlist_server(listing, cause).await.map(|()| NoContent)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Pause")]
#[serde(deny_unknown_fields)]
pub(super) struct PauseSetting {
    /// While this is `true`, new servers are refused. Listed servers stay, and those that left in the last
    /// 24 hours may come back.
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
        AdminAction::Add(vec![Restriction::Pause(RandomId::generate())])
    } else {
        AdminAction::Resume
    };
    caller.act(action, pause.reason.clone().unwrap_or(reason)).await.map(|_| Json(pause))
}
