//! Builds and parses the URLs of the server browser's pages.

use http::request::Parts;

use crate::gate::used_tls;
use crate::model::{Game, Refusal};
use crate::net::http::{Peer, authority};
use crate::site::Site;

/// Returns the scheme and host with which a whole URL of this site begins: `site.url`, or else the request's.
pub(super) fn origin(site: &Site, peer: &Peer, head: &Parts) -> String {
    site.url_of("").unwrap_or_else(|| {
        let scheme = if used_tls(peer, &head.headers) { "https" } else { "http" };
        format!("{scheme}://{}", authority(head).as_ref().map_or("HOST", |it| it.as_str()))
    })
}

pub(super) fn read_game(segment: &str) -> Result<Game, Refusal> {
    Game::from_path_segment(segment).map_err(Refusal::invalid)
}

/// The name and value pairs of a page's query string. Parameters with blank values are dropped, because a
/// form submits one for each control that is not in use.
#[derive(Clone, Default)]
pub(super) struct UrlParameters(pub Vec<(String, String)>);

impl UrlParameters {
    pub(super) fn read(text: &str) -> Self {
        let pairs = form_urlencoded::parse(text.as_bytes()).into_owned();
        Self(pairs.filter(|(_, value)| !value.trim().is_empty()).collect())
    }

    pub(super) fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// Returns the first value of the parameter `name`, or an empty string if it is absent.
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(other, _)| other == name).map_or("", |(_, value)| value)
    }

    pub(super) fn add(&mut self, name: &str, value: &str) {
        self.0.push((name.into(), value.into()));
    }

    pub(super) fn filtered(&self, is_kept: impl Fn(&str, &str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, value)| is_kept(name, value)).cloned().collect())
    }

    /// Returns a link to the same page, with the parameter `name` set to `value`.
    pub(super) fn link_with(&self, name: &str, value: &str) -> String {
        let mut changed = self.filtered(|other, _| other != name);
        changed.add(name, value);
        changed.link()
    }

    pub(super) fn link(&self) -> String {
        format!("?{}", self.encode())
    }
}
