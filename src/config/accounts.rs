//! The settings with which a game's hosts are asked for an account, from `[games.NAME.accounts]`.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::site::web_url;
use crate::model::{Game, Secret};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AccountSettings {
    /// The URL or the path of the JSON Web Key Set that has the studio's public keys.
    pub jwks: Option<String>,
    /// The secret of HS256, for a studio that has no public keys.
    pub secret: Option<Secret>,
    pub issuer: Option<String>,
    pub audience: Option<String>,
    /// Whether every server needs an account, unless it is a publisher's.
    pub required: bool,
}

impl AccountSettings {
    /// Returns `jwks` if it is a URL, and not a path.
    pub(crate) fn url(&self) -> Option<&str> {
        self.jwks.as_deref().filter(|it| it.starts_with("https://") || it.starts_with("http://"))
    }

    pub(super) fn check(&self, game: &Game) -> Result<()> {
        ensure!(
            self.jwks.is_some() != self.secret.is_some(),
            "games.{game}.accounts needs either jwks or secret"
        );
        ensure!(
            !self.secret.as_ref().is_some_and(Secret::is_too_short),
            "games.{game}.accounts.secret must be at least {} characters long",
            Secret::MIN_LENGTH
        );
        ensure!(
            self.url().is_none_or(|url| web_url(url).is_some()),
            "games.{game}.accounts.jwks is not a valid URL"
        );
        Ok(())
    }
}
