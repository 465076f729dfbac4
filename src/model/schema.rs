//! The JSON Schemas, for the OpenAPI documents, of the model types that serialize as strings or string maps.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{
    Account, Asn, BoundedText, Country, Game, IdOrAddress, Ip, JoinCode, MetaPairs, Network,
    ReservationId, StableId, Timestamp,
};

/// A regular expression that matches text without control characters, other than tabs and line breaks.
pub(crate) const PRINTABLE: &str = r"^[^\u0000-\u0008\u000B\u000C\u000E-\u001F\u007F-\u009F]*$";

macro_rules! schemas {
    ($($(<const $max:ident>)? for $type:ty => $schema:tt)*) => {$(
        impl$(<const $max: usize>)? JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    for Account => { "type": "string", "minLength": 1, "maxLength": 255 }
    for ReservationId => { "type": "string", "pattern": "^[0-9a-f]{16}$" }
    <const MAX> for BoundedText<MAX> => { "type": "string", "maxLength": MAX, "pattern": PRINTABLE }
    for Game => { "type": "string", "pattern": "^[A-Za-z0-9._-]{1,63}$", "examples": ["mygame"] }
    for Ip => { "type": "string", "anyOf": [{"format": "ipv4"}, {"format": "ipv6"}], "examples": ["192.0.2.7"] }
    for Network => { "type": "string", "examples": ["192.0.2.0/24"] }
    for Asn => { "type": "string", "examples": ["AS64500"] }
    for StableId => { "type": "string", "pattern": "^[0-9a-f]{32}$" }
    for IdOrAddress => { "type": "string", "examples": ["192.0.2.7:7777"] }
    for JoinCode => { "type": "string", "pattern": (format!("^[{}]{{8}}$", JoinCode::ALPHABET)) }
    for Country => { "type": "string", "pattern": "^[A-Z]{2}$", "examples": ["DE"] }
    for Timestamp => { "type": "string", "format": "date-time" }
    for MetaPairs => {
        "type": "object",
        "description": "The game's own pairs of text, 1 KiB in all.",
        "maxProperties": MetaPairs::MAX_PAIRS,
        "additionalProperties": { "type": "string", "maxLength": MetaPairs::MAX_BYTES, "pattern": PRINTABLE },
    }
}
