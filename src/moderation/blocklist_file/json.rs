//! Parses block lists in JSON: either one object per line, or a single document such as cloud providers
//! publish.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::line::{self, LineMeaning};
use super::notation;
use super::titles::ColumnTitle;
use crate::model::{ErrorCode, Refusal, json};

/// The size limit for a JSON document, in bytes. It is lower than the limit for other files, because a parsed
/// document takes many times its size in memory.
const LARGEST_DOCUMENT: usize = 32 << 20;

/// Parses the file as a single JSON document. Returns `None` if the file does not start like one, or if it
/// has one object per line.
pub(super) fn document(text: &str) -> Result<Option<Value>, Refusal> {
    let text = text.trim();
    let (first_line, rest) = line::split_first(text);
    let after_bracket = text.strip_prefix('[').map(str::trim_start);
    let is_list = after_bracket.is_some_and(|inside| inside.starts_with(['{', '[', '"', ']']));
    let is_object = text.starts_with('{') && (rest.is_empty() || !first_line.contains('}'));
    if !is_list && !is_object {
        return Ok(None);
    }
    if text.len() > LARGEST_DOCUMENT {
        let detail =
            "a JSON document is at most 32 MiB; give each network or object a line instead";
        return Err(Refusal::new(ErrorCode::TooLarge, detail));
    }
    serde_json::from_str(text).map(Some).map_err(|why| {
        let why = json::explain(&why);
        Refusal::invalid(format_args!("the file is not whole JSON, so nothing was changed: {why}"))
    })
}

/// Walks `value` recursively, and calls `take` with the meaning and the text of each row. A row is a string
/// or an object that names an address. `under` describes the key that `value` is stored under.
pub(super) fn read_rows(
    value: &Value,
    under: ColumnTitle,
    take: &mut impl FnMut(LineMeaning, &str) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let meaning = match value {
        Value::Array(items) => return items.iter().try_for_each(|it| read_rows(it, under, take)),
        Value::Object(members) => match row(members) {
            Some(meaning) => meaning,
            None => {
                // This object is not a row, so search its arrays and nested objects. Its string members are
                // skipped, because they are metadata about the document.
                let mut parts = members.iter().filter(|(_, part)| !part.is_string());
                return parts.try_for_each(|(key, part)| {
                    let title = ColumnTitle::read(key);
                    let is_exception = title.is_exception || under.is_exception;
                    read_rows(part, ColumnTitle { is_exception, ..title }, take)
                });
            }
        },
        Value::String(text) => match notation::networks(text.trim()) {
            Some(networks) => LineMeaning::Block(networks),
            None if under.is_address => line::NO_ADDRESS,
            None => return Ok(()),
        },
        _ => return Ok(()),
    };
    match meaning {
        LineMeaning::Block(networks) | LineMeaning::BlockUntil(networks, _)
            if under.is_exception =>
        {
            take(LineMeaning::Exception(networks), "")
        }
        meaning => take(meaning, &text(value)),
    }
}

/// Parses a line that starts with `{` as one JSON object.
pub(super) fn read_line(line: &str) -> LineMeaning {
    let Ok(members) = serde_json::from_str(line.trim_end_matches(line::SEPARATORS)) else {
        return LineMeaning::Unreadable("is not a whole JSON object");
    };
    row(&members).unwrap_or(line::NO_ADDRESS)
}

/// Parses an object as one row. Returns `None` if it has no address under a key such as `ip` or `start`.
fn row(members: &Map<String, Value>) -> Option<LineMeaning> {
    if members.get("type").is_some_and(|kind| kind == "metadata") {
        return Some(LineMeaning::Nothing);
    }
    let plain = members.iter().filter(|(_, value)| value.is_string() || value.is_number());
    let cells: Vec<_> = plain.map(|(key, value)| (ColumnTitle::read(key), text(value))).collect();
    let cells: Vec<_> = cells.iter().map(|(title, text)| (*title, &**text)).collect();
    let is_first = |&(title, text): &(ColumnTitle, &str)| {
        (title.is_address && text.contains(['.', ':']))
            || (title.is_start && notation::address(text).is_some())
    };
    cells.iter().any(is_first).then(|| line::titled(&cells))
}

fn text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}
