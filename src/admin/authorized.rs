//! The first argument of every handler, whose type names the role that the route needs.

use std::sync::Arc;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::transform::TransformOperation;
use axum::extract::FromRequestParts;
use http::request::Parts;
use strum::VariantArray;

use crate::config::{Role, Token};
use crate::model::{Code, Refusal, Text};
use crate::moderation::Author;
use crate::net::http::openapi::BEARER;
use crate::tracker::Tracker;

pub(super) type AsViewer = Authorized<{ Role::Viewer as usize }>;
pub(super) type AsModerator = Authorized<{ Role::Moderator as usize }>;
pub(super) type AsAdmin = Authorized<{ Role::Admin as usize }>;

/// A caller whose token has at least the role numbered `ROLE`. It is the only way to the tracker,
/// so a route cannot forget to ask for a role.
pub(super) struct Authorized<const ROLE: usize> {
    pub tracker: Arc<Tracker>,
    pub token: Token,
}

impl<const ROLE: usize> Authorized<ROLE> {
    const NEEDED: Role = Role::VARIANTS[ROLE];

    pub(super) fn author(&self) -> Author {
        Text::cleaned(self.token.name.as_bytes())
    }
}

impl<const ROLE: usize> FromRequestParts<()> for Authorized<ROLE> {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self, Refusal> {
        let (tracker, token): (Arc<Tracker>, Token) =
            head.extensions.remove().expect("a request is authenticated before it is routed");
        if token.role < Self::NEEDED {
            let detail =
                format!("this needs the role {}, and the token has {}", Self::NEEDED, token.role);
            return Err(Refusal::new(Code::Forbidden, detail));
        }
        // So that what an admin did through one front end is there on the next.
        tracker.moderation().catch_up().await?;
        Ok(Self { tracker, token })
    }
}

impl<const ROLE: usize> OperationInput for Authorized<ROLE> {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        let _ = TransformOperation::new(operation)
            .security_requirement(BEARER)
            .description(&format!("Needs the role `{}` or a higher one.", Self::NEEDED));
    }
}
