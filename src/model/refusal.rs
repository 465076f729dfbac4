//! Why Muster did not do what it was asked, in terms that every protocol shares.

use std::borrow::Cow;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use strum::{EnumIter, IntoStaticStr};

use super::Timestamp;

/// The `code` of an error reply, and the `outcome` label of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    Invalid,
    TooLarge,
    MissingKey,
    WrongKey,
    WrongPublisher,
    PublisherRequired,
    Forbidden,
    Banned,
    TextRefused,
    GameRefused,
    TlsRequired,
    NotRegistered,
    NotFound,
    MethodNotAllowed,
    AddressTaken,
    QuotaExceeded,
    NotJoinable,
    RateLimited,
    StoreUnavailable,
    Full,
    RegistrationPaused,
    Internal,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Refusal {
    pub code: Code,
    /// Names the field or limit, and the way out. It never holds a key.
    pub detail: Cow<'static, str>,
    pub retry_after: Option<Duration>,
    pub extension: Option<Extension>,
}

/// More members for the error reply.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Extension {
    /// With `address_taken`: the bytes that reclaim the address, in hexadecimal.
    Claim { claim: String },
    /// With `banned`.
    Ban { reason: String, expires_at: Option<Timestamp> },
    /// With `method_not_allowed`.
    Methods { allow: String },
}

impl Refusal {
    pub(crate) fn new(code: Code, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { code, detail: detail.into(), retry_after: None, extension: None }
    }

    pub(crate) fn invalid(detail: impl ToString) -> Self {
        Self::new(Code::Invalid, detail.to_string())
    }

    pub(crate) fn no_such(what: &str) -> Self {
        Self::new(Code::NotFound, format!("there is no such {what}"))
    }

    pub(crate) fn store_unavailable() -> Self {
        Self::new(Code::StoreUnavailable, "the tracker cannot reach its store; try again shortly")
            .retry_after(Duration::from_secs(2))
    }

    /// A fault in Muster or in its stored data. Whoever finds the fault logs and counts it.
    pub(crate) fn internal(fault: impl std::fmt::Display) -> Self {
        Self::new(Code::Internal, format!("{fault}; the tracker's log says more"))
    }

    /// The panic hook has logged and counted it.
    pub(crate) fn panicked() -> Self {
        Self::internal("the tracker failed while it served this request")
    }

    pub(crate) fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    pub(crate) fn with(self, extension: Extension) -> Self {
        Self { extension: Some(extension), ..self }
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::panicked()
    }
}
