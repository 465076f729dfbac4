//! Parses the JSON body of a game server's write, with errors that name the bad field. The [`FIELDS`] table
//! drives both the parser and the schema in the OpenAPI document.

use schemars::{Schema, json_schema};

use super::lenient_json::{LenientJson, schema};
use super::routes::WriteVerb;
use crate::model::json::{self, without_bom};
use crate::model::{
    Hostname, KeyHash, LanAddress, LargeField, LargeFieldValue, MetaPairs, Patch, Refusal, Secret,
    Tags, quoted,
};
use crate::net::{SECRET_LENGTHS, has_secret_length};

/// The parsed body of a write: the changes to the listing's fields, and any secrets that came with them.
#[derive(Default)]
pub(crate) struct WriteBody {
    pub patch: Box<Patch>,
    pub identity: Option<Secret>,
    pub new_key: Option<KeyHash>,
}

struct FieldSpec {
    name: &'static str,
    description: &'static str,
    /// If set, the field is allowed only in this kind of write.
    only: Option<WriteVerb>,
    schema: fn() -> Schema,
    set: fn(&mut WriteBody, LenientJson<'_>) -> Result<(), String>,
}

const FIELDS: &[FieldSpec] = &[
    FieldSpec::new(
        "name",
        "",
        || schema::text(0, 128),
        |to, it| set(&mut to.patch.name, it.text()?.parse()),
    ),
    FieldSpec::new(
        "map",
        "",
        || schema::text(0, 64),
        |to, it| set(&mut to.patch.map, it.text()?.parse()),
    ),
    FieldSpec::new(
        "mode",
        "",
        || schema::text(0, 64),
        |to, it| set(&mut to.patch.mode, it.text()?.parse()),
    ),
    FieldSpec::new(
        "version",
        "",
        || schema::text(0, 64),
        |to, it| set(&mut to.patch.version, it.text()?.parse()),
    ),
    FieldSpec::new("players", "", schema::count, |to, it| set(&mut to.patch.players, it.count())),
    FieldSpec::new("max_players", "", schema::count, |to, it| {
        set(&mut to.patch.max_players, it.count())
    }),
    FieldSpec::new("bots", "How many of `players` are bots.", schema::count, |to, it| {
        set(&mut to.patch.bots, it.count())
    }),
    FieldSpec::new("password", "", schema::flag, |to, it| set(&mut to.patch.password, it.flag())),
    FieldSpec::new(
        "meta",
        "The game's own pairs of text, 1 KiB in all.",
        || schema::object(schema::text(0, MetaPairs::MAX_BYTES), MetaPairs::MAX_PAIRS),
        |to, it| set(&mut to.patch.meta, meta(it)),
    ),
    FieldSpec::new(
        "tags",
        "",
        || schema::array(schema::text(1, Tags::MAX_LENGTH), Tags::MAX_COUNT),
        |to, it| set(&mut to.patch.tags, Tags::new(&it.texts()?)),
    ),
    FieldSpec::new(
        "description",
        "It may hold line breaks. Only a look-up shows it.",
        || json_schema!({ "type": ["string", "number", "boolean"], "maxLength": LargeFieldValue::MAX_DESCRIPTION }),
        |to, it| set(to.large(LargeField::Description), LargeFieldValue::description(&it.text()?)),
    ),
    FieldSpec::new(
        "player_names",
        "Only a look-up shows them.",
        || {
            schema::array(
                schema::text(0, LargeFieldValue::MAX_ITEM),
                LargeFieldValue::MAX_PLAYER_NAMES,
            )
        },
        |to, it| {
            set(
                to.large(LargeField::PlayerNames),
                LargeFieldValue::list(&it.texts()?, LargeFieldValue::MAX_PLAYER_NAMES),
            )
        },
    ),
    FieldSpec::new(
        "mods",
        "Only a look-up shows them.",
        || schema::array(schema::text(0, LargeFieldValue::MAX_ITEM), LargeFieldValue::MAX_MODS),
        |to, it| {
            set(
                to.large(LargeField::Mods),
                LargeFieldValue::list(&it.texts()?, LargeFieldValue::MAX_MODS),
            )
        },
    ),
    FieldSpec::new(
        "private",
        "In no public list, and found only by its `join_code`.",
        schema::flag,
        |to, it| set(&mut to.patch.private, it.flag()),
    ),
    FieldSpec::new("joinable", "It takes introductions.", schema::flag, |to, it| {
        set(&mut to.patch.joinable, it.flag())
    }),
    FieldSpec::new(
        "draining",
        "It stays listed, but is full to `not_full`, `min_free` and quick play.",
        schema::flag,
        |to, it| set(&mut to.patch.draining, it.flag()),
    ),
    FieldSpec::new(
        "relay_only",
        "It is private, every join is relayed, and no player is told its address.",
        schema::flag,
        |to, it| set(&mut to.patch.relay_only, it.flag()),
    ),
    FieldSpec::new(
        "lan",
        "Its `IP:PORT` in a private range, for players behind the same router. Never listed.",
        || json_schema!({ "type": "string" }),
        |to, it| set(&mut to.patch.lan, LanAddress::parse(&it.string()?)),
    ),
    FieldSpec::new(
        "query_port",
        "The port on the same IP at which it answers queries, or 0 for the game's.",
        schema::count,
        |to, it| set(&mut to.patch.query_port, it.count()),
    ),
    FieldSpec::new(
        "hostname",
        "A DNS name. In a game that is queried, it is listed if it leads to the server's IP.",
        || json_schema!({ "type": "string" }),
        |to, it| set(&mut to.patch.hostname, hostname(&it.string()?)),
    ),
    FieldSpec::new(
        "identity",
        "A secret that the server keeps for life. It gives the server its `id`, and is not stored.",
        secret_schema,
        |to, it| set(&mut to.identity, identity(it)),
    )
    .only(WriteVerb::Register),
    FieldSpec::new(
        "new_key",
        "Replaces the key. Repeating a rotation whose reply was lost succeeds.",
        secret_schema,
        |to, it| set(&mut to.new_key, key(it.string()?.as_bytes())),
    )
    .only(WriteVerb::Heartbeat),
    FieldSpec::new(
        "new_join_code",
        "`true` replaces the join code, so that the old one finds nothing.",
        schema::flag,
        |to, it| {
            to.patch.replaces_code = it.flag()?;
            Ok(())
        },
    )
    .only(WriteVerb::Update),
];

impl FieldSpec {
    const fn new(
        name: &'static str,
        description: &'static str,
        schema: fn() -> Schema,
        set: fn(&mut WriteBody, LenientJson<'_>) -> Result<(), String>,
    ) -> Self {
        Self { name, description, only: None, schema, set }
    }

    const fn only(self, verb: WriteVerb) -> Self {
        Self { only: Some(verb), ..self }
    }
}

fn taken_by(verb: WriteVerb) -> impl Iterator<Item = &'static FieldSpec> {
    FIELDS.iter().filter(move |field| field.only.is_none_or(|only| only == verb))
}

/// Parses the body of a write. An empty body sets no fields, and a field whose value is `null` is ignored.
pub(crate) fn parse(body: &[u8], verb: WriteVerb) -> Result<WriteBody, Refusal> {
    let mut fields = WriteBody::default();
    let body = without_bom(body).trim_ascii();
    if body.is_empty() {
        return Ok(fields);
    }
    let value: LenientJson<'_> = serde_json::from_slice(body).map_err(|why| {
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

/// Returns the JSON schema of the bodies that [`parse`] accepts for this kind of write.
pub(super) fn schema(verb: WriteVerb) -> Schema {
    let property = |field: &FieldSpec| {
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

impl WriteBody {
    fn set(&mut self, name: &str, value: LenientJson<'_>, verb: WriteVerb) -> Result<(), String> {
        let Some(field) = FIELDS.iter().find(|field| field.name == name) else {
            let names: Vec<_> = taken_by(verb).map(|field| field.name).collect();
            return Err(format!("is unknown; use {}", names.join(", ")));
        };
        match field.only.filter(|&only| only != verb) {
            Some(WriteVerb::Register) => Err("belongs in a PUT".into()),
            Some(WriteVerb::Update) => Err("belongs in a PATCH".into()),
            Some(_) => Err("belongs in a heartbeat".into()),
            None if value.is_null() => Ok(()),
            None => (field.set)(self, value),
        }
    }

    fn large(&mut self, field: LargeField) -> &mut Option<LargeFieldValue> {
        &mut self.patch.large.0[field as usize]
    }
}

fn set<T>(field: &mut Option<T>, value: Result<T, impl Into<String>>) -> Result<(), String> {
    *field = Some(value.map_err(Into::into)?);
    Ok(())
}

fn meta(value: LenientJson<'_>) -> Result<MetaPairs, String> {
    let pair = |(key, value): (String, LenientJson<'_>)| Some((key, value.text().ok()?));
    let pairs: Option<Vec<_>> = value.object().and_then(|it| it.into_iter().map(pair).collect());
    let pairs = pairs.ok_or("must be an object whose values are text")?;
    // .NET's own JSON reader cannot keep keys with these two noncharacters apart, and then fails on the whole
    // list. A control character is refused because two keys would be the same once tabs had become spaces.
    let is_refused = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    if let Some((key, _)) = pairs.iter().find(|(key, _)| key.contains(is_refused)) {
        return Err(format!(
            "must not have control characters, U+FFFE or U+FFFF in a key (see {})",
            quoted(key)
        ));
    }
    MetaPairs::new(pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect())
}

fn hostname(text: &str) -> Result<Option<Hostname>, &'static str> {
    (!text.is_empty()).then(|| text.parse()).transpose()
}

fn identity(value: LenientJson<'_>) -> Result<Secret, &'static str> {
    let text = Some(value.string()?).filter(|text| has_secret_length(text));
    text.map(Secret::from).ok_or("must be 16 to 256 characters long")
}

fn secret_schema() -> Schema {
    json_schema!({ "type": "string", "minLength": SECRET_LENGTHS.start(), "maxLength": SECRET_LENGTHS.end() })
}

/// Validates and hashes a server's key. A key must be text that an HTTP header can carry unchanged. Otherwise
/// a server could set a `new_key` in a JSON body that it could never send in `Authorization`.
pub(crate) fn key(key: &[u8]) -> Result<KeyHash, &'static str> {
    let is_printable =
        |text: &str| !text.chars().any(char::is_control) && text.trim_ascii() == text;
    match str::from_utf8(key) {
        Ok(text) if has_secret_length(text) && is_printable(text) => Ok(KeyHash::of(key)),
        _ => Err("must be 16 to 256 printable characters, with no space at either end"),
    }
}
