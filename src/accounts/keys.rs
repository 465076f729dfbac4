//! A studio's keys, and the verification of a token against them. It does no I/O.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

use crate::config::AccountSettings;
use crate::model::json::without_bom;
use crate::model::{Account, Secret, Timestamp};

/// The most usable keys in one set. A token that names no key is tried against each of them.
const MOST_KEYS: usize = 32;
/// How far the studio's clock may be ahead of the tracker's, for a token's `nbf`.
const CLOCK_SKEW_SECONDS: u64 = 60;

pub(super) struct KeySet(Vec<VerifyingKey>);

struct VerifyingKey {
    id: Option<String>,
    /// The one algorithm that this key is used with. It follows from the key, and never from a token.
    algorithm: Algorithm,
    key: DecodingKey,
}

/// What a valid token says.
#[derive(Clone, Debug)]
pub(super) struct VerifiedToken {
    pub account: Account,
    pub expires_at: Timestamp,
}

/// Why a token is refused. Each message completes "the account's token", and quotes nothing from the token.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum TokenError {
    #[error("is not a JWT with a known algorithm")]
    Malformed,
    #[error("is not signed")]
    Unsigned,
    #[error("names a key that the tracker does not have")]
    UnknownKey,
    #[error("names another algorithm than its key has")]
    WrongAlgorithm,
    #[error("has a wrong signature")]
    WrongSignature,
    #[error("has expired; get a new one")]
    Expired,
    #[error("is not valid yet")]
    Early,
    #[error("is from another issuer")]
    WrongIssuer,
    #[error("is for another audience")]
    WrongAudience,
    #[error("has no valid `{0}`")]
    BadClaim(String),
}

#[derive(Deserialize)]
struct Claims {
    #[serde(default)]
    sub: serde_json::Value,
    #[serde(default)]
    exp: serde_json::Value,
}

impl KeySet {
    pub(super) fn of_secret(secret: &Secret) -> Result<Self> {
        let key = DecodingKey::from_secret(secret.expose().as_bytes())?;
        Ok(Self(vec![VerifyingKey { id: None, algorithm: Algorithm::HS256, key }]))
    }

    /// Parses a JSON Web Key Set. Keys of other kinds are skipped, because a studio may publish those beside ours.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<serde_json::Value>,
        }
        let Document { keys } =
            serde_json::from_slice(without_bom(bytes)).context("it is not a JSON Web Key Set")?;
        let keys: Vec<_> = keys
            .into_iter()
            .filter_map(|it| VerifyingKey::of(serde_json::from_value(it).ok()?))
            .collect();
        ensure!(!keys.is_empty(), "it has no public key for RS256, ES256 or EdDSA");
        ensure!(keys.len() <= MOST_KEYS, "it has more than {MOST_KEYS} keys");
        Ok(Self(keys))
    }

    /// Checks all of a token but its expiry, which the caller must check each time that the token is used.
    pub(super) fn verify(
        &self,
        token: &[u8],
        settings: &AccountSettings,
    ) -> Result<VerifiedToken, TokenError> {
        if token.ends_with(b".") {
            return Err(TokenError::Unsigned);
        }
        let header = jsonwebtoken::decode_header(token).map_err(|_| TokenError::Malformed)?;
        let is_named =
            |key: &&VerifyingKey| key.id.is_none() || header.kid.is_none() || key.id == header.kid;
        let mut error = TokenError::UnknownKey;
        for key in self.0.iter().filter(is_named) {
            match key.verify(token, settings) {
                Err(TokenError::WrongAlgorithm) if error == TokenError::WrongSignature => {}
                Err(other_key @ (TokenError::WrongAlgorithm | TokenError::WrongSignature)) => {
                    error = other_key
                }
                result => return result,
            }
        }
        Err(error)
    }
}

impl VerifyingKey {
    fn of(jwk: Jwk) -> Option<Self> {
        let (algorithm, name) = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => (Algorithm::RS256, KeyAlgorithm::RS256),
            AlgorithmParameters::EllipticCurve(it) if it.curve == EllipticCurve::P256 => {
                (Algorithm::ES256, KeyAlgorithm::ES256)
            }
            AlgorithmParameters::OctetKeyPair(it) if it.curve == EllipticCurve::Ed25519 => {
                (Algorithm::EdDSA, KeyAlgorithm::EdDSA)
            }
            _ => return None,
        };
        let is_for_this = jwk.common.key_algorithm.is_none_or(|it| it == name)
            && jwk.common.public_key_use.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature);
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|_| is_for_this)?;
        Some(Self { id: jwk.common.key_id, algorithm, key })
    }

    fn verify(
        &self,
        token: &[u8],
        settings: &AccountSettings,
    ) -> Result<VerifiedToken, TokenError> {
        let mut rules = Validation::new(self.algorithm);
        (rules.validate_exp, rules.validate_nbf, rules.leeway) = (false, true, CLOCK_SKEW_SECONDS);
        rules.validate_aud = settings.audience.is_some();
        rules.iss = settings.issuer.clone().map(|issuer| [issuer].into());
        rules.aud = settings.audience.clone().map(|audience| [audience].into());
        let required =
            [rules.iss.as_ref().map(|_| "iss".into()), rules.aud.as_ref().map(|_| "aud".into())];
        rules.required_spec_claims = required.into_iter().flatten().collect();

        let Claims { sub, exp } = jsonwebtoken::decode(token, &self.key, &rules)
            .map_err(|it| explain(it.into_kind()))?
            .claims;
        let since_1970 = exp.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(VerifiedToken {
            account: sub
                .as_str()
                .and_then(|it| it.parse().ok())
                .ok_or_else(|| TokenError::BadClaim("sub".into()))?,
            expires_at: Timestamp(0)
                + since_1970.ok_or_else(|| TokenError::BadClaim("exp".into()))?,
        })
    }
}

fn explain(error: ErrorKind) -> TokenError {
    match error {
        ErrorKind::InvalidAlgorithm => TokenError::WrongAlgorithm,
        ErrorKind::InvalidSignature => TokenError::WrongSignature,
        ErrorKind::ImmatureSignature => TokenError::Early,
        ErrorKind::InvalidIssuer => TokenError::WrongIssuer,
        ErrorKind::InvalidAudience => TokenError::WrongAudience,
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            TokenError::BadClaim(name)
        }
        _ => TokenError::Malformed,
    }
}
