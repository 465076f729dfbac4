//! Turns the access settings (rate limits, quotas, proxies, allowed games and publishers) into structures
//! that are fast to query on every request.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;
use strum::{EnumIter, IntoEnumIterator};

use super::TrustedProxies;
use super::guesses::JoinCodeGuessLimits;
use super::limit::NamedRateLimit;
use crate::config::{CheckMethod, GameSettings, LimitOverride, LimitSettings, Rate, Settings};
use crate::geoip::AsnDatabase;
use crate::metrics::ByteBudget;
use crate::model::{
    Asn, ErrorCode, Game, Host, Ip, KeyHash, Listing, Protocol, Publisher, Quotas, Refusal,
    RegistrationId, ServerDetails, Subnet,
};
use crate::moderation::AddressPolicy;
use crate::scheduler::Requester;

/// The separate rate limits that each host has.
///
/// The `Unverified` kinds count datagrams whose source address could be forged, and the `Verified` kinds count
/// those whose address has been verified. Forged datagrams therefore cannot use up the real host's limit. In
/// the same way, list queries cannot use up the limit that heartbeats need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter)]
pub(crate) enum RateLimitKind {
    UnverifiedPings,
    VerifiedPings,
    UnverifiedUdpLists,
    VerifiedUdpLists,
    Writes,
    Lists,
    /// Limits the reachability checks that the tracker itself sends to the host's servers.
    Checks,
    Submissions,
    /// Limits the queries that submissions, from anyone, cause to the host.
    SubmissionTargets,
    Joins,
    JoinTickets,
}

/// The two steps of joining a server: the player's HTTP request, and the UDP ticket that it then sends. Each
/// server has a separate rate limit for each step, because one request yields a ticket that can be sent many
/// times.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum JoinStep {
    Ask,
    Ticket,
}

impl RateLimitKind {
    /// Returns the name of the setting in `[limits]` that gives this kind its rate, and that rate.
    fn setting(self, limits: &LimitSettings) -> (&'static str, Rate) {
        match self {
            Self::UnverifiedPings | Self::VerifiedPings => ("pings", limits.pings),
            Self::UnverifiedUdpLists | Self::VerifiedUdpLists => ("udp_lists", limits.udp_lists),
            Self::Writes => ("writes", limits.writes),
            Self::Lists => ("lists", limits.lists),
            Self::Checks => ("checks", limits.checks),
            Self::Submissions | Self::SubmissionTargets => ("submissions", limits.submissions),
            Self::Joins | Self::JoinTickets => ("joins", limits.joins),
        }
    }
}

/// The current settings, together with the rate limiters built from them. A reload creates a new policy.
pub(crate) struct AccessPolicy {
    pub settings: Settings,
    pub proxies: TrustedProxies,
    pub asn_database: Option<Arc<AsnDatabase>>,
    overrides: JointPrefixMap<IpNet, LimitOverride>,
    /// The `rate_limited` values of `overrides`. They have their own map because every request looks one up.
    rate_limited: JointPrefixMap<IpNet, bool>,
    /// The per-host rate limits, indexed by [`RateLimitKind`].
    host_limits: Vec<Arc<NamedRateLimit<Host>>>,
    subnet_bytes: Arc<NamedRateLimit<Subnet>>,
    all_bytes: Arc<NamedRateLimit<()>>,
    pub(super) server_joins: Arc<NamedRateLimit<(RegistrationId, JoinStep)>>,
    pub(super) guesses: JoinCodeGuessLimits,
}

impl AccessPolicy {
    /// Builds a policy from the settings. Each rate limiter whose rate is unchanged is taken over from `old`,
    /// so a reload does not reset what callers have already used.
    pub(crate) fn new(
        settings: Settings,
        asn_database: Option<Arc<AsnDatabase>>,
        old: Option<&Self>,
    ) -> Self {
        let limits = &settings.limits;
        let rate_limited = |entry: &LimitOverride| Some((entry.network.get(), entry.rate_limited?));
        let host_limit = |it: RateLimitKind| {
            NamedRateLimit::new(it.setting(limits), old.map(|old| &old.host_limits[it as usize]))
        };
        let subnet_bytes = ("quake3_bytes_per_subnet", limits.quake3_bytes_per_subnet);
        let server_joins = ("joins_per_server", limits.joins_per_server);
        Self {
            proxies: TrustedProxies::new(settings.proxy.clone()),
            asn_database,
            overrides: limits.overrides.iter().map(|entry| (entry.network.get(), *entry)).collect(),
            rate_limited: limits.overrides.iter().filter_map(rate_limited).collect(),
            host_limits: RateLimitKind::iter().map(host_limit).collect(),
            subnet_bytes: NamedRateLimit::new(subnet_bytes, old.map(|old| &old.subnet_bytes)),
            all_bytes: NamedRateLimit::new(
                ("quake3_bytes", limits.quake3_bytes),
                old.map(|old| &old.all_bytes),
            ),
            server_joins: NamedRateLimit::new(server_joins, old.map(|old| &old.server_joins)),
            guesses: JoinCodeGuessLimits::new(limits, old.map(|old| &old.guesses)),
            settings,
        }
    }

    /// Counts one request against the host's rate limit. If the host is at its limit, returns how long it
    /// must wait. Always succeeds for a network whose override turns rate limits off.
    pub(crate) fn spend(&self, limit_kind: RateLimitKind, ip: Ip) -> Result<(), Duration> {
        if self.is_rate_limited(ip) {
            self.limit(limit_kind).limiter.spend(&ip.host())
        } else {
            Ok(())
        }
    }

    /// Loads the host's rate-limiter entry into the CPU cache. Calling this for a whole batch first makes the
    /// following calls to [`Self::spend`] faster.
    pub(crate) fn prefetch(&self, limit_kind: RateLimitKind, ip: Ip) {
        self.limit(limit_kind).limiter.prefetch(&ip.host());
    }

    /// Returns the scheduler's handle for this host. CPU time used through the handle is charged to the
    /// host's `limit_kind` rate limit.
    pub(crate) fn requester(&self, limit_kind: RateLimitKind, ip: Ip) -> Requester {
        Requester::new(
            ip.host(),
            self.is_rate_limited(ip).then(|| self.limit(limit_kind).clone() as _),
        )
    }

    pub(super) fn limit(&self, limit_kind: RateLimitKind) -> &Arc<NamedRateLimit<Host>> {
        &self.host_limits[limit_kind as usize]
    }

    /// Counts the bytes of a reply to an unverified address against the budgets for its subnet and for the
    /// whole front end. No override turns these budgets off. If one did, an attacker could flood the
    /// overridden network with replies by forging queries from it.
    pub(crate) fn spend_bytes(&self, ip: Ip, bytes: usize) -> Result<(), ByteBudget> {
        self.subnet_bytes
            .limiter
            .spend_many(&ip.subnet(), bytes)
            .map_err(|_| ByteBudget::Subnet)?;
        self.all_bytes.limiter.spend_many(&(), bytes).map_err(|_| ByteBudget::FrontEnd)
    }

    /// Returns `limit`, or no limit if an override turns the rate limits off for `ip`.
    pub(crate) fn limit_for(&self, ip: Ip, limit: NonZeroU32) -> u32 {
        if self.is_rate_limited(ip) { limit.get() } else { u32::MAX }
    }

    pub(crate) fn is_rate_limited(&self, ip: Ip) -> bool {
        self.rate_limited.get_lpm(&ip.get().into()).is_none_or(|(_, &is_limited)| is_limited)
    }

    /// Returns the database of network operators, or the error for an admin's request that needs it.
    pub(crate) fn require_asn_database(&self) -> Result<&Arc<AsnDatabase>, Refusal> {
        self.asn_database.as_ref().ok_or_else(|| {
            Refusal::invalid(
                "this front end cannot tell network operators apart; set geoip.asn_database",
            )
        })
    }

    pub(crate) fn is_enabled(&self, protocol: Protocol) -> bool {
        !protocol.is_legacy() || self.settings.listen.legacy.contains(&protocol)
    }

    pub(crate) fn check_game(&self, game: &Game) -> Result<(), Refusal> {
        match &self.settings.allowed_games {
            Some(allowed) if !allowed.contains(game) => Err(Refusal::new(
                ErrorCode::GameRefused,
                format!(
                    "this tracker does not list {game}; its operator can add it to allowed_games"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Returns the game's publisher that has this token, or an error if there is none.
    pub(crate) fn publisher(&self, game: &Game, token: &[u8]) -> Result<Arc<Publisher>, Refusal> {
        let token = KeyHash::of(token);
        self.publishers(game)
            .find(|it| it.token == token)
            .map(Arc::new)
            .ok_or_else(|| wrong_publisher(game))
    }

    /// Checks that the settings allow a server of `game` that has this publisher and this account, or none.
    pub(crate) fn check_settings(
        &self,
        game: &Game,
        details: &ServerDetails,
    ) -> Result<(), Refusal> {
        self.check_game(game)?;
        self.check_publisher(game, details.publisher())?;
        let is_known = details.publisher().is_some() || details.account().is_some();
        if !is_known && self.settings.games.get(game).is_some_and(GameSettings::requires_account) {
            let detail = format!(
                "a server in {game} needs an account; send its token as `Muster-Account: TOKEN`"
            );
            return Err(Refusal::new(ErrorCode::AccountRequired, detail));
        }
        Ok(())
    }

    /// Does [`Self::check_settings`] for a listing. A watched server needs no publisher and no account, because an admin,
    /// or the setting `submissions`, has let it in.
    pub(super) fn check_listing(
        &self,
        Listing { id, protocol, details, .. }: &Listing,
    ) -> Result<(), Refusal> {
        if *protocol == Protocol::Watched {
            self.check_game(&id.game)
        } else {
            self.check_settings(&id.game, details)
        }
    }

    /// Checks that the listing's publisher is still configured for its game. A listing without a publisher
    /// passes unless the game is `publishers_only`.
    fn check_publisher(&self, game: &Game, publisher: Option<&Publisher>) -> Result<(), Refusal> {
        match publisher {
            Some(own) if !self.publishers(game).any(|it| it == *own) => Err(wrong_publisher(game)),
            None if self.settings.games.get(game).is_some_and(|it| it.publishers_only) => {
                let detail = format!(
                    "only publishers may list a server in {game}; send a publisher's token as \
                     `Muster-Publisher: TOKEN`"
                );
                Err(Refusal::new(ErrorCode::PublisherRequired, detail))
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

    /// Returns true if the settings limit which games may be listed, or limit any game to its publishers or
    /// to accounts.
    pub(super) fn restricts_listings(&self) -> bool {
        self.settings.allowed_games.is_some()
            || self
                .settings
                .games
                .values()
                .any(|game| game.publishers_only || game.requires_account())
    }

    /// Returns the reachability check to use for a server of `game` at `ip`. Returns `None` if the game has
    /// no check, or if the address is not public and `checks.allow_private` is off.
    pub(crate) fn reachability_check_for(&self, game: &Game, ip: Ip) -> Option<&CheckMethod> {
        let check = self.settings.games.get(game)?.check.as_ref()?;
        self.may_check(ip).then_some(check)
    }

    /// Returns true if the tracker may send a check or a query to this IP.
    pub(crate) fn may_check(&self, ip: Ip) -> bool {
        ip.is_public() || self.settings.checks.allow_private
    }

    pub(crate) fn has_accounts(&self, game: &Game) -> bool {
        self.settings.games.get(game).is_some_and(|it| it.accounts.is_some())
    }

    /// Returns the TTL configured for the game. `None` means that the protocol's default TTL applies.
    pub(crate) fn ttl(&self, game: &Game) -> Option<Duration> {
        self.settings.games.get(game)?.ttl
    }

    /// Returns the quotas for a server at `ip`. Each value comes from an override for the IP's network if
    /// there is one, then from the game's settings, and otherwise from `[limits]`.
    pub(crate) fn quotas(&self, ip: Ip, game: Option<&Game>) -> Quotas {
        let limits = &self.settings.limits;
        let of_game = game.and_then(|game| self.settings.games.get(game)?.servers_per_ip);
        let quota = |field: fn(&LimitOverride) -> Option<NonZeroU32>, default| {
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

    /// Returns `field` from the most specific override that covers `ip` and sets that field.
    fn overridden<T>(&self, ip: Ip, field: impl Fn(&LimitOverride) -> Option<T>) -> Option<T> {
        self.overrides.cover_values(&IpNet::from(ip.get())).filter_map(field).last()
    }
}

impl AddressPolicy for AccessPolicy {
    /// Trusted proxies are exempt, because block lists often include private ranges, and blocking a load
    /// balancer would block all its clients.
    fn can_block(&self, ip: Ip) -> bool {
        !self.proxies.trusts(ip)
    }

    fn obeys_blocklists(&self, ip: Ip) -> bool {
        self.can_block(ip) && self.overridden(ip, |entry| entry.blocklists).unwrap_or(true)
    }

    fn operator(&self, ip: Ip) -> Option<Asn> {
        self.asn_database.as_ref()?.operator(ip)
    }
}

fn wrong_publisher(game: &Game) -> Refusal {
    let detail = format!("the token in Muster-Publisher is not that of any publisher of {game}");
    Refusal::new(ErrorCode::WrongPublisher, detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_only_ordinary_addresses_of_the_internet_are_checked() {
        let policy =
            AccessPolicy::new(toml::from_str("games.a.check = 'tcp'").unwrap(), None, None);
        let is_checked = |ip: &str| {
            policy.reachability_check_for(&"a".parse().unwrap(), ip.parse().unwrap()).is_some()
        };
        let never = "127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 100.127.0.1 0.0.0.0 \
                     224.0.0.1 255.255.255.255 198.18.0.1 ::1 :: fd00::1 fe80::1 ff02::1 ::ffff:10.0.0.1 \
                     64:ff9b::a00:1";
        assert_eq!(never.split(' ').find(|ip| is_checked(ip)), None);
        assert!(["203.0.113.1", "100.128.0.1", "2001:db8::1"].into_iter().all(is_checked));
    }

    #[test]
    fn each_limit_comes_from_the_longest_prefix_that_sets_it() {
        let policy = AccessPolicy::new(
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
            None,
            None,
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
