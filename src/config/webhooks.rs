//! The `[[webhooks]]` entries of the settings.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::site::web_url;
use crate::model::{Game, IdOrAddress, Secret};

const MAX_WEBHOOKS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebhookSettings {
    /// The URL is a secret, because anyone who has a chat app's webhook URL can post to the channel.
    pub url: Secret,
    #[serde(default)]
    pub format: WebhookFormat,
    /// The key with which the `json` format is signed.
    pub secret: Option<Secret>,
    /// The events to send. If unset, all are sent. `games` and `servers` work in the same way.
    pub events: Option<Vec<WebhookEvent>>,
    pub games: Option<Vec<Game>>,
    pub servers: Option<Vec<IdOrAddress>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WebhookFormat {
    #[default]
    Json,
    Discord,
    Slack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum WebhookEvent {
    #[serde(rename = "server.down")]
    ServerDown,
    #[serde(rename = "server.up")]
    ServerUp,
    #[serde(rename = "ban.added")]
    BanAdded,
}

impl WebhookSettings {
    pub(crate) fn wants_event(&self, event: WebhookEvent) -> bool {
        self.events.as_ref().is_none_or(|events| events.contains(&event))
    }

    pub(crate) fn wants_servers(&self) -> bool {
        self.wants_event(WebhookEvent::ServerDown) || self.wants_event(WebhookEvent::ServerUp)
    }

    pub(crate) fn wants_game(&self, game: &Game) -> bool {
        self.games.as_ref().is_none_or(|games| games.contains(game))
    }

    /// Returns the bytes that sign a message. As in Standard Webhooks, a secret that begins with `whsec_` gives
    /// them in base64. Any other secret is used as it is.
    pub(crate) fn signing_key(&self) -> Result<Option<Vec<u8>>> {
        let decode = |secret: &Secret| match secret.expose().strip_prefix("whsec_") {
            Some(encoded) => {
                BASE64_STANDARD.decode(encoded).ok().context("secret must have base64 after whsec_")
            }
            None => Ok(secret.expose().into()),
        };
        self.secret.as_ref().map(decode).transpose()
    }

    fn check(&self) -> Result<()> {
        web_url(self.url.expose()).context("url must be an http:// or https:// URL")?;
        ensure!(
            self.secret.is_none() || self.format == WebhookFormat::Json,
            "secret signs only the json format; remove one or the other"
        );
        ensure!(
            self.signing_key()?.is_none_or(|key| key.len() >= Secret::MIN_LENGTH),
            "secret must have at least {} bytes",
            Secret::MIN_LENGTH
        );
        let lengths = [
            self.events.as_ref().map(Vec::len),
            self.games.as_ref().map(Vec::len),
            self.servers.as_ref().map(Vec::len),
        ];
        ensure!(
            !lengths.contains(&Some(0)),
            "an empty list of events, games or servers would send nothing; leave it out for all"
        );
        Ok(())
    }
}

pub(super) fn check(webhooks: &[WebhookSettings]) -> Result<()> {
    ensure!(webhooks.len() <= MAX_WEBHOOKS, "there may be at most {MAX_WEBHOOKS} webhooks");
    let mut numbered = (1..).zip(webhooks);
    numbered.try_for_each(|(number, it)| it.check().with_context(|| format!("webhook {number}")))
}
