//! Why a host, or one of its servers, is or is not listed.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::AsViewer;
use super::listed::ListedServer;
use super::parameters::parsed;
use crate::model::{
    Endpoint, Game, Incident, IncidentKind, Ip, Listing, Network, Quotas, Refusal, Timestamp,
};
use crate::moderation::Ban;
use crate::net::http::typed::{Json, Path, Query};

/// For a token that is kept to some games, it has only what belongs to those.
#[derive(Serialize, JsonSchema)]
pub(super) struct Explanation {
    ip: Ip,
    subnet: Network,
    /// The facts below that matter, in words.
    summary: Vec<String>,
    /// Of the host, which for IPv6 is the /64.
    listings: Vec<ListedServer>,
    bans: Vec<Arc<Ban>>,
    blocklists: Vec<Match>,
    /// For a game with no section of its own.
    quotas: Quotas,
    /// How much of them is taken. `servers_per_ip` is for the game that has most.
    used: Quotas,
    rate_limited: bool,
    trusted_proxy: bool,
    /// The last write that any front end refused.
    last_refusal: Option<Incident>,
    /// The last refusal and the last removal of each of its servers, the newest first.
    history: Vec<Incident>,
    /// The last time that no front end could reach the part of the store that holds it.
    last_outage: Option<Outage>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BlocklistMatch")]
struct Match {
    name: Game,
    network: Network,
}

#[derive(Serialize, JsonSchema)]
struct Outage {
    seconds: u64,
    ended_at: Timestamp,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ByIp {
    #[serde(deserialize_with = "parsed")]
    ip: Ip,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OnPort {
    /// Leave out the bans and the history of the host's other ports, and give this one's large fields.
    port: Option<NonZeroU16>,
}

pub(super) async fn explain(
    caller: AsViewer,
    Path(ByIp { ip }): Path<ByIp>,
    Query(OnPort { port }): Query<OnPort>,
) -> Result<Json<Explanation>, Refusal> {
    let (tracker, token) = (&caller.tracker, &caller.token);
    let server = port.map(|port| Endpoint { ip, port: port.get() });
    let mut history = tracker.registry().history(ip.host()).await;
    history.incidents.retain(|incident| {
        token.sees(incident.game.as_ref())
            && server.zip(incident.port).is_none_or(|(server, port)| server.port == port)
    });

    let (sanctions, policy) = (tracker.moderation().sanctions(), tracker.gate().policy());
    let mut listings = tracker.registry().listings_in(ip.subnet().network());
    listings.retain(|listing| token.sees(Some(&listing.id.game)));
    let servers_per_subnet = listings.len() as u32;
    listings.retain(|listing| listing.id.endpoint.ip.host() == ip.host());
    listings.sort_by(|a, b| a.id.cmp(&b.id));
    let counts = count_by_game(&listings);
    let used = Quotas {
        servers_per_ip: counts.values().copied().max().unwrap_or(0),
        games_per_ip: counts.len() as u32,
        servers_per_subnet,
    };

    let mut summary = Vec::from_iter(server.map(|server| {
        let is_listed = listings.iter().any(|listing| listing.id.endpoint == server);
        format!("{server} is {}listed.", if is_listed { "" } else { "not " })
    }));
    summary.extend(counts.into_iter().map(|(game, count)| {
        let is_full = count >= policy.quotas(ip, Some(game)).servers_per_ip;
        let full = if is_full { ", which is all that servers_per_ip allows" } else { "" };
        format!("It has {count} server(s) listed in {game}{full}.")
    }));

    let mut bans: Vec<_> = sanctions.bans_concerning(ip).cloned().collect();
    bans.retain(|ban| server.is_none_or(|server| ban.target.covers(server)));
    bans.sort_by_key(|ban| ban.end());
    let lists = sanctions.lists_holding(ip);
    let mut blocklists: Vec<_> =
        lists.map(|(list, network)| Match { name: list.name.clone(), network }).collect();
    let is_barred = !blocklists.is_empty() || bans.iter().any(|ban| ban.game.is_none());
    bans.retain(|ban| token.sees(ban.game.as_ref()));
    blocklists.retain(|_| token.sees(None));

    let limit = policy.settings.limits.max_servers;
    let obstacles = [
        (is_barred && !token.sees(None), "A ban or a block list for every game covers it."),
        (sanctions.is_paused(), "Registration is paused."),
        (
            tracker.directory().count_all() >= limit.into(),
            "The tracker has all that max_servers allows.",
        ),
        (
            !tracker.store_status().is_up,
            "This front end cannot reach its store, so it refuses writes, and all this may be stale.",
        ),
    ];
    let last_refusal = history.incidents.iter().find(|it| it.kind == IncidentKind::Refusal);
    let listed = |listing: Listing| {
        let is_asked_about = server == Some(listing.id.endpoint);
        ListedServer::new(tracker, listing).with_large_fields(is_asked_about)
    };
    let mut explanation = Explanation {
        ip,
        subnet: ip.subnet().network(),
        summary,
        listings: listings.into_iter().map(listed).collect(),
        bans,
        blocklists,
        quotas: policy.quotas(ip, None),
        used,
        rate_limited: policy.is_rate_limited(ip),
        trusted_proxy: policy.proxies.trusts(ip),
        last_refusal: last_refusal.cloned(),
        history: history.incidents,
        last_outage: history
            .outage
            .map(|it| Outage { seconds: it.length.as_secs(), ended_at: it.end }),
    };
    explanation.summarize(&obstacles);
    Ok(Json(explanation))
}

fn count_by_game(listings: &[Listing]) -> BTreeMap<&Game, u32> {
    let mut counts = BTreeMap::new();
    for listing in listings {
        *counts.entry(&listing.id.game).or_default() += 1;
    }
    counts
}

impl Explanation {
    /// Each of `obstacles` is a sentence, and whether it holds.
    fn summarize(&mut self, obstacles: &[(bool, &str)]) {
        let Self { summary, used, quotas, .. } = self;
        let said_before = summary.len();
        for ban in &self.bans {
            summary.push(format!("{} banned {ban} (ban {}): {}", ban.author, ban.id, ban.reason));
        }
        for Match { name, network } in &self.blocklists {
            summary.push(format!("The block list {name} holds {network}."));
        }
        let own = [
            (self.trusted_proxy, "It is a trusted proxy, so no ban of a network applies to it."),
            (
                used.games_per_ip >= quotas.games_per_ip,
                "It is in as many games as games_per_ip allows.",
            ),
            (
                used.servers_per_subnet >= quotas.servers_per_subnet,
                "Its subnet has all that servers_per_subnet allows.",
            ),
        ];
        let holding = own.iter().chain(obstacles).filter(|(holds, _)| *holds);
        summary.extend(holding.map(|&(_, sentence)| sentence.to_owned()));
        if summary.len() == said_before && self.listings.is_empty() && self.last_refusal.is_none() {
            summary.push(
                "It is not listed, and nothing keeps it out. It has not registered, has gone, or reaches \
                 the tracker from another address."
                    .into(),
            );
        }
        summary.extend(self.history.iter().map(describe));
        if let Some(Outage { seconds, ended_at }) = &self.last_outage {
            summary.push(format!(
                "No front end could reach the store for {seconds} s, until {ended_at}."
            ));
        }
    }
}

fn describe(Incident { kind, at, port, game, code, detail, .. }: &Incident) -> String {
    let port = port.map(|port| format!(" for port {port}")).unwrap_or_default();
    let game = game.as_ref().map(|game| format!(" in {game}")).unwrap_or_default();
    let how = match (kind, code.as_str()) {
        (IncidentKind::Refusal, _) => {
            return format!("A write{port}{game} was refused at {at} ({code}): {detail}");
        }
        (_, "expired") => "expired, because no ping or heartbeat had come",
        (_, "unlisted") => "was removed by its own server",
        (_, "claimed") => "was claimed by a server that has that port",
        _ => "was removed by an admin, a ban or a rule",
    };
    format!("At {at} its listing{port}{game} {how}.")
}
