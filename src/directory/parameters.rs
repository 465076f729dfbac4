//! How a URL spells a query. One table serves the parser, its errors and the OpenAPI document.

use std::collections::HashSet;

use schemars::{Schema, json_schema};

use super::query::{DEFAULT_LIMIT, MAX_LIMIT};
use super::{Cursor, Format, Query};
use crate::model::{Meta, Refusal, fold, quoted};

/// Completes "the parameter NAME …".
type Complaint = &'static str;

pub(crate) struct Parameter {
    pub name: &'static str,
    pub description: &'static str,
    pub schema: fn() -> Schema,
    set: fn(&mut Draft, &str) -> Result<(), Complaint>,
}

/// A query whose cursor cannot be read until its order is known.
struct Draft {
    query: Query,
    cursor: String,
}

pub(crate) const LIMIT: Parameter = Parameter {
    name: "limit",
    description: "The page size, 1,000 by default.",
    schema: || json_schema!({ "type": "integer", "minimum": 1, "maximum": MAX_LIMIT }),
    set: |draft, value| limit(value).map(|limit| draft.query.limit = limit),
};

/// Those that a list takes, and a stream of events does not.
pub(crate) const PAGING: &[Parameter] = &[
    Parameter {
        name: "cursor",
        description: "The previous page's `next`.",
        schema: text,
        set: |draft, value| set(&mut draft.cursor, value),
    },
    Parameter {
        name: "format",
        description: "`compact` gives every match as bytes, big-endian: the IPv4 count and the IPv6 \
            count (4 bytes each), then 6 bytes for each IPv4 server, then 18 for each IPv6 one.",
        schema: || json_schema!({ "type": "string", "enum": ["json", "compact"] }),
        set: |draft, value| match value {
            "json" => set(&mut draft.query.format, Format::Json),
            "compact" => set(&mut draft.query.format, Format::Compact),
            _ => Err("must be json or compact"),
        },
    },
];

/// Those that choose servers and their order. There is also `meta.KEY`, for any key.
pub(crate) const SELECTION: &[Parameter] = &[
    Parameter {
        name: "sort",
        description: "The order, `address` by default.",
        schema: || json_schema!({ "type": "string", "enum": ["address", "name", "players"] }),
        set: |draft, value| {
            let sort = value.parse().map_err(|_| "must be address, name or players");
            sort.map(|sort| draft.query.sort = sort)
        },
    },
    Parameter {
        name: "q",
        description: "The name contains this, ignoring case, accents and colour codes.",
        schema: text,
        set: |draft, value| set(&mut draft.query.filter.name_contains, fold(value)),
    },
    Parameter {
        name: "map",
        description: "Exactly this map.",
        schema: text,
        set: |draft, value| set(&mut draft.query.filter.map, Some(value.into())),
    },
    Parameter {
        name: "mode",
        description: "Exactly this mode.",
        schema: text,
        set: |draft, value| set(&mut draft.query.filter.mode, Some(value.into())),
    },
    Parameter {
        name: "version",
        description: "Exactly this version.",
        schema: text,
        set: |draft, value| set(&mut draft.query.filter.version, Some(value.into())),
    },
    Parameter {
        name: "not_empty",
        description: "`true` leaves out servers with no players.",
        schema: flag,
        set: |draft, value| set(&mut draft.query.filter.not_empty, boolean(value)?),
    },
    Parameter {
        name: "not_full",
        description: "`true` leaves out full servers.",
        schema: flag,
        set: |draft, value| set(&mut draft.query.filter.not_full, boolean(value)?),
    },
    Parameter {
        name: "password",
        description: "Only servers with, or without, a password.",
        schema: flag,
        set: |draft, value| set(&mut draft.query.filter.password, boolean(value)?),
    },
];

fn all() -> impl Iterator<Item = &'static Parameter> {
    [&LIMIT].into_iter().chain(PAGING).chain(SELECTION)
}

impl Query {
    /// This query, with what the parameters of a URL change.
    pub(crate) fn with_parameters(self, parameters: &str) -> Result<Self, Refusal> {
        let mut draft = Draft { query: self, cursor: String::new() };
        for_each(parameters, |name, value| draft.set(name, value))?;
        let Draft { mut query, cursor } = draft;
        query.filter.meta.sort_unstable();
        if !cursor.is_empty() {
            let wrong = "the parameter \"cursor\" must be the `next` of a page with the same sort";
            query.after =
                Some(Cursor::decode(&cursor, query.sort).ok_or_else(|| Refusal::invalid(wrong))?);
        }
        if query.format == Format::Compact {
            (query.after, query.limit) = (None, usize::MAX);
        }
        Ok(query)
    }
}

impl Draft {
    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if let Some(parameter) = all().find(|parameter| parameter.name == name) {
            return Ok((parameter.set)(self, value)?);
        }
        let Some(key) = name.strip_prefix("meta.") else {
            let names: Vec<_> = all().map(|parameter| parameter.name).collect();
            return Err(format!("is unknown; use {} or meta.KEY", names.join(", ")));
        };
        if self.query.filter.meta.len() == Meta::MAX_PAIRS {
            return Err("is one more than the 16 meta pairs that a server can have".into());
        }
        self.query.filter.meta.push((key.into(), value.into()));
        Ok(())
    }
}

/// The page size, from a URL that may have no other parameter.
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
    let mut seen = HashSet::new();
    form_urlencoded::parse(parameters.as_bytes()).try_for_each(|(name, value)| {
        let is_new = seen.insert(name.clone());
        let result = if is_new { accept(&name, &value) } else { Err("is given twice".into()) };
        result
            .map_err(|why| Refusal::invalid(format_args!("the parameter {} {why}", quoted(&name))))
    })
}

fn set<T>(field: &mut T, value: impl Into<T>) -> Result<(), Complaint> {
    *field = value.into();
    Ok(())
}

fn limit(value: &str) -> Result<usize, Complaint> {
    let limit = value.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
    limit.ok_or("must be from 1 to 10000")
}

fn boolean(value: &str) -> Result<bool, Complaint> {
    value.parse().map_err(|_| "must be true or false")
}

fn text() -> Schema {
    json_schema!({ "type": "string" })
}

fn flag() -> Schema {
    json_schema!({ "type": "boolean" })
}
