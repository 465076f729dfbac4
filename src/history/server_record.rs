//! What history knows about one server, apart from its counts. It is one row of `history_servers`.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;

use super::counts::BLOCK_SIZE;
use crate::database::{Connection, Row, Value, values};
use crate::gate::Gate;
use crate::model::{
    Account, BoundedText, Endpoint, Game, IdOrAddress, KeyHash, Listing, ListingId, Patch,
    Protocol, Publisher, RegistrationId, Timestamp,
};

const COLUMNS: &str = "number, server, address, name, account, publisher, is_private, first_seen, last_seen, \
                       first_sample, first_day, up_since, up_seconds";

#[derive(Clone, PartialEq)]
pub(super) struct ServerRecord {
    /// The server's place in the blocks. Once the record is deleted, another server may get it.
    pub number: u32,
    pub key: IdOrAddress,
    /// The last address and name that lists showed. With `account` and `publisher`, they decide whether a ban or
    /// a rule applies while the server is down.
    pub address: Endpoint,
    pub name: String,
    pub account: Option<Account>,
    pub publisher: Option<BoundedText<64>>,
    /// Whether the server was private when it was last seen.
    pub is_private: bool,
    pub first_seen: Timestamp,
    /// When the last sample that had the server was taken, or `None` if that is the game's latest sample.
    pub last_seen: Option<Timestamp>,
    /// The number and the day of the server's first sample. Earlier counts at its number are another server's.
    pub first_sample: u64,
    pub first_day: u64,
    /// The game's `total_seconds` when the server last came up.
    pub up_since: u64,
    /// How long the server has been up in all, not counting the time since it last came up.
    pub up_seconds: u64,
}

impl ServerRecord {
    pub(super) fn block(&self) -> u32 {
        self.number / BLOCK_SIZE
    }

    pub(super) fn position(&self) -> usize {
        (self.number % BLOCK_SIZE) as usize
    }

    pub(super) fn is_up(&self) -> bool {
        self.last_seen.is_none()
    }

    /// Returns false if the server is private, or if a ban or a rule would refuse it.
    pub(super) fn may_be_shown(&self, game: &Game, gate: &Gate) -> bool {
        !self.is_private && !gate.is_restricted(|| self.to_listing(game))
    }

    fn to_listing(&self, game: &Game) -> Listing {
        let publisher = |name| Arc::new(Publisher { name, token: KeyHash([0; 16]) });
        let fields = Patch {
            id: self.key.id(),
            name: Some(BoundedText::cleaned(self.name.as_bytes())),
            account: self.account.clone(),
            publisher: self.publisher.clone().map(publisher),
            ..Patch::default()
        };
        Listing {
            id: ListingId { endpoint: self.address, game: game.clone() },
            protocol: Protocol::Native.into(),
            registration: RegistrationId::generate(),
            registered_at: self.first_seen,
            ttl_ms: 0,
            details: fields.into_details(),
        }
    }

    pub(super) fn all(connection: &mut dyn Connection, game: &Game) -> Result<Vec<Self>> {
        let sql = format!("SELECT {COLUMNS} FROM history_servers WHERE game = $1");
        connection.query(&sql, values![game.as_str()], Self::read)
    }

    /// Finds the record that is stored under `key`. If `or_last_at_address` is true and `key` is an address, it
    /// finds the server that was seen there last, even if that one is stored under its id.
    pub(super) fn find(
        connection: &mut dyn Connection,
        game: &Game,
        key: IdOrAddress,
        or_last_at_address: bool,
    ) -> Result<Option<Self>> {
        let column = if or_last_at_address && key.id().is_none() { "address" } else { "server" };
        let sql =
            format!("SELECT {COLUMNS} FROM history_servers WHERE game = $1 AND {column} = $2");
        let found = connection.query(&sql, values![game.as_str(), key.to_string()], Self::read)?;
        Ok(found.into_iter().max_by_key(|record| record.last_seen.unwrap_or(Timestamp::NEVER)))
    }

    pub(super) fn save<'a>(
        connection: &mut dyn Connection,
        game: &Game,
        records: impl Iterator<Item = &'a Self>,
    ) -> Result<()> {
        let sql = format!(
            "INSERT INTO history_servers (game, {COLUMNS}) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) \
             ON CONFLICT (number) DO UPDATE SET address = $4, name = $5, account = $6, publisher = $7, \
             is_private = $8, last_seen = $10, up_since = $13, up_seconds = $14"
        );
        connection.execute_each(&sql, &Vec::from_iter(records.map(|it| it.to_row(game)))).map(drop)
    }

    /// Deletes these servers with their daily figures. Their counts in the recent samples then belong to nobody.
    pub(super) fn delete(connection: &mut dyn Connection, numbers: &[u32]) -> Result<()> {
        let rows = Vec::from_iter(numbers.iter().map(|&number| values![number]));
        connection.execute_each("DELETE FROM history_server_days WHERE number = $1", &rows)?;
        connection.execute_each("DELETE FROM history_servers WHERE number = $1", &rows).map(drop)
    }

    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            number: row.take()?,
            key: row.parse()?,
            address: row.parse::<SocketAddr>()?.into(),
            name: row.take()?,
            account: row.parse_optional()?,
            publisher: row.parse_optional()?,
            is_private: row.take()?,
            first_seen: row.take()?,
            last_seen: row.take()?,
            first_sample: row.take()?,
            first_day: row.take()?,
            up_since: row.take()?,
            up_seconds: row.take()?,
        })
    }

    fn to_row(&self, game: &Game) -> Vec<Value> {
        values![
            game.as_str(),
            self.number,
            self.key.to_string(),
            self.address.to_string(),
            self.name.as_str(),
            self.account.as_ref().map(Account::as_str),
            self.publisher.as_deref(),
            self.is_private,
            self.first_seen,
            self.last_seen,
            self.first_sample,
            self.first_day,
            self.up_since,
            self.up_seconds,
        ]
    }
}
