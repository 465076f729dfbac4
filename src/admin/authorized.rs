//! Defines [`AuthorizedCaller`], the first argument of every admin handler. Its type determines which tokens
//! may call the route.

use std::sync::{Arc, OnceLock};

use axum::extract::FromRequestParts;
use http::request::Parts;
use strum::VariantArray;

use crate::config::{AdminToken, Role};
use crate::model::{BoundedText, ErrorCode, Game, RandomId, Refusal};
use crate::moderation::{ActionReceipt, AdminAction, Attribution, Reason};
use crate::net::http::openapi::{DescribeOpenApi, OpenApiOperation};
use crate::tracker::Tracker;

/// This type and [`AuthorizedModerator`] also accept a token that is restricted to some games. The handler
/// must then limit what it returns or changes to those games.
pub(super) type AuthorizedViewer = AuthorizedCaller<{ Role::Viewer as usize }, true>;
pub(super) type AuthorizedModerator = AuthorizedCaller<{ Role::Moderator as usize }, true>;
pub(super) type AuthorizedGlobalViewer = AuthorizedCaller<{ Role::Viewer as usize }, false>;
pub(super) type AuthorizedAdmin = AuthorizedCaller<{ Role::Admin as usize }, false>;

/// The id of the audit entry that a request has made, if any. The listener sends it as the reply's header
/// `Muster-Change`, and `POST /audit/{id}/undo` takes it.
pub(super) type ChangeId = Arc<OnceLock<RandomId>>;

/// A caller whose token has the role numbered `ROLE`, or a higher one. If `BY_GAME` is false, the token must
/// also be valid for all games.
///
/// A handler can reach the tracker only through this type, so it cannot forget to require a role.
pub(super) struct AuthorizedCaller<const ROLE: usize, const BY_GAME: bool> {
    pub tracker: Arc<Tracker>,
    pub token: AdminToken,
    change: ChangeId,
}

impl<const ROLE: usize, const BY_GAME: bool> AuthorizedCaller<ROLE, BY_GAME> {
    const NEEDED: Role = Role::VARIANTS[ROLE];

    pub(super) fn author(&self) -> BoundedText<64> {
        BoundedText::cleaned(self.token.name.as_bytes())
    }

    /// Fails unless the token may access `game`. `None` stands for data that applies to the whole tracker,
    /// which needs a token for all games.
    pub(super) fn check_game(&self, game: Option<&Game>) -> Result<(), Refusal> {
        if self.token.may_access(game) {
            return Ok(());
        }
        let own: Vec<_> = self.token.games.iter().flatten().map(Game::as_str).collect();
        let this = if game.is_some() { "another game" } else { "every game" };
        let detail = format!("the token is kept to {}, and this is for {this}", own.join(", "));
        Err(Refusal::new(ErrorCode::Forbidden, detail))
    }

    pub(super) async fn act(
        &self,
        action: AdminAction,
        reason: Reason,
    ) -> Result<ActionReceipt, Refusal> {
        let receipt = self
            .tracker
            .moderation()
            .act(action, Attribution { author: self.author(), reason })
            .await?;
        self.change.get_or_init(|| receipt.change.clone());
        Ok(receipt)
    }

    pub(super) fn check_role(&self, needed: Role) -> Result<(), Refusal> {
        if self.token.role < needed {
            let detail =
                format!("this needs the role {needed}, and the token has {}", self.token.role);
            return Err(Refusal::new(ErrorCode::Forbidden, detail));
        }
        Ok(())
    }

    /// Returns a warning if `game` has no servers, because its name may be mistyped.
    pub(super) fn warn_if_empty(&self, game: Option<&Game>) -> Option<String> {
        let counts = self.tracker.directory().counts(game?);
        (counts.servers() + counts.private == 0).then_some(format!(
            "no server is listed in the game {}; check its spelling and letter case",
            game?
        ))
    }
}

impl<const ROLE: usize, const BY_GAME: bool> FromRequestParts<()>
    for AuthorizedCaller<ROLE, BY_GAME>
{
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, (): &()) -> Result<Self, Refusal> {
        let (tracker, token, change): (Arc<Tracker>, AdminToken, ChangeId) =
            head.extensions.remove().expect("a request is authenticated before it is routed");
        let caller = Self { tracker, token, change };
        caller.check_role(Self::NEEDED)?;
        if !BY_GAME {
            caller.check_game(None)?;
        }
        // Read the latest moderation changes first, so that this request sees what an admin has just done
        // through another front end.
        match caller.tracker.moderation().catch_up().await {
            // Damaged data in the store fails every request except an export. The operator recovers by
            // exporting the data that could still be read.
            Err(damage) if !head.uri.path().ends_with("/v1/export") => Err(damage),
            _ => Ok(caller),
        }
    }
}

impl<const ROLE: usize, const BY_GAME: bool> DescribeOpenApi for AuthorizedCaller<ROLE, BY_GAME> {
    fn describe(operation: &mut OpenApiOperation<'_>) {
        let games = if BY_GAME { "" } else { ", and a token for all games" };
        operation
            .needs_bearer()
            .description(&format!("Needs the role `{}` or a higher one{games}.", Self::NEEDED));
    }
}
