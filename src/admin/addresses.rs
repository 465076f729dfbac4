//! Why a host is or is not listed.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::AsViewer;
use super::parameters::{NoParameters, parsed};
use super::servers::ListedServer;
use crate::gate::PastRefusal;
use crate::model::{Game, Ip, Network, Quotas, Refusal};
use crate::moderation::Ban;
use crate::net::http::typed::{Json, Path, Query};

#[derive(Serialize, JsonSchema)]
pub(super) struct Explanation {
    ip: Ip,
    subnet: Network,
    /// The facts below that matter, in words.
    summary: Vec<String>,
    /// Of the host, which for IPv6 is the /64.
    listings: Vec<ListedServer>,
    bans: Vec<Ban>,
    blocklists: Vec<Match>,
    /// For a game with no section of its own.
    quotas: Quotas,
    /// How much of them is taken. `servers_per_ip` is for the game that has most.
    used: Quotas,
    rate_limited: bool,
    trusted_proxy: bool,
    /// The last write that this front end refused.
    last_refusal: Option<PastRefusal>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BlocklistMatch")]
struct Match {
    name: Game,
    network: Network,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ByIp {
    #[serde(deserialize_with = "parsed")]
    ip: Ip,
}

pub(super) async fn explain(
    caller: AsViewer,
    Path(ByIp { ip }): Path<ByIp>,
    _: Query<NoParameters>,
) -> Result<Json<Explanation>, Refusal> {
    let gate = caller.tracker.gate();
    let sanctions = caller.tracker.moderation().sanctions();
    let policy = gate.policy();
    let mut in_subnet = caller.tracker.registry().listings_in(ip.subnet());
    in_subnet.sort_by(|a, b| a.id.cmp(&b.id));
    let servers_per_subnet = in_subnet.len() as u32;
    let listings: Vec<_> = in_subnet
        .into_iter()
        .filter(|listing| listing.id.endpoint.ip.host() == ip.host())
        .collect();
    let games: BTreeSet<_> = listings.iter().map(|listing| &listing.id.game).collect();
    let in_game =
        |game: &Game| listings.iter().filter(|listing| listing.id.game == *game).count() as u32;

    let mut summary = Vec::new();
    for &game in &games {
        let count = in_game(game);
        let quota = policy.quotas(ip, Some(game)).servers_per_ip;
        let full = if count >= quota { ", which is all that servers_per_ip allows" } else { "" };
        summary.push(format!("It has {count} server(s) listed in {game}{full}."));
    }
    let servers_per_ip = games.iter().copied().map(in_game).max().unwrap_or(0);
    let used = Quotas { servers_per_ip, games_per_ip: games.len() as u32, servers_per_subnet };
    let is_about_host = |ban: &&Ban| ban.target.concerns(ip);
    let mut explanation = Explanation {
        ip,
        subnet: ip.subnet().network(),
        summary,
        listings: listings.into_iter().map(ListedServer).collect(),
        bans: sanctions.bans.iter().filter(is_about_host).cloned().collect(),
        blocklists: sanctions
            .lists_holding(ip)
            .map(|(list, network)| Match { name: list.name.clone(), network })
            .collect(),
        quotas: policy.quotas(ip, None),
        used,
        rate_limited: policy.is_rate_limited(ip),
        trusted_proxy: policy.proxies.trusts(ip),
        last_refusal: gate.refusals().last(ip),
    };
    let is_full =
        caller.tracker.directory().totals().servers() >= policy.settings.limits.max_servers.into();
    explanation.summarize(sanctions.is_paused, is_full);
    Ok(Json(explanation))
}

impl Explanation {
    fn summarize(&mut self, is_paused: bool, is_full: bool) {
        let Self { summary, used, quotas, .. } = self;
        for Ban { id, target, reason, author, expires_at, .. } in &self.bans {
            let until = expires_at.map(|end| format!(" until {end}")).unwrap_or_default();
            summary
                .push(format!("{author} banned {target}{until} (ban {}): {reason}", id.as_str()));
        }
        for Match { name, network } in &self.blocklists {
            summary.push(format!("The block list {name} holds {network}."));
        }
        let obstacles = [
            (self.trusted_proxy, "It is a trusted proxy, so no ban of a network applies to it."),
            (
                used.games_per_ip >= quotas.games_per_ip,
                "It is in as many games as games_per_ip allows.",
            ),
            (
                used.servers_per_subnet >= quotas.servers_per_subnet,
                "Its subnet has all that servers_per_subnet allows.",
            ),
            (is_paused, "Registration is paused."),
            (is_full, "The tracker has all that max_servers allows."),
        ];
        summary.extend(
            obstacles.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned()),
        );
        if let Some(PastRefusal { at, code, detail }) = &self.last_refusal {
            summary.push(format!("This front end refused a write at {at} ({code}): {detail}"));
        }
        if summary.is_empty() {
            summary.push(
                "It is not listed, and nothing keeps it out. It has not registered, has expired, or reaches \
                 the tracker from another address."
                    .into(),
            );
        }
    }
}
