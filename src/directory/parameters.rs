//! Parses the query parameters of a URL into a [`ListQuery`]. The parser, its error messages and the OpenAPI
//! document all use the same table of parameters.

use std::collections::HashMap;

use schemars::{Schema, json_schema};
use strum::VariantNames;

use super::query::{DEFAULT_LIMIT, MAX_LIMIT};
use super::range::{NumberRange, decimal, parameter_meant_by};
use super::{Filter, FilterAttribute, ListFormat, ListQuery, NumericField, PageCursor, Sort};
use crate::model::{
    Continent, Country, IdOrAddress, MetaPairs, Refusal, plain, quoted, searchable,
};

/// The maximum number of times that a repeatable parameter may appear in one URL.
pub(crate) const MOST_VALUES: usize = 100;
pub(crate) const MOST_WORDS: usize = 16;

/// The end of an error message that begins "the parameter NAME", such as "must be true or false".
type ParameterError = &'static str;

pub(crate) struct ParameterSpec {
    pub name: &'static str,
    pub description: &'static str,
    /// Returns the JSON Schema of a single value, even if the parameter may be repeated.
    pub schema: fn() -> Schema,
    pub may_repeat: bool,
    set: fn(&mut QueryDraft, &str) -> Result<(), ParameterError>,
}

/// A query that is being parsed. The cursor is kept as text until the end, because decoding it requires the
/// sort order, which may come later in the URL.
struct QueryDraft {
    query: ListQuery,
    cursor: String,
}

pub(crate) const LIMIT: ParameterSpec = ParameterSpec {
    name: "limit",
    description: "The page size, 1,000 by default.",
    schema: || json_schema!({ "type": "integer", "minimum": 1, "maximum": MAX_LIMIT }),
    may_repeat: false,
    set: |draft, value| limit(value).map(|limit| draft.query.limit = limit),
};

/// The parameters that lists accept but event streams do not.
pub(crate) const PAGING: &[ParameterSpec] = &[
    ParameterSpec {
        name: "cursor",
        description: "The previous page's `next`.",
        schema: text,
        may_repeat: false,
        set: |draft, value| set(&mut draft.cursor, value),
    },
    ParameterSpec {
        name: "format",
        description: "`compact` gives every match as bytes, big-endian: the IPv4 count and the IPv6 \
            count (4 bytes each), then 6 bytes for each IPv4 server, then 18 for each IPv6 one.",
        schema: || json_schema!({ "type": "string", "enum": ["json", "compact"] }),
        may_repeat: false,
        set: |draft, value| match value {
            "json" => set(&mut draft.query.format, ListFormat::Json),
            "compact" => set(&mut draft.query.format, ListFormat::Compact),
            _ => Err("must be json or compact"),
        },
    },
];

/// The parameters that filter and sort servers. `meta.KEY`, `meta_min.KEY` and `meta_max.KEY` are also
/// accepted, for any key, but are not in this table.
pub(crate) const SELECTION: &[ParameterSpec] = &[
    ParameterSpec {
        name: "sort",
        description: "The order, `address` by default. `near` gives the caller's country, then its continent, \
            then the rest, each by humans. `random` is a fresh, even draw, and has no next page. `rank` is by \
            mean humans over 7 days, and needs a game that has history.",
        schema: || json_schema!({ "type": "string", "enum": Sort::VARIANTS }),
        may_repeat: false,
        set: |draft, value| {
            let sort = value
                .parse()
                .map_err(|_| "must be address, name, players, humans, near, random or rank");
            sort.map(|sort| draft.query.order.sort = sort)
        },
    },
    ParameterSpec {
        name: "q",
        description: "The name contains this, ignoring case, accents and colour codes.",
        schema: text,
        may_repeat: false,
        set: |draft, value| set(&mut draft.query.filter.name_contains, searchable(value)),
    },
    ParameterSpec {
        name: "search",
        description: "Each of these words, up to 16, is in the name, map, mode or tags, as for `q`.",
        schema: text,
        may_repeat: false,
        set: |draft, value| {
            let words = &mut draft.query.filter.words;
            words.extend(searchable(value).split_whitespace().map(Into::into));
            (words.len() <= MOST_WORDS).then_some(()).ok_or("must have at most 16 words")
        },
    },
    ParameterSpec {
        name: "map",
        description: "Exactly this map, or any of these.",
        schema: text,
        may_repeat: true,
        set: |draft, value| draft.allow(FilterAttribute::Map, value),
    },
    ParameterSpec {
        name: "mode",
        description: "Exactly this mode, or any of these.",
        schema: text,
        may_repeat: true,
        set: |draft, value| draft.allow(FilterAttribute::Mode, value),
    },
    ParameterSpec {
        name: "version",
        description: "Exactly this version, or any of these.",
        schema: text,
        may_repeat: true,
        set: |draft, value| draft.allow(FilterAttribute::Version, value),
    },
    ParameterSpec {
        name: "publisher",
        description: "Exactly this publisher, or any of these.",
        schema: text,
        may_repeat: true,
        set: |draft, value| draft.allow(FilterAttribute::Publisher, value),
    },
    ParameterSpec {
        name: "version_prefix",
        description: "The version begins with this.",
        schema: text,
        may_repeat: false,
        set: |draft, value| set(&mut draft.query.filter.version_prefix, plain(value)),
    },
    ParameterSpec {
        name: "tag",
        description: "Has all of these tags.",
        schema: text,
        may_repeat: true,
        set: |draft, value| add(&mut draft.query.filter.tags, plain(value)),
    },
    ParameterSpec {
        name: "not_tag",
        description: "Has none of these tags.",
        schema: text,
        may_repeat: true,
        set: |draft, value| add(&mut draft.query.filter.not_tags, plain(value)),
    },
    ParameterSpec {
        name: "country",
        description: "In this country, or any of these.",
        schema: || json_schema!({ "type": "string", "pattern": "^[A-Za-z]{2}$" }),
        may_repeat: true,
        set: |draft, value| {
            let code = value.to_ascii_uppercase();
            Country::new(&code).ok_or("must be a country's two letters, such as DE")?;
            draft.allow(FilterAttribute::Country, &code)
        },
    },
    ParameterSpec {
        name: "continent",
        description: "On this continent, or any of these.",
        schema: || schemars::SchemaGenerator::default().subschema_for::<Continent>(),
        may_repeat: true,
        set: |draft, value| {
            let code = value.to_ascii_uppercase();
            code.parse::<Continent>().map_err(|_| "must be AF, AN, AS, EU, NA, OC or SA")?;
            draft.allow(FilterAttribute::Continent, &code)
        },
    },
    ParameterSpec {
        name: "id",
        description: "The server with this `id`, or with any of these.",
        schema: || json_schema!({ "type": "string", "pattern": "^[0-9a-f]{32}$" }),
        may_repeat: true,
        set: |draft, value| {
            let id = value.parse().map_err(|_| "must be a server's id: 32 hexadecimal digits")?;
            add(&mut draft.query.filter.servers, IdOrAddress::Id(id))
        },
    },
    ParameterSpec {
        name: "server",
        description: "Like `id`, but it also takes the `IP:PORT` of a server that has none.",
        schema: text,
        may_repeat: true,
        set: |draft, value| {
            let handle =
                value.parse::<IdOrAddress>().map_err(|_| "must be a server's id, or IP:PORT")?;
            add(&mut draft.query.filter.servers, handle)
        },
    },
    ParameterSpec {
        name: "not_empty",
        description: "`true` leaves out servers with no players.",
        schema: flag,
        may_repeat: false,
        set: |draft, value| draft.require(NumericField::Players, boolean(value)?.into()),
    },
    ParameterSpec {
        name: "not_full",
        description: "`true` leaves out full servers.",
        schema: flag,
        may_repeat: false,
        set: |draft, value| draft.require(NumericField::FreePlayerSlots, boolean(value)?.into()),
    },
    ParameterSpec {
        name: "min_free",
        description: "At least so many free places. A server with no `max_players` has room.",
        schema: count,
        may_repeat: false,
        set: |draft, value| draft.require(NumericField::FreePlayerSlots, number(value)?),
    },
    ParameterSpec {
        name: "min_humans",
        description: "At least so many players who are not bots.",
        schema: count,
        may_repeat: false,
        set: |draft, value| draft.require(NumericField::Humans, number(value)?),
    },
    ParameterSpec {
        name: "password",
        description: "Only servers with, or without, a password.",
        schema: flag,
        may_repeat: false,
        set: |draft, value| draft.allow_flag(FilterAttribute::Password, value),
    },
    ParameterSpec {
        name: "reachable",
        description: "Only servers that passed, or failed, their last check.",
        schema: flag,
        may_repeat: false,
        set: |draft, value| draft.allow_flag(FilterAttribute::Reachable, value),
    },
    ParameterSpec {
        name: "joinable",
        description: "Only servers that take, or do not take, introductions.",
        schema: flag,
        may_repeat: false,
        set: |draft, value| draft.allow_flag(FilterAttribute::Joinable, value),
    },
    ParameterSpec {
        name: "has_publisher",
        description: "Only servers with, or without, a publisher.",
        schema: flag,
        may_repeat: false,
        set: |draft, value| draft.allow_flag(FilterAttribute::HasPublisher, value),
    },
];

fn all() -> impl Iterator<Item = &'static ParameterSpec> {
    [&LIMIT].into_iter().chain(PAGING).chain(SELECTION)
}

/// Returns whether lists accept a parameter with this name.
pub(crate) fn is_known(name: &str) -> bool {
    ["meta.", "meta_min.", "meta_max."].iter().any(|prefix| name.starts_with(prefix))
        || all().any(|parameter| parameter.name == name)
}

impl ListQuery {
    /// Applies the parameters of a URL's query string to this query.
    pub(crate) fn with_parameters(self, parameters: &str) -> Result<Self, Refusal> {
        let mut draft = QueryDraft { query: self, cursor: String::new() };
        for_each(parameters, |name, value| draft.set(name, value))?;
        let QueryDraft { mut query, cursor } = draft;
        if !cursor.is_empty() {
            let wrong = match query.order.sort {
                Sort::Random => "sort=random takes no cursor; ask again for another draw",
                _ => "the parameter \"cursor\" must be the `next` of a page with the same sort",
            };
            query.after = Some(
                PageCursor::decode(&cursor, query.order.sort)
                    .ok_or_else(|| Refusal::invalid(wrong))?,
            );
        }
        if query.format == ListFormat::Compact {
            (query.after, query.limit) = (None, usize::MAX);
        }
        Ok(query)
    }
}

impl QueryDraft {
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if let Some(parameter) = all().find(|parameter| parameter.name == name) {
            return Ok((parameter.set)(self, value)?);
        }
        if let Some(meant) = parameter_meant_by(name) {
            return Err(format!(
                "cannot compare numbers; use {}=NUMBER",
                quoted(&meant).trim_matches('"')
            ));
        }
        let Filter { meta, ranges, .. } = &mut self.query.filter;
        match name.split_once('.') {
            Some(("meta", key)) => drop(meta.entry(key.into()).or_default().insert(plain(value))),
            Some((end @ ("meta_min" | "meta_max"), key)) => {
                let bound =
                    decimal(value).ok_or("must be a decimal number, such as 1000 or -0.5")?;
                let NumberRange { min, max } = ranges.entry(key.into()).or_insert(NumberRange::ALL);
                if end == "meta_min" { *min = min.max(bound) } else { *max = max.min(bound) }
            }
            _ => {
                let names: Vec<_> = all().map(|parameter| parameter.name).collect();
                return Err(format!(
                    "is unknown; use {}, meta_min.KEY, meta_max.KEY or meta.KEY",
                    names.join(", ")
                ));
            }
        }
        if meta.len().max(ranges.len()) > MetaPairs::MAX_PAIRS {
            return Err("is one more than the 16 meta pairs that a server can have".into());
        }
        Ok(())
    }

    fn allow(&mut self, attribute: FilterAttribute, value: &str) -> Result<(), ParameterError> {
        self.query.filter.allow(attribute, value);
        Ok(())
    }

    fn allow_flag(
        &mut self,
        attribute: FilterAttribute,
        value: &str,
    ) -> Result<(), ParameterError> {
        boolean(value).and_then(|_| self.allow(attribute, value))
    }

    fn require(&mut self, field: NumericField, least: u16) -> Result<(), ParameterError> {
        self.query.filter.require(field, least);
        Ok(())
    }
}

/// Parses a query string in which `limit` is the only allowed parameter, and returns the page size.
pub(crate) fn limit_alone(parameters: &str) -> Result<usize, Refusal> {
    let mut size = DEFAULT_LIMIT;
    for_each(parameters, |name, value| match name {
        "limit" => Ok(set(&mut size, limit(value)?)?),
        _ => Err("is unknown; this route takes only limit".into()),
    })?;
    Ok(size)
}

fn for_each(
    parameters: &str,
    mut accept: impl FnMut(&str, &str) -> Result<(), String>,
) -> Result<(), Refusal> {
    let mut times = HashMap::<_, usize>::new();
    form_urlencoded::parse(parameters.as_bytes()).try_for_each(|(name, value)| {
        let times = times.entry(name.clone()).and_modify(|times| *times += 1).or_insert(1);
        let result = match *times {
            2 if all().any(|it| it.name == name && !it.may_repeat) => Err("is given twice".into()),
            ..=MOST_VALUES => accept(&name, &value),
            _ => Err(format!("is given more than {MOST_VALUES} times")),
        };
        result
            .map_err(|why| Refusal::invalid(format_args!("the parameter {} {why}", quoted(&name))))
    })
}

fn set<T>(field: &mut T, value: impl Into<T>) -> Result<(), ParameterError> {
    *field = value.into();
    Ok(())
}

fn add<T>(set: &mut impl Extend<T>, value: T) -> Result<(), ParameterError> {
    set.extend([value]);
    Ok(())
}

fn number(value: &str) -> Result<u16, ParameterError> {
    value.parse().map_err(|_| "must be a number from 0 to 65535")
}

fn limit(value: &str) -> Result<usize, ParameterError> {
    let limit = value.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
    limit.ok_or("must be from 1 to 10000")
}

fn boolean(value: &str) -> Result<bool, ParameterError> {
    value.parse().map_err(|_| "must be true or false")
}

fn text() -> Schema {
    json_schema!({ "type": "string" })
}

fn count() -> Schema {
    json_schema!({ "type": "integer", "minimum": 0, "maximum": u16::MAX })
}

fn flag() -> Schema {
    json_schema!({ "type": "boolean" })
}
