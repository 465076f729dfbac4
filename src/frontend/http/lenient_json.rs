//! Parses JSON values leniently, to accept what game engines produce.
//!
//! For example, Lua cannot tell an empty array from an empty object, and GameMaker writes every number as a
//! float. A value of the wrong type is accepted wherever its meaning is unambiguous. Error messages never
//! quote the value, because it may be a secret.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

/// An unparsed JSON value. The source text is kept so that a number used as text, such as the version `1.10`,
/// does not become `1.1`.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct LenientJson<'a>(#[serde(borrow)] &'a RawValue);

impl<'a> LenientJson<'a> {
    pub(super) fn is_null(self) -> bool {
        self.0.get() == "null"
    }

    fn read<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0.get()).ok()
    }

    /// Accepts only a JSON string, without converting other types. It is used for secrets and addresses.
    pub(super) fn string(self) -> Result<String, &'static str> {
        self.read().ok_or("must be text")
    }

    /// Accepts a string, or converts a boolean or a number to text. A trailing `.0` is removed from a number.
    pub(super) fn text(self) -> Result<String, &'static str> {
        let written = self.0.get();
        // Try a string first. Each failed attempt builds a serde error that quotes the whole value, which is
        // slow for a long string.
        if let Some(text) = self.read() {
            Ok(text)
        } else if self.read::<bool>().is_some() {
            Ok(written.into())
        } else if self.read::<f64>().is_none() {
            Err("must be text")
        } else if written.contains(['e', 'E']) {
            Err("must be text; put a number with an exponent in quotes")
        } else {
            Ok(written.strip_suffix(".0").unwrap_or(written).into())
        }
    }

    pub(super) fn count(self) -> Result<u16, &'static str> {
        let whole = |number: f64| Some(number as u16).filter(|&whole| f64::from(whole) == number);
        let digits = |text: String| text.parse().ok().filter(|_| !text.starts_with('+'));
        let count = self.read().map_or_else(|| self.read().and_then(digits), whole);
        count.ok_or("must be a whole number from 0 to 65535")
    }

    pub(super) fn flag(self) -> Result<bool, &'static str> {
        let number = || self.read::<f64>().filter(|number| [0.0, 1.0].contains(number));
        self.read().or_else(|| number().map(|number| number == 1.0)).ok_or("must be true or false")
    }

    pub(super) fn object(self) -> Option<BTreeMap<String, Self>> {
        self.read().or_else(|| self.read::<[Self; 0]>().map(|_| BTreeMap::new()))
    }

    pub(super) fn texts(self) -> Result<Vec<String>, &'static str> {
        let is_empty = || self.object().is_some_and(|members| members.is_empty());
        let items: Option<Vec<Self>> = self.read().or_else(|| is_empty().then(Vec::new));
        let texts = items.and_then(|items| items.into_iter().map(|it| it.text().ok()).collect());
        texts.ok_or("must be an array of texts")
    }
}

/// The JSON schemas of the values that the methods of [`LenientJson`] accept, for the OpenAPI document.
pub(super) mod schema {
    use schemars::{Schema, json_schema};

    use crate::model::PRINTABLE;

    pub(crate) fn text(shortest: usize, longest: usize) -> Schema {
        json_schema!({
            "type": ["string", "number", "boolean"],
            "minLength": shortest,
            "maxLength": longest,
            "pattern": PRINTABLE,
        })
    }

    pub(crate) fn count() -> Schema {
        json_schema!({ "type": ["integer", "string"], "minimum": 0, "maximum": u16::MAX, "pattern": "^[0-9]+$" })
    }

    pub(crate) fn flag() -> Schema {
        json_schema!({ "type": ["boolean", "integer"], "minimum": 0, "maximum": 1 })
    }

    pub(crate) fn object(values: Schema, most: usize) -> Schema {
        json_schema!({ "type": ["object", "array"], "additionalProperties": values, "maxProperties": most, "maxItems": 0 })
    }

    pub(crate) fn array(items: Schema, most: usize) -> Schema {
        json_schema!({ "type": ["array", "object"], "items": items, "maxItems": most, "maxProperties": 0 })
    }
}
