//! The client's error type, and the rules for which errors are worth retrying.

use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;

use super::message::is_about_certificate;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The client's own settings or arguments are wrong, and trying again will not help.
    #[error("{0}")]
    Invalid(String),
    /// The connection failed or timed out before the tracker had replied, or a proxy replied that it could
    /// not pass the request on.
    #[error("cannot reach {url}")]
    Unreachable {
        /// The tracker's URL.
        url: String,
        /// The underlying network, TLS or timeout error.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The tracker refused the request.
    #[error("{} ({})", .0.detail, .0.code)]
    Refused(Problem),
    /// A reply arrived, but it is not in the tracker's format. The URL may lead to another site.
    #[error("the reply is not a tracker's: {0}")]
    BadReply(String),
    /// The game's [callback](super::Announcement::account_token) gave no token for the host's account.
    #[error("cannot get a token for the account")]
    Account(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// A join could not open a path between the player and the host. The message tells the player what to
    /// try.
    #[error("{0}")]
    Blocked(String),
}

impl Error {
    /// Returns the tracker's error code if this is [`Error::Refused`], and `None` otherwise.
    pub fn code(&self) -> Option<&str> {
        self.problem().map(|problem| problem.code.as_str())
    }

    /// Returns how long the tracker, or a proxy in front of it, has asked the client to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Unreachable { source, .. } => source.downcast_ref::<ProxyError>()?.retry_after,
            _ => self.problem()?.retry_after,
        }
    }

    /// Returns true if the tracker might have accepted the write with different field values.
    pub(super) fn may_be_about_fields(&self) -> bool {
        self.is_about_fields() || self.code() == Some("full")
    }

    /// Returns true if the tracker will never accept one of the write's field values.
    pub(super) fn is_about_fields(&self) -> bool {
        matches!(self.code(), Some("invalid" | "too_large" | "text_refused"))
    }

    /// Returns true if retrying the same request cannot succeed.
    pub(super) fn is_permanent(&self) -> bool {
        matches!(self, Self::Invalid(_))
            || matches!(self, Self::Unreachable { source, .. } if is_about_certificate(source))
            || self.is_about_fields()
            || matches!(
                self.code(),
                Some(
                    "game_refused"
                        | "tls_required"
                        | "not_found"
                        | "wrong_publisher"
                        | "publisher_required"
                        | "account_required"
                )
            )
    }

    /// Returns true if the failure lies with the URL and not with the request, so that another URL may work.
    pub(super) fn is_failure_of_url(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::BadReply(_))
            || matches!(self.code(), Some("store_unavailable" | "internal"))
    }

    /// Returns true if the tracker or its store is temporarily unavailable, so that a retry may succeed.
    pub(super) fn is_outage(&self) -> bool {
        self.is_failure_of_url() && !self.is_permanent()
    }

    /// Returns true if the same request may succeed in a moment.
    pub(super) fn is_temporary(&self) -> bool {
        self.is_outage() || self.retry_after().is_some()
    }

    fn problem(&self) -> Option<&Problem> {
        if let Self::Refused(problem) = self { Some(problem) } else { None }
    }
}

/// An error status whose body is not the tracker's, such as a load balancer's HTML page for 502.
#[derive(Debug, thiserror::Error)]
#[error("a proxy answered {status}")]
pub(super) struct ProxyError {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
}

/// A tracker's reason for a refusal.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// The machine-readable error code, such as `quota_exceeded`.
    pub code: String,
    /// The human-readable message, which names the field or limit at fault and says how to fix the problem.
    pub detail: String,
    /// How long to wait before trying again.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// Hex bytes that come with `address_taken`. Sending them from the game port removes the old listing.
    pub(super) claim: Option<String>,
    /// With `no_server`: whether this player should host.
    #[serde(default)]
    pub(super) host: bool,
    /// The `HOST:PORT` to which the claim must be sent.
    #[serde(skip)]
    pub(super) ping_address: Option<String>,
}

impl Problem {
    /// Builds the problem to report when the tracker accepted a write but had no room to store `fields`.
    pub(super) fn left_out(fields: &[String], retry_after: Duration) -> Self {
        let detail =
            format!("the tracker has no room for {}; it will be sent again", fields.join(", "));
        Self {
            code: "full".into(),
            detail,
            retry_after: Some(retry_after),
            claim: None,
            host: false,
            ping_address: None,
        }
    }
}
