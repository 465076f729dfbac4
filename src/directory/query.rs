//! A request for a list, and how a URL spells it.

use std::collections::HashSet;

use super::{Cursor, Filter, Sort};
use crate::model::{Game, Meta, Protocol, Refusal, fold, quoted};

pub(crate) const DEFAULT_LIMIT: usize = 1_000;
pub(crate) const MAX_LIMIT: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub game: Game,
    pub filter: Filter,
    pub sort: Sort,
    pub after: Option<Cursor>,
    pub limit: usize,
    pub format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    Json,
    /// Every match, unpaged, at 6 or 18 bytes a server.
    Compact,
    Skullrush,
    /// Addresses alone, in an order that is fair to every subnet wherever it is cut.
    Spread,
}

impl Query {
    pub(crate) fn new(game: Game) -> Self {
        Self {
            game,
            filter: Filter::default(),
            sort: Sort::default(),
            after: None,
            limit: DEFAULT_LIMIT,
            format: Format::Json,
        }
    }

    pub(crate) fn skullrush() -> Self {
        Self {
            filter: Filter { protocol: Some(Protocol::Skullrush), ..Filter::default() },
            limit: MAX_LIMIT,
            format: Format::Skullrush,
            ..Self::new(Game::SKULLRUSH)
        }
    }

    /// This query, with what the parameters of a URL change.
    pub(crate) fn with_parameters(mut self, parameters: &str) -> Result<Self, Refusal> {
        let mut cursor = String::new();
        for_each_parameter(parameters, |name, value| {
            let filter = &mut self.filter;
            match name {
                "limit" => self.limit = limit(value)?,
                "cursor" => value.clone_into(&mut cursor),
                "sort" => {
                    self.sort = value.parse().map_err(|_| "must be address, name or players")?
                }
                "format" if value == "json" => self.format = Format::Json,
                "format" if value == "compact" => self.format = Format::Compact,
                "format" => return Err("must be json or compact"),
                "map" => filter.map = Some(value.into()),
                "mode" => filter.mode = Some(value.into()),
                "version" => filter.version = Some(value.into()),
                "q" => filter.name_contains = fold(value),
                "not_empty" => filter.not_empty = boolean(value)?,
                "not_full" => filter.not_full = boolean(value)?,
                "password" => filter.password = Some(boolean(value)?),
                _ => {
                    let key = name.strip_prefix("meta.").ok_or(
                        "is unknown; use limit, cursor, sort, format, q, map, mode, version, meta.KEY, \
                         not_empty, not_full or password",
                    )?;
                    if filter.meta.len() == Meta::MAX_PAIRS {
                        return Err("is one more than the 16 meta pairs that a server can have");
                    }
                    filter.meta.push((key.into(), value.into()));
                }
            }
            Ok(())
        })?;
        self.filter.meta.sort_unstable();
        if !cursor.is_empty() {
            let wrong = || {
                Refusal::invalid(
                    "the parameter \"cursor\" must be the `next` of a page with the same sort",
                )
            };
            self.after = Some(Cursor::decode(&cursor, self.sort).ok_or_else(wrong)?);
        }
        if self.format == Format::Compact {
            (self.after, self.limit) = (None, usize::MAX);
        }
        Ok(self)
    }

    /// How much memory the caller's own text takes.
    pub(super) fn text_bytes(&self) -> usize {
        let Filter { map, mode, version, meta, name_contains, .. } = &self.filter;
        let pairs = meta.iter().flat_map(|(key, value)| [key, value]);
        let texts = [map, mode, version].into_iter().flatten().chain(pairs).chain([name_contains]);
        texts
            .chain(self.after.as_ref().and_then(|cursor| cursor.name.as_ref()))
            .map(|text| text.len())
            .sum()
    }
}

/// Calls `accept` for each parameter of a URL. Its error completes "the parameter NAME …".
pub(crate) fn for_each_parameter(
    parameters: &str,
    mut accept: impl FnMut(&str, &str) -> Result<(), &'static str>,
) -> Result<(), Refusal> {
    let mut seen = HashSet::new();
    form_urlencoded::parse(parameters.as_bytes()).try_for_each(|(name, value)| {
        let result =
            if seen.insert(name.clone()) { accept(&name, &value) } else { Err("is given twice") };
        result
            .map_err(|why| Refusal::invalid(format_args!("the parameter {} {why}", quoted(&name))))
    })
}

pub(crate) fn limit(value: &str) -> Result<usize, &'static str> {
    value
        .parse()
        .ok()
        .filter(|limit| (1..=MAX_LIMIT).contains(limit))
        .ok_or("must be from 1 to 10000")
}

pub(crate) fn boolean(value: &str) -> Result<bool, &'static str> {
    value.parse().map_err(|_| "must be true or false")
}
