//! The settings: their names, their defaults, and what makes them valid.

mod limits;
mod load;
mod redis_url;
mod sections;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU8, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::limits::{Limits, Override, Rate};
pub(crate) use self::load::Flags;
#[cfg(any(test, fuzzing))]
pub(crate) use self::load::parse;
pub(crate) use self::redis_url::{Address, Credentials, RedisUrl, Topology};
pub(crate) use self::sections::{Section, SectionReader, Sections};
use crate::model::{Game, Network, Protocol, Secret};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub data_dir: PathBuf,
    /// For tickets and cookies: the first signs, all verify. Empty: the store's generated secret.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "load::secrets")]
    pub secrets: Vec<Secret>,
    /// Unset: any name.
    pub allowed_games: Option<BTreeSet<Game>>,
    pub listen: Listen,
    pub tls: Tls,
    pub store: Store,
    pub proxy: Proxy,
    pub limits: Limits,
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
            listen: Listen::default(),
            tls: Tls::default(),
            store: Store::default(),
            proxy: Proxy::default(),
            limits: Limits::default(),
            log: Log::default(),
            games: BTreeMap::new(),
            admin: Admin::default(),
            protocols: Sections::default(),
        }
    }
}

impl Settings {
    /// With secrets masked.
    pub(crate) fn to_toml(&self) -> Result<String, toml::ser::Error> {
        Ok(format!("{}\n{}", toml::to_string(self)?, toml::to_string(&self.protocols.to_table())?))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Listen {
    /// Every UDP port speaks every datagram protocol.
    pub udp: Vec<SocketAddr>,
    /// The existing games' protocols that are on.
    pub legacy: Vec<Protocol>,
    pub http: SocketAddr,
    /// TCP for HTTP/1.1 and HTTP/2, UDP for HTTP/3.
    pub https: SocketAddr,
    pub admin: SocketAddr,
    /// Threads for each UDP port.
    pub udp_workers: NonZeroU8,
    /// After SIGTERM, how long to go on serving while unready.
    #[serde(with = "crate::model::duration")]
    pub drain: Duration,
}

impl Default for Listen {
    fn default() -> Self {
        let any = |port| SocketAddr::from((Ipv4Addr::UNSPECIFIED, port));
        Self {
            udp: vec![any(18444), any(27950)],
            legacy: vec![Protocol::RedFaction, Protocol::Skullrush, Protocol::Quake3],
            http: any(8080),
            https: any(8443),
            admin: (Ipv4Addr::LOCALHOST, 9180).into(),
            udp_workers: std::thread::available_parallelism()
                .map_or(NonZeroU8::MIN, |cores| cores.try_into().unwrap_or(NonZeroU8::MAX)),
            drain: Duration::ZERO,
        }
    }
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GameSettings {
    /// Unset: the protocol's own.
    #[serde(with = "crate::model::duration")]
    pub ttl: Option<Duration>,
    pub servers_per_ip: Option<NonZeroU32>,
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
}

impl Token {
    /// The token of a flag, or the generated one.
    pub(crate) fn admin(token: Secret) -> Self {
        Self { name: "admin".into(), token, role: Role::Admin }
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
