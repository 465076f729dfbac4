//! What can go wrong for a client.

use std::time::Duration;

use serde::Deserialize;

use super::message::is_about_certificate;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The client's own settings or arguments are wrong, and trying again will not help.
    #[error("{0}")]
    Invalid(String),
    /// No reply came.
    #[error("cannot reach {url}")]
    Unreachable {
        /// The tracker's URL.
        url: String,
        /// What stood in the way.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The tracker said no.
    #[error("{} ({})", .0.detail, .0.code)]
    Refused(Problem),
    /// Something answered, but not as a tracker does. It may be a balancer with no front end.
    #[error("the reply is not a tracker's: {0}")]
    BadReply(String),
    /// A join found no way between the player and the host. The text tells the player what to do.
    #[error("{0}")]
    Blocked(String),
}

impl Error {
    /// The `code` of the tracker's refusal, if this is one.
    pub fn code(&self) -> Option<&str> {
        self.problem().map(|problem| problem.code.as_str())
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        self.problem()?.retry_after
    }

    /// Whether the write might have gone through with other fields.
    pub(super) fn may_be_about_fields(&self) -> bool {
        self.is_about_fields()
            || self
                .problem()
                .is_some_and(|it| it.code == "full" || it.detail.contains("needs stored format"))
    }

    fn is_about_fields(&self) -> bool {
        matches!(self.code(), Some("invalid" | "too_large" | "text_refused"))
    }

    /// Whether the tracker, or one of its front ends, is of a release that has no identities.
    pub(super) fn is_too_old_for_identity(&self) -> bool {
        let causes = ["\"identity\" is unknown", "identity needs stored format"];
        self.problem().is_some_and(|it| causes.iter().any(|cause| it.detail.contains(cause)))
    }

    /// Whether the same request will always fail.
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
                )
            )
    }

    /// Whether another front end, or this one in a moment, may answer.
    pub(super) fn is_outage(&self) -> bool {
        !self.is_permanent()
            && (matches!(self, Self::Unreachable { .. } | Self::BadReply(_))
                || self.code() == Some("store_unavailable"))
    }

    fn problem(&self) -> Option<&Problem> {
        if let Self::Refused(problem) = self { Some(problem) } else { None }
    }
}

/// A tracker's reason for a refusal.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// For programs, such as `quota_exceeded`.
    pub code: String,
    /// For people: the field or limit, and the way out.
    pub detail: String,
    /// How long to wait before trying again.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    pub(super) claim: Option<String>,
    #[serde(skip)]
    pub(super) ping_port: Option<u16>,
}
