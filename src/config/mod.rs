//! The settings: their names, their defaults, and what makes them valid.

mod games;
mod limits;
mod listen;
mod load;
mod redis_url;
mod sections;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::games::{Check, GameSettings};
pub(crate) use self::limits::{Limits, Override, Rate};
pub(crate) use self::listen::{Listen, OptionalAddress};
pub(crate) use self::load::Flags;
#[cfg(any(test, fuzzing))]
pub(crate) use self::load::parse;
pub(crate) use self::redis_url::{Address, Credentials, RedisUrl, Topology};
pub(crate) use self::sections::{Section, SectionReader, Sections};
use crate::model::{Game, Network, Secret};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub data_dir: PathBuf,
    /// For tickets and cookies: the first signs, all verify. Empty: the store's generated secret.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "load::secrets")]
    pub secrets: Vec<Secret>,
    /// Unset: any name.
    pub allowed_games: Option<BTreeSet<Game>>,
    /// Reload whenever the file is saved.
    pub watch_settings: bool,
    pub listen: Listen,
    pub tls: Tls,
    pub store: Store,
    pub proxy: Proxy,
    pub limits: Limits,
    pub lists: Lists,
    pub checks: Checks,
    pub geoip: GeoIp,
    pub log: Log,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub games: BTreeMap<Game, GameSettings>,
    pub admin: Admin,
    #[serde(skip)]
    pub protocols: Sections,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data_dir: "muster-data".into(),
            secrets: Vec::new(),
            allowed_games: None,
            // It has no SIGHUP.
            watch_settings: cfg!(windows),
            listen: Listen::default(),
            tls: Tls::default(),
            store: Store::default(),
            proxy: Proxy::default(),
            limits: Limits::default(),
            lists: Lists::default(),
            checks: Checks::default(),
            geoip: GeoIp::default(),
            log: Log::default(),
            games: BTreeMap::new(),
            admin: Admin::default(),
            protocols: Sections::default(),
        }
    }
}

impl Settings {
    /// What is valid, but probably a mistake.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let is_refused = |game: &&Game| {
            self.allowed_games.as_ref().is_some_and(|allowed| !allowed.contains(*game))
        };
        self.games.keys().filter(is_refused).map(|game| {
            format!("[games.{game}] has no effect: {game} is not in allowed_games, so its servers are refused")
        })
    }

    /// Whether anything is kept in the data directory.
    pub(crate) fn uses_data_dir(&self) -> bool {
        let generates_certificate = self.listen.https.0.is_some() && self.tls.cert.is_none();
        self.store.redis.is_none() || self.admin.tokens.is_empty() || generates_certificate
    }

    /// With secrets masked.
    pub(crate) fn to_toml(&self) -> Result<String, toml::ser::Error> {
        Ok(format!("{}\n{}", toml::to_string(self)?, toml::to_string(&self.protocols.to_table())?))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Lists {
    /// How long a CDN or a browser may keep a list without asking again.
    #[serde(with = "crate::model::duration")]
    pub max_age: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tls {
    /// Unset: a self-signed certificate in the data directory.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Refuses writes that did not come over TLS.
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Store {
    /// Unset: the embedded store.
    pub redis: Option<RedisUrl>,
    pub prefix: String,
    /// When Redis comes back without its records, how long the last lists are still served.
    #[serde(with = "crate::model::duration")]
    pub recovery_grace: Duration,
    /// The authority that signed Redis's certificate. Unset: the system's.
    pub ca: Option<PathBuf>,
    /// The name to expect in every node's certificate. Unset: the host by which it is reached.
    pub tls_name: Option<String>,
    /// For a Redis that asks for client certificates.
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

impl Default for Store {
    fn default() -> Self {
        Self {
            redis: None,
            prefix: "muster".into(),
            recovery_grace: Duration::from_secs(60),
            ca: None,
            tls_name: None,
            client_cert: None,
            client_key: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Proxy {
    /// What anyone else claims is never believed.
    pub trusted: Vec<Network>,
    pub http: ProxyMode,
    pub https: ProxyMode,
    pub udp: ProxyMode,
}

/// How a trusted proxy names its client.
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
pub(crate) struct Log {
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
pub(crate) struct Checks {
    /// Also checks loopback and private addresses.
    pub allow_private: bool,
    /// The most checks that one front end starts.
    pub per_second: NonZeroU16,
}

impl Default for Checks {
    fn default() -> Self {
        Self { allow_private: false, per_second: const { NonZeroU16::new(500).unwrap() } }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GeoIp {
    /// An `.mmdb` file. Unset: servers have no country.
    pub database: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Admin {
    /// Empty: one is generated in the data directory.
    pub tokens: Vec<Token>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Token {
    /// Who the audit log says it was.
    pub name: String,
    pub token: Secret,
    pub role: Role,
    /// It sees and changes only these games. `None`: all, and what belongs to none.
    pub games: Option<Vec<Game>>,
    /// The most servers that one of its changes may unlist.
    pub max_hits: Option<usize>,
}

impl Token {
    /// The token of a flag, or the generated one.
    pub(crate) fn admin(token: Secret) -> Self {
        Self { name: "admin".into(), token, role: Role::Admin, games: None, max_hits: None }
    }

    /// Whether it may see what belongs to `game`, or with `None`, to the whole tracker.
    pub(crate) fn sees(&self, game: Option<&Game>) -> bool {
        self.games.as_ref().is_none_or(|own| game.is_some_and(|game| own.contains(game)))
    }
}

/// Each role may do all that the ones before it may.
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
