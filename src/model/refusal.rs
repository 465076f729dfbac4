//! Why Muster did not do what it was asked, in terms that every protocol shares.

use std::borrow::Cow;
use std::time::Duration;

use strum::{EnumCount, EnumIter, IntoStaticStr};

/// The `code` of an error reply, and the `outcome` label of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    Invalid,
    TooLarge,
    MissingKey,
    WrongKey,
    /// An admin's role is too weak.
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
    RateLimited,
    StoreUnavailable,
    Full,
    RegistrationPaused,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Refusal {
    pub code: Code,
    /// Names the field or limit, and the way out. It never holds a key.
    pub detail: Cow<'static, str>,
    pub retry_after: Option<Duration>,
    /// More members for the error reply.
    pub extensions: Vec<(&'static str, Option<String>)>,
}

impl Refusal {
    pub(crate) fn new(code: Code, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { code, detail: detail.into(), retry_after: None, extensions: Vec::new() }
    }

    pub(crate) fn invalid(detail: impl ToString) -> Self {
        Self::new(Code::Invalid, detail.to_string())
    }

    pub(crate) fn store_unavailable() -> Self {
        Self::new(Code::StoreUnavailable, "the tracker cannot reach its store; try again shortly")
            .retry_after(Duration::from_secs(2))
    }

    pub(crate) fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    pub(crate) fn with(mut self, member: &'static str, value: impl Into<Option<String>>) -> Self {
        self.extensions.push((member, value.into()));
        self
    }
}
