//! The bans, block lists and word rules in force, in a form that is quick to consult.

use std::collections::HashMap;
use std::sync::Arc;

use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;

use super::{Ban, BanTarget, Blocklist, Networks, Ranges, Rule};
use crate::model::{Code, Endpoint, Extension, Ip, Network, Refusal, Timestamp, fold, words};
use crate::store::Ledger;

#[derive(Default)]
pub(crate) struct Sanctions {
    pub(super) ledger: Arc<Ledger>,
    /// Those that end soonest come first.
    pub bans: Vec<Ban>,
    pub blocklists: Vec<(Blocklist, Networks)>,
    pub rules: Vec<Rule>,
    pub is_paused: bool,
    /// These three hold positions in `bans` and `rules`.
    banned_networks: JointPrefixMap<IpNet, usize>,
    banned_servers: HashMap<Endpoint, usize>,
    refused_words: HashMap<String, usize>,
    /// Every network of every block list.
    blocked: Arc<Ranges>,
}

impl Sanctions {
    /// What `ledger` means at `now`. It takes a while if the block lists differ from these.
    pub(super) fn updated(&self, ledger: Arc<Ledger>, now: Timestamp) -> Result<Self, Refusal> {
        let mut bans = ledger.bans(now)?;
        bans.sort_by_key(Ban::end);
        let mut banned_networks = JointPrefixMap::new();
        let mut banned_servers = HashMap::new();
        for (position, ban) in bans.iter().enumerate() {
            match ban.target {
                BanTarget::Network(network) => banned_networks.insert(network.get(), position),
                BanTarget::Server(server) => banned_servers.insert(server, position),
            };
        }
        let (rules, blocklists) = (ledger.rules()?, ledger.blocklists()?);
        let blocked = if ledger.blocks_the_same_as(&self.ledger) {
            self.blocked.clone()
        } else {
            Arc::new(blocklists.iter().flat_map(|(_, networks)| networks.iter()).collect())
        };
        Ok(Self {
            refused_words: rules
                .iter()
                .enumerate()
                .map(|(position, rule)| (rule.word.as_str().into(), position))
                .collect(),
            is_paused: ledger.is_paused(),
            ledger,
            bans,
            blocklists,
            rules,
            banned_networks,
            banned_servers,
            blocked,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bans.is_empty() && self.blocklists.is_empty() && self.rules.is_empty()
    }

    /// When the next ban ends.
    pub(crate) fn next_change(&self) -> Timestamp {
        self.bans.first().map_or(Timestamp::NEVER, Ban::end)
    }

    pub(crate) fn bars(&self, ip: Ip) -> bool {
        self.blocked.contains(ip) || self.ban_on(ip).is_some()
    }

    pub(crate) fn check_host(&self, ip: Ip) -> Result<(), Refusal> {
        if !self.bars(ip) {
            return Ok(());
        }
        if let Some((list, _)) = self.lists_holding(ip).next() {
            return Err(banned(&ip, &format!("it is on the block list {}", list.name), None));
        }
        self.ban_on(ip).map_or(Ok(()), |ban| Err(banned(&ip, &ban.reason, ban.expires_at)))
    }

    pub(crate) fn check_server(&self, server: Endpoint) -> Result<(), Refusal> {
        let ban = self.banned_servers.get(&server).map(|&position| &self.bans[position]);
        ban.map_or(Ok(()), |ban| Err(banned(&server, &ban.reason, ban.expires_at)))
    }

    /// `texts` are the names of fields, and what they hold.
    pub(crate) fn check_texts<'a>(
        &self,
        texts: impl Iterator<Item = (&'static str, &'a str)>,
    ) -> Result<(), Refusal> {
        if self.refused_words.is_empty() {
            return Ok(());
        }
        for (field, text) in texts {
            if let Some(&position) =
                words(&fold(text)).find_map(|word| self.refused_words.get(word))
            {
                let Rule { word, reason, .. } = &self.rules[position];
                let detail = format!(
                    "this tracker refuses the word {:?} in {field}: {reason}",
                    word.as_str()
                );
                return Err(Refusal::new(Code::TextRefused, detail));
            }
        }
        Ok(())
    }

    pub(crate) fn lists_holding(&self, ip: Ip) -> impl Iterator<Item = (&Blocklist, Network)> {
        self.blocklists.iter().filter_map(move |(list, networks)| Some((list, networks.find(ip)?)))
    }

    /// Of the bans that cover `ip`, the one that ends last.
    fn ban_on(&self, ip: Ip) -> Option<&Ban> {
        if self.banned_networks.is_empty() {
            return None;
        }
        self.banned_networks
            .cover_values(&IpNet::from(ip.get()))
            .max()
            .map(|&position| &self.bans[position])
    }
}

fn banned(who: &dyn std::fmt::Display, reason: &str, expires_at: Option<Timestamp>) -> Refusal {
    let until = expires_at.map(|end| format!(" until {end}")).unwrap_or_default();
    Refusal::new(Code::Banned, format!("{who} is banned{until}: {reason}"))
        .with(Extension::Ban { reason: reason.into(), expires_at })
}
