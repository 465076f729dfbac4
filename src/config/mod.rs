//! Muster's settings, with their defaults and validation. This file has `Settings` and its small sections,
//! and the files that are named after a section have the larger ones. `sections` holds the sections that
//! protocols define, and `redis_url` parses `store.redis`. `load` reads the file, the flags and the environment, and
//! validates the result.

mod accounts;
mod database;
mod games;
mod limits;
mod listen;
mod load;
mod redis_url;
mod relay;
mod sections;
mod site;
mod tls;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::accounts::AccountSettings;
pub(crate) use self::database::{DatabaseSettings, DatabaseUrl, HistorySettings};
pub(crate) use self::games::{CheckMethod, GameSettings, QUERY_CHECKS, QueryProtocol};
pub(crate) use self::limits::{LimitOverride, LimitSettings, Rate};
pub(crate) use self::listen::{ListenSettings, OptionalAddress};
pub(crate) use self::load::SettingsFlags;
#[cfg(any(test, fuzzing))]
pub(crate) use self::load::parse;
pub(crate) use self::redis_url::{RedisAddress, RedisCredentials, RedisTopology, RedisUrl};
pub(crate) use self::relay::{PortRange, RelayEntry, RelaySettings};
pub(crate) use self::sections::{ProtocolSection, ProtocolSections, SectionReader};
pub(crate) use self::site::{JoinUrl, SiteSettings};
pub(crate) use self::tls::{AcmeSettings, TlsSettings};
pub(crate) use self::webhooks::{WebhookEvent, WebhookFormat, WebhookSettings};
use crate::model::{Game, Network, Secret};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub data_dir: PathBuf,
    /// The secrets that sign tickets and cookies. The first one signs, and all of them are accepted when
    /// verifying. If the list is empty, the secret that the store generated is used.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "load::secrets")]
    pub secrets: Vec<Secret>,
    /// The only games whose servers may register. If unset, any game name is allowed.
    pub allowed_games: Option<BTreeSet<Game>>,
    /// Whether to reload the settings whenever the settings file is saved.
    pub watch_settings: bool,
    pub listen: ListenSettings,
    pub tls: TlsSettings,
    pub store: StoreSettings,
    pub database: DatabaseSettings,
    pub history: HistorySettings,
    pub site: SiteSettings,
    pub proxy: ProxySettings,
    pub limits: LimitSettings,
    pub lists: ListSettings,
    pub checks: CheckSettings,
    pub geoip: GeoIpSettings,
    pub log: LogSettings,
    pub relay: Option<RelaySettings>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub relays: Vec<RelayEntry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<WebhookSettings>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub games: BTreeMap<Game, GameSettings>,
    pub admin: AdminSettings,
    #[serde(skip)]
    pub protocols: ProtocolSections,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data_dir: "muster-data".into(),
            secrets: Vec::new(),
            allowed_games: None,
            // Windows has no SIGHUP with which to ask for a reload, so the file is watched by default there.
            watch_settings: cfg!(windows),
            listen: ListenSettings::default(),
            tls: TlsSettings::default(),
            store: StoreSettings::default(),
            database: DatabaseSettings::default(),
            history: HistorySettings::default(),
            site: SiteSettings::default(),
            proxy: ProxySettings::default(),
            limits: LimitSettings::default(),
            lists: ListSettings::default(),
            checks: CheckSettings::default(),
            geoip: GeoIpSettings::default(),
            log: LogSettings::default(),
            relay: None,
            relays: Vec::new(),
            webhooks: Vec::new(),
            games: BTreeMap::new(),
            admin: AdminSettings::default(),
            protocols: ProtocolSections::default(),
        }
    }
}

impl Settings {
    /// Returns a warning for each setting that is valid but is probably a mistake.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let is_refused = |game: &&Game| {
            self.allowed_games.as_ref().is_some_and(|allowed| !allowed.contains(*game))
        };
        self.games.keys().filter(is_refused).map(|game| {
            format!("[games.{game}] has no effect: {game} is not in allowed_games, so its servers are refused")
        })
    }

    /// Returns true if the data directory is needed: for the embedded store, a generated admin token or a
    /// self-signed certificate.
    pub(crate) fn uses_data_dir(&self) -> bool {
        let generates_certificate = self.listen.https.0.is_some() && self.tls.cert.is_none();
        self.store.redis.is_none() || self.admin.tokens.is_empty() || generates_certificate
    }

    /// Formats the settings as TOML, with secrets masked.
    pub(crate) fn to_toml(&self) -> Result<String, toml::ser::Error> {
        Ok(format!("{}\n{}", toml::to_string(self)?, toml::to_string(&self.protocols.to_table())?))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ListSettings {
    /// How long a CDN or a browser may cache a server list before it must request it again.
    #[serde(with = "crate::model::duration")]
    pub max_age: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StoreSettings {
    /// The URL of Redis. If unset, the embedded store is used.
    pub redis: Option<RedisUrl>,
    pub prefix: String,
    /// The minimum TTL of a record that is restored to Redis after a fault. The server then has its own TTL
    /// or this time, whichever is longer, in which to renew its listing.
    #[serde(with = "crate::model::duration")]
    pub recovery_grace: Duration,
    /// The certificate authority that signed Redis's certificate. If unset, the system's authorities are
    /// trusted.
    pub ca: Option<PathBuf>,
    /// The name to expect in every Redis node's certificate. If unset, it is the host name or IP that Muster
    /// connects to.
    pub tls_name: Option<String>,
    /// The certificate that Muster presents if Redis requires a client certificate.
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            redis: None,
            prefix: "muster".into(),
            recovery_grace: Duration::from_secs(10),
            ca: None,
            tls_name: None,
            client_cert: None,
            client_key: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProxySettings {
    /// The networks of the trusted proxies. A client address that is reported by any other peer is never
    /// believed.
    pub trusted: Vec<Network>,
    pub http: ProxyMode,
    pub https: ProxyMode,
    pub udp: ProxyMode,
}

/// The way in which a trusted proxy passes on the address of the real client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ProxyMode {
    #[default]
    None,
    ProxyProtocol,
    XForwardedFor,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LogSettings {
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CheckSettings {
    /// Whether servers at loopback and private addresses are checked too.
    pub allow_private: bool,
    /// The maximum number of reachability checks that one front end starts in a second.
    pub per_second: NonZeroU16,
    /// The DNS server to ask for the addresses of game servers. If unset, the system's are asked.
    pub resolver: Option<std::net::SocketAddr>,
}

impl Default for CheckSettings {
    fn default() -> Self {
        Self {
            allow_private: false,
            per_second: const { NonZeroU16::new(500).unwrap() },
            resolver: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GeoIpSettings {
    /// The path of an `.mmdb` GeoIP database. If unset, servers are listed without a country.
    pub database: Option<PathBuf>,
    /// The path of an `.mmdb` database of network operators. Bans and searches by operator need it.
    pub asn_database: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AdminSettings {
    /// The tokens that the admin API accepts. If there are none, one is generated in the data directory.
    pub tokens: Vec<AdminToken>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AdminToken {
    /// The name that the audit log records for actions taken with this token.
    pub name: String,
    pub token: Secret,
    pub role: Role,
    /// The only games that this token may view and change. `None` allows all games, and also what belongs to
    /// no game, such as a tracker-wide ban.
    pub games: Option<Vec<Game>>,
    /// The maximum number of servers that a single change made with this token, such as a ban, may unlist.
    pub max_hits: Option<usize>,
}

impl AdminToken {
    /// Creates an unrestricted token named `admin`, as used for `--admin-token` and for the generated token.
    pub(crate) fn admin(token: Secret) -> Self {
        Self { name: "admin".into(), token, role: Role::Admin, games: None, max_hits: None }
    }

    /// Returns true if this token may see data that belongs to `game`. `None` stands for tracker-wide data,
    /// which a token that is limited to certain games may not see.
    pub(crate) fn may_access(&self, game: Option<&Game>) -> bool {
        self.games.as_ref().is_none_or(|own| game.is_some_and(|game| own.contains(game)))
    }
}

/// What an admin token may do. A `moderator` may do all that a `viewer` may, and an `admin` all that a
/// `moderator` may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Role {
    Viewer,
    Moderator,
    Admin,
}
