//! Durations as people write them, for `#[serde(with)]`.

use humantime_serde::Serde;
pub(crate) use humantime_serde::serialize;
use serde::{Deserialize, Deserializer, de};

/// The crate's own error does not show the form.
pub(crate) fn deserialize<'de, T, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error>
where
    Serde<T>: Deserialize<'de>,
{
    humantime_serde::deserialize(deserializer).map_err(|_| {
        de::Error::custom(r#"must be a duration with its unit, such as "90s", "15m" or "7d""#)
    })
}
