//! Verifies one game's tokens. It keeps the game's keys up to date, and remembers the tokens that they have passed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arc_swap::ArcSwapOption;
use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use super::keys::{KeySet, TokenError, VerifiedToken};
use crate::client::download;
use crate::config::AccountSettings;
use crate::model::{Game, KeyHash};

/// How often the keys are read again, so that a key that the studio has withdrawn stops working.
const REFRESH_INTERVAL: Duration = Duration::from_secs(600);
/// The least time between two reads of the keys, however many tokens name an unknown key.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3);
const LARGEST_KEY_SET: usize = 1 << 20;
/// How many tokens are remembered, so that a repeated one costs no check of its signature.
const REMEMBERED_TOKENS: usize = 1 << 18;

pub(super) struct TokenVerifier {
    game: Game,
    pub settings: AccountSettings,
    /// It is `None` until the first download has succeeded. A failed download leaves it as it is.
    keys: ArcSwapOption<TrustedKeys>,
    /// It is locked during a read of the keys, so callers who need new keys wait for that one read.
    last_read: Mutex<LastRead>,
}

struct TrustedKeys {
    set: KeySet,
    /// The hash of the document that `set` was parsed from.
    source: KeyHash,
    /// The tokens that these keys have passed, by their hashes. The tokens themselves are never kept.
    passed: Cache<[u8; 16], VerifiedToken>,
}

#[derive(Default)]
struct LastRead {
    at: Option<Instant>,
    has_succeeded: bool,
}

impl TokenVerifier {
    /// Creates a verifier. A secret or a file is read at once, and a URL is downloaded later.
    pub(super) fn new(game: &Game, settings: &AccountSettings) -> Result<Self> {
        let (keys, last_read) = Default::default();
        let verifier = Self { game: game.clone(), settings: settings.clone(), keys, last_read };
        if let Some(secret) = &settings.secret {
            verifier.trust(KeySet::of_secret(secret)?, b"");
        } else if let Some(path) = settings.jwks.as_ref().filter(|_| settings.url().is_none()) {
            let read =
                std::fs::read(path).map_err(Into::into).and_then(|bytes| verifier.adopt(&bytes));
            read.with_context(|| format!("games.{game}.accounts.jwks: cannot use {path}"))?;
        }
        Ok(verifier)
    }

    /// Verifies a token. Returns `None` if the token's key may exist, but the keys cannot be downloaded now.
    pub(super) async fn verify(
        self: Arc<Self>,
        token: &[u8],
    ) -> Option<Result<VerifiedToken, TokenError>> {
        let lacks_key =
            |result: &Option<_>| matches!(result, None | Some(Err(TokenError::UnknownKey)));
        let result = self.verify_with_known_keys(token);
        if !lacks_key(&result) {
            return result;
        }
        // The read has its own task, so that a caller who disconnects cannot interrupt it for everyone.
        let verifier = self.clone();
        let are_keys_fresh =
            tokio::spawn(async move { verifier.refresh(SHORTEST_INTERVAL).await }).await.ok()?;
        let result = self.verify_with_known_keys(token);
        if lacks_key(&result) && !are_keys_fresh { None } else { result }
    }

    /// Reads the keys again if that is due. Returns true if the latest read has succeeded.
    pub(super) async fn refresh_if_due(&self) -> bool {
        self.refresh(REFRESH_INTERVAL).await
    }

    fn verify_with_known_keys(&self, token: &[u8]) -> Option<Result<VerifiedToken, TokenError>> {
        let (keys, hash) = (self.keys.load(), KeyHash::of(token).0);
        let TrustedKeys { set, passed, .. } = keys.as_deref()?;
        Some(passed.get(&hash).map_or_else(
            || set.verify(token, &self.settings).inspect(|it| passed.insert(hash, it.clone())),
            Ok,
        ))
    }

    /// Reads the keys again if the last read is older than `interval`, or has failed and may be repeated.
    async fn refresh(&self, interval: Duration) -> bool {
        let Some(source) = &self.settings.jwks else { return true };
        let mut last = self.last_read.lock().await;
        let interval = if last.has_succeeded { interval } else { SHORTEST_INTERVAL };
        if last.at.is_none_or(|at| at.elapsed() >= interval) {
            let was_failing = last.at.replace(Instant::now()).is_some() && !last.has_succeeded;
            let result = self.read(source).await.and_then(|bytes| self.adopt(&bytes));
            last.has_succeeded = result.is_ok();
            match result {
                Err(error) if !was_failing => {
                    warn!(game = %self.game, "cannot read the keys for accounts: {error:#}")
                }
                Ok(()) if was_failing => {
                    info!(game = %self.game, "the keys for accounts can be read again")
                }
                _ => {}
            }
        }
        last.has_succeeded
    }

    async fn read(&self, source: &str) -> Result<Vec<u8>> {
        if self.settings.url().is_none() {
            return Ok(tokio::fs::read(source).await?);
        }
        let downloaded = timeout(DOWNLOAD_TIMEOUT, download(source, LARGEST_KEY_SET)).await;
        downloaded.context("the URL does not answer")?.map(Vec::from)
    }

    fn adopt(&self, document: &[u8]) -> Result<()> {
        if self.keys.load().as_ref().is_none_or(|keys| keys.source != KeyHash::of(document)) {
            self.trust(KeySet::parse(document)?, document);
        }
        Ok(())
    }

    fn trust(&self, set: KeySet, document: &[u8]) {
        let keys = TrustedKeys {
            set,
            source: KeyHash::of(document),
            passed: Cache::new(REMEMBERED_TOKENS),
        };
        self.keys.store(Some(Arc::new(keys)));
    }
}
