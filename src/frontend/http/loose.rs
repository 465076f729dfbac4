//! JSON values as game engines write them.
//!
//! Lua cannot tell an empty array from an empty object, and GameMaker has only floats. Such a value
//! is taken wherever it can mean only one thing. No error quotes a value, which may be a secret.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

/// A value as it was written, since a parsed `1.10` would be `1.1`.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Loose<'a>(#[serde(borrow)] &'a RawValue);

impl<'a> Loose<'a> {
    pub(super) fn is_null(self) -> bool {
        self.0.get() == "null"
    }

    fn read<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0.get()).ok()
    }

    /// Only text, for a secret.
    pub(super) fn string(self) -> Result<String, &'static str> {
        self.read().ok_or("must be text")
    }

    pub(super) fn text(self) -> Result<String, &'static str> {
        let written = self.0.get();
        if self.read::<bool>().is_some() {
            Ok(written.into())
        } else if self.read::<f64>().is_none() {
            self.string()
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

/// The schemas of what those methods take, for the OpenAPI document.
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
