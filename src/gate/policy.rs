//! The settings that say who may do what, in a form that is quick to consult.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;
use strum::{EnumIter, IntoEnumIterator};

use super::{Limiter, Proxies};
use crate::config::{Check, Limits, Override, Rate, Settings};
use crate::metrics::Budget;
use crate::model::{
    Code, Game, Host, Ip, KeyHash, Listing, Protocol, Publisher, Quotas, Refusal, Registration,
    Subnet,
};

/// A host's separate rate allowances. What can be forged never spends what cannot, and list
/// queries never spend what heartbeats need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter)]
pub(crate) enum Allowance {
    UnprovenPings,
    ProvenPings,
    UnprovenUdpLists,
    ProvenUdpLists,
    Writes,
    Lists,
    /// Spent by the tracker, on checks of the host's servers.
    Checks,
    Joins,
    JoinTickets,
    JoinCodes,
}

/// A server has an allowance for each, since one request to join gives a ticket that can be sent often.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum JoinStep {
    Ask,
    Ticket,
}

impl Allowance {
    /// The setting's name and its value.
    pub(crate) fn setting(self, limits: &Limits) -> (&'static str, Rate) {
        match self {
            Self::UnprovenPings | Self::ProvenPings => ("pings", limits.pings),
            Self::UnprovenUdpLists | Self::ProvenUdpLists => ("udp_lists", limits.udp_lists),
            Self::Writes => ("writes", limits.writes),
            Self::Lists => ("lists", limits.lists),
            Self::Checks => ("checks", limits.checks),
            Self::Joins | Self::JoinTickets => ("joins", limits.joins),
            Self::JoinCodes => ("join_codes", limits.join_codes),
        }
    }
}

pub(crate) struct Policy {
    pub settings: Settings,
    pub proxies: Proxies,
    overrides: JointPrefixMap<IpNet, Override>,
    /// Apart from the other overrides, since every request asks.
    rate_limited: JointPrefixMap<IpNet, bool>,
    limiters: Vec<Limiter<Host>>,
    subnet_bytes: Limiter<Subnet>,
    all_bytes: Limiter<()>,
    pub(super) server_joins: Limiter<(Registration, JoinStep)>,
    pub(super) subnet_codes: Limiter<Subnet>,
    pub(super) all_codes: Limiter<()>,
}

impl Policy {
    pub(crate) fn new(settings: Settings) -> Self {
        let limits = &settings.limits;
        let rate_limited = |entry: &Override| Some((entry.network.get(), entry.rate_limited?));
        Self {
            proxies: Proxies::new(settings.proxy.clone()),
            overrides: limits.overrides.iter().map(|entry| (entry.network.get(), *entry)).collect(),
            rate_limited: limits.overrides.iter().filter_map(rate_limited).collect(),
            limiters: Allowance::iter()
                .map(|allowance| Limiter::new(allowance.setting(limits).1))
                .collect(),
            subnet_bytes: Limiter::new(limits.quake3_bytes_per_subnet),
            all_bytes: Limiter::small(limits.quake3_bytes),
            server_joins: Limiter::new(limits.joins_per_server),
            subnet_codes: Limiter::new(limits.join_codes_per_subnet),
            all_codes: Limiter::small(limits.all_join_codes),
            settings,
        }
    }

    /// Spends one of the host's allowance, or says how long until it can.
    pub(crate) fn spend(&self, allowance: Allowance, ip: Ip) -> Result<(), Duration> {
        if self.is_rate_limited(ip) {
            self.limiters[allowance as usize].spend(&ip.host())
        } else {
            Ok(())
        }
    }

    /// Makes a batch of calls of [`Self::spend`] quicker.
    pub(crate) fn prefetch(&self, allowance: Allowance, ip: Ip) {
        self.limiters[allowance as usize].prefetch(&ip.host());
    }

    /// Spends what so many more list requests would. It takes half of the burst at most, so that a
    /// host which waits as it is told can afford any query.
    pub(super) fn spend_on_list(&self, ip: Ip, requests: u32) -> Result<(), Duration> {
        let amount = NonZeroU32::new(requests.min(self.settings.limits.lists.burst.get() / 2));
        match amount.filter(|_| self.is_rate_limited(ip)) {
            Some(amount) => {
                self.limiters[Allowance::Lists as usize].spend_or_wait(&ip.host(), amount)
            }
            None => Ok(()),
        }
    }

    /// Pays for bytes to an address that may be forged. No override lifts this: anyone could then
    /// flood the overridden network by forging queries from it.
    pub(crate) fn spend_bytes(&self, ip: Ip, bytes: usize) -> Result<(), Budget> {
        self.subnet_bytes.spend_many(&ip.subnet(), bytes).then_some(()).ok_or(Budget::Subnet)?;
        self.all_bytes.spend_many(&(), bytes).then_some(()).ok_or(Budget::FrontEnd)
    }

    pub(crate) fn is_rate_limited(&self, ip: Ip) -> bool {
        self.rate_limited.get_lpm(&ip.get().into()).is_none_or(|(_, &is_limited)| is_limited)
    }

    /// Whether a ban on a network applies to this address. A trusted proxy is exempt, because
    /// block lists often hold private ranges, and barring a balancer would bar all its clients.
    pub(crate) fn can_bar(&self, ip: Ip) -> bool {
        !self.proxies.trusts(ip)
    }

    pub(crate) fn speaks(&self, protocol: Protocol) -> bool {
        protocol == Protocol::Native || self.settings.listen.legacy.contains(&protocol)
    }

    pub(crate) fn check_game(&self, game: &Game) -> Result<(), Refusal> {
        match &self.settings.allowed_games {
            Some(allowed) if !allowed.contains(game) => Err(Refusal::new(
                Code::GameRefused,
                format!(
                    "this tracker does not list {game}; its operator can add it to allowed_games"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// The publisher whose token this is.
    pub(crate) fn publisher(&self, game: &Game, token: &[u8]) -> Result<Arc<Publisher>, Refusal> {
        let token = KeyHash::of(token);
        self.publishers(game)
            .find(|it| it.token == token)
            .map(Arc::new)
            .ok_or_else(|| wrong_publisher(game))
    }

    /// Whether the listing's publisher is one of its game's, or it needs none.
    pub(super) fn check_publisher(&self, listing: &Listing) -> Result<(), Refusal> {
        let game = &listing.id.game;
        match listing.publisher() {
            Some(own) if !self.publishers(game).any(|it| it == *own) => Err(wrong_publisher(game)),
            None if self.settings.games.get(game).is_some_and(|it| it.publishers_only) => {
                let detail = format!(
                    "only publishers may list a server in {game}; send a publisher's token as \
                     `Muster-Publisher: TOKEN`"
                );
                Err(Refusal::new(Code::PublisherRequired, detail))
            }
            _ => Ok(()),
        }
    }

    fn publishers(&self, game: &Game) -> impl Iterator<Item = Publisher> {
        let entries = self.settings.games.get(game).into_iter().flat_map(|it| &it.publishers);
        entries.map(|it| Publisher {
            name: it.name.clone(),
            token: KeyHash::of(it.token.expose().as_bytes()),
        })
    }

    /// Whether the settings keep some games, or some servers of a game, from being listed.
    pub(super) fn is_selective(&self) -> bool {
        self.settings.allowed_games.is_some()
            || self.settings.games.values().any(|game| game.publishers_only)
    }

    /// How to check a server of `game` at `ip`, if it may be checked.
    pub(crate) fn check_of(&self, game: &Game, ip: Ip) -> Option<&Check> {
        let check = self.settings.games.get(game)?.check.as_ref()?;
        (ip.is_public() || self.settings.checks.allow_private).then_some(check)
    }

    /// `None` leaves it to the protocol.
    pub(crate) fn ttl(&self, game: &Game) -> Option<Duration> {
        self.settings.games.get(game)?.ttl
    }

    /// A network's override comes before a game's section, and that before `[limits]`.
    pub(crate) fn quotas(&self, ip: Ip, game: Option<&Game>) -> Quotas {
        let limits = &self.settings.limits;
        let of_game = game.and_then(|game| self.settings.games.get(game)?.servers_per_ip);
        let quota = |field: fn(&Override) -> Option<NonZeroU32>, default| {
            self.overridden(ip, field).unwrap_or(default).get()
        };
        Quotas {
            servers_per_ip: quota(
                |entry| entry.servers_per_ip,
                of_game.unwrap_or(limits.servers_per_ip),
            ),
            games_per_ip: quota(|entry| entry.games_per_ip, limits.games_per_ip),
            servers_per_subnet: quota(|entry| entry.servers_per_subnet, limits.servers_per_subnet),
        }
    }

    /// The value from the longest prefix that sets `field`.
    fn overridden<T>(&self, ip: Ip, field: impl Fn(&Override) -> Option<T>) -> Option<T> {
        self.overrides.cover_values(&IpNet::from(ip.get())).filter_map(field).last()
    }
}

fn wrong_publisher(game: &Game) -> Refusal {
    let detail = format!("the token in Muster-Publisher is not that of any publisher of {game}");
    Refusal::new(Code::WrongPublisher, detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_only_ordinary_addresses_of_the_internet_are_checked() {
        let policy = Policy::new(toml::from_str("games.a.check = 'tcp'").unwrap());
        let is_checked =
            |ip: &str| policy.check_of(&"a".parse().unwrap(), ip.parse().unwrap()).is_some();
        let never = "127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 100.127.0.1 0.0.0.0 \
                     224.0.0.1 255.255.255.255 198.18.0.1 ::1 :: fd00::1 fe80::1 ff02::1 ::ffff:10.0.0.1 \
                     64:ff9b::a00:1";
        assert_eq!(never.split(' ').find(|ip| is_checked(ip)), None);
        assert!(["203.0.113.1", "100.128.0.1", "2001:db8::1"].into_iter().all(is_checked));
    }

    #[test]
    fn each_limit_comes_from_the_longest_prefix_that_sets_it() {
        let policy = Policy::new(
            toml::from_str(
                r#"
                games.big.servers_per_ip = 4
                limits.overrides = [
                    { network = "10.1.2.0/24", servers_per_ip = 32 },
                    { network = "10.1.0.0/16", servers_per_ip = 8, games_per_ip = 2, rate_limited = false },
                ]
                "#,
            )
            .unwrap(),
        );
        let limits = |ip: &str, game: &str| {
            let ip = ip.parse().unwrap();
            let quotas = policy.quotas(ip, Some(&game.parse().unwrap()));
            (quotas.servers_per_ip, quotas.games_per_ip, policy.is_rate_limited(ip))
        };
        assert_eq!(limits("10.1.2.3", "big"), (32, 2, false));
        assert_eq!(limits("10.1.3.3", "big"), (8, 2, false));
        assert_eq!(limits("10.2.0.1", "big"), (4, 8, true));
        assert_eq!(limits("10.2.0.1", "small"), (1, 8, true));
    }
}
