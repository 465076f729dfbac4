//! Parses and prints the URL of a Redis server, cluster or Sentinel group.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize, Serializer};

use crate::model::Secret;

/// A parsed Redis URL, of the form
/// `redis[s][+cluster|+sentinel]://[USER:PASSWORD@]HOST[:PORT][,…][/NAME][/DB][?OPTIONS]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RedisUrl {
    pub topology: RedisTopology,
    pub tls: bool,
    pub addresses: Vec<RedisAddress>,
    pub credentials: RedisCredentials,
    pub database: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RedisTopology {
    Single,
    Cluster,
    /// The URL's addresses are those of the sentinels. `name` is the primary's name, and `credentials` are
    /// for the sentinels, which do not share the credentials of the Redis servers.
    Sentinel {
        name: String,
        credentials: RedisCredentials,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RedisCredentials {
    pub user: Option<String>,
    pub password: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RedisAddress {
    pub host: String,
    pub port: u16,
}

impl FromStr for RedisUrl {
    type Err = Error;

    /// Error messages never quote the URL, because any part of a malformed one could be a password.
    fn from_str(url: &str) -> Result<Self> {
        const SCHEMES: &str = "the URL must start with redis://, redis+cluster:// or redis+sentinel:// (rediss… for TLS)";
        let (scheme, rest) = url.split_once("://").context(SCHEMES)?;
        let (scheme, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        ensure!(matches!(scheme, "redis" | "rediss"), SCHEMES);
        let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (user_info, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let mut parts = rest.trim_end_matches('/').split('/');
        let hosts = parts.next().unwrap_or_default();

        let (mut topology, default_port) = match kind {
            "" => (RedisTopology::Single, 6379),
            "cluster" => (RedisTopology::Cluster, 6379),
            "sentinel" => {
                let name = parts
                    .next()
                    .context("a Sentinel URL ends with the primary's name, as in /mymaster")?;
                (
                    RedisTopology::Sentinel {
                        name: decode(name),
                        credentials: RedisCredentials::default(),
                    },
                    26379,
                )
            }
            _ => bail!(SCHEMES),
        };
        for (option, value) in options.split('&').filter(|pair| !pair.is_empty()).map(split_option)
        {
            match (option, &mut topology) {
                ("sentinel_user", RedisTopology::Sentinel { credentials, .. }) => {
                    credentials.user = Some(value)
                }
                ("sentinel_password", RedisTopology::Sentinel { credentials, .. }) => {
                    credentials.password = Some(value.into());
                }
                _ => bail!(
                    "the only options are sentinel_user and sentinel_password; write ? in a password as %3F"
                ),
            }
        }

        let addresses: Vec<_> =
            hosts.split(',').map(|host| address(host, default_port)).collect::<Result<_>>()?;
        ensure!(
            topology != RedisTopology::Single || addresses.len() == 1,
            "several hosts need redis+cluster:// or redis+sentinel://"
        );
        let database =
            parts.next().map_or(Ok(0), str::parse).context("the database must be a number")?;
        ensure!(parts.next().is_none(), "nothing may follow the database number");
        ensure!(
            topology != RedisTopology::Cluster || database == 0,
            "Redis Cluster has only database 0"
        );
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let given = |text: &str| (!text.is_empty()).then(|| decode(text));
        let credentials =
            RedisCredentials { user: given(user), password: given(password).map(Secret::from) };
        ensure!(
            credentials.user.is_none() || credentials.password.is_some(),
            "write USER:PASSWORD@, or :PASSWORD@ for the default user"
        );
        Ok(Self { topology, tls: scheme == "rediss", addresses, credentials, database })
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn split_option(pair: &str) -> (&str, String) {
    let (option, value) = pair.split_once('=').unwrap_or((pair, ""));
    (option, decode(value))
}

fn address(text: &str, default_port: u16) -> Result<RedisAddress> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => {
            (host, port.parse().context("a port must be a number up to 65535")?)
        }
        _ => (text, default_port),
    };
    ensure!(!host.is_empty(), "the URL names no host");
    Ok(RedisAddress { host: host.trim_matches(['[', ']']).to_owned(), port })
}

impl TryFrom<String> for RedisUrl {
    type Error = Error;

    fn try_from(url: String) -> Result<Self> {
        url.parse()
    }
}

impl fmt::Display for RedisAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Prints the URL with the password masked, and without the sentinels' credentials.
impl fmt::Display for RedisUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = match &self.topology {
            RedisTopology::Single => ("", String::new()),
            RedisTopology::Cluster => ("+cluster", String::new()),
            RedisTopology::Sentinel { name, .. } => ("+sentinel", format!("/{name}")),
        };
        write!(f, "{}{kind}://", if self.tls { "rediss" } else { "redis" })?;
        if self.credentials.password.is_some() {
            write!(
                f,
                "{}:{}@",
                self.credentials.user.as_deref().unwrap_or_default(),
                Secret::MASK
            )?;
        }
        let hosts: Vec<_> = self.addresses.iter().map(RedisAddress::to_string).collect();
        write!(f, "{}{name}/{}", hosts.join(","), self.database)
    }
}

impl Serialize for RedisUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_topology() {
        for (url, printed) in [
            ("redis://db", "redis://db:6379/0"),
            ("rediss://:p%40ss@[::1]:7000/3", "rediss://:********@[::1]:7000/3"),
            (
                "redis+cluster://app:a/b@c@one:1,two/",
                "redis+cluster://app:********@one:1,two:6379/0",
            ),
            (
                "rediss+sentinel://a,b:2/main/4?sentinel_password=x",
                "rediss+sentinel://a:26379,b:2/main/4",
            ),
        ] {
            assert_eq!(url.parse::<RedisUrl>().unwrap().to_string(), printed);
        }
        let url: RedisUrl = "redis://:p%40ss@db".parse().unwrap();
        assert_eq!(url.credentials.password.unwrap().expose(), "p@ss");
    }

    #[test]
    fn names_what_is_wrong() {
        for (url, expected) in [
            ("db:6379", "must start with redis://"),
            ("redis://a,b", "several hosts"),
            ("redis://", "no host"),
            ("redis://secret@db", ":PASSWORD@"),
            ("redis+cluster://a/1", "only database 0"),
            ("redis+sentinel://a", "primary's name"),
        ] {
            let error = url.parse::<RedisUrl>().unwrap_err().to_string();
            assert!(error.contains(expected), "{url}: {error}");
        }
    }
}
