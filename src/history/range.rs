//! The ranges of time that a chart can show, and how each is divided into points.

use std::time::Duration;

use super::DAY;
use crate::model::{Refusal, Timestamp};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::EnumString,
    strum::VariantNames,
    strum::EnumIter,
)]
#[strum(ascii_case_insensitive)]
pub(crate) enum HistoryRange {
    #[strum(serialize = "1h")]
    Hour,
    #[default]
    #[strum(serialize = "24h")]
    Day,
    #[strum(serialize = "7d")]
    Week,
    #[strum(serialize = "30d")]
    Month,
    #[strum(serialize = "1y")]
    Year,
}

/// The points of one chart. All three numbers are seconds.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub start: u64,
    pub now: u64,
    /// The length of one point.
    pub step: u64,
}

impl HistoryRange {
    /// Parses a URL's query string, whose only parameter is `range`.
    pub(crate) fn from_parameters(parameters: &str) -> Result<Self, Refusal> {
        let read =
            |(name, value): (std::borrow::Cow<'_, str>, std::borrow::Cow<'_, str>)| match &*name {
                "range" if value.is_empty() => Ok(Self::default()),
                "range" => value
                    .parse()
                    .map_err(|_| "the parameter \"range\" must be 1h, 24h, 7d, 30d or 1y"),
                _ => Err("history takes only the parameter \"range\""),
            };
        let mut ranges = form_urlencoded::parse(parameters.as_bytes()).map(read);
        ranges.try_fold(Self::default(), |_, range| range).map_err(Refusal::invalid)
    }

    /// Whether the range is longer than the samples are kept, and so has one point for each day.
    pub(super) fn is_daily(self) -> bool {
        matches!(self, Self::Month | Self::Year)
    }

    /// Returns the points that end with the unfinished one at `now`. Each is a whole number of `interval`s long,
    /// or one day.
    pub(super) fn window(self, interval: Duration, now: Timestamp) -> Window {
        let at_least = |seconds: u64| seconds.next_multiple_of(interval.as_secs());
        let (length, step) = match self {
            Self::Hour => (3600, at_least(1)),
            Self::Day => (DAY, at_least(300)),
            Self::Week => (7 * DAY, at_least(3600)),
            Self::Month => (30 * DAY, DAY),
            Self::Year => (365 * DAY, DAY),
        };
        let now = now.seconds();
        Window { start: (now / step + 1).saturating_sub(length / step) * step, now, step }
    }
}
