//! One game's servers at one moment.

use std::time::Duration;

use super::counts::PlayerCount;
use crate::directory::CountedServer;
use crate::model::{Account, BoundedText, Endpoint, Game, IdOrAddress, Markup, Timestamp, shown};

pub(super) struct Sample {
    pub game: Game,
    /// The start of the interval that the sample stands for, in seconds. It is the same on every front end.
    pub at: u64,
    /// The length of that interval.
    pub seconds: u64,
    pub taken_at: Timestamp,
    /// How long the front end had been running when it took the sample.
    pub running_for: Duration,
    /// The longest TTL among the servers.
    pub longest_ttl: Duration,
    pub servers: Vec<SampledServer>,
}

/// What history keeps of a listing. A sample may wait long for the database, so it must not hold the listing itself,
/// with its large fields.
pub(super) struct SampledServer {
    pub key: IdOrAddress,
    pub address: Endpoint,
    /// The name without its colour codes.
    pub name: Box<str>,
    pub account: Option<Account>,
    pub publisher: Option<BoundedText<64>>,
    pub registered_at: Timestamp,
    pub first_seen: Timestamp,
    /// The players that lists show, or `None` if the server is private.
    pub count: Option<PlayerCount>,
}

impl Sample {
    /// Adds a server. `markup` is the colour codes that the game's settings name, if they name any.
    pub(super) fn push(&mut self, server: CountedServer, markup: Option<Markup>) {
        let CountedServer { listing, public } = server;
        let details = &listing.details;
        self.longest_ttl = self.longest_ttl.max(listing.ttl());
        self.servers.push(SampledServer {
            key: listing.id_or_address(),
            address: listing.id.endpoint,
            name: shown(&details.name, markup.unwrap_or(details.markup)).into(),
            account: details.account().cloned(),
            publisher: details.publisher().map(|publisher| publisher.name.clone()),
            registered_at: listing.registered_at,
            first_seen: listing.first_seen(),
            count: public
                .map(|it| PlayerCount { players: it.details.players(), bots: it.details.bots() }),
        });
    }

    pub(super) fn end(&self) -> u64 {
        self.at + self.seconds
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = PlayerCount> {
        self.servers.iter().filter_map(|server| server.count)
    }

    /// Returns about how much memory the sample takes.
    pub(super) fn bytes(&self) -> usize {
        let text = |it: &SampledServer| {
            it.name.len() + it.account.as_ref().map_or(0, |it| it.as_str().len())
        };
        size_of::<Self>()
            + self.servers.capacity() * size_of::<SampledServer>()
            + self.servers.iter().map(text).sum::<usize>()
    }
}
