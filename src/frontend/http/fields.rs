//! Reads a game server's JSON, with errors that name the field.

use serde_json::{Map, Value};

use crate::model::json::{self, without_bom};
use crate::model::{KeyHash, Meta, Patch, Refusal, Text, quoted};

#[derive(Default, schemars::JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Fields {
    #[schemars(flatten)]
    pub patch: Patch,
    /// Replaces the key. Repeating a rotation whose reply was lost succeeds.
    #[schemars(with = "Option<String>", length(min = 16, max = 256))]
    pub new_key: Option<KeyHash>,
}

/// An empty body names no field, and neither does a `null`.
pub(crate) fn parse(body: &[u8], takes_new_key: bool) -> Result<Fields, Refusal> {
    let mut fields = Fields::default();
    let body = without_bom(body).trim_ascii();
    if body.is_empty() {
        return Ok(fields);
    }
    // Through `Value`, because an error about a type would quote the text, which may be a key.
    let value = serde_json::from_slice(body).map_err(|why| {
        Refusal::invalid(format_args!("the body is not JSON: {}", json::explain(&why)))
    })?;
    let Value::Object(members) = value else {
        return Err(Refusal::invalid("the body must be a JSON object"));
    };
    for (name, value) in &members {
        set(&mut fields, name, value, takes_new_key)
            .map_err(|why| Refusal::invalid(format_args!("the field {} {why}", quoted(name))))?;
    }
    Ok(fields)
}

fn set(fields: &mut Fields, name: &str, value: &Value, takes_new_key: bool) -> Result<(), String> {
    let patch = &mut fields.patch;
    let value = Some(value).filter(|value| !value.is_null());
    match name {
        "name" => patch.name = value.map(text).transpose()?,
        "map" => patch.map = value.map(text).transpose()?,
        "mode" => patch.mode = value.map(text).transpose()?,
        "version" => patch.version = value.map(text).transpose()?,
        "players" => patch.players = value.map(count).transpose()?,
        "max_players" => patch.max_players = value.map(count).transpose()?,
        "password" => {
            patch.password =
                value.map(|value| value.as_bool().ok_or("must be true or false")).transpose()?
        }
        "meta" => patch.meta = value.map(meta).transpose()?,
        "new_key" if takes_new_key => fields.new_key = value.map(new_key).transpose()?,
        "new_key" => return Err("belongs in a heartbeat".into()),
        _ => {
            return Err(
                "is unknown; use name, map, mode, version, players, max_players, password or meta"
                    .into(),
            );
        }
    }
    Ok(())
}

fn text<const MAX: usize>(value: &Value) -> Result<Text<MAX>, String> {
    value.as_str().ok_or("must be text")?.parse()
}

/// Some engines have only floats, so `12.0` is 12.
fn count(value: &Value) -> Result<u16, &'static str> {
    let whole = value.as_f64().filter(|&number| f64::from(number as u16) == number);
    whole.map(|number| number as u16).ok_or("must be a whole number from 0 to 65535")
}

fn meta(value: &Value) -> Result<Meta, String> {
    fn pairs(members: &Map<String, Value>) -> Option<Vec<(&str, &str)>> {
        members.iter().map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect()
    }
    Meta::new(value.as_object().and_then(pairs).ok_or("must be an object whose values are text")?)
}

fn new_key(value: &Value) -> Result<KeyHash, &'static str> {
    key(value.as_str().ok_or("must be text")?.as_bytes())
}

/// A key is only what a header can carry unchanged. Otherwise a server could rotate to a key, in a
/// JSON body, that it can never present.
pub(crate) fn key(key: &[u8]) -> Result<KeyHash, &'static str> {
    let is_printable =
        |text: &str| !text.chars().any(char::is_control) && text.trim_ascii() == text;
    match str::from_utf8(key) {
        Ok(text) if (16..=256).contains(&text.chars().count()) && is_printable(text) => {
            Ok(KeyHash::of(key))
        }
        _ => Err("must be 16 to 256 printable characters, with no space at either end"),
    }
}
