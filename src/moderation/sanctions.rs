//! The measures in force, in a form that is quick to consult and quick to change.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use super::ban_index::BanIndex;
use super::book::Effect;
use super::change::{Edition, Measure};
use super::entries::{Ban, Blocklist, Rule, share_a_game};
use super::networks::Networks;
use super::ranges::Ranges;
use super::word::{Word, readings};
use crate::model::{
    Code, Extension, Field, Game, Ip, Network, Refusal, ServerId, Timestamp, words,
};

#[derive(Clone, Default)]
pub(crate) struct Sanctions {
    bans: BanIndex,
    rules: Arc<HashMap<Word, Vec<Arc<Rule>>>>,
    /// The oldest first.
    editions: Vec<Arc<Edition>>,
    /// Every network of every block list.
    blocked: Arc<Ranges>,
    pauses: usize,
}

impl Sanctions {
    /// One measure alone, to find whom it would hit by the same checks that will enforce it.
    pub(crate) fn of(measure: Measure) -> Self {
        Self::default().after(&Effect { added: vec![measure], removed: Vec::new() })
    }

    /// It takes a while if a block list has changed.
    pub(super) fn after(&self, Effect { added, removed }: &Effect) -> Self {
        let mut next = self.clone();
        removed.iter().for_each(|measure| next.remove(measure));
        added.iter().for_each(|measure| next.add(measure));
        if added.iter().chain(removed).any(|measure| measure.edition().is_some()) {
            next.editions.sort_by_key(|edition| (edition.list.updated_at, edition.id.clone()));
            let networks = next.editions.iter().flat_map(|edition| edition.networks.iter());
            next.blocked = Arc::new(networks.collect());
        }
        next
    }

    fn add(&mut self, measure: &Measure) {
        match measure {
            Measure::Ban(ban) => self.bans.insert(ban),
            Measure::Rule(rule) => {
                let rules = Arc::make_mut(&mut self.rules);
                rules.entry(rule.word.clone()).or_default().push(rule.clone());
            }
            Measure::Blocklist(edition) => self.editions.push(edition.clone()),
            Measure::Pause(_) => self.pauses += 1,
        }
    }

    fn remove(&mut self, measure: &Measure) {
        match measure {
            Measure::Ban(ban) => self.bans.remove(ban),
            Measure::Rule(rule) => {
                let rules = Arc::make_mut(&mut self.rules);
                let mut others = rules.remove(&rule.word).unwrap_or_default();
                others.retain(|other| other.id != rule.id);
                rules.extend((!others.is_empty()).then(|| (rule.word.clone(), others)));
            }
            Measure::Blocklist(edition) => self.editions.retain(|other| other.id != edition.id),
            Measure::Pause(_) => self.pauses -= 1,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bans.len() == 0 && self.editions.is_empty() && self.rules.is_empty()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    pub(crate) fn count_bans(&self) -> usize {
        self.bans.len()
    }

    pub(crate) fn bars(&self, ip: Ip) -> bool {
        self.blocked.contains(ip) || self.last_to_end(ip, Ban::bars_hosts).is_some()
    }

    /// Whether this host may ask anything at all. No ban of a network holds unless `can_bar`.
    pub(crate) fn check_host(&self, ip: Ip, can_bar: impl Fn() -> bool) -> Result<(), Refusal> {
        if !self.bars(ip) || !can_bar() {
            return Ok(());
        }
        if let Some((list, _)) = self.lists_holding(ip).next() {
            return Err(banned(ip, &format!("it is on the block list {}", list.name), None, ""));
        }
        let ban = self.last_to_end(ip, Ban::bars_hosts);
        ban.map_or(Ok(()), |ban| Err(banned(ip, &ban.reason, ban.expires_at, "")))
    }

    /// Whether this server may be listed with these `texts`.
    pub(crate) fn check_write<'a>(
        &self,
        ServerId { endpoint, game }: &ServerId,
        texts: impl Iterator<Item = (Field<'a>, &'a str)>,
        can_bar: impl Fn() -> bool,
    ) -> Result<(), Refusal> {
        self.check_host(endpoint.ip, &can_bar)?;
        let stops_it = |ban: &Ban| {
            ban.target.covers(*endpoint)
                && ban.game.as_ref().is_none_or(|only| only == game)
                && (!ban.target.is_network() || can_bar())
        };
        if let Some(ban) = self.last_to_end(endpoint.ip, stops_it) {
            return Err(banned(endpoint, &ban.reason, ban.expires_at, &ban.extent()));
        }
        let Some((field, rule)) = self.find_word(game, texts) else { return Ok(()) };
        let (word, reason) = (rule.word.as_str(), &rule.reason);
        let detail = format!("this tracker refuses the word {word:?} in {field}: {reason}");
        Err(Refusal::new(Code::TextRefused, detail))
    }

    /// The first of `texts` that has a word which is refused in `game`.
    pub(crate) fn find_word<'a>(
        &self,
        game: &Game,
        mut texts: impl Iterator<Item = (Field<'a>, &'a str)>,
    ) -> Option<(Field<'a>, &Rule)> {
        if self.rules.is_empty() {
            return None;
        }
        let holds = |rule: &&Arc<Rule>| rule.game.as_ref().is_none_or(|only| only == game);
        let rule_for = |word: &str| self.rules.get(word)?.iter().find(holds);
        texts.find_map(|(field, text)| {
            Some((field, &**readings(text).find_map(|text| words(&text).find_map(rule_for))?))
        })
    }

    /// Those that are aimed at this host, or at one of its servers.
    pub(crate) fn bans_concerning(&self, ip: Ip) -> impl Iterator<Item = &Arc<Ban>> {
        self.bans.covering(ip.host().network())
    }

    /// The others that [overlap](Ban::overlaps) it.
    pub(crate) fn bans_like<'a>(&'a self, ban: &'a Ban) -> impl Iterator<Item = &'a Arc<Ban>> {
        let others = self.bans.covering(ban.target.network()).filter(|other| other.id != ban.id);
        others.filter(|other| other.overlaps(ban))
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules.values().flatten()
    }

    /// Those that refuse its word in one of its games.
    pub(crate) fn rules_like<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = &'a Arc<Rule>> {
        let same_word = self.rules.get(&rule.word).into_iter().flatten();
        same_word.filter(|other| share_a_game(&other.game, &rule.game))
    }

    /// The one updated longest ago comes first. A list that has several editions has the networks
    /// of all.
    pub(crate) fn blocklists(&self) -> Vec<(Blocklist, Networks)> {
        let mut lists: Vec<(Blocklist, Networks)> = Vec::new();
        for edition in &self.editions {
            let earlier = lists.extract_if(.., |(list, _)| list.name == edition.list.name).next();
            let networks = match earlier {
                Some((_, earlier)) => earlier.iter().chain(edition.networks.iter()).collect(),
                None => edition.networks.clone(),
            };
            lists.push((Blocklist { networks: networks.len(), ..edition.list.clone() }, networks));
        }
        lists
    }

    pub(super) fn editions(&self) -> &[Arc<Edition>] {
        &self.editions
    }

    pub(crate) fn lists_holding(&self, ip: Ip) -> impl Iterator<Item = (&Blocklist, Network)> {
        self.editions.iter().filter_map(move |it| Some((&it.list, it.networks.find(ip)?)))
    }

    fn last_to_end(&self, ip: Ip, applies: impl Fn(&Ban) -> bool) -> Option<&Arc<Ban>> {
        if self.bans.len() == 0 {
            return None;
        }
        self.bans_concerning(ip).filter(|ban| applies(ban)).max_by_key(|ban| ban.end())
    }
}

fn banned(who: impl Display, reason: &str, expires_at: Option<Timestamp>, from: &str) -> Refusal {
    let until = expires_at.map(|end| format!(" until {end}")).unwrap_or_default();
    Refusal::new(Code::Banned, format!("{who} is banned{from}{until}: {reason}"))
        .with(Extension::Ban { reason: reason.into(), expires_at })
}
