//! The filters with which an admin searches, ranks and groups the servers of all games.

use std::ops::RangeInclusive;
use std::time::Duration;

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::Deserialize;

use super::authorized::AuthorizedViewer;
use super::paging::PageRequest;
use crate::directory::query::MAX_LIMIT;
use crate::model::{
    Account, Asn, BoundedText, Game, Listing, Network, Refusal, ServerDetails, StableId, fold,
    has_folded, searchable,
};
use crate::moderation::BanTarget;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ServerSearch {
    /// Only servers with this text in any text field or in the game's name. Case, accents and colour codes
    /// are ignored. An address, a network, an `id` or `account:NAME` also finds the servers that have it.
    q: Option<String>,
    game: Option<Game>,
    /// Only servers at this address or in this network.
    network: Option<Network>,
    /// Only servers of this network operator. It needs `geoip.asn_database`.
    asn: Option<Asn>,
    /// Only the server with this `id`.
    id: Option<StableId>,
    /// Only servers with exactly this name, ignoring case, accents, colour codes and extra spaces.
    name: Option<BoundedText<2048>>,
    /// Only servers of the publisher with this name.
    publisher: Option<String>,
    /// Only servers of this account.
    account: Option<Account>,
    /// Only servers that were first seen at most this long ago, such as `15m`.
    #[serde(default, with = "crate::model::duration")]
    #[schemars(with = "Option<String>", example = &"15m")]
    max_age: Option<Duration>,
    /// Only servers that were first seen at least this long ago.
    #[serde(default, with = "crate::model::duration")]
    #[schemars(with = "Option<String>", example = &"1s")]
    min_age: Option<Duration>,
    /// Only servers with at least this many players.
    min_players: Option<u16>,
    /// The order of the servers, by address by default. Subnets and groups are always ranked by their number of
    /// servers.
    pub sort: Option<ServerSort>,
    /// The page size, 1,000 by default.
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
    /// The `next` value from the previous page.
    cursor: Option<String>,
    /// The parameter that `/groups` has besides these. That route takes it out, and the others refuse it.
    #[schemars(skip)]
    pub by: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum ServerSort {
    Address,
    Players,
}

impl ServerSearch {
    pub(super) fn paging(&self) -> PageRequest {
        PageRequest { limit: self.limit, cursor: self.cursor.clone() }
    }

    pub(super) fn ages(&self) -> RangeInclusive<Duration> {
        self.min_age.unwrap_or(Duration::ZERO)..=self.max_age.unwrap_or(Duration::MAX)
    }

    /// Iterates over the listings that pass every filter, and that the caller's token may see.
    pub(super) fn matches(
        &self,
        caller: &AuthorizedViewer,
    ) -> Result<impl Iterator<Item = Listing>, Refusal> {
        if self.by.is_some() {
            return Err(Refusal::invalid("by: only /groups has this parameter"));
        }
        self.game.iter().try_for_each(|game| caller.check_game(Some(game)))?;
        let (now, policy) = (caller.tracker.now(), caller.tracker.gate().policy());
        let operator = self
            .asn
            .map(|asn| policy.require_asn_database().map(|it| (asn, it.clone())))
            .transpose()?;
        let text = self.q.as_deref().map(TypedText::new);
        let name = self.name.as_deref().map(fold_name);
        let ages = self.ages();
        Ok(caller.tracker.registry().all_listings().filter(move |listing| {
            let (ip, game, details) = (listing.id.endpoint.ip, &listing.id.game, &listing.details);
            let is_publisher =
                |name: &String| details.publisher().is_some_and(|it| *it.name == **name);
            caller.token.may_access(Some(game))
                && self.game.as_ref().is_none_or(|only| only == game)
                && self.network.is_none_or(|network| network.widened_to_host().contains(ip))
                && self.id.is_none_or(|id| details.id() == Some(id))
                && self.publisher.as_ref().is_none_or(is_publisher)
                && self.account.as_ref().is_none_or(|account| details.account() == Some(account))
                && self.min_players.is_none_or(|least| details.players() >= least)
                && ages.contains(&(now - listing.first_seen()))
                && operator
                    .as_ref()
                    .is_none_or(|(asn, database)| database.operator(ip) == Some(*asn))
                && name.as_ref().is_none_or(|name| *name == folded_name(details))
                && text.as_ref().is_none_or(|text| text.finds(listing))
        }))
    }
}

/// Returns the server's name in the form in which names are compared.
pub(super) fn folded_name(details: &ServerDetails) -> CompactString {
    fold_name(&details.markup.strip(&details.name))
}

/// Folds a name in such a way that folding the result changes nothing, because a group's key comes back as the
/// filter `name`. One pass is not always enough: removing the colour code from `^^11` leaves another.
fn fold_name(name: &str) -> CompactString {
    let mut folded = searchable(name);
    while folded.contains('^') || !folded.is_ascii() {
        let again = searchable(&folded);
        if again == folded {
            break;
        }
        folded = again;
    }
    folded
}

/// What an admin has typed into the search box.
struct TypedText {
    folded: CompactString,
    target: Option<BanTarget>,
}

impl TypedText {
    fn new(text: &str) -> Self {
        Self { folded: fold(text.trim()), target: BanTarget::from_search(text) }
    }

    fn finds(&self, Listing { id, details, .. }: &Listing) -> bool {
        let is_target = |target: &BanTarget| match *target {
            BanTarget::Id(wanted) => details.id() == Some(wanted),
            BanTarget::Account(ref wanted) => details.account() == Some(wanted),
            _ => BanTarget::Server(id.endpoint).is_within(target),
        };
        let keys = details.meta.pairs().map(|(key, _)| key);
        let short = details.short_texts().map(|(_, text)| text);
        let large = details.large().iter().flat_map(|(_, value)| value.text().lines());
        let mut texts = [id.game.as_str()].into_iter().chain(short).chain(keys).chain(large);
        self.target.as_ref().is_some_and(is_target)
            || texts.any(|text| has_folded(&details.markup.strip(text), &self.folded))
    }
}
