//! Turns a listing into what players see: it caps the player counts, adds the location, and removes the
//! fields that lists do not show.
//!
//! These adjustments are never written to the store, so a change of settings applies to all servers at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::config::{GameSettings, Settings};
use crate::geoip::CountryDatabase;
use crate::model::{BoundedText, Endpoint, Game, GeoLocation, Ip, Markup, Patch, ServerDetails};

/// A server as it appears in a list, after the display settings have been applied.
#[derive(Clone)]
pub(crate) struct PublicListing {
    pub endpoint: Endpoint,
    /// The server's address in the other IP family, if it has both an IPv4 and an IPv6 address.
    pub second: Option<Endpoint>,
    pub details: Arc<ServerDetails>,
    pub location: Option<GeoLocation>,
}

/// The settings that affect how listings are shown: the options of each game, and the country database.
#[derive(Default, PartialEq)]
pub(crate) struct DisplaySettings {
    games: BTreeMap<Game, ListingAdjustments>,
    /// The games that have a title, which a search of the games also reads.
    pub(super) titles: BTreeMap<Game, BoundedText<64>>,
    geoip: Option<CountryDatabase>,
}

#[derive(Clone, Copy, PartialEq)]
struct ListingAdjustments {
    max_players: u16,
    is_checked: bool,
    has_history: bool,
    markup: Option<Markup>,
}

impl ListingAdjustments {
    const PLAIN: Self =
        Self { max_players: u16::MAX, is_checked: false, has_history: false, markup: None };

    fn of(game: &GameSettings) -> Self {
        let max_players = game.max_players.map_or(u16::MAX, u16::from);
        Self {
            max_players,
            is_checked: game.check.is_some(),
            has_history: game.history,
            markup: game.markup,
        }
    }
}

impl DisplaySettings {
    /// Builds the display settings. This reads the country database from disk, which may block for seconds.
    pub(crate) fn load(settings: &Settings) -> Result<Self> {
        let geoip = settings.geoip.database.as_ref().map(|path| {
            CountryDatabase::load(path)
                .with_context(|| format!("geoip.database: cannot use {}", path.display()))
        });
        let styles = settings
            .games
            .iter()
            .map(|(game, section)| (game.clone(), ListingAdjustments::of(section)));
        let games = styles.filter(|&(_, style)| style != ListingAdjustments::PLAIN).collect();
        let titles =
            settings.games.iter().filter_map(|(game, it)| Some((game.clone(), it.title.clone()?)));
        Ok(Self { games, titles: titles.collect(), geoip: geoip.transpose()? })
    }

    pub(super) fn location(&self, ip: Ip) -> Option<GeoLocation> {
        self.geoip.as_ref()?.location(ip)
    }

    pub(super) fn is_checked(&self, game: &Game) -> bool {
        self.games.get(game).is_some_and(|adjustments| adjustments.is_checked)
    }

    pub(super) fn has_history(&self, game: &Game) -> bool {
        self.games.get(game).is_some_and(|adjustments| adjustments.has_history)
    }

    /// Returns the listing as players see it. The large fields, the join code and the addresses for
    /// introductions are removed, so that lists, the cache and journals never hold them, and a change to them
    /// does not count as a change of the row.
    pub(super) fn show(
        &self,
        game: &Game,
        endpoint: Endpoint,
        details: &Arc<ServerDetails>,
    ) -> PublicListing {
        let ListingAdjustments { max_players, is_checked, markup, .. } =
            *self.games.get(game).unwrap_or(&ListingAdjustments::PLAIN);
        let mut details = details.clone();
        if details.players().max(details.max_players) > max_players {
            let [players, max_players] =
                [details.players(), details.max_players].map(|count| Some(count.min(max_players)));
            details = details.patched(Patch { players, max_players, ..Patch::default() });
        }
        if markup.is_some_and(|markup| markup != details.markup) {
            details = details.patched(Patch { markup, ..Patch::default() });
        }
        let details = details.for_lists(is_checked);
        PublicListing { endpoint, second: None, details, location: self.location(endpoint.ip) }
    }
}
