//! Finding servers across all games, and keeping them out without a ban.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::num::NonZeroU16;
use std::time::Duration;

use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::{AsAdmin, AsModerator, AsViewer};
use super::listed::ListedServer;
use super::paging::{Paging, Position};
use super::parameters::{Why, in_path, parsed};
use crate::model::{
    Code, Endpoint, Game, Id, Ip, Listing, Network, Refusal, ServerId, Subnet, fold, has_folded,
};
use crate::moderation::{Action, Listings, Measure, Reason};
use crate::net::http::typed::{Json, Path, Query};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// Any text field, or the game's name, contains this, ignoring case, accents and colour codes.
    q: Option<String>,
    game: Option<Game>,
    /// An address or a network.
    network: Option<Network>,
    /// Registered at most this long ago, such as `15m`.
    #[serde(default, with = "crate::model::duration")]
    #[schemars(with = "Option<String>", example = &"15m")]
    max_age: Option<Duration>,
    /// Registered at least this long ago.
    #[serde(default, with = "crate::model::duration")]
    #[schemars(with = "Option<String>", example = &"1s")]
    min_age: Option<Duration>,
    /// With at least this many players.
    min_players: Option<u16>,
    /// By address if it is not given. Subnets are always ranked by their servers.
    sort: Option<Sort>,
    /// The page size, 1,000 by default.
    limit: Option<usize>,
    /// The previous page's `next`.
    cursor: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Sort {
    Address,
    Players,
}

impl Search {
    fn paging(&self) -> Paging {
        Paging { limit: self.limit, cursor: self.cursor.clone() }
    }

    fn matches(&self, caller: &AsViewer) -> Result<impl Iterator<Item = Listing>, Refusal> {
        self.game.iter().try_for_each(|game| caller.check_game(Some(game)))?;
        let now = caller.tracker.now();
        let wanted = self.q.as_deref().map(fold);
        let ages = self.min_age.unwrap_or(Duration::ZERO)..=self.max_age.unwrap_or(Duration::MAX);
        Ok(caller.tracker.registry().all_listings().filter(move |listing| {
            let Listing { id: ServerId { endpoint, game }, details, .. } = listing;
            let keys = details.meta.pairs().map(|(key, _)| key);
            let mut texts = listing.texts().map(|(_, text)| text).chain(keys);
            caller.token.sees(Some(game))
                && self.game.as_ref().is_none_or(|only| only == game)
                && self.network.is_none_or(|network| network.whole_hosts().contains(endpoint.ip))
                && self.min_players.is_none_or(|least| details.players() >= least)
                && ages.contains(&(now - listing.registered_at))
                && wanted.as_ref().is_none_or(|it| texts.any(|text| has_folded(text, it)))
        }))
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Found {
    servers: Vec<ListedServer>,
    #[serde(flatten)]
    position: Position,
}

pub(super) async fn search(
    caller: AsViewer,
    Query(search): Query<Search>,
) -> Result<Json<Found>, Refusal> {
    let (matches, paging) = (search.matches(&caller)?, search.paging());
    let address = |listing: &Listing| (listing.id.endpoint, listing.id.game.clone());
    let (listings, position) = if search.sort == Some(Sort::Players) {
        let key = |listing: &Listing| (Reverse(listing.details.players()), address(listing));
        paging.page(matches.map(|listing| (key(&listing), listing)))?
    } else {
        paging.page(matches.map(|listing| (address(&listing), listing)))?
    };
    let servers = listings.into_iter().map(|it| ListedServer::new(&caller.tracker, it)).collect();
    Ok(Json(Found { servers, position }))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Ranking {
    subnets: Vec<RankedSubnet>,
    #[serde(flatten)]
    position: Position,
}

#[derive(Serialize, JsonSchema)]
struct RankedSubnet {
    /// A /24, or for IPv6 a /48.
    subnet: Network,
    servers: usize,
    /// The one that registered last.
    newest: ListedServer,
}

pub(super) async fn subnets(
    caller: AsViewer,
    Query(search): Query<Search>,
) -> Result<Json<Ranking>, Refusal> {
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
    Ok(Json(Ranking { subnets: page.into_iter().map(ranked).collect(), position }))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ByServer {
    #[serde(deserialize_with = "in_path")]
    game: Game,
    #[serde(deserialize_with = "parsed")]
    ip: Ip,
    port: NonZeroU16,
}

pub(super) async fn unlist(
    caller: AsModerator,
    Path(ByServer { game, ip, port }): Path<ByServer>,
    Query(Why { reason }): Query<Why>,
) -> Result<NoContent, Refusal> {
    caller.check_game(Some(&game))?;
    let tracker = &caller.tracker;
    let id = ServerId { game, endpoint: Endpoint { ip, port: port.get() } };
    let unknown = || Refusal::new(Code::NotRegistered, format!("there is no {id}"));
    let listing = tracker.registry().listing(&id).ok_or_else(unknown)?;
    caller.act(Action::Unlist(id.clone()), reason).await?;
    tracker.registry().unlist(vec![listing]).await.map(|()| NoContent)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Pause {
    /// While it is `true`, new servers are refused and the known ones are kept.
    paused: bool,
    /// The same as the parameter.
    #[serde(default, skip_serializing)]
    reason: Option<Reason>,
}

pub(super) async fn pause(
    caller: AsAdmin,
    Query(Why { reason }): Query<Why>,
    Json(pause): Json<Pause>,
) -> Result<Json<Pause>, Refusal> {
    let action =
        if pause.paused { Action::Add(Measure::Pause(Id::generate())) } else { Action::Resume };
    caller.act(action, pause.reason.clone().unwrap_or(reason)).await.map(|()| Json(pause))
}
