//! One game's servers at one moment.

use std::time::Duration;

use super::counts::PlayerCount;
use crate::directory::CountedServer;
use crate::model::{Game, Listing, Markup, Timestamp};

pub(super) struct Sample {
    pub game: Game,
    /// The start of the interval that the sample stands for, in seconds. It is the same on every front end.
    pub at: u64,
    /// The length of that interval.
    pub seconds: u64,
    pub taken_at: Timestamp,
    /// How long the front end had been running when it took the sample.
    pub running_for: Duration,
    /// The colour codes that the game's settings name, if they name any.
    pub markup: Option<Markup>,
    pub servers: Vec<SampledServer>,
}

pub(super) struct SampledServer {
    pub listing: Listing,
    /// The players that lists show, or `None` if the server is private.
    pub count: Option<PlayerCount>,
}

impl Sample {
    pub(super) fn counts(&self) -> impl Iterator<Item = PlayerCount> {
        self.servers.iter().filter_map(|server| server.count)
    }

    pub(super) fn longest_ttl(&self) -> Duration {
        self.servers.iter().map(|server| server.listing.ttl()).max().unwrap_or_default()
    }
}

impl From<CountedServer> for SampledServer {
    fn from(CountedServer { listing, public }: CountedServer) -> Self {
        let count =
            public.map(|it| PlayerCount { players: it.details.players(), bots: it.details.bots() });
        Self { listing, count }
    }
}
