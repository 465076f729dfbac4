//! Block lists in JSON: an object on each line, or one document such as a cloud provider publishes.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::line::{self, Meaning};
use super::notation;
use super::titles::Title;
use crate::model::{Code, Refusal, json};

/// A parsed document takes many times its size in memory.
const LARGEST_DOCUMENT: usize = 32 << 20;

/// The file as one document, if it begins as one and is not an object on each line.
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
        return Err(Refusal::new(Code::TooLarge, detail));
    }
    serde_json::from_str(text).map(Some).map_err(|why| {
        let why = json::explain(&why);
        Refusal::invalid(format_args!("the file is not whole JSON, so nothing was changed: {why}"))
    })
}

/// Gives `take` the meaning and the text of each row in `value`, which is under the title `under`.
pub(super) fn read_rows(
    value: &Value,
    under: Title,
    take: &mut impl FnMut(Meaning, &str) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let meaning = match value {
        Value::Array(items) => return items.iter().try_for_each(|it| read_rows(it, under, take)),
        Value::Object(members) => match row(members) {
            Some(meaning) => meaning,
            None => {
                // Text that is not in a list is about the document.
                let mut parts = members.iter().filter(|(_, part)| !part.is_string());
                return parts.try_for_each(|(key, part)| {
                    let title = Title::read(key);
                    let is_exception = title.is_exception || under.is_exception;
                    read_rows(part, Title { is_exception, ..title }, take)
                });
            }
        },
        Value::String(text) => match notation::networks(text.trim()) {
            Some(networks) => Meaning::Block(networks),
            None if under.is_address => line::NO_ADDRESS,
            None => return Ok(()),
        },
        _ => return Ok(()),
    };
    match meaning {
        Meaning::Block(networks) if under.is_exception => take(Meaning::Exception(networks), ""),
        meaning => take(meaning, &text(value)),
    }
}

/// A line that begins with `{`.
pub(super) fn read_line(line: &str) -> Meaning {
    let Ok(members) = serde_json::from_str(line.trim_end_matches(line::SEPARATORS)) else {
        return Meaning::Unreadable("is not a whole JSON object");
    };
    row(&members).unwrap_or(line::NO_ADDRESS)
}

/// `None` if no member is titled as an address.
fn row(members: &Map<String, Value>) -> Option<Meaning> {
    if members.get("type").is_some_and(|kind| kind == "metadata") {
        return Some(Meaning::Nothing);
    }
    let plain = members.iter().filter(|(_, value)| value.is_string() || value.is_number());
    let cells: Vec<_> = plain.map(|(key, value)| (Title::read(key), text(value))).collect();
    let cells: Vec<_> = cells.iter().map(|(title, text)| (*title, &**text)).collect();
    let is_first = |&(title, text): &(Title, &str)| {
        (title.is_address && text.contains(['.', ':']))
            || (title.is_start && notation::address(text).is_some())
    };
    cells.iter().any(is_first).then(|| line::titled(&cells))
}

fn text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}
