//! Names the restriction that keeps a server out, and describes it both to that server and to admins.

use std::fmt::Display;
use std::sync::Arc;

use super::change::BlocklistVersion;
use super::entries::{Ban, WordRule};
use crate::model::{ErrorCode, IncidentCause, ProblemExtension, RandomId, Refusal, Timestamp};

/// The reason why a server may not be listed. It is cheap to make, because a scan may find a million.
#[derive(Clone)]
pub(crate) enum Violation {
    Ban(Arc<Ban>),
    Blocklist(Arc<BlocklistVersion>),
    /// The rule's word is in the field with this name.
    Rule {
        rule: Arc<WordRule>,
        field: String,
    },
    /// A setting refuses the server, such as `allowed_games`.
    Setting(Box<Refusal>),
}

impl Violation {
    /// Returns the error that the refused caller receives. `who` is its address.
    pub(crate) fn to_refusal(&self, who: impl Display) -> Refusal {
        let refusal = match self {
            Self::Ban(ban) => banned(who, &ban.scope_text(), &ban.reason, ban.expires_at),
            Self::Blocklist(version) => {
                let scope = if version.list.hosting_only { " from hosting" } else { "" };
                banned(who, scope, &format!("it is on the block list {}", version.list.name), None)
            }
            Self::Rule { rule, field } => {
                let (word, reason) = (rule.word.as_str(), &rule.reason);
                let detail = format!("this tracker refuses the word {word:?} in {field}: {reason}");
                Refusal::new(ErrorCode::TextRefused, detail)
            }
            Self::Setting(refusal) => return (**refusal).clone(),
        };
        Refusal { cause: Some(self.cause().into()), ..refusal }
    }

    /// Describes the restriction for admins, with its author and its id.
    pub(crate) fn cause(&self) -> IncidentCause {
        let (text, is_for_every_game) = match self {
            Self::Ban(ban) => (
                format!("{} banned {ban} (ban {}): {}", ban.author, ban.id, ban.reason),
                ban.game.is_none(),
            ),
            Self::Blocklist(version) => (
                format!("{} imported the block list {}", version.list.author, version.list.name),
                true,
            ),
            Self::Rule { rule, field } => {
                let WordRule { id, word, reason, author, game, .. } = &**rule;
                let word = word.as_str();
                (
                    format!(
                        "{author} refused the word {word:?}, which is in {field} (rule {id}): {reason}"
                    ),
                    game.is_none(),
                )
            }
            Self::Setting(refusal) => (refusal.detail.to_string(), false),
        };
        IncidentCause { text, is_for_every_game, restriction: self.restriction_id().cloned() }
    }

    fn restriction_id(&self) -> Option<&RandomId> {
        match self {
            Self::Ban(ban) => Some(&ban.id),
            Self::Rule { rule, .. } => Some(&rule.id),
            Self::Blocklist(_) | Self::Setting(_) => None,
        }
    }
}

fn banned(who: impl Display, scope: &str, reason: &str, expires_at: Option<Timestamp>) -> Refusal {
    let until = expires_at.map(|end| format!(" until {end}")).unwrap_or_default();
    Refusal::new(ErrorCode::Banned, format!("{who} is banned{scope}{until}: {reason}"))
        .with(ProblemExtension::Ban { reason: reason.into(), expires_at })
}
