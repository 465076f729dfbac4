//! Reads a game server's JSON, with errors that name the field. One table serves that and the
//! OpenAPI document.

use schemars::{Schema, json_schema};

use super::loose::{Loose, schema};
use super::routes::Verb;
use crate::model::json::{self, without_bom};
use crate::model::{KeyHash, Lan, Large, LargeField, Meta, Patch, Refusal, Secret, Tags, quoted};
use crate::net::{SECRET_LENGTHS, has_secret_length};

#[derive(Default)]
pub(crate) struct Fields {
    pub patch: Patch,
    pub identity: Option<Secret>,
    pub new_key: Option<KeyHash>,
}

struct Field {
    name: &'static str,
    description: &'static str,
    /// The only write that takes it.
    only: Option<Verb>,
    schema: fn() -> Schema,
    set: fn(&mut Fields, Loose<'_>) -> Result<(), String>,
}

const FIELDS: &[Field] = &[
    Field::new(
        "name",
        "",
        || schema::text(0, 128),
        |to, it| set(&mut to.patch.name, it.text()?.parse()),
    ),
    Field::new(
        "map",
        "",
        || schema::text(0, 64),
        |to, it| set(&mut to.patch.map, it.text()?.parse()),
    ),
    Field::new(
        "mode",
        "",
        || schema::text(0, 64),
        |to, it| set(&mut to.patch.mode, it.text()?.parse()),
    ),
    Field::new(
        "version",
        "",
        || schema::text(0, 64),
        |to, it| set(&mut to.patch.version, it.text()?.parse()),
    ),
    Field::new("players", "", schema::count, |to, it| set(&mut to.patch.players, it.count())),
    Field::new("max_players", "", schema::count, |to, it| {
        set(&mut to.patch.max_players, it.count())
    }),
    Field::new("bots", "How many of `players` are bots.", schema::count, |to, it| {
        set(&mut to.patch.extras.bots, it.count())
    }),
    Field::new("password", "", schema::flag, |to, it| set(&mut to.patch.password, it.flag())),
    Field::new(
        "meta",
        "The game's own pairs of text, 1 KiB in all.",
        || schema::object(schema::text(0, Meta::MAX_BYTES), Meta::MAX_PAIRS),
        |to, it| set(&mut to.patch.meta, meta(it)),
    ),
    Field::new(
        "tags",
        "",
        || schema::array(schema::text(1, Tags::MAX_LENGTH), Tags::MAX_COUNT),
        |to, it| set(&mut to.patch.extras.tags, Tags::new(&it.texts()?)),
    ),
    Field::new(
        "description",
        "It may hold line breaks. Only a look-up shows it.",
        || json_schema!({ "type": ["string", "number", "boolean"], "maxLength": Large::MAX_DESCRIPTION }),
        |to, it| set(to.large(LargeField::Description), Large::description(&it.text()?)),
    ),
    Field::new(
        "player_names",
        "Only a look-up shows them.",
        || schema::array(schema::text(0, Large::MAX_ITEM), Large::MAX_PLAYER_NAMES),
        |to, it| {
            set(
                to.large(LargeField::PlayerNames),
                Large::list(&it.texts()?, Large::MAX_PLAYER_NAMES),
            )
        },
    ),
    Field::new(
        "mods",
        "Only a look-up shows them.",
        || schema::array(schema::text(0, Large::MAX_ITEM), Large::MAX_MODS),
        |to, it| set(to.large(LargeField::Mods), Large::list(&it.texts()?, Large::MAX_MODS)),
    ),
    Field::new(
        "private",
        "In no public list, and found only by its `join_code`.",
        schema::flag,
        |to, it| set(&mut to.patch.extras.joining_mut().private, it.flag()),
    ),
    Field::new("joinable", "It takes introductions.", schema::flag, |to, it| {
        set(&mut to.patch.extras.joining_mut().joinable, it.flag())
    }),
    Field::new(
        "lan",
        "Its `IP:PORT` in a private range, for players behind the same router. Never listed.",
        || json_schema!({ "type": "string" }),
        |to, it| set(&mut to.patch.extras.joining_mut().lan, Lan::parse(&it.string()?)),
    ),
    Field::new(
        "identity",
        "A secret that the server keeps for life. It gives the server its `id`, and is not stored.",
        secret_schema,
        |to, it| set(&mut to.identity, identity(it)),
    )
    .only(Verb::Register),
    Field::new(
        "new_key",
        "Replaces the key. Repeating a rotation whose reply was lost succeeds.",
        secret_schema,
        |to, it| set(&mut to.new_key, key(it.string()?.as_bytes())),
    )
    .only(Verb::Heartbeat),
];

impl Field {
    const fn new(
        name: &'static str,
        description: &'static str,
        schema: fn() -> Schema,
        set: fn(&mut Fields, Loose<'_>) -> Result<(), String>,
    ) -> Self {
        Self { name, description, only: None, schema, set }
    }

    const fn only(self, verb: Verb) -> Self {
        Self { only: Some(verb), ..self }
    }
}

fn taken_by(verb: Verb) -> impl Iterator<Item = &'static Field> {
    FIELDS.iter().filter(move |field| field.only.is_none_or(|only| only == verb))
}

/// An empty body names no field, and neither does a `null`.
pub(crate) fn parse(body: &[u8], verb: Verb) -> Result<Fields, Refusal> {
    let mut fields = Fields::default();
    let body = without_bom(body).trim_ascii();
    if body.is_empty() {
        return Ok(fields);
    }
    let value: Loose<'_> = serde_json::from_slice(body).map_err(|why| {
        Refusal::invalid(format_args!("the body is not JSON: {}", json::explain(&why)))
    })?;
    for (name, value) in
        value.object().ok_or_else(|| Refusal::invalid("the body must be a JSON object"))?
    {
        fields
            .set(&name, value, verb)
            .map_err(|why| Refusal::invalid(format_args!("the field {} {why}", quoted(&name))))?;
    }
    Ok(fields)
}

/// What [`parse`] takes.
pub(super) fn schema(verb: Verb) -> Schema {
    let property = |field: &Field| {
        let mut schema = json_schema!({ "anyOf": [(field.schema)(), { "type": "null" }] });
        if !field.description.is_empty() {
            schema.insert("description".into(), field.description.into());
        }
        (field.name.to_owned(), schema.to_value())
    };
    json_schema!({
        "type": ["object", "array"],
        "properties": taken_by(verb).map(property).collect::<serde_json::Map<_, _>>(),
        "additionalProperties": false,
        "maxItems": 0,
    })
}

impl Fields {
    fn set(&mut self, name: &str, value: Loose<'_>, verb: Verb) -> Result<(), String> {
        let Some(field) = FIELDS.iter().find(|field| field.name == name) else {
            let names: Vec<_> = taken_by(verb).map(|field| field.name).collect();
            return Err(format!("is unknown; use {}", names.join(", ")));
        };
        match field.only.filter(|&only| only != verb) {
            Some(Verb::Register) => Err("belongs in a PUT".into()),
            Some(_) => Err("belongs in a heartbeat".into()),
            None if value.is_null() => Ok(()),
            None => (field.set)(self, value),
        }
    }

    fn large(&mut self, field: LargeField) -> &mut Option<Large> {
        &mut self.patch.extras.large[field as usize]
    }
}

fn set<T>(field: &mut Option<T>, value: Result<T, impl Into<String>>) -> Result<(), String> {
    *field = Some(value.map_err(Into::into)?);
    Ok(())
}

fn meta(value: Loose<'_>) -> Result<Meta, String> {
    let pair = |(key, value): (String, Loose<'_>)| Some((key, value.text().ok()?));
    let pairs: Option<Vec<_>> = value.object().and_then(|it| it.into_iter().map(pair).collect());
    let pairs = pairs.ok_or("must be an object whose values are text")?;
    Meta::new(pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect())
}

fn identity(value: Loose<'_>) -> Result<Secret, &'static str> {
    let text = Some(value.string()?).filter(|text| has_secret_length(text));
    text.map(Secret::from).ok_or("must be 16 to 256 characters long")
}

fn secret_schema() -> Schema {
    json_schema!({ "type": "string", "minLength": SECRET_LENGTHS.start(), "maxLength": SECRET_LENGTHS.end() })
}

/// A key is only what a header can carry unchanged. Otherwise a server could rotate to a key, in a
/// JSON body, that it can never present.
pub(crate) fn key(key: &[u8]) -> Result<KeyHash, &'static str> {
    let is_printable =
        |text: &str| !text.chars().any(char::is_control) && text.trim_ascii() == text;
    match str::from_utf8(key) {
        Ok(text) if has_secret_length(text) && is_printable(text) => Ok(KeyHash::of(key)),
        _ => Err("must be 16 to 256 printable characters, with no space at either end"),
    }
}
