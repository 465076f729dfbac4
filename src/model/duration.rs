//! Reads and writes durations as text such as "90s" or "15m". Use this module with `#[serde(with)]`.

use std::time::Duration;

pub(crate) use humantime_serde::serialize;
use serde::{Deserialize, Deserializer, de};

const FORM: &str = r#"must be a duration with its unit, such as "90s", "15m" or "7d""#;

pub(crate) fn deserialize<'de, T: DurationField, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    let text = Option::<String>::deserialize(from).map_err(|_| de::Error::custom(FORM))?;
    let duration = text.as_deref().map(parse).transpose().map_err(de::Error::custom)?;
    T::from_written(duration).ok_or_else(|| de::Error::custom(FORM))
}

/// A field type that this module can deserialize: `Duration`, or `Option<Duration>`, which also accepts
/// `null`.
pub(crate) trait DurationField: Sized {
    fn from_written(duration: Option<Duration>) -> Option<Self>;
}

impl DurationField for Duration {
    fn from_written(duration: Option<Duration>) -> Option<Self> {
        duration
    }
}

impl DurationField for Option<Duration> {
    fn from_written(duration: Option<Duration>) -> Option<Self> {
        Some(duration)
    }
}

fn parse(text: &str) -> Result<Duration, &'static str> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(r#"the unit M is ambiguous; write "1m" for a minute, or "30d" for a month"#);
    }
    humantime::parse_duration(&text.to_lowercase()).map_err(|_| FORM)
}
