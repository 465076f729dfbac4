//! Authenticates admin API requests by their bearer token, and generates a token if none is configured.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use http::HeaderMap;
use http::header::{HOST, ORIGIN};
use quick_cache::sync::Cache;

use crate::config::{AdminToken, Rate, Settings};
use crate::files::data_dir;
use crate::gate::{Gate, RateLimiter};
use crate::model::{ErrorCode, Host, KeyHash, Refusal, Secret};
use crate::net::http::{Peer, reply};

/// The rate limit on wrong tokens for each host: a burst of 20, and then one per second.
const GUESSES: Rate = Rate::new(1, 20);
/// The delay added to each request from a host that has sent too many wrong tokens.
///
/// A correct token is delayed too. Otherwise an attacker could tell that a guess was wrong without waiting
/// for the reply. The delays run concurrently rather than in a queue, because all admins who share a tunnel
/// appear as one host. The connection limit bounds how many requests can wait at once.
const THROTTLE: Duration = Duration::from_millis(250);

pub(super) struct Authenticator {
    generated: Option<AdminToken>,
    guesses: RateLimiter<Host>,
    throttled_until: Cache<Host, Instant>,
}

impl Authenticator {
    pub(super) fn new(generated: Option<Secret>) -> Self {
        Self {
            generated: generated.map(AdminToken::admin),
            guesses: RateLimiter::small(GUESSES),
            throttled_until: Cache::new(1024),
        }
    }

    pub(super) async fn authenticate(
        &self,
        gate: &Gate,
        peer: &Peer,
        headers: &HeaderMap,
    ) -> Result<AdminToken, Refusal> {
        if is_cross_site(headers) {
            return Err(Refusal::new(
                ErrorCode::Forbidden,
                "the admin API does not answer the pages of other sites",
            ));
        }
        let offered = reply::bearer(headers).map(KeyHash::of).ok_or_else(|| {
            Refusal::new(
                ErrorCode::MissingKey,
                "send an admin token as `Authorization: Bearer TOKEN`",
            )
        })?;
        let host = gate.policy().proxies.client(peer, headers)?.host();
        if self.throttled_until.get(&host).is_some_and(|until| Instant::now() < until) {
            tokio::time::sleep(THROTTLE).await;
        }

        let policy = gate.policy();
        let configured = policy.settings.admin.tokens.as_slice();
        let tokens = if configured.is_empty() { self.generated.as_slice() } else { configured };
        if let Some(token) =
            tokens.iter().find(|token| KeyHash::of(token.token.expose().as_bytes()) == offered)
        {
            return Ok(token.clone());
        }
        tracing::warn!(ip = %host.first(), "a wrong admin token was tried");
        Err(match self.guesses.spend(&host) {
            Ok(()) => {
                Refusal::new(ErrorCode::WrongKey, "this is not an admin token of this front end")
            }
            Err(wait) => {
                self.throttled_until.insert(host, Instant::now() + wait);
                Refusal::new(
                    ErrorCode::RateLimited,
                    "too many wrong tokens have come from this host",
                )
                .retry_after(wait)
            }
        })
    }
}

/// Returns whether a browser sent this request from another site's page.
///
/// This is the second defence against cross-site request forgery. The first is that tokens are never cookies,
/// so a browser does not attach one to another site's request.
pub(super) fn is_cross_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    let own = headers.get(HOST).and_then(|host| host.to_str().ok());
    headers.get(ORIGIN).is_some_and(|origin| {
        origin.to_str().ok().and_then(|origin| Some(origin.split_once("://")?.1)) != own
    })
}

pub(crate) fn token_path(settings: &Settings) -> PathBuf {
    settings.data_dir.join("admin-token")
}

/// Reads the admin token from the data directory, and generates it first if the file does not exist. Returns
/// `None` if the settings define tokens.
pub(crate) fn generated_token(settings: &Settings) -> anyhow::Result<Option<Secret>> {
    if !settings.admin.tokens.is_empty() {
        return Ok(None);
    }
    let path = token_path(settings);
    let read_or_make = || {
        let _lock = data_dir::lock(&settings.data_dir)?;
        if !path.exists() {
            crate::files::secret_file::write(&path, &format!("{}\n", Secret::generate().expose()))?;
        }
        let token = Secret::from(fs::read_to_string(&path)?.trim().to_owned());
        ensure!(!token.is_too_short(), "it is too short; delete it, and a new one is made");
        Ok(Some(token))
    };
    read_or_make().with_context(|| format!("cannot keep an admin token in {}", path.display()))
}
