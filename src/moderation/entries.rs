//! The data that admins enter (bans, word rules and block lists), and the audit entries that record their
//! actions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ban_target::BanTarget;
use super::words::RuleWord;
use crate::model::{BoundedText, Game, Ip, RandomId, StableId, Timestamp};

pub(crate) type Reason = BoundedText<500>;
pub(crate) type Author = BoundedText<64>;

/// A server that was listed at two addresses when a ban or a block list covered one of them, `ip`. It is kept
/// out at every address for as long as that ban or block list is in force.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LinkedServer {
    pub id: StableId,
    pub ip: Ip,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Ban {
    pub id: RandomId,
    pub target: BanTarget,
    /// The reason for the ban, which is shown to the banned client.
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
    /// When the ban ends, or `null` if it is permanent.
    pub expires_at: Option<Timestamp>,
    /// If present, the ban only stops the target from hosting servers of this game.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
    /// If `true`, the ban only stops the target from hosting servers. Its players can still read lists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hosting_only: bool,
    /// If `true`, the ban refuses only the servers that are first seen after `created_at`, and no publisher's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub new_servers_only: bool,
    /// The servers that the ban also keeps out at their other addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub linked_servers: Vec<LinkedServer>,
}

impl Ban {
    pub(crate) fn end(&self) -> Timestamp {
        self.expires_at.unwrap_or(Timestamp::NEVER)
    }

    /// Returns whether the ban refuses every request from the target's hosts, including requests for lists.
    pub(crate) fn blocks_hosts(&self) -> bool {
        matches!(self.target, BanTarget::Network(_))
            && self.game.is_none()
            && !self.hosting_only
            && !self.new_servers_only
    }

    /// Returns whether the two bans apply to at least one game in common.
    pub(crate) fn shares_a_game_with(&self, other: &Self) -> bool {
        share_a_game(&self.game, &other.game)
    }

    /// Returns the words that follow "is banned" in a message, such as " from hosting". They are empty unless
    /// the ban has `game`, `hosting_only` or `new_servers_only`.
    pub(super) fn scope_text(&self) -> String {
        match &self.game {
            Some(game) if self.new_servers_only => format!(" from hosting new servers of {game}"),
            None if self.new_servers_only => " from hosting new servers".into(),
            Some(game) => format!(" from hosting {game}"),
            None if self.hosting_only => " from hosting".into(),
            None => String::new(),
        }
    }
}

/// Formats the ban's target, scope and expiry, as in "192.0.2.0/24 from hosting GAME until DATE".
impl fmt::Display for Ban {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.target, self.scope_text())?;
        self.expires_at.map_or(Ok(()), |end| write!(f, " until {end}"))
    }
}

/// Returns whether two restrictions apply to at least one game in common. `None` means every game.
pub(super) fn share_a_game(one: &Option<Game>, other: &Option<Game>) -> bool {
    one.is_none() || other.is_none() || one == other
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rule")]
pub(crate) struct WordRule {
    pub id: RandomId,
    #[serde(deserialize_with = "RuleWord::read_stored")]
    pub word: RuleWord,
    pub reason: Reason,
    pub author: Author,
    pub created_at: Timestamp,
    /// If present, the rule applies only to this game.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
}

impl WordRule {
    pub(super) fn applies_to(&self, game: &Game) -> bool {
        self.game.as_ref().is_none_or(|only| only == game)
    }
}

/// A summary of a block list, without the networks themselves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Blocklist {
    /// The list's name, which follows the same rules as a game's name.
    pub name: Game,
    /// The number of networks in the list.
    pub networks: usize,
    pub author: Author,
    pub updated_at: Timestamp,
    /// If `true`, the list only stops its networks from hosting servers. Players there can still read lists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hosting_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct AuditEntry {
    pub id: RandomId,
    pub at: Timestamp,
    /// The name of the admin token that made the change.
    pub author: Author,
    /// The kind of change, such as `ban.add` or `blocklist.remove`.
    pub action: BoundedText<64>,
    pub target: BoundedText<200>,
    pub reason: Reason,
    /// Present if the change applied to only one game.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub game: Option<Game>,
}
