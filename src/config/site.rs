//! The `[site]` section of the settings, and the template of a game's Join link.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::BoundedText;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SiteSettings {
    pub name: Option<BoundedText<64>>,
    /// The address at which visitors reach the site, for the links in previews, badges and webhooks.
    pub url: Option<SiteUrl>,
    /// The path of an SVG, PNG, JPEG, GIF or WebP image.
    pub logo: Option<PathBuf>,
    /// Plain text for the home page. An empty line begins a new paragraph.
    pub about: Option<String>,
}

/// An HTTP or HTTPS URL that has no path, and so no `/` at its end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct SiteUrl(String);

impl SiteUrl {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SiteUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim_end_matches('/');
        let has_no_path = |url: &http::Uri| url.path_and_query().is_none_or(|rest| rest == "/");
        web_url(text)
            .filter(has_no_path)
            .map(|_| Self(text.into()))
            .ok_or("must be a URL with no path, such as https://servers.example.com")
    }
}

/// Parses an absolute HTTP or HTTPS URL.
pub(super) fn web_url(text: &str) -> Option<http::Uri> {
    text.parse().ok().filter(|url: &http::Uri| matches!(url.scheme_str(), Some("http" | "https")))
}

/// A link that starts the game and joins a server, such as `steam://connect/{host}:{port}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct JoinUrl(String);

impl JoinUrl {
    const PLACEHOLDERS: [&str; 4] = ["{host}", "{ip}", "{port}", "{id}"];

    /// Returns the link with the values of `{host}`, `{ip}`, `{port}` and `{id}` in place.
    pub(crate) fn fill(&self, values: [&str; 4]) -> String {
        let pairs = Self::PLACEHOLDERS.into_iter().zip(values);
        pairs.fold(self.0.clone(), |link, (placeholder, value)| link.replace(placeholder, value))
    }
}

impl TryFrom<String> for JoinUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        if !text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme)) {
            return Err("must begin with a scheme, as steam://connect/{host}:{port} does");
        }
        let template = Self(text);
        if template.fill([""; 4]).contains(['{', '}']) {
            return Err("may have only the placeholders {host}, {ip}, {port} and {id}");
        }
        Ok(template)
    }
}
