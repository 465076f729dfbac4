//! What players see of a listing, which is not quite what its server said.
//!
//! None of it is stored, so a change of the settings holds for every server at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::geoip::GeoIp;
use crate::config::{GameSettings, Settings};
use crate::model::{Details, Endpoint, Game, Ip, Joining, Patch, Place};

/// A server as a list has it.
#[derive(Clone)]
pub(crate) struct Shown {
    pub endpoint: Endpoint,
    /// Its address in the other family.
    pub second: Option<Endpoint>,
    pub details: Arc<Details>,
    pub place: Option<Place>,
}

#[derive(Default, PartialEq)]
pub(crate) struct Presentation {
    games: BTreeMap<Game, Style>,
    geoip: Option<GeoIp>,
}

#[derive(Clone, Copy, PartialEq)]
struct Style {
    max_players: u16,
    is_checked: bool,
}

impl Style {
    const PLAIN: Self = Self { max_players: u16::MAX, is_checked: false };

    fn of(game: &GameSettings) -> Self {
        let max_players = game.max_players.map_or(u16::MAX, u16::from);
        Self { max_players, is_checked: game.check.is_some() }
    }
}

impl Presentation {
    /// It reads the country database, which may take seconds.
    pub(crate) fn load(settings: &Settings) -> Result<Self> {
        let geoip = settings.geoip.database.as_ref().map(|path| {
            GeoIp::load(path)
                .with_context(|| format!("geoip.database: cannot use {}", path.display()))
        });
        let styles =
            settings.games.iter().map(|(game, section)| (game.clone(), Style::of(section)));
        let games = styles.filter(|&(_, style)| style != Style::PLAIN).collect();
        Ok(Self { games, geoip: geoip.transpose()? })
    }

    pub(super) fn place(&self, ip: Ip) -> Option<Place> {
        self.geoip.as_ref()?.place(ip)
    }

    /// Without the large fields, the join code and the addresses for introductions, so that no list,
    /// cache or journal holds them or notices a change.
    pub(super) fn show(&self, game: &Game, endpoint: Endpoint, details: &Arc<Details>) -> Shown {
        let Style { max_players, is_checked } = *self.games.get(game).unwrap_or(&Style::PLAIN);
        let mut details = details.clone();
        if details.players().max(details.max_players) > max_players {
            let [players, max_players] =
                [details.players(), details.max_players].map(|count| Some(count.min(max_players)));
            details = details.patched(Patch { players, max_players, ..Patch::default() });
        }
        let extras = details.extras();
        let has_hidden = extras.large().next().is_some() || extras.joining.is_some();
        if has_hidden || (extras.reachable.is_some() && !is_checked) {
            details = details.with_extras(|extras| {
                let Joining { private, joinable, .. } = *extras.joining();
                let flags = Joining { private, joinable, ..Joining::default() };
                extras.joining = flags.needs_code().then(|| flags.into());
                extras.large = Default::default();
                extras.reachable = extras.reachable.filter(|_| is_checked);
            });
        }
        Shown { endpoint, second: None, details, place: self.place(endpoint.ip) }
    }
}
