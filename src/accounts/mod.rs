//! Accounts, with which a studio lets only its own players host. The studio signs a JSON Web Token (JWT) for a
//! player, and the player's server sends it when it registers.
//!
//! Each game that has accounts has a `verifier`, which fetches the studio's `keys` and checks tokens against them.
//! The registry then allows each account one server.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod keys;
mod verifier;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use arc_swap::ArcSwap;
use futures_util::future::join_all;
use tokio::time::sleep;

use self::keys::TokenError;
use self::verifier::TokenVerifier;
use crate::config::Settings;
use crate::metrics::Metrics;
use crate::model::{Account, ErrorCode, Game, Refusal, Timestamp};

const LONGEST_TOKEN: usize = 8 << 10;

/// The verifier of each game that has accounts.
#[derive(Default)]
pub(crate) struct Verifiers(BTreeMap<Game, Arc<TokenVerifier>>);

pub(crate) struct Accounts(ArcSwap<Verifiers>);

impl Verifiers {
    /// Builds the verifiers for `settings`, which reads their key files.
    pub(crate) fn load(settings: &Settings) -> Result<Self> {
        let games = settings
            .games
            .iter()
            .filter_map(|(game, section)| Some((game, section.accounts.as_ref()?)));
        let verifiers = games
            .map(|(game, accounts)| Ok((game.clone(), TokenVerifier::new(game, accounts)?.into())));
        verifiers.collect::<Result<_>>().map(Self)
    }
}

impl Accounts {
    pub(crate) fn new(verifiers: Verifiers) -> Self {
        Self(ArcSwap::from_pointee(verifiers))
    }

    /// Replaces the verifiers. One whose settings are unchanged keeps the keys that it has downloaded, because
    /// their URL may be down.
    pub(crate) fn reload(&self, mut verifiers: Verifiers) {
        for (game, old) in &self.0.load().0 {
            let new = verifiers
                .0
                .get_mut(game)
                .filter(|new| new.settings == old.settings && new.settings.url().is_some());
            new.into_iter().for_each(|new| *new = old.clone());
        }
        self.0.store(verifiers.into());
    }

    pub(crate) async fn verify(
        &self,
        game: &Game,
        token: &[u8],
        now: Timestamp,
    ) -> Result<Account, Refusal> {
        let refusal = |why: &dyn std::fmt::Display| {
            Refusal::new(ErrorCode::WrongAccount, format!("the account's token {why}"))
        };
        let verifier = self.0.load().0.get(game).cloned();
        let verifier = verifier.ok_or_else(|| {
            refusal(&format_args!("cannot be checked, because games.{game}.accounts is not set"))
        })?;
        if token.len() > LONGEST_TOKEN {
            return Err(refusal(&"is longer than 8 KiB"));
        }
        match verifier.verify(token).await {
            Some(Ok(token)) if token.expires_at > now => Ok(token.account),
            Some(Ok(_)) => Err(refusal(&TokenError::Expired)),
            Some(Err(error)) => Err(refusal(&error)),
            None => {
                let detail = "the tracker cannot get the keys that check an account's token; try again shortly";
                Err(Refusal::new(ErrorCode::AccountsUnavailable, detail)
                    .retry_after(Duration::from_secs(5)))
            }
        }
    }

    /// Runs forever, reading each game's keys again when that is due.
    pub(crate) async fn keep_fresh(&self, metrics: &Metrics) -> Result<()> {
        loop {
            let verifiers = self.0.load_full();
            let results =
                join_all(verifiers.0.values().map(|verifier| verifier.refresh_if_due())).await;
            metrics
                .account_keys_failing
                .set(results.iter().filter(|&&is_fresh| !is_fresh).count() as i64);
            sleep(Duration::from_secs(1)).await;
        }
    }
}
