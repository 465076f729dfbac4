//! Takes one order through the steps of RFC 8555, or takes up the one that is stored.

use std::time::Duration;

use anyhow::{Context, Result};
use instant_acme::{
    Account, AuthorizationStatus, ChallengeStatus, ChallengeType, Identifier, NewAccount, NewOrder,
    Order, OrderStatus, RetryPolicy,
};
use rcgen::{CertificateParams, DistinguishedName, KeyPair};
use tokio::time::sleep;

use super::authority::{self, explain, refusal};
use super::state::OpenOrder;
use super::{Acme, TIME_TO_SPREAD};
use crate::net::tls::{CertificateAndKey, Challenge, generate_key};

const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.3).timeout(Duration::from_secs(120));

impl Acme {
    /// An error that is an [`super::OrderFailure`] comes from the authority.
    pub(super) async fn order(&self) -> Result<()> {
        let (account, stored) = (self.account().await?, self.state.lock().order.clone());
        let (mut order, key) = match stored {
            Some(OpenOrder { url, key, .. }) => {
                (account.order(url).await.map_err(explain)?, KeyPair::from_pem(&key)?)
            }
            None => {
                let names =
                    Vec::from_iter(self.state.lock().domains.iter().cloned().map(Identifier::Dns));
                let order = account.new_order(&NewOrder::new(&names)).await.map_err(explain)?;
                (order, generate_key()?)
            }
        };
        let challenges = self.pending_challenges(&mut order).await?;
        let (has_challenges, url) = (!challenges.is_empty(), order.url().into());
        self.change(|state| {
            state.order = Some(OpenOrder { url, key: key.serialize_pem(), challenges })
        })
        .await?;
        if has_challenges && self.is_fleet {
            sleep(TIME_TO_SPREAD).await;
        }
        if order.state().status == OrderStatus::Pending {
            self.start_validation(&mut order).await?;
            if let Err(error) = order.poll_ready(&POLLING).await
                && order.state().status != OrderStatus::Invalid
            {
                return Err(explain(error).into());
            }
        }
        match order.state().status {
            OrderStatus::Invalid => {
                return Err(authority::explain_invalid(&mut order).await.into());
            }
            OrderStatus::Ready => {
                let mut request = CertificateParams::new(self.state.lock().domains.clone())?;
                request.distinguished_name = DistinguishedName::new();
                order
                    .finalize_csr(request.serialize_request(&key)?.der())
                    .await
                    .map_err(explain)?;
            }
            _ => {}
        }
        let (chain, key) =
            (order.poll_certificate(&POLLING).await.map_err(explain)?, key.serialize_pem());
        let issued = CertificateAndKey::from_pem(&chain, &key).map_err(|error| {
            refusal(format!("the authority's certificate is unusable: {error:#}"))
        })?;
        let now = self.mirror.clock.now();
        self.change(|state| state.note_certificate(chain, key, issued.validity.life(), now)).await
    }

    async fn account(&self) -> Result<Account> {
        let builder = authority::connect(self.trusted_pem.as_deref()).await?;
        let stored = self.state.lock().account.clone();
        if let Some(credentials) = stored {
            let credentials =
                serde_json::from_str(&credentials).context("the stored account is damaged")?;
            return Ok(builder.from_credentials(credentials).await.map_err(explain)?);
        }
        let contact = self.settings.email.as_ref().map(|email| format!("mailto:{email}"));
        let contact = Vec::from_iter(contact.as_deref());
        let request = NewAccount {
            contact: &contact,
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let (account, credentials) = builder
            .create(&request, self.settings.directory.clone(), None)
            .await
            .map_err(explain)?;
        let credentials = serde_json::to_string(&credentials)?;
        self.change(|state| state.account = Some(credentials)).await.map(|()| account)
    }

    /// Returns the challenge of each name that is not validated yet.
    async fn pending_challenges(&self, order: &mut Order) -> Result<Vec<Challenge>> {
        let (mut all, mut authorizations, kind) =
            (Vec::new(), order.authorizations(), self.challenge_kind());
        while let Some(mut authorization) =
            authorizations.next().await.transpose().map_err(explain)?
        {
            if authorization.status == AuthorizationStatus::Pending {
                let domain = authorization.identifier().to_string();
                let challenge = authorization.challenge(kind.clone());
                let challenge = challenge.ok_or_else(|| {
                    refusal(format!("the authority offers no {kind:?} challenge"))
                })?;
                all.push(Challenge {
                    domain,
                    token: challenge.token.clone(),
                    answer: challenge.key_authorization().as_str().into(),
                });
            }
        }
        Ok(all)
    }

    /// Asks the authority to try each challenge that it has not begun.
    async fn start_validation(&self, order: &mut Order) -> Result<()> {
        let mut authorizations = order.authorizations();
        while let Some(mut authorization) =
            authorizations.next().await.transpose().map_err(explain)?
        {
            if authorization.status == AuthorizationStatus::Pending
                && let Some(mut challenge) = authorization.challenge(self.challenge_kind())
                && challenge.status == ChallengeStatus::Pending
            {
                challenge.set_ready().await.map_err(explain)?;
            }
        }
        Ok(())
    }

    fn challenge_kind(&self) -> ChallengeType {
        if self.state.lock().prefers_tls || !self.has_http {
            ChallengeType::TlsAlpn01
        } else {
            ChallengeType::Http01
        }
    }
}
