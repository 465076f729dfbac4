//! The `[database]` and `[history]` sections of the settings.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize, Serializer};
use tokio_postgres::config::{Host, SslMode};

use super::Settings;

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DatabaseSettings {
    /// If unset, the embedded store uses a SQLite file in the data directory, and Redis has no database.
    pub url: Option<DatabaseUrl>,
    /// The certificate authority that signed PostgreSQL's certificate. If unset, the system's authorities are
    /// trusted.
    pub ca: Option<PathBuf>,
}

/// Where a database is. Printing one never reveals its password.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum DatabaseUrl {
    Sqlite(PathBuf),
    Postgres(Box<tokio_postgres::Config>),
}

impl FromStr for DatabaseUrl {
    type Err = Error;

    /// Error messages never quote the URL, because any part of a malformed one could be a password.
    fn from_str(url: &str) -> Result<Self> {
        if let Some(path) = url.strip_prefix("sqlite:") {
            let path = path.strip_prefix("//").unwrap_or(path);
            ensure!(!path.is_empty() && path != ":memory:", "a path must follow sqlite:");
            return Ok(Self::Sqlite(path.into()));
        }
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            bail!("the URL must start with postgres:// or sqlite:");
        }
        ensure!(url.matches('@').count() <= 1, "write an @ in the user or the password as %40");
        // Muster verifies the certificate whenever it uses TLS, so these three modes mean the same.
        let url = url.replace("sslmode=verify-full", "sslmode=require");
        let url = url.replace("sslmode=verify-ca", "sslmode=require");
        let mut config: tokio_postgres::Config = url.parse().map_err(|_| {
            anyhow!("write it as postgres://USER:PASSWORD@HOST[:PORT]/NAME[?sslmode=require]")
        })?;
        ensure!(!config.get_hosts().is_empty(), "the URL must name PostgreSQL's host");
        // Many installations offer a self-signed certificate, which could not be verified.
        if config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(SslMode::Disable);
        }
        Ok(Self::Postgres(config.into()))
    }
}

impl TryFrom<String> for DatabaseUrl {
    type Error = Error;

    fn try_from(url: String) -> Result<Self> {
        url.parse()
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = match self {
            Self::Sqlite(path) => return write!(f, "sqlite:{}", path.display()),
            Self::Postgres(config) => config,
        };
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) => name,
            _ => "",
        };
        let port = config.get_ports().first().unwrap_or(&5432);
        write!(f, "postgres://{host}:{port}/{}", config.get_dbname().unwrap_or_default())
    }
}

impl Serialize for DatabaseUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HistorySettings {
    /// The time between two samples.
    #[serde(with = "crate::model::duration")]
    pub interval: Duration,
    /// The age at which figures are deleted.
    #[serde(with = "crate::model::duration")]
    pub keep: Duration,
    /// The most servers of one game that have a history.
    pub max_servers: NonZeroU32,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(300),
            keep: 400 * DAY,
            max_servers: const { NonZeroU32::new(200_000).unwrap() },
        }
    }
}

impl Settings {
    /// Returns the database to use, or `None` if the store is Redis and `database.url` is unset.
    pub(crate) fn database_url(&self) -> Option<DatabaseUrl> {
        let default = || DatabaseUrl::Sqlite(self.data_dir.join("database.sqlite"));
        self.database.url.clone().or_else(|| self.store.redis.is_none().then(default))
    }

    pub(crate) fn has_history(&self, game: &crate::model::Game) -> bool {
        self.games.get(game).is_some_and(|game| game.history)
    }

    /// Fails if a setting needs a database and there is none.
    pub(crate) fn check_has_database(&self) -> Result<()> {
        let needs = self.games.iter().find_map(|(name, game)| Some((name, game.needs_database()?)));
        match needs.filter(|_| self.database_url().is_none()) {
            Some((game, setting)) => bail!(
                "games.{game}.{setting} needs a database that all front ends share; set database.url to \
                 postgres://… or, if they are all on one machine, to sqlite:PATH"
            ),
            None => Ok(()),
        }
    }
}

pub(super) fn check(settings: &Settings) -> Result<()> {
    let HistorySettings { interval, keep, .. } = settings.history;
    ensure!(
        (1..=3600).contains(&interval.as_secs()) && interval.subsec_nanos() == 0,
        "history.interval must be a whole number of seconds, from 1s to 1h"
    );
    ensure!((DAY..=3660 * DAY).contains(&keep), "history.keep must be from 1d to 3660d");
    settings.check_has_database()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_taken_for_the_host() {
        let shown = |url: &str| {
            url.parse::<DatabaseUrl>().map_or_else(|error| error.to_string(), |url| url.to_string())
        };
        assert_eq!(shown("postgres://u:pa%40secret@db/x"), "postgres://db:5432/x");
        assert_eq!(
            shown("postgres://u:pa@secret@db/x"),
            "write an @ in the user or the password as %40"
        );
    }
}
