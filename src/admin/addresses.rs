//! The handler for `GET /addresses/{ip}`, which explains why a host or one of its servers is or is not
//! listed.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::AuthorizedViewer;
use super::listed_server::{ListedServer, Operator};
use super::parameters::parsed;
use crate::gate::AccessPolicy;
use crate::model::{
    Endpoint, Game, Incident, IncidentCause, IncidentKind, Ip, Listing, Network, Protocol, Quota,
    Quotas, Refusal, ServerDetails, Timestamp,
};
use crate::moderation::{AddressPolicy, Ban, BanTarget, Violation};
use crate::net::http::typed::{Json, Path, Query};
use crate::registry::RegistrationObstacle;

/// What a token that is limited to some games is told in place of such a restriction's author and reason.
const FOR_EVERY_GAME: &str = "a ban, a block list or a rule for every game refused it";

/// Why a host is or is not listed. If the token is restricted to some games, the report covers only those
/// games.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Explanation")]
pub(super) struct AddressReport {
    ip: Ip,
    subnet: Network,
    #[serde(flatten)]
    operator: Option<Operator>,
    /// Sentences that summarize the relevant facts in this report.
    summary: Vec<String>,
    /// The host's listings. For IPv6, the host is the whole /64.
    listings: Vec<ListedServer>,
    bans: Vec<Arc<Ban>>,
    blocklists: Vec<BlocklistMatch>,
    /// The quotas that apply to this address in `game`, or else in the game in which it has the most servers.
    quotas: Quotas,
    /// How much of each quota is in use. `servers_per_ip` is for that same game.
    used: Quotas,
    /// Whether rate limits apply to this address. It does not mean that a limit has been reached.
    rate_limited: bool,
    trusted_proxy: bool,
    /// The most recent write from this host that was refused, on any front end. A `not_registered` counts
    /// only if there is no other refusal, because it usually follows from one.
    last_refusal: Option<Incident>,
    /// The last refusal and the last removal of each of the host's servers, newest first.
    recent: Vec<Incident>,
    /// The last period in which no front end could reach the part of the store that holds this host's
    /// servers.
    last_outage: Option<StoreOutage>,
}

#[derive(Serialize, JsonSchema)]
struct BlocklistMatch {
    name: Game,
    network: Network,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Outage")]
struct StoreOutage {
    seconds: u64,
    ended_at: Timestamp,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct IpPath {
    #[serde(deserialize_with = "parsed")]
    ip: Ip,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PortQuery {
    /// Report on the server at this port: omit the bans and recent of the host's other ports, and include
    /// this server's large fields (`description`, `player_names` and `mods`).
    port: Option<NonZeroU16>,
    /// Report the quotas of this game, and whether the settings refuse it.
    game: Option<Game>,
}

pub(super) async fn explain(
    caller: AuthorizedViewer,
    Path(IpPath { ip }): Path<IpPath>,
    Query(PortQuery { port, game }): Query<PortQuery>,
) -> Result<Json<AddressReport>, Refusal> {
    let (tracker, token) = (&caller.tracker, &caller.token);
    game.iter().try_for_each(|game| caller.check_game(Some(game)))?;
    let server = port.map(|port| Endpoint { ip, port: port.get() });
    let mut recent = tracker.registry().incidents(ip.host()).await;
    recent.incidents.retain(|incident| {
        token.may_access(incident.game.as_ref())
            && server.zip(incident.port).is_none_or(|(server, port)| server.port == port)
    });
    let mut has_cause_in_force = false;
    for cause in recent.incidents.iter_mut().filter_map(|incident| incident.cause.as_mut()) {
        match cause.restriction.as_ref().map(|id| tracker.moderation().restriction(id)) {
            Some(Some(_)) => has_cause_in_force = true,
            Some(None) => cause.text += " (no longer in force)",
            None => {}
        }
    }
    if !token.may_access(None) {
        recent.incidents.iter_mut().for_each(hide_cause_for_every_game);
    }

    let (restrictions, policy) = (tracker.moderation().restrictions(), tracker.gate().policy());
    let mut listings = tracker.registry().listings_in(ip.subnet().network());
    listings.retain(|listing| token.may_access(Some(&listing.id.game)));
    let servers_per_subnet = listings.len() as u32;
    listings.retain(|listing| listing.id.endpoint.ip.host() == ip.host());
    listings.sort_by(|a, b| a.id.cmp(&b.id));
    let counts = count_by_game(&listings);
    let main_game = game
        .as_ref()
        .or_else(|| counts.iter().max_by_key(|(_, count)| **count).map(|(&game, _)| game));
    let quotas = policy.quotas(ip, main_game);
    let used = Quotas {
        servers_per_ip: main_game.and_then(|game| counts.get(game)).copied().unwrap_or(0),
        games_per_ip: counts.len() as u32,
        servers_per_subnet,
    };

    let mut summary = Vec::from_iter(server.map(|server| {
        let is_listed = listings.iter().any(|listing| listing.id.endpoint == server);
        format!("{server} is {}listed.", if is_listed { "" } else { "not " })
    }));
    summary.extend(counts.into_iter().map(|(game, count)| {
        let is_full = policy.quotas(ip, Some(game)).is_reached(Quota::ServersPerIp, count);
        let full = if is_full { ", which is all that servers_per_ip allows" } else { "" };
        let servers = if count == 1 { "server" } else { "servers" };
        format!("It has {count} {servers} listed in {game}{full}.")
    }));

    let mut bans: Vec<_> = restrictions.bans_concerning(ip, &**policy).cloned().collect();
    bans.retain(|ban| !matches!((&ban.target, server), (BanTarget::Server(banned), Some(asked)) if *banned != asked));
    bans.sort_by_key(|ban| ban.end());
    let lists = restrictions.lists_holding(ip);
    let mut blocklists: Vec<_> =
        lists.map(|(list, network)| BlocklistMatch { name: list.name.clone(), network }).collect();
    let is_exempt = !blocklists.is_empty() && !policy.obeys_blocklists(ip);
    let is_blocked =
        !(blocklists.is_empty() || is_exempt) || bans.iter().any(|ban| ban.game.is_none());
    bans.retain(|ban| token.may_access(ban.game.as_ref()));
    blocklists.retain(|_| token.may_access(None));

    let mut obstacles = vec![(
        is_blocked && !token.may_access(None),
        "A ban or a block list for every game covers it.",
    )];
    obstacles.push((
        is_exempt && policy.can_block(ip),
        "An entry of limits.overrides exempts it from block lists.",
    ));
    let tried = recent.incidents.iter().filter_map(|incident| incident.game.as_ref());
    let games: BTreeSet<_> = game.as_ref().map_or_else(|| tried.collect(), |game| [game].into());
    let mut by_settings = refusals_by_settings(&policy, &games, &listings);
    by_settings.retain(|(game, _)| token.may_access(*game));
    obstacles.extend(by_settings.iter().map(|(_, sentence)| (true, sentence.as_str())));
    let blank = ServerDetails::blank();
    obstacles.extend(
        tracker
            .registry()
            .obstacles(&blank, Protocol::Native)
            .map(|it| (true, describe_obstacle(it))),
    );
    obstacles.push((
        !tracker.store_status().is_up,
        "This front end cannot reach its store, so it refuses writes, and all this may be stale.",
    ));
    let refusals = recent.incidents.iter().filter(|it| it.kind == IncidentKind::Refusal);
    let last_refusal = refusals.min_by_key(|it| it.is_not_registered());
    let listed = |listing: Listing| {
        let is_asked_about = server == Some(listing.id.endpoint);
        ListedServer::new(tracker, listing).with_large_fields(is_asked_about)
    };
    let mut report = AddressReport {
        ip,
        subnet: ip.subnet().network(),
        operator: Operator::of(tracker, ip),
        summary,
        listings: listings.into_iter().map(listed).collect(),
        bans,
        blocklists,
        quotas,
        used,
        rate_limited: policy.is_rate_limited(ip),
        trusted_proxy: !policy.can_block(ip),
        last_refusal: last_refusal.cloned(),
        recent: recent.incidents.clone(),
        last_outage: recent
            .outage
            .map(|it| StoreOutage { seconds: it.length.as_secs(), ended_at: it.end }),
    };
    report.summarize(&obstacles, has_cause_in_force);
    Ok(Json(report))
}

fn hide_cause_for_every_game(incident: &mut Incident) {
    if let Some(cause) = incident.cause.as_mut().filter(|cause| cause.is_for_every_game) {
        (cause.text, cause.restriction) = (FOR_EVERY_GAME.into(), None);
        incident.detail.clear();
    }
}

/// Asks the gate's policy whether it would refuse a server without a publisher in each of `games`, and returns
/// each refusal as a sentence with its game. If no game is known and the host has no listing, it describes the
/// settings that could refuse one.
fn refusals_by_settings<'a>(
    policy: &'a AccessPolicy,
    games: &BTreeSet<&'a Game>,
    listings: &[Listing],
) -> Vec<(Option<&'a Game>, String)> {
    let refusal_in = |game: &'a Game| {
        let refusal = policy.check_settings(game, &ServerDetails::blank()).err()?;
        let setting =
            if policy.check_game(game).is_err() { "allowed_games" } else { "publishers_only" };
        Some((Some(game), format!("The setting {setting} applies: {refusal}.")))
    };
    if !games.is_empty() || !listings.is_empty() {
        let not_listed =
            games.iter().filter(|&&game| listings.iter().all(|it| it.id.game != *game));
        return not_listed.copied().filter_map(refusal_in).collect();
    }
    let allowed = policy.settings.allowed_games.as_ref().map(|games| {
        let games = Vec::from_iter(games.iter().map(Game::as_str)).join(", ");
        (None, format!("The setting allowed_games refuses every game except {games}."))
    });
    allowed.into_iter().chain(policy.settings.games.keys().filter_map(refusal_in)).collect()
}

fn count_by_game(listings: &[Listing]) -> BTreeMap<&Game, u32> {
    let mut counts = BTreeMap::new();
    for listing in listings {
        *counts.entry(&listing.id.game).or_default() += 1;
    }
    counts
}

impl AddressReport {
    /// Appends sentences to `summary` that explain the report. Each of `obstacles` is a condition and a
    /// sentence, which is added only if the condition is true. `has_cause_in_force` says whether a ban or a
    /// rule in the recent still holds.
    fn summarize(&mut self, obstacles: &[(bool, &str)], has_cause_in_force: bool) {
        let Self { summary, used, quotas, .. } = self;
        let said_before = summary.len();
        for ban in &self.bans {
            summary.push(Violation::Ban(ban.clone()).cause().text);
        }
        for BlocklistMatch { name, network } in &self.blocklists {
            summary.push(format!("The block list {name} holds {network}."));
        }
        let own = [
            (self.trusted_proxy, "It is a trusted proxy, so no ban of a network applies to it."),
            (
                quotas.is_reached(Quota::GamesPerIp, used.games_per_ip),
                "It is in as many games as games_per_ip allows.",
            ),
            (
                quotas.is_reached(Quota::ServersPerSubnet, used.servers_per_subnet),
                "Its subnet has all that servers_per_subnet allows.",
            ),
        ];
        let holding = own.iter().chain(obstacles).filter(|(holds, _)| *holds);
        summary.extend(holding.map(|&(_, sentence)| sentence.to_owned()));
        let has_cause = has_cause_in_force || self.last_refusal.is_some();
        if summary.len() == said_before && self.listings.is_empty() && !has_cause {
            summary.push(
                "It is not listed, and nothing keeps it out. It has not registered, has gone, or reaches \
                 the tracker from another address."
                    .into(),
            );
        }
        summary.extend(self.recent.iter().map(describe));
        if let Some(StoreOutage { seconds, ended_at }) = &self.last_outage {
            summary.push(format!(
                "No front end could reach the store for {seconds} s, until {ended_at}."
            ));
        }
    }
}

fn describe_obstacle(obstacle: RegistrationObstacle) -> &'static str {
    match obstacle {
        RegistrationObstacle::Paused => "Registration is paused.",
        RegistrationObstacle::MaxServers => "The tracker has all that max_servers allows.",
        RegistrationObstacle::MaxUnverifiedServers => {
            "The tracker has all that max_unverified_servers allows."
        }
        RegistrationObstacle::ShortOfMemory => {
            "This front end has nearly reached the limit on its memory, so it refuses new servers."
        }
    }
}

fn describe(Incident { kind, at, port, game, code, detail, cause, .. }: &Incident) -> String {
    let cause = cause.as_ref().map(|IncidentCause { text, .. }| text);
    let port = port.map(|port| format!(" for port {port}")).unwrap_or_default();
    let game = game.as_ref().map(|game| format!(" in {game}")).unwrap_or_default();
    let how = match (kind, code.as_str()) {
        (IncidentKind::Refusal, _) => {
            let what = if port.is_empty() && game.is_empty() { "request" } else { "write" };
            let why = cause.unwrap_or(detail);
            return format!("A {what}{port}{game} was refused at {at} ({code}): {why}");
        }
        (_, "expired") => "expired, because no ping or heartbeat had come",
        (_, "unlisted") => "was removed by its own server",
        (_, "claimed") => "was claimed by a server that has that port",
        (_, "replaced") => "was removed, because the same server moved to another address",
        _ if cause.is_some() => "was removed",
        _ => return format!("At {at} its listing{port}{game} was removed ({code})."),
    };
    let ending = cause.map_or(".".into(), |cause| format!(": {cause}"));
    format!("At {at} its listing{port}{game} {how}{ending}")
}
