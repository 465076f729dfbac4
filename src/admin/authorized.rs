//! The first argument of every handler, whose type says which tokens may call the route.

use std::sync::Arc;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::transform::TransformOperation;
use axum::extract::FromRequestParts;
use http::request::Parts;
use strum::VariantArray;

use crate::config::{Role, Token};
use crate::model::{Code, Game, Refusal, Text};
use crate::moderation::{Action, Reason, Signature};
use crate::net::http::openapi::BEARER;
use crate::tracker::Tracker;

/// These two also let in a token that is kept to some games. The handler must keep it to them.
pub(super) type AsViewer = Authorized<{ Role::Viewer as usize }, true>;
pub(super) type AsModerator = Authorized<{ Role::Moderator as usize }, true>;
pub(super) type AsViewerOfAll = Authorized<{ Role::Viewer as usize }, false>;
pub(super) type AsAdmin = Authorized<{ Role::Admin as usize }, false>;

/// A caller whose token has at least the role numbered `ROLE`. It is the only way to the tracker,
/// so a route cannot forget to ask for a role.
pub(super) struct Authorized<const ROLE: usize, const BY_GAME: bool> {
    pub tracker: Arc<Tracker>,
    pub token: Token,
}

impl<const ROLE: usize, const BY_GAME: bool> Authorized<ROLE, BY_GAME> {
    const NEEDED: Role = Role::VARIANTS[ROLE];

    pub(super) fn author(&self) -> Text<64> {
        Text::cleaned(self.token.name.as_bytes())
    }

    /// `None` stands for what belongs to the whole tracker.
    pub(super) fn check_game(&self, game: Option<&Game>) -> Result<(), Refusal> {
        if self.token.sees(game) {
            return Ok(());
        }
        let own: Vec<_> = self.token.games.iter().flatten().map(Game::as_str).collect();
        let this = if game.is_some() { "another game" } else { "every game" };
        let detail = format!("the token is kept to {}, and this is for {this}", own.join(", "));
        Err(Refusal::new(Code::Forbidden, detail))
    }

    pub(super) async fn act(&self, action: Action, reason: Reason) -> Result<(), Refusal> {
        self.tracker.moderation().act(action, Signature { author: self.author(), reason }).await
    }
}

impl<const ROLE: usize, const BY_GAME: bool> FromRequestParts<()> for Authorized<ROLE, BY_GAME> {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self, Refusal> {
        let (tracker, token): (Arc<Tracker>, Token) =
            head.extensions.remove().expect("a request is authenticated before it is routed");
        if token.role < Self::NEEDED {
            let detail =
                format!("this needs the role {}, and the token has {}", Self::NEEDED, token.role);
            return Err(Refusal::new(Code::Forbidden, detail));
        }
        let caller = Self { tracker, token };
        if !BY_GAME {
            caller.check_game(None)?;
        }
        // So that what an admin did through one front end is there on the next.
        match caller.tracker.moderation().catch_up().await {
            // An export of what could still be read is the way out of damage.
            Err(damage) if !head.uri.path().ends_with("/v1/export") => Err(damage),
            _ => Ok(caller),
        }
    }
}

impl<const ROLE: usize, const BY_GAME: bool> OperationInput for Authorized<ROLE, BY_GAME> {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        let games = if BY_GAME { "" } else { ", and a token for all games" };
        let _ = TransformOperation::new(operation)
            .security_requirement(BEARER)
            .description(&format!("Needs the role `{}` or a higher one{games}.", Self::NEEDED));
    }
}
