//! Indexes the restrictions in force, so that checking a request against them and updating them are both
//! fast.

use std::collections::HashMap;
use std::fmt::Display;
use std::num::NonZeroU64;
use std::sync::Arc;

use super::ban_index::BanIndex;
use super::change::{BlocklistVersion, Restriction};
use super::entries::{Ban, Blocklist, WordRule, share_a_game};
use super::networks::PackedNetworks;
use super::ranges::AddressRanges;
use super::state::RestrictionDiff;
use super::word::{RuleWord, normalized_variants};
use crate::model::{
    ErrorCode, FieldName, Game, Ip, LargeFieldValue, ListingId, Network, ProblemExtension, Refusal,
    ServerDetails, Timestamp, words,
};

/// An immutable snapshot of the restrictions in force. A change produces a new snapshot, which shares most of
/// its data with the old one.
#[derive(Clone, Default)]
pub(crate) struct RestrictionIndex {
    bans: BanIndex,
    rules: Arc<HashMap<RuleWord, Vec<Arc<WordRule>>>>,
    /// Incremented whenever a rule is added. A large field, such as a description, remembers the version of
    /// the rules that it passed, and is not scanned again until the version changes. This is `None` in an
    /// index built for a preview, which therefore neither uses nor overwrites those cached results.
    rules_version: Option<NonZeroU64>,
    /// The block list versions in force, oldest first.
    blocklist_versions: Vec<Arc<BlocklistVersion>>,
    /// The networks of all block lists, merged for fast look-up.
    blocked: Arc<AddressRanges>,
    pauses: usize,
}

impl RestrictionIndex {
    /// Builds an index that contains only `restriction`. It is used to preview which servers the restriction
    /// would unlist, with the same checks that will enforce it.
    pub(crate) fn of(restriction: Restriction) -> Self {
        let diff = RestrictionDiff { added: vec![restriction], removed: Vec::new() };
        Self { rules_version: None, ..Self::default().after(&diff) }
    }

    /// Returns a copy of this index with the diff applied. This is slow if a block list has changed, because
    /// the networks of all block lists are merged again.
    pub(super) fn after(&self, RestrictionDiff { added, removed }: &RestrictionDiff) -> Self {
        let mut next = self.clone();
        removed.iter().for_each(|restriction| next.remove(restriction));
        added.iter().for_each(|restriction| next.add(restriction));
        if added.iter().chain(removed).any(|restriction| restriction.blocklist_version().is_some())
        {
            next.blocklist_versions.sort_by_key(|blocklist_version| {
                (blocklist_version.list.updated_at, blocklist_version.id.clone())
            });
            let networks = next
                .blocklist_versions
                .iter()
                .flat_map(|blocklist_version| blocklist_version.networks.iter());
            next.blocked = Arc::new(networks.collect());
        }
        next
    }

    fn add(&mut self, restriction: &Restriction) {
        match restriction {
            Restriction::Ban(ban) => self.bans.insert(ban),
            Restriction::Rule(rule) => {
                let rules = Arc::make_mut(&mut self.rules);
                rules.entry(rule.word.clone()).or_default().push(rule.clone());
                self.rules_version = NonZeroU64::new(self.rules_version.map_or(0, u64::from) + 1);
            }
            Restriction::Blocklist(blocklist_version) => {
                self.blocklist_versions.push(blocklist_version.clone())
            }
            Restriction::Pause(_) => self.pauses += 1,
            Restriction::Unknown(_) => {}
        }
    }

    fn remove(&mut self, restriction: &Restriction) {
        match restriction {
            Restriction::Ban(ban) => self.bans.remove(ban),
            Restriction::Rule(rule) => {
                let rules = Arc::make_mut(&mut self.rules);
                let mut others = rules.remove(&rule.word).unwrap_or_default();
                others.retain(|other| other.id != rule.id);
                rules.extend((!others.is_empty()).then(|| (rule.word.clone(), others)));
            }
            Restriction::Blocklist(blocklist_version) => {
                self.blocklist_versions.retain(|other| other.id != blocklist_version.id)
            }
            Restriction::Pause(_) => self.pauses -= 1,
            Restriction::Unknown(_) => {}
        }
    }

    /// Returns whether there are no bans, block lists or rules. The pause does not count.
    pub(crate) fn is_empty(&self) -> bool {
        self.bans.len() == 0 && self.blocklist_versions.is_empty() && self.rules.is_empty()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    pub(crate) fn count_bans(&self) -> usize {
        self.bans.len()
    }

    pub(crate) fn blocks(&self, ip: Ip) -> bool {
        self.blocked.contains(ip) || self.last_to_end(ip, Ban::blocks_hosts).is_some()
    }

    /// Fails if a block list or a ban refuses all requests from `ip`. If `can_block` returns `false`, as it
    /// does for a trusted proxy, the address is exempt.
    pub(crate) fn check_host(&self, ip: Ip, can_block: impl Fn() -> bool) -> Result<(), Refusal> {
        if !self.blocks(ip) || !can_block() {
            return Ok(());
        }
        if let Some((list, _)) = self.lists_holding(ip).next() {
            return Err(banned(ip, &format!("it is on the block list {}", list.name), None, ""));
        }
        let ban = self.last_to_end(ip, Ban::blocks_hosts);
        ban.map_or(Ok(()), |ban| Err(banned(ip, &ban.reason, ban.expires_at, "")))
    }

    /// Fails if a ban or a block list stops this server from being listed. If `can_block` returns `false`,
    /// only bans on the server's exact `IP:PORT` apply.
    pub(crate) fn check_server(
        &self,
        ListingId { endpoint, game }: &ListingId,
        can_block: impl Fn() -> bool,
    ) -> Result<(), Refusal> {
        self.check_host(endpoint.ip, &can_block)?;
        let stops_it = |ban: &Ban| {
            ban.target.covers(*endpoint)
                && ban.game.as_ref().is_none_or(|only| only == game)
                && (!ban.target.is_network() || can_block())
        };
        let ban = self.last_to_end(endpoint.ip, stops_it);
        ban.map_or(Ok(()), |ban| {
            Err(banned(endpoint, &ban.reason, ban.expires_at, &ban.scope_text()))
        })
    }

    pub(crate) fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Fails if the game's name or the server's text contains a word that a rule refuses in `game`.
    pub(crate) fn check_words(&self, game: &Game, details: &ServerDetails) -> Result<(), Refusal> {
        let Some((field, rule)) = self.find_word(game, details) else { return Ok(()) };
        let (word, reason) = (rule.word.as_str(), &rule.reason);
        let detail = format!("this tracker refuses the word {word:?} in {field}: {reason}");
        Err(Refusal::new(ErrorCode::TextRefused, detail))
    }

    /// Returns how many bytes of text [`Self::check_words`] would have to scan. Large fields that have
    /// already passed the current rules do not count.
    pub(crate) fn unchecked_bytes(&self, details: &ServerDetails) -> usize {
        let passed = details.large().iter().filter(|(_, value)| self.has_passed(value));
        details.text_bytes() - passed.map(|(_, value)| value.text().len()).sum::<usize>()
    }

    fn has_passed(&self, value: &LargeFieldValue) -> bool {
        self.rules_version.is_some_and(|version| value.has_passed(version))
    }

    /// Returns the first field that contains a word which is refused in `game`, and the rule that refuses it.
    /// The game's name is checked too, as if it were a field.
    pub(crate) fn find_word<'a>(
        &self,
        game: &'a Game,
        details: &'a ServerDetails,
    ) -> Option<(FieldName<'a>, &WordRule)> {
        if !self.has_rules() {
            return None;
        }
        let holds = |rule: &&Arc<WordRule>| rule.game.as_ref().is_none_or(|only| only == game);
        let rule_for = |word: &str| self.rules.get(word)?.iter().find(holds).map(|rule| &**rule);
        let rule_in =
            |text: &str| normalized_variants(text).find_map(|text| words(&text).find_map(rule_for));

        let name = (FieldName::Named("the game's name"), game.as_str());
        let mut short = std::iter::once(name).chain(details.short_texts());
        if let Some(found) = short.find_map(|(field, text)| Some((field, rule_in(text)?))) {
            return Some(found);
        }
        for (field, value) in details.large().iter().filter(|(_, value)| !self.has_passed(value)) {
            if let Some(rule) = value.text().lines().find_map(rule_in) {
                return Some((FieldName::Named(field.into()), rule));
            }
            self.rules_version.inspect(|&version| value.note_passed(version));
        }
        None
    }

    /// Returns the bans that target this host, a network that contains it, or one of its servers.
    pub(crate) fn bans_concerning(&self, ip: Ip) -> impl Iterator<Item = &Arc<Ban>> {
        self.bans.covering(ip.host().network())
    }

    /// Returns the other bans that [overlap](Ban::overlaps) `ban`: they cover its target in at least one of
    /// its games.
    pub(crate) fn overlapping_bans<'a>(
        &'a self,
        ban: &'a Ban,
    ) -> impl Iterator<Item = &'a Arc<Ban>> {
        let others = self.bans.covering(ban.target.network()).filter(|other| other.id != ban.id);
        others.filter(|other| other.overlaps(ban))
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Arc<WordRule>> {
        self.rules.values().flatten()
    }

    /// Returns the rules that refuse the same word as `rule` in at least one of the same games.
    pub(crate) fn overlapping_rules<'a>(
        &'a self,
        rule: &'a WordRule,
    ) -> impl Iterator<Item = &'a Arc<WordRule>> {
        let same_word = self.rules.get(&rule.word).into_iter().flatten();
        same_word.filter(|other| share_a_game(&other.game, &rule.game))
    }

    /// Returns each block list with its networks, least recently updated first. If several versions of a list
    /// are in force, their networks are merged.
    pub(crate) fn blocklists(&self) -> Vec<(Blocklist, PackedNetworks)> {
        let mut lists: Vec<(Blocklist, PackedNetworks)> = Vec::new();
        for blocklist_version in &self.blocklist_versions {
            let earlier =
                lists.extract_if(.., |(list, _)| list.name == blocklist_version.list.name).next();
            let networks = match earlier {
                Some((_, earlier)) => {
                    earlier.iter().chain(blocklist_version.networks.iter()).collect()
                }
                None => blocklist_version.networks.clone(),
            };
            lists.push((
                Blocklist { networks: networks.len(), ..blocklist_version.list.clone() },
                networks,
            ));
        }
        lists
    }

    pub(super) fn blocklist_versions(&self) -> &[Arc<BlocklistVersion>] {
        &self.blocklist_versions
    }

    pub(crate) fn lists_holding(&self, ip: Ip) -> impl Iterator<Item = (&Blocklist, Network)> {
        self.blocklist_versions.iter().filter_map(move |it| Some((&it.list, it.networks.find(ip)?)))
    }

    /// Returns the ban that expires last, among the bans on `ip` for which `applies` is true.
    fn last_to_end(&self, ip: Ip, applies: impl Fn(&Ban) -> bool) -> Option<&Arc<Ban>> {
        if self.bans.len() == 0 {
            return None;
        }
        self.bans_concerning(ip).filter(|ban| applies(ban)).max_by_key(|ban| ban.end())
    }
}

fn banned(who: impl Display, reason: &str, expires_at: Option<Timestamp>, from: &str) -> Refusal {
    let until = expires_at.map(|end| format!(" until {end}")).unwrap_or_default();
    Refusal::new(ErrorCode::Banned, format!("{who} is banned{from}{until}: {reason}"))
        .with(ProblemExtension::Ban { reason: reason.into(), expires_at })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{LargeFieldValues, RandomId, folds_so_far};

    fn rule(word: &str) -> Restriction {
        let (word, author) = (word.to_owned().try_into().unwrap(), "admin".parse().unwrap());
        let (id, reason, created_at) = (RandomId::generate(), Default::default(), Timestamp(0));
        Restriction::Rule(Arc::new(WordRule { id, word, reason, author, created_at, game: None }))
    }

    #[test]
    fn a_large_field_is_read_once_for_each_version_of_the_rules() {
        const MODS: usize = 1000;
        let mods = LargeFieldValue::list(&vec!["ﷺ fine".into(); MODS], MODS).ok();
        let details =
            ServerDetails::blank().with_large_fields(LargeFieldValues([None, None, mods]));
        let check = |restrictions: &RestrictionIndex| {
            let before = folds_so_far();
            let is_refused = restrictions.check_words(&Game::FIRST, &details).is_err();
            (folds_so_far() - before >= MODS, is_refused)
        };
        let add = |to: &RestrictionIndex, word| {
            to.after(&RestrictionDiff { added: vec![rule(word)], removed: Vec::new() })
        };
        let first = add(&RestrictionIndex::default(), "cheats");
        assert_eq!([check(&first), check(&first)], [(true, false), (false, false)]);
        // A preview scans the field too, but the field's cached result for the rules in force stays valid.
        assert_eq!(
            [check(&RestrictionIndex::of(rule("hacks"))), check(&first)],
            [(true, false), (false, false)]
        );
        assert_eq!(check(&add(&first, "fine")), (false, true));
    }
}
