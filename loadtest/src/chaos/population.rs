//! Divides the simulated servers among the protocols, and gives each protocol's heartbeat interval.

use std::ops::Range;
use std::time::Duration;

use crate::fleet::Fleet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Native,
    RedFaction,
    Quake3,
    Luanti,
    Skullrush,
}

impl Protocol {
    pub(super) const ALL: [Self; 5] =
        [Self::Native, Self::RedFaction, Self::Quake3, Self::Luanti, Self::Skullrush];

    pub(super) fn game(self) -> &'static str {
        match self {
            Self::Native => "arena",
            Self::RedFaction => "redfaction",
            Self::Quake3 => "Quake3Arena",
            Self::Luanti => "luanti",
            Self::Skullrush => "skullrush",
        }
    }

    /// Returns the range of server numbers that use this protocol, as percentages of the fleet's size.
    fn share(self) -> Range<u64> {
        match self {
            Self::Native => 0..40,
            Self::RedFaction => 40..92,
            Self::Quake3 => 92..96,
            Self::Luanti => 96..99,
            Self::Skullrush => 99..100,
        }
    }

    /// Returns the interval at which the real game sends heartbeats.
    fn usual_interval(self) -> Duration {
        Duration::from_secs(match self {
            Self::Native => 20,
            Self::RedFaction => 100,
            Self::Quake3 | Self::Luanti => 300,
            Self::Skullrush => 35,
        })
    }
}

/// The simulated servers of a chaos run.
#[derive(Clone, Copy)]
pub(super) struct Population {
    pub fleet: Fleet,
    /// If set, this TTL replaces every protocol's default.
    pub ttl: Option<Duration>,
}

impl Population {
    pub(super) fn servers(self, protocol: Protocol) -> Range<u32> {
        let Range { start, end } = protocol.share();
        let server = |hundredths| (u64::from(self.fleet.size) * hundredths / 100) as u32;
        server(start)..server(end)
    }

    /// Returns the protocol's servers that are still running after the first `stopped` of the fleet have
    /// stopped.
    pub(super) fn running(self, protocol: Protocol, stopped: u32) -> Range<u32> {
        let all = self.servers(protocol);
        all.start.max(stopped)..all.end
    }

    pub(super) fn interval(self, protocol: Protocol) -> Duration {
        self.ttl.map_or(protocol.usual_interval(), |ttl| ttl.mul_f64(0.3))
    }

    /// Returns the front ends' settings for this population, as TOML.
    pub(super) fn settings(self) -> String {
        let ttls = self.ttl.into_iter().flat_map(|ttl| {
            Protocol::ALL.map(|it| format!("games.{}.ttl = '{}s'\n", it.game(), ttl.as_secs()))
        });
        let common = "proxy = { trusted = ['127.0.0.1'], http = 'x-forwarded-for' }
            listen.legacy = ['red-faction', 'skullrush', 'quake3', 'luanti']\n";
        [common.to_owned()].into_iter().chain(ttls).collect()
    }
}
