//! Parses the date at which a row of a block list expires.

use std::time::Duration;

use crate::model::Timestamp;

/// Parses a date such as Minecraft's `2026-01-31 18:00:00 +0100`, one in RFC 3339, a day alone, or seconds or
/// milliseconds since 1970. Returns `None` for anything else, such as `forever` or `0`.
pub(super) fn parse(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    if let Ok(number) = text.parse::<u64>() {
        return match text.len() {
            10 => Some(Timestamp(number * 1000)),
            13 => Some(Timestamp(number)),
            _ => None,
        };
    }
    let at = |text: &str| humantime::parse_rfc3339_weak(text).ok().map(Timestamp::from);
    let Some((local, rest)) = text.split_at_checked("2026-01-31 18:00:00".len()) else {
        return at(&format!("{text} 23:59:59"));
    };
    let local = at(local)?;
    let Some(sign) = rest.find(['+', '-']) else { return Some(local) };
    let hours_and_minutes: u16 = rest[sign + 1..].replace(':', "").parse().ok()?;
    let offset =
        Duration::from_secs(60 * u64::from(hours_and_minutes / 100 * 60 + hours_and_minutes % 100));
    Some(match rest[sign..].starts_with('+') {
        true => Timestamp(local.0.saturating_sub(offset.as_millis() as u64)),
        false => local + offset,
    })
}
