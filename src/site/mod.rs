//! How the operator presents the tracker to people: the site's name and logo, the games' titles, and the links
//! to pages and into a game. Pages, badges and webhooks all take these from here.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use crate::config::{GameSettings, Settings, SiteSettings};
use crate::model::{Endpoint, Game, IdOrAddress, ServerDetails};

const MAX_LOGO_BYTES: usize = 1 << 20;
pub(crate) const SVG: &str = "image/svg+xml";

#[derive(Default)]
pub(crate) struct Site {
    settings: SiteSettings,
    games: BTreeMap<Game, GameSettings>,
    pub logo: Option<Logo>,
}

pub(crate) struct Logo {
    pub content_type: &'static str,
    pub bytes: Bytes,
}

impl Site {
    /// Copies the settings, and reads the logo's file.
    pub(crate) fn load(settings: &Settings) -> Result<Self> {
        let read = |path: &Path| {
            Logo::read(path).with_context(|| format!("site.logo: cannot use {}", path.display()))
        };
        let logo = settings.site.logo.as_deref().map(read).transpose()?;
        Ok(Self { settings: settings.site.clone(), games: settings.games.clone(), logo })
    }

    pub(crate) fn name(&self) -> &str {
        self.own_name().unwrap_or("Muster")
    }

    /// Returns the name that the operator has given the site, if any.
    pub(crate) fn own_name(&self) -> Option<&str> {
        self.settings.name.as_deref()
    }

    pub(crate) fn about(&self) -> &str {
        self.settings.about.as_deref().unwrap_or_default().trim()
    }

    pub(crate) fn title<'a>(&'a self, game: &'a Game) -> &'a str {
        self.games.get(game).and_then(|it| it.title.as_deref()).unwrap_or(game.as_str())
    }

    /// Returns the games that the home page shows even while they have no server: those with a title, history or
    /// submissions.
    pub(crate) fn featured_games(&self) -> impl Iterator<Item = &Game> {
        self.games
            .iter()
            .filter(|(_, it)| it.title.is_some() || it.history || it.submissions)
            .map(|(game, _)| game)
    }

    pub(crate) fn has_history(&self, game: &Game) -> bool {
        self.games.get(game).is_some_and(|it| it.history)
    }

    pub(crate) fn takes_submissions(&self, game: &Game) -> bool {
        self.games.get(game).is_some_and(|it| it.submissions)
    }

    pub(crate) fn has_join_links(&self, game: &Game) -> bool {
        self.games.get(game).is_some_and(|it| it.join_url.is_some())
    }

    pub(crate) fn logo_path(&self) -> &'static str {
        if self.logo.is_some() { "/assets/logo" } else { "/assets/icon.svg" }
    }

    /// Returns the URL of the image for a link's preview. Chat apps show no SVG, and need a whole URL.
    pub(crate) fn preview_image(&self) -> Option<String> {
        self.logo.as_ref().filter(|logo| logo.content_type != SVG)?;
        self.url_of(self.logo_path())
    }

    /// Returns the whole URL of a path on the site, or `None` if `site.url` is unset.
    pub(crate) fn url_of(&self, path: &str) -> Option<String> {
        Some(format!("{}{path}", self.settings.url.as_ref()?.as_str()))
    }

    /// Returns the link that joins a server, if the game has a `join_url`. The only text from the server in it
    /// is its hostname, whose characters are all safe in a URL.
    pub(crate) fn join_link(
        &self,
        game: &Game,
        address: Endpoint,
        details: &ServerDetails,
    ) -> Option<String> {
        let template = self.games.get(game)?.join_url.as_ref()?;
        let ip = address.ip.to_string();
        let host = match details.verified_hostname() {
            Some(name) => name.to_string(),
            None if address.is_ipv4() => ip.clone(),
            None => format!("[{ip}]"),
        };
        let id = details.id().map(|id| id.to_string()).unwrap_or_default();
        Some(template.fill([&host, &ip, &address.port.to_string(), &id]))
    }
}

impl Logo {
    fn read(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let content_type = match extension.to_str() {
            Some("svg") => SVG,
            Some("png") => "image/png",
            Some("jpg" | "jpeg") => "image/jpeg",
            Some("gif") => "image/gif",
            Some("webp") => "image/webp",
            _ => bail!("its name must end in .svg, .png, .jpg, .gif or .webp"),
        };
        let bytes = std::fs::read(path)?;
        ensure!(bytes.len() <= MAX_LOGO_BYTES, "it is larger than 1 MiB");
        Ok(Self { content_type, bytes: bytes.into() })
    }
}

pub(crate) fn game_path(game: &Game) -> String {
    format!("/games/{}", game.to_path_segment())
}

pub(crate) fn server_path(game: &Game, server: IdOrAddress) -> String {
    format!("{}/servers/{}", game_path(game), path_segment(server))
}

pub(crate) fn submission_path(game: &Game) -> String {
    game_path(game) + "/add"
}

/// Returns the server's id or address as a segment of a URL's path.
pub(crate) fn path_segment(server: IdOrAddress) -> String {
    form_urlencoded::byte_serialize(server.to_string().as_bytes()).collect()
}
