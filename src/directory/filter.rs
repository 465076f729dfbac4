//! Which servers a player wants.

use compact_str::CompactString;
use memchr::memmem::Finder;

use super::row::{Field, View};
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

/// A filter, ready to be asked about many rows.
pub(super) struct Matcher {
    filter: Filter,
    name: Option<Finder<'static>>,
    fields: Vec<Finder<'static>>,
}

impl Filter {
    /// How much memory the caller's own text takes, for which the cache of lists charges.
    pub(super) fn text_bytes(&self) -> usize {
        let Self { map, mode, version, meta, name_contains, .. } = self;
        let pairs = meta.iter().flat_map(|(key, value)| [key, value]);
        let texts = [map, mode, version].into_iter().flatten().chain(pairs).chain([name_contains]);
        texts.map(|text| text.len()).sum()
    }

    pub(super) fn matcher(&self) -> Matcher {
        let finder = |needle: &str| Finder::new(needle).into_owned();
        let plain =
            [(Field::Map, &self.map), (Field::Mode, &self.mode), (Field::Version, &self.version)];
        let plain = plain.into_iter().filter_map(|(field, value)| Some((field, value.as_ref()?)));
        let wanted = plain.chain(self.meta.iter().map(|(key, value)| (Field::Meta(key), value)));
        Matcher {
            filter: self.clone(),
            name: (!self.name_contains.is_empty()).then(|| finder(&self.name_contains)),
            fields: wanted.map(|(field, value)| finder(&field.needle(value))).collect(),
        }
    }
}

impl Matcher {
    pub(super) fn matches(&self, view: View<'_>) -> bool {
        let (filter, row) = (&self.filter, view.row);
        filter.protocol.is_none_or(|protocol| protocol == row.protocol)
            && !(filter.not_empty && row.players == 0)
            && !(filter.not_full && row.is_full)
            && filter.password.is_none_or(|password| password == row.password)
            && self.fields.iter().all(|field| field.find(view.fields().as_bytes()).is_some())
            && self
                .name
                .as_ref()
                .is_none_or(|name| name.find(view.folded_name().as_bytes()).is_some())
    }
}
