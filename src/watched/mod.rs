//! Watched servers: those that never register, and that the tracker lists by querying them.
//!
//! This file has what admins do with them, and `submissions` what owners do. `server` and `address` are their types,
//! `table` keeps them in the database, and `list_file` reads a file of them. The `watcher` runs the queries when the
//! `schedule` says so, and `poll` makes one query and lists its answer.

mod address;
mod list_file;
mod poll;
mod schedule;
mod server;
mod submissions;
mod table;
mod watcher;

use std::num::NonZeroU16;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::address::{WatchAddress, read_port};
pub(crate) use self::list_file::{ServerListFile, read as read_list_file};
pub(crate) use self::server::{WatchState, WatchStatus, WatchTarget, WatchedServer};
pub(crate) use self::submissions::SubmissionCode;
pub(crate) use self::watcher::Watcher;
use crate::checks::Querier;
use crate::config::{QUERY_CHECKS, QueryProtocol};
use crate::database::{self, ADMIN_TIMEOUT, Database};
use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::mirror::Mirror;
use crate::model::{ErrorCode, Game, Refusal, StableId};
use crate::registry::Registry;

#[derive(Clone)]
pub(crate) struct Watched {
    pub database: Option<Arc<Database>>,
    pub gate: Arc<Gate>,
    pub metrics: Arc<Metrics>,
    pub mirror: Arc<Mirror>,
    pub querier: Arc<Querier>,
    pub registry: Arc<Registry>,
}

/// The body of a request to watch a server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WatchRequest {
    /// `HOST[:PORT]`, as players type it. The host is an IP or a DNS name.
    pub address: String,
    /// The port that answers queries, if that is another.
    pub query_port: Option<NonZeroU16>,
}

impl WatchRequest {
    pub(crate) fn into_target(self) -> Result<WatchTarget, Refusal> {
        let address =
            self.address.parse().map_err(|why| Refusal::invalid(format_args!("address: {why}")))?;
        Ok(WatchTarget { address, query_port: self.query_port })
    }
}

impl Watched {
    /// Returns the servers that an admin means by `targets`, or an error if the game's servers cannot be watched.
    pub(crate) fn servers_for(
        &self,
        game: &Game,
        targets: Vec<WatchTarget>,
    ) -> Result<Vec<WatchedServer>, Refusal> {
        let (protocol, now) = (self.protocol(game)?, self.mirror.clock.now());
        self.database()?;
        let server = |WatchTarget { address, query_port }| {
            let target = WatchTarget { address: address.with_default_port(protocol), query_port };
            WatchedServer::new(game.clone(), target, false, now)
        };
        Ok(targets.into_iter().map(server).collect())
    }

    /// Starts to watch the servers, and returns how many of them were not watched before.
    pub(crate) async fn add(&self, servers: Vec<WatchedServer>) -> Result<u64, Refusal> {
        let add = self.database()?.write(move |connection| table::add(connection, &servers));
        database::for_request(ADMIN_TIMEOUT, add).await?.ok_or_else(|| {
            let detail = format!(
                "a tracker watches at most {} servers; its admins can remove some",
                table::MOST_WATCHED
            );
            Refusal::new(ErrorCode::QuotaExceeded, detail)
        })
    }

    pub(crate) async fn all(&self) -> Result<Vec<(WatchedServer, WatchStatus)>, Refusal> {
        // A tracker that does not use its SQLite file should not create it for this.
        let Some(database) = self.database.as_ref().filter(|it| it.may_exist()) else {
            return Ok(Vec::new());
        };
        database::for_request(ADMIN_TIMEOUT, database.read(table::all)).await
    }

    pub(crate) async fn find(
        &self,
        game: &Game,
        id: StableId,
    ) -> Result<(WatchedServer, WatchStatus), Refusal> {
        let found = self.stored(id).await?.filter(|(server, _)| server.game == *game);
        found.ok_or_else(|| Refusal::no_such("watched server"))
    }

    async fn stored(&self, id: StableId) -> Result<Option<(WatchedServer, WatchStatus)>, Refusal> {
        database::for_request(
            ADMIN_TIMEOUT,
            self.database()?.read(move |connection| table::find(connection, id)),
        )
        .await
    }

    /// Stops watching the server, and unlists it.
    pub(crate) async fn remove(&self, server: &WatchedServer) -> Result<(), Refusal> {
        let id = server.id;
        let remove = self.database()?.write(move |connection| table::remove(connection, id));
        database::for_request(ADMIN_TIMEOUT, remove).await?;
        self.unlist(self.listings(server)).await;
        Ok(())
    }

    fn protocol(&self, game: &Game) -> Result<QueryProtocol, Refusal> {
        let policy = self.gate.policy();
        policy.check_game(game)?;
        policy.settings.query_protocol(game).ok_or_else(|| {
            Refusal::invalid(format_args!(
                "the servers of {game} are not queried; set games.{game}.check to {QUERY_CHECKS}"
            ))
        })
    }

    fn database(&self) -> Result<&Arc<Database>, Refusal> {
        self.database.as_ref().ok_or_else(|| {
            Refusal::invalid(
                "watched servers need a database that all front ends share; set database.url",
            )
        })
    }
}
