//! Indexes the restrictions in force, so that checking a request against them and updating them are both
//! fast.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::ban_index::BanIndex;
use super::ban_target::BanTarget;
use super::blocklist_index::BlocklistIndex;
use super::change::{BlocklistVersion, Restriction};
use super::entries::{Ban, Blocklist, WordRule, share_a_game};
use super::networks::PackedNetworks;
use super::state::RestrictionDiff;
use super::violation::Violation;
use super::words::WordIndex;
use crate::model::{
    Asn, FieldName, Game, Ip, JoinCode, LargeField, LargeFieldValue, Listing, ListingId, Network,
    ServerDetails,
};

/// What the settings say about an address. The gate's policy implements this.
pub(crate) trait AddressPolicy {
    /// Whether bans of networks and of operators apply to the address. They do not apply to a trusted proxy.
    fn can_block(&self, ip: Ip) -> bool;

    fn obeys_blocklists(&self, ip: Ip) -> bool;

    fn operator(&self, ip: Ip) -> Option<Asn>;
}

/// An immutable snapshot of the restrictions in force. A change produces a new snapshot, which shares most of
/// its data with the old one.
#[derive(Clone, Default)]
pub(crate) struct RestrictionIndex {
    bans: BanIndex,
    rules: Arc<WordIndex>,
    /// Incremented whenever a rule is added. A large field, such as a description, remembers the version of
    /// the rules that it passed, and is not scanned again until the version changes. This is `None` in an
    /// index built for a preview, which therefore neither uses nor overwrites those cached results.
    rules_version: Option<NonZeroU64>,
    blocklists: Arc<BlocklistIndex>,
    pauses: usize,
}

impl RestrictionIndex {
    /// Builds an index that contains only these restrictions. It is used to preview which servers they would
    /// unlist, with the same checks that will enforce them.
    pub(crate) fn of(added: Vec<Restriction>) -> Self {
        let diff = RestrictionDiff { added, removed: Vec::new() };
        Self { rules_version: None, ..Self::default().after(&diff) }
    }

    /// Returns a copy of this index with the diff applied. This is slow if a block list has changed, because
    /// the networks of all block lists are merged again.
    pub(super) fn after(&self, RestrictionDiff { added, removed }: &RestrictionDiff) -> Self {
        let mut next = self.clone();
        removed.iter().for_each(|restriction| next.remove(restriction));
        added.iter().for_each(|restriction| next.add(restriction));
        let [added, removed] = [added, removed]
            .map(|all| Vec::from_iter(all.iter().filter_map(Restriction::blocklist_version)));
        if !(added.is_empty() && removed.is_empty()) {
            let is_kept =
                |version: &&Arc<BlocklistVersion>| removed.iter().all(|it| it.id != version.id);
            let versions = self.blocklists.versions.iter().filter(is_kept).chain(added);
            next.blocklists = BlocklistIndex::new(versions.cloned().collect()).into();
        }
        next
    }

    fn add(&mut self, restriction: &Restriction) {
        match restriction {
            Restriction::Ban(ban) => self.bans.insert(ban),
            Restriction::Rule(rule) => {
                Arc::make_mut(&mut self.rules).insert(rule);
                self.rules_version = NonZeroU64::new(self.rules_version.map_or(0, u64::from) + 1);
            }
            Restriction::Pause(_) => self.pauses += 1,
            Restriction::Blocklist(_) | Restriction::Unknown(_) => {}
        }
    }

    fn remove(&mut self, restriction: &Restriction) {
        match restriction {
            Restriction::Ban(ban) => self.bans.remove(ban),
            Restriction::Rule(rule) => Arc::make_mut(&mut self.rules).remove(rule),
            Restriction::Pause(_) => self.pauses -= 1,
            Restriction::Blocklist(_) | Restriction::Unknown(_) => {}
        }
    }

    /// Returns whether there are no bans, block lists or rules. The pause does not count.
    pub(crate) fn is_empty(&self) -> bool {
        self.bans.len() == 0 && self.blocklists.versions.is_empty() && self.rules.is_empty()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    pub(crate) fn count_bans(&self) -> usize {
        self.bans.len()
    }

    /// Returns each banned operator, with its number of bans.
    pub(crate) fn banned_operators(&self) -> impl Iterator<Item = (Asn, usize)> {
        self.bans.operators()
    }

    /// Fails if operators are banned and there is no database of their addresses, because those bans would then
    /// refuse nobody.
    pub(crate) fn check_has_asn_database(&self, has_database: bool) -> anyhow::Result<()> {
        match self.bans.operators().min().filter(|_| !has_database) {
            Some((asn, _)) => anyhow::bail!(
                "geoip.asn_database: must be set while a network operator is banned, and {asn} is; to do without \
                 the database, first lift those bans on a front end that has it"
            ),
            None => Ok(()),
        }
    }

    /// A quick form of [`Self::check_host`] for datagrams, which are dropped without an explanation.
    pub(crate) fn blocks(&self, ip: Ip, policy: &impl AddressPolicy) -> bool {
        (self.blocklists.blocks_host(ip) && policy.obeys_blocklists(ip))
            || self.ban_of_host(ip, policy).is_some()
    }

    /// Fails if a block list or a ban refuses all requests from `ip`.
    pub(crate) fn check_host(&self, ip: Ip, policy: &impl AddressPolicy) -> Result<(), Violation> {
        if let Some(list) =
            self.blocklists.blocking_host(ip).filter(|_| policy.obeys_blocklists(ip))
        {
            return Err(Violation::Blocklist(list.clone()));
        }
        self.ban_of_host(ip, policy).map_or(Ok(()), |ban| Err(Violation::Ban(ban.clone())))
    }

    fn ban_of_host(&self, ip: Ip, policy: &impl AddressPolicy) -> Option<&Arc<Ban>> {
        if !self.bans.blocks_any_host() {
            return None;
        }
        let bans = self.bans.covering(ip.host().network()).filter(|ban| ban.blocks_hosts());
        bans.max_by_key(|ban| ban.end()).filter(|_| policy.can_block(ip))
    }

    /// Fails if a ban or a block list stops a server at this address from being listed.
    ///
    /// `listing` gives the server's id, account and age. Without it, the bans that depend on those are skipped. That is
    /// enough for a heartbeat, because such a ban has already unlisted its servers.
    pub(crate) fn check_server(
        &self,
        ListingId { endpoint, game }: &ListingId,
        listing: Option<&Listing>,
        policy: &impl AddressPolicy,
    ) -> Result<(), Violation> {
        let (ip, id) = (endpoint.ip, listing.and_then(Listing::stable_id));
        if let Some(list) =
            self.blocklists.blocking_server(ip, id).filter(|_| policy.obeys_blocklists(ip))
        {
            return Err(Violation::Blocklist(list.clone()));
        }
        if self.bans.len() == 0 {
            return Ok(());
        }
        let covers_address = |ban: &&Arc<Ban>| match ban.target {
            BanTarget::Server(server) => server == *endpoint,
            _ => policy.can_block(ip),
        };
        let is_new = |ban: &Ban| {
            listing.is_some_and(|it| it.publisher().is_none() && it.first_seen() > ban.created_at)
        };
        let by_address = self.bans_concerning(ip, policy).filter(covers_address);
        let by_account = listing
            .and_then(|it| it.details.account())
            .map_or(&[][..], |it| self.bans.of_account(it));
        let bans = by_address
            .chain(id.map_or(&[][..], |id| self.bans.of_id(id)))
            .chain(by_account)
            .filter(|ban| {
                ban.game.as_ref().is_none_or(|only| only == game)
                    && (!ban.new_servers_only || is_new(ban))
            });
        bans.max_by_key(|ban| ban.end()).map_or(Ok(()), |ban| Err(Violation::Ban(ban.clone())))
    }

    pub(crate) fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Fails if the game's name or the server's text contains a word that a rule refuses in `game`.
    ///
    /// The player names are not checked, because any player could then unlist a server by joining it.
    /// [`Self::allowed_player_names`] removes the refused ones instead.
    pub(crate) fn check_words(
        &self,
        game: &Game,
        details: &ServerDetails,
    ) -> Result<(), Violation> {
        if !self.has_rules() {
            return Ok(());
        }
        let check = |field: FieldName<'_>, text: &str| match self.rule_in(game, text) {
            Some(rule) => Err(Violation::Rule { rule: rule.clone(), field: field.to_string() }),
            None => Ok(()),
        };
        check(FieldName::Named("the game's name"), game.as_str())?;
        details.short_texts().try_for_each(|(field, text)| check(field, text))?;
        for (field, value) in details.large().iter() {
            if field != LargeField::PlayerNames && !self.has_passed(value) {
                value
                    .text()
                    .lines()
                    .try_for_each(|line| check(FieldName::Named(field.into()), line))?;
                self.note_passed(value);
            }
        }
        Ok(())
    }

    /// Returns the server's player names without those that a rule refuses, or `None` if it refuses none.
    pub(crate) fn allowed_player_names(
        &self,
        game: &Game,
        details: &ServerDetails,
    ) -> Option<LargeFieldValue> {
        let names = details.large().0[LargeField::PlayerNames as usize].as_ref();
        let names = names.filter(|names| self.has_rules() && !self.has_passed(names))?;
        let lines = names.text().split_inclusive('\n');
        let allowed: String = lines.filter(|name| self.rule_in(game, name).is_none()).collect();
        let shorter =
            (allowed != names.text()).then(|| LargeFieldValue::stored(allowed.as_bytes()));
        self.note_passed(shorter.as_ref().unwrap_or(names));
        shorter
    }

    pub(crate) fn spells_refused_word(&self, game: &Game, code: JoinCode) -> bool {
        self.rules.is_spelt_in_code(game, &code.to_string())
    }

    fn rule_in(&self, game: &Game, text: &str) -> Option<&Arc<WordRule>> {
        self.rules.find(text, |rule| rule.applies_to(game))
    }

    /// Returns how many bytes of text the word rules would have to scan. Large fields that have already passed
    /// the current rules do not count.
    pub(crate) fn unchecked_bytes(&self, details: &ServerDetails) -> usize {
        let passed = details.large().iter().filter(|(_, value)| self.has_passed(value));
        details.text_bytes() - passed.map(|(_, value)| value.text().len()).sum::<usize>()
    }

    fn has_passed(&self, value: &LargeFieldValue) -> bool {
        self.rules_version.is_some_and(|version| value.has_passed(version))
    }

    fn note_passed(&self, value: &LargeFieldValue) {
        self.rules_version.inspect(|&version| value.note_passed(version));
    }

    /// Returns the bans that target this host, one of its servers, a network that contains it, or its operator.
    pub(crate) fn bans_concerning<'a>(
        &'a self,
        ip: Ip,
        policy: &impl AddressPolicy,
    ) -> impl Iterator<Item = &'a Arc<Ban>> {
        self.bans.covering(ip.host().network()).chain(self.bans.of_operator(|| policy.operator(ip)))
    }

    /// Returns the bans that cover all of `target`. For an address, those of its operator are included.
    pub(crate) fn bans_covering(
        &self,
        target: &BanTarget,
        policy: &impl AddressPolicy,
    ) -> Vec<&Arc<Ban>> {
        match (target, target.network()) {
            (_, Some(network)) => {
                let by_address =
                    self.bans.covering(network).filter(|ban| target.is_within(&ban.target));
                let ends = [network.first(), network.get().broadcast().into()];
                let operator = || {
                    ends.map(|ip| policy.operator(ip))
                        .into_iter()
                        .reduce(|a, b| a.filter(|_| a == b))?
                };
                by_address.chain(self.bans.of_operator(operator)).collect()
            }
            (&BanTarget::Id(id), _) => self.bans.of_id(id).iter().collect(),
            (BanTarget::Account(account), _) => self.bans.of_account(account).iter().collect(),
            (&BanTarget::Operator(asn), _) => self.bans.of_operator(|| Some(asn)).iter().collect(),
            (BanTarget::Network(_) | BanTarget::Server(_), None) => Vec::new(),
        }
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Arc<WordRule>> {
        self.rules.rules()
    }

    /// Returns another rule that refuses the word of `rule` in at least one of the same games, among those for
    /// which `is_visible` is true.
    pub(crate) fn overlapping_rule(
        &self,
        rule: &WordRule,
        is_visible: impl Fn(&WordRule) -> bool,
    ) -> Option<&Arc<WordRule>> {
        self.rules.find(rule.word.as_str(), |other| {
            other.id != rule.id && share_a_game(&other.game, &rule.game) && is_visible(other)
        })
    }

    /// Returns each block list with its networks, least recently updated first.
    pub(crate) fn blocklists(&self) -> Vec<(Blocklist, PackedNetworks)> {
        self.blocklists.merged()
    }

    /// Returns the block list versions in force, oldest first.
    pub(crate) fn blocklist_versions(&self) -> &[Arc<BlocklistVersion>] {
        &self.blocklists.versions
    }

    /// Returns each block list that holds `ip`, with the smallest of its networks that does.
    pub(crate) fn lists_holding(&self, ip: Ip) -> impl Iterator<Item = (&Blocklist, Network)> {
        self.blocklists
            .versions
            .iter()
            .filter_map(move |it| Some((&it.list, it.networks.find(ip)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{LargeFieldValues, RandomId, Timestamp, folds_so_far};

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
            [check(&RestrictionIndex::of(vec![rule("hacks")])), check(&first)],
            [(true, false), (false, false)]
        );
        assert_eq!(check(&add(&first, "fine")), (false, true));
    }
}
