//! Which servers a player wants.

use compact_str::CompactString;

use super::Row;
use crate::model::Protocol;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    /// A legacy protocol lists only the servers that registered through it.
    pub protocol: Option<Protocol>,
    pub map: Option<CompactString>,
    pub mode: Option<CompactString>,
    pub version: Option<CompactString>,
    /// In the order of their keys.
    pub meta: Vec<(CompactString, CompactString)>,
    /// Folded.
    pub name_contains: CompactString,
    pub not_empty: bool,
    pub not_full: bool,
    pub password: Option<bool>,
}

impl Filter {
    pub(crate) fn matches(&self, row: &Row) -> bool {
        let details = &*row.details;
        let is = |wanted: &Option<CompactString>, text: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted == text)
        };
        self.protocol.is_none_or(|protocol| protocol == row.protocol)
            && !(self.not_empty && details.players() == 0)
            && !(self.not_full && details.is_full())
            && self.password.is_none_or(|password| password == details.password)
            && is(&self.map, &details.map)
            && is(&self.mode, &details.mode)
            && is(&self.version, &details.version)
            && (self.name_contains.is_empty()
                || details.folded_name().contains(self.name_contains.as_str()))
            && self
                .meta
                .iter()
                .all(|(key, value)| details.meta.pairs().any(|pair| pair == (key, value)))
    }
}
