//! The error type for a refused request. It is the same for every protocol.

use std::borrow::Cow;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use strum::{EnumIter, IntoStaticStr};

use super::{IncidentCause, Timestamp};

/// The `code` of an error reply, and the `outcome` label of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[strum(serialize_all = "snake_case")]
pub enum ErrorCode {
    Invalid,
    TooLarge,
    MissingKey,
    WrongKey,
    WrongPublisher,
    PublisherRequired,
    WrongAccount,
    AccountRequired,
    Forbidden,
    Banned,
    TextRefused,
    GameRefused,
    TlsRequired,
    NotRegistered,
    NotFound,
    NoServer,
    MethodNotAllowed,
    AddressTaken,
    IdentityInUse,
    QuotaExceeded,
    CodeNotShown,
    NotJoinable,
    NoRelay,
    ServerFull,
    HitsChanged,
    CannotUndo,
    RateLimited,
    StoreUnavailable,
    Full,
    RegistrationPaused,
    RelayUnavailable,
    AccountsUnavailable,
    DatabaseUnavailable,
    Internal,
}

/// The reason why a request was refused, as it is reported to the caller.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Refusal {
    pub code: ErrorCode,
    /// A message that names the field or limit at fault, and says what to do about it. It never contains a
    /// key.
    pub detail: Cow<'static, str>,
    pub retry_after: Option<Duration>,
    pub extension: Option<ProblemExtension>,
    /// The ban, block list or rule behind the refusal. It is recorded for admins, and never sent to the caller.
    pub cause: Option<Box<IncidentCause>>,
}

/// Extra members that an error reply has for certain error codes.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum ProblemExtension {
    /// Sent with `address_taken`. `claim` is the bytes, in hexadecimal, to send over UDP from the game's port
    /// to take the address back.
    Claim { claim: String },
    /// Sent with `banned`: the reason for the ban, and when it ends.
    Ban { reason: String, expires_at: Option<Timestamp> },
    /// Sent with `method_not_allowed`: the methods that are allowed.
    Methods { allow: String },
    /// Sent with `no_server`: whether this caller is the one who should host a server for the others.
    NoServer { host: bool },
}

impl Refusal {
    pub(crate) fn new(code: ErrorCode, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { code, detail: detail.into(), retry_after: None, extension: None, cause: None }
    }

    pub(crate) fn invalid(detail: impl ToString) -> Self {
        Self::new(ErrorCode::Invalid, detail.to_string())
    }

    pub(crate) fn no_such(what: &str) -> Self {
        Self::new(ErrorCode::NotFound, format!("there is no such {what}"))
    }

    pub(crate) fn store_unavailable() -> Self {
        Self::new(
            ErrorCode::StoreUnavailable,
            "the tracker cannot reach its store; try again shortly",
        )
        .retry_after(Duration::from_secs(2))
    }

    /// Returns the refusal for a bug in Muster or for damaged stored data. This function does not log or
    /// count the fault, so the code that detects the fault must do that.
    pub(crate) fn internal(fault: impl std::fmt::Display) -> Self {
        Self::new(ErrorCode::Internal, format!("{fault}; the tracker's log says more"))
    }

    /// Returns the refusal for a request whose handling panicked. The panic hook has already logged and
    /// counted the panic.
    pub(crate) fn panicked() -> Self {
        Self::internal("the tracker failed while it served this request")
    }

    pub(crate) fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    pub(crate) fn with(self, extension: ProblemExtension) -> Self {
        Self { extension: Some(extension), ..self }
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::panicked()
    }
}
